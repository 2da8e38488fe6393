/* The part of the stand-in's driver interface that the tests' own programs use. */
#pragma once

#include <stdint.h>

#include "tests/nccl/cuda/cuda_runtime.h"

enum { CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD = 1 };

/* Makes a dmabuf, which the caller closes. The address and the size are multiples of 4 KiB. */
cudaError_t cuMemGetHandleForAddressRange(int *dmabuf, uintptr_t address, size_t size, int type,
					  unsigned long long flags);
