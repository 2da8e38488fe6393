/*
 * A sample of each GPU's memory that the plugin keeps, to write to when it tries a NIC. It is never
 * freed, because cudaFree waits for all kernels, and NCCL's wait for the plugin.
 */
#pragma once

#include "plugin/gpu/cuda.h"

/*
 * Makes sure of one on the GPU that holds `memory`, if that is this thread's. The caller must hold
 * no lock that progress needs: CUDA may make it wait for a call that waits for NCCL.
 */
void scratch_prepare(const void *memory);
/* Makes no CUDA call. Returns false if that GPU has none. */
bool scratch_find(int gpu, struct gpu_sample *sample);
/* In the child of a fork. */
void scratch_disown(void);
