/* The GPUs that CUDA shows this process. Both need a gpu_assess() that found GPUDirect. */
#pragma once

#include "common/text.h"

/* Its directory in /sys/devices, or empty if there is no GPU of that number. */
struct text gpu_pci_path(int gpu);
/* Makes it this thread's GPU. */
bool gpu_select(int gpu);
