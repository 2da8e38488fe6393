/*
 * A stand-in for the CUDA runtime: one GPU, whose memory the CPU cannot touch and whose streams and
 * kernels are threads. This is the part that nccl.h and the tests' own programs use.
 */
#pragma once

#include <stddef.h>

typedef enum {
	cudaSuccess = 0,
	cudaErrorInvalidValue = 1,
	cudaErrorMemoryAllocation = 2,
	cudaErrorInvalidDevice = 101,
	cudaErrorNotReady = 600,
	cudaErrorNotSupported = 801,
	cudaErrorStreamCaptureUnsupported = 900,
	cudaErrorStreamCaptureInvalidated = 901,
} cudaError_t;
typedef struct stream *cudaStream_t;
typedef struct graph *cudaGraph_t;

enum { cudaMemcpyDefault = 4 }; /* the addresses tell the direction, whatever the kind */
enum { cudaStreamNonBlocking = 1 };
enum { cudaStreamCaptureModeGlobal = 0 };

cudaError_t cudaGetDeviceCount(int *count);
cudaError_t cudaDeviceReset(void);
const char *cudaGetErrorString(cudaError_t error);

cudaError_t cudaMalloc(void **memory, size_t size);
cudaError_t cudaFree(void *memory);
cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int kind);
cudaError_t cudaMemset(void *to, int value, size_t size);
cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, int kind, cudaStream_t stream);

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags);
cudaError_t cudaStreamQuery(cudaStream_t stream);
cudaError_t cudaStreamSynchronize(cudaStream_t stream);
cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void *), void *argument);
cudaError_t cudaStreamDestroy(cudaStream_t stream);
cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int mode);
cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph);
