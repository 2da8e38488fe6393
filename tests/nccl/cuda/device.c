/* What the pretend GPU says of itself, as the runtime, as the driver and as NVML. */
#include <stdio.h>

#include "tests/nccl/cuda/standin.h"

enum { DRIVER_VERSION = 11020 }; /* too old for NCCL to ask the driver for anything more */
enum { CAPABILITY_MAJOR = 8, ATTRIBUTE_CAPABILITY_MAJOR = 75 };

static char gpu;

/* Calls that need not do anything, and calls that one GPU in a host has no use for. */
#define HARMLESS(name) \
	int name(void) \
	{ \
		return 0; \
	}

#define UNEXPECTED(name) \
	int name(void) \
	{ \
		give_up(#name " was called"); \
	}

HARMLESS(__cudaRegisterFatBinary)
HARMLESS(__cudaRegisterFatBinaryEnd)
HARMLESS(__cudaRegisterFunction)
HARMLESS(__cudaRegisterVar)
HARMLESS(__cudaUnregisterFatBinary)
HARMLESS(cudaFuncGetAttributes)
HARMLESS(cudaFuncSetAttribute)
HARMLESS(cudaGetLastError)
HARMLESS(cudaSetDevice)
HARMLESS(cudaThreadExchangeStreamCaptureMode)
HARMLESS(cuInit)
HARMLESS(nvmlInit)

UNEXPECTED(__cudaPopCallConfiguration)
UNEXPECTED(cudaDeviceCanAccessPeer)
UNEXPECTED(cudaDeviceEnablePeerAccess)
UNEXPECTED(cudaDeviceGetByPCIBusId)
UNEXPECTED(cudaDeviceSetLimit)
UNEXPECTED(cudaEventCreate)
UNEXPECTED(cudaEventQuery)
UNEXPECTED(cudaGetDeviceProperties)
UNEXPECTED(cudaHostGetDevicePointer)
UNEXPECTED(cudaHostRegister)
UNEXPECTED(cudaHostUnregister)
UNEXPECTED(cudaIpcCloseMemHandle)
UNEXPECTED(cudaIpcGetMemHandle)
UNEXPECTED(cudaIpcOpenMemHandle)
UNEXPECTED(cudaLaunchHostFunc)
UNEXPECTED(cudaMemcpy)
UNEXPECTED(cudaPointerGetAttributes)

static cudaError_t answer(int *place, int value)
{
	*place = value;
	return cudaSuccess;
}

const char *cudaGetErrorString(cudaError_t error)
{
	return error == cudaErrorMemoryAllocation ? "out of memory" : "not ready";
}

cudaError_t cudaGetDeviceCount(int *count)
{
	return answer(count, 1);
}

cudaError_t cudaGetDevice(int *device)
{
	return answer(device, 0);
}

cudaError_t cudaDeviceGetAttribute(int *value, int attribute, UNUSED int device)
{
	return answer(value, attribute == ATTRIBUTE_CAPABILITY_MAJOR ? CAPABILITY_MAJOR : 0);
}

/* In a PCI domain that no machine has, so that NCCL does not mistake a real device for it. */
cudaError_t cudaDeviceGetPCIBusId(char *text, int room, UNUSED int device)
{
	snprintf(text, (size_t)room, "7e57:00:00.0");
	return cudaSuccess;
}

int cuDriverGetVersion(int *version)
{
	return answer(version, DRIVER_VERSION);
}

int nvmlDeviceGetCount(int *count)
{
	return answer(count, 1);
}

int nvmlDeviceGetHandleByIndex(UNUSED unsigned index, void **handle)
{
	*handle = &gpu;
	return 0;
}

int nvmlDeviceGetHandleByPciBusId(UNUSED const char *id, void **handle)
{
	return nvmlDeviceGetHandleByIndex(0, handle);
}

int nvmlDeviceGetCudaComputeCapability(UNUSED void *handle, int *major, int *minor)
{
	*minor = 0;
	return answer(major, CAPABILITY_MAJOR);
}

int nvmlDeviceGetP2PStatus(UNUSED void *from, UNUSED void *to, UNUSED int what, int *status)
{
	return answer(status, 0);
}
