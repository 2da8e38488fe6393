/* The NICs' own metrics, from the watcher's latest readings. */
#pragma once

#include <stdio.h>

#include "exporter/nic_inventory.h"

/* Fails only for memory. */
bool nic_metrics_write(FILE *out, const struct nic_inventory *inventory);
