/*
 * Stream capture, which records nothing. While one is under way in the global mode, an allocation
 * by a thread that has not relaxed its own mode fails, and spoils the capture.
 */
#include <stdatomic.h>

#include "tests/nccl/cuda/standin.h"

enum { MODE_RELAXED = 2 };

static atomic_bool capturing, spoilt;
static _Thread_local int thread_mode = cudaStreamCaptureModeGlobal;

cudaError_t cudaThreadExchangeStreamCaptureMode(int *mode)
{
	int old = thread_mode;

	thread_mode = *mode;
	*mode = old;
	return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(UNUSED cudaStream_t stream, int mode)
{
	capturing = mode == cudaStreamCaptureModeGlobal;
	spoilt = false;
	return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(UNUSED cudaStream_t stream, cudaGraph_t *graph)
{
	*graph = NULL;
	capturing = false;
	return spoilt ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

bool capture_allows_allocation(void)
{
	if (!capturing || thread_mode == MODE_RELAXED)
		return true;
	spoilt = true;
	return false;
}
