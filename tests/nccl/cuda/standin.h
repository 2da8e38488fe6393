/* What the files of the stand-in share. */
#pragma once

#include <err.h>
#include <stdbool.h>
#include <stdlib.h>

#include "tests/nccl/cuda/cuda_runtime.h"

#define UNUSED __attribute__((unused))

/* NCCL might get over an error, and the test would then pass on something that it did not mean. */
#define give_up(...) (warnx("stand-in CUDA: " __VA_ARGS__), abort())

/* Defines a call that a stand-in need not act on, whatever its arguments. */
#define SUCCEEDS(name) \
	cudaError_t name(void) \
	{ \
		return cudaSuccess; \
	}

enum { ARCH_AMPERE = 80, ARCH_HOPPER = 90 };

/* From the environment: STANDIN_GPU_ARCH, STANDIN_GPU_DMABUF and STANDIN_GPU_BUS_ID. */
int gpu_arch(void);
bool gpu_has_dmabuf(void);
const char *gpu_bus_id(void);

bool capture_allows_allocation(void);

static inline size_t smaller(size_t a, size_t b)
{
	return a < b ? a : b;
}

static inline size_t divide_up(size_t amount, size_t by)
{
	return (amount + by - 1) / by;
}

static inline size_t round_up(size_t amount, size_t to)
{
	return divide_up(amount, to) * to;
}
