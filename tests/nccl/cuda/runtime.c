/*
 * Versions, errors, and calls that a stand-in need not act on. A function that is missing here is
 * one that NCCL has never called: the dynamic linker would end the process, and name it.
 */
#include "tests/nccl/cuda/standin.h"

enum { CUDA_VERSION = 12040 };

SUCCEEDS(__cudaRegisterFatBinary)
SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaRegisterFunction)
SUCCEEDS(__cudaRegisterVar)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(cudaFuncGetAttributes)
SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaMemPoolCreate)
SUCCEEDS(cudaMemPoolDestroy)
SUCCEEDS(cudaMemPoolSetAttribute)

cudaError_t cudaDriverGetVersion(int *version)
{
	*version = CUDA_VERSION;
	return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int *version)
{
	return cudaDriverGetVersion(version);
}

cudaError_t cudaGetFuncBySymbol(const void **function, const void *symbol)
{
	*function = symbol;
	return cudaSuccess;
}

cudaError_t cuCtxGetCurrent(const void **context)
{
	static const char only_context;

	*context = &only_context;
	return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
	switch (error) {
	case cudaSuccess:
		return "no error";
	case cudaErrorMemoryAllocation:
		return "out of memory";
	case cudaErrorInvalidDevice:
		return "invalid device ordinal";
	case cudaErrorNotReady:
		return "device not ready";
	case cudaErrorNotSupported:
		return "operation not supported";
	default:
		return "invalid argument";
	}
}

cudaError_t cuGetErrorString(cudaError_t error, const char **text)
{
	*text = cudaGetErrorString(error);
	return cudaSuccess;
}

cudaError_t cuGetErrorName(cudaError_t error, const char **text)
{
	return cuGetErrorString(error, text);
}
