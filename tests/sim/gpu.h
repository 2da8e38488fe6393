/*
 * The hosts' GPUs, behind a stand-in for CUDA. Their memory has addresses that fault when the
 * CPU touches them, and what a NIC writes there is not visible until that NIC has read some back.
 */
#ifndef RAILSCOPE_SIM_GPU_H
#define RAILSCOPE_SIM_GPU_H

#include "tests/sim/ledger.h"

/* The address by which the plugin knows this buffer. */
char *gpu_address(const struct buffer *buffer);
bool gpu_holds(const void *address);
/* Where the bytes really are, for any address. */
char *gpu_reach(const void *address);

/* After iflush, every write that completed in this buffer must be visible. */
void gpu_check_visible(const struct buffer *buffer);

#endif
