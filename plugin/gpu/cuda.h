/* The only code that calls CUDA. The runtime, 11 to 13, is looked for when it is first needed. */
#ifndef RAILSCOPE_GPU_CUDA_H
#define RAILSCOPE_GPU_CUDA_H

#include <stdbool.h>

/* Of all visible GPUs together. */
struct gpu_abilities {
	const char *no_direct; /* why a NIC cannot reach their memory; NULL if it can */
	const char *no_dmabuf; /* likewise, through a dmabuf */
	bool need_flush; /* a kernel may not see what a NIC has written until it is read back */
};

struct gpu_abilities gpu_assess(void);

/* The rest need a gpu_assess() that found GPUDirect. */

/* CUDA's number for the GPU that holds this memory, or -1. */
int gpu_of(const void *memory);
/*
 * Has the driver make all NICs' writes visible. It may wait for other CUDA calls, which may wait
 * for NCCL, so it is a last resort. Returns false where the driver cannot.
 */
bool gpu_flush(int gpu);

#endif
