/*
 * The part of the stand-in for CUDA that is linked with NCCL. NCCL's archive has weak definitions
 * of these, which only fail, and a shared library cannot take their place.
 */
#include <dlfcn.h>

#include "tests/nccl/cuda/standin.h"

enum entry_point_status { ENTRY_POINT_FOUND, ENTRY_POINT_NOT_FOUND };
enum { NOT_CAPTURING = 0 };

cudaError_t cudaGetDriverEntryPoint(const char *name, void **function,
				    UNUSED unsigned long long flags,
				    enum entry_point_status *status)
{
	*function = dlsym(RTLD_DEFAULT, name);
	if (status)
		*status = *function ? ENTRY_POINT_FOUND : ENTRY_POINT_NOT_FOUND;
	return cudaSuccess;
}

/* Its further arguments tell of a graph that is being captured, and none ever is. */
cudaError_t cudaStreamGetCaptureInfo_v2(UNUSED cudaStream_t stream, int *status)
{
	*status = NOT_CAPTURING;
	return cudaSuccess;
}
