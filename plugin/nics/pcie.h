/* The PCIe links between a NIC and the CPU. */
#pragma once

#include "nic_counters.h"
#include "plugin/nics/files.h"

/* The PCI function of the class device in this directory. Empty if it has none. */
struct file_path pcie_function(const struct file_path *class_device);
/* The nearest link that runs below what its two ends support, or else the function's own. */
struct pcie_link pcie_read_link(const struct file_path *function);
