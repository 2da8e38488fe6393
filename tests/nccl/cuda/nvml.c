/* What NVML says of the GPU. NCCL takes a function that is missing here for a missing feature. */
#include "tests/nccl/cuda/standin.h"

enum { NVML_SUCCESS = 0, P2P_STATUS_OK = 0 };

static char gpu;

int nvmlInit_v2(void)
{
	return NVML_SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
	*count = 1;
	return NVML_SUCCESS;
}

int nvmlDeviceGetHandleByIndex(UNUSED unsigned index, void **handle)
{
	*handle = &gpu;
	return NVML_SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId(UNUSED const char *id, void **handle)
{
	return nvmlDeviceGetHandleByIndex(0, handle);
}

int nvmlDeviceGetCudaComputeCapability(UNUSED void *handle, int *major, int *minor)
{
	*major = gpu_arch() / 10;
	*minor = gpu_arch() % 10;
	return NVML_SUCCESS;
}

int nvmlDeviceGetP2PStatus(UNUSED void *from, UNUSED void *to, UNUSED int what, int *status)
{
	*status = P2P_STATUS_OK;
	return NVML_SUCCESS;
}
