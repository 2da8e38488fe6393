/* The only code that calls CUDA. The runtime, 11 to 13, is looked for when it is first needed. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Of all visible GPUs together. */
struct gpu_abilities {
	const char *no_direct; /* why a NIC cannot reach their memory; NULL if it can */
	const char *no_dmabuf; /* likewise, through a dmabuf */
	bool needs_dmabuf;     /* the NIC cannot register their memory by its address */
};

static inline struct gpu_abilities gpu_unable(const char *reason)
{
	return (struct gpu_abilities){.no_direct = reason, .no_dmabuf = reason};
}

struct gpu_abilities gpu_assess(void);

/* The rest need a gpu_assess() that found GPUDirect. */

/* Some memory of this thread's GPU, with which to try a NIC. */
struct gpu_sample {
	void *base;
	size_t size;
	int dmabuf; /* -1 if the driver exports none */
};

/* CUDA packs smaller allocations into its pages, and a dmabuf must begin on a page. */
#define GPU_PAGE_BYTES ((size_t)2 << 20)

/* `size` is a multiple of the page. */
bool gpu_allocate(struct gpu_sample *sample, size_t size);
void gpu_sample_free(const struct gpu_sample *sample);

static inline bool gpu_sample_take(struct gpu_sample *sample)
{
	return gpu_allocate(sample, GPU_PAGE_BYTES);
}

/* Between host and GPU. It waits for the GPU, so it is for the commands and never the plugin. */
bool gpu_copy(void *to, const void *from, size_t size);
/* Of this thread's GPU. NCCL flushes after each receive there. */
bool gpu_is_before_hopper(void);

/* CUDA's number for the GPU that holds this memory, or -1. */
int gpu_of(const void *memory);
/* And for this thread's GPU. It is -1 without a gpu_assess() too. */
int gpu_current(void);
/* Makes it this thread's GPU. */
bool gpu_select(int gpu);

enum { GPU_BUS_ID_BYTES = 32 };

/* As in 0000:3B:00.0. Returns false if there is no GPU of that number. */
bool gpu_bus_id(int gpu, char id[GPU_BUS_ID_BYTES]);
/* No two allocations of a process have the same. 0 for an address that is in none. */
uint64_t gpu_allocation_id(const void *memory);
/*
 * Has the driver make all NICs' writes visible. It may wait for other CUDA calls, which may wait
 * for NCCL, so it is a last resort. Returns false where the driver cannot.
 */
bool gpu_flush(int gpu);
