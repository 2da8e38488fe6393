/*
 * A stand-in for the CUDA runtime: one pretend GPU, whose memory is host memory and whose streams
 * and kernels are threads. This is the part that nccl.h and the test's rank use.
 */
#ifndef RAILSCOPE_TESTS_CUDA_RUNTIME_H
#define RAILSCOPE_TESTS_CUDA_RUNTIME_H

#include <stddef.h>

typedef enum {
	cudaSuccess = 0,
	cudaErrorMemoryAllocation = 2,
	cudaErrorNotReady = 600
} cudaError_t;
typedef struct stream *cudaStream_t;

enum { cudaMemcpyDefault = 4 };
enum { cudaStreamNonBlocking = 1 };

cudaError_t cudaGetDeviceCount(int *count);
const char *cudaGetErrorString(cudaError_t error);

cudaError_t cudaMalloc(void **memory, size_t size);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaStreamDestroy(cudaStream_t stream);

#endif
