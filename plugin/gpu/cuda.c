#include "plugin/gpu/cuda.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stddef.h>
#include <unistd.h>

#include "plugin/util/numbers.h"

/* CUDA's numbers for these, which are the same in every release. */
enum {
	ATTRIBUTE_GENERATION = 75,
	ATTRIBUTE_GPUDIRECT = 116,
	ATTRIBUTE_DMABUF = 124, /* which only the driver's own interface tells */
	HANDLE_IS_DMABUF = 1,
	CAPTURE_RELAXED = 2,
	COPY_BY_ADDRESS = 4,
	FLUSH_CURRENT_DEVICE = 0,
	FLUSH_TO_OWNER = 100,
	MEMORY_ON_DEVICE = 2,
	POINTER_BUFFER_ID = 7,
};

/* The start of cudaPointerAttributes, which has grown. */
struct pointer_attributes {
	int type;
	int device;
	void *later_fields[32];
};

/* The build needs no CUDA headers, and checks the above against them where they are present. */
#if __has_include(<cuda_runtime_api.h>) && __has_include(<cuda.h>)
#include <cuda.h>
#include <cuda_runtime_api.h>
#if CUDART_VERSION >= 11070
_Static_assert(ATTRIBUTE_GPUDIRECT == (int)cudaDevAttrGPUDirectRDMASupported &&
		       ATTRIBUTE_GENERATION == (int)cudaDevAttrComputeCapabilityMajor &&
		       COPY_BY_ADDRESS == (int)cudaMemcpyDefault &&
		       ATTRIBUTE_DMABUF == (int)CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED &&
		       HANDLE_IS_DMABUF == (int)CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD &&
		       FLUSH_CURRENT_DEVICE ==
			       (int)cudaFlushGPUDirectRDMAWritesTargetCurrentDevice &&
		       CAPTURE_RELAXED == (int)cudaStreamCaptureModeRelaxed &&
		       FLUSH_TO_OWNER == (int)cudaFlushGPUDirectRDMAWritesToOwner &&
		       POINTER_BUFFER_ID == (int)CU_POINTER_ATTRIBUTE_BUFFER_ID &&
		       MEMORY_ON_DEVICE == (int)cudaMemoryTypeDevice,
	       "CUDA's numbers differ");
_Static_assert(sizeof(struct pointer_attributes) >= sizeof(struct cudaPointerAttributes) &&
		       offsetof(struct pointer_attributes, device) ==
			       offsetof(struct cudaPointerAttributes, device),
	       "CUDA's pointer attributes differ");
#endif
#endif

/* Each returns 0 for success. */
static struct {
	int (*device_count)(int *count);
	int (*attribute)(int *value, int attribute, int device);
	int (*pointer_attributes)(struct pointer_attributes *attributes, const void *pointer);
	int (*get_device)(int *device);
	int (*set_device)(int device);
	int (*bus_id)(char *id, int size, int device);
	int (*flush)(int target, int scope);
	int (*allocate)(void **memory, size_t size);
	int (*release)(void *memory);
	int (*copy)(void *to, const void *from, size_t size, int kind);
	int (*synchronize)(void *stream);
	int (*swap_capture_mode)(int *mode);
	int (*take_last_error)(void);
	int (*driver_attribute)(int *value, int attribute, int device);
	int (*driver_pointer_attribute)(void *value, int attribute, const void *pointer);
	int (*export_range)(int *handle, void *memory, size_t size, int type,
			    unsigned long long flags);
} cuda;

static pthread_once_t load_once = PTHREAD_ONCE_INIT;

/* One that the job has loaded already is sure to suit its driver. */
static void *open_runtime(void)
{
	static const char *const names[] = {"libcudart.so.13", "libcudart.so.12",
					    "libcudart.so.11.0"};
	void *library = NULL;

	for (size_t i = 0; i < 2 * COUNT_OF(names) && !library; i++)
		library = dlopen(names[i % COUNT_OF(names)],
				 RTLD_NOW | RTLD_LOCAL | (i < COUNT_OF(names) ? RTLD_NOLOAD : 0));
	return library;
}

static void load(void)
{
	void *runtime = open_runtime();
	void *driver = runtime ? dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL) : NULL;

	if (!runtime)
		return;
	cuda.device_count = dlsym(runtime, "cudaGetDeviceCount");
	cuda.attribute = dlsym(runtime, "cudaDeviceGetAttribute");
	cuda.pointer_attributes = dlsym(runtime, "cudaPointerGetAttributes");
	cuda.get_device = dlsym(runtime, "cudaGetDevice");
	cuda.set_device = dlsym(runtime, "cudaSetDevice");
	cuda.bus_id = dlsym(runtime, "cudaDeviceGetPCIBusId");
	cuda.flush = dlsym(runtime, "cudaDeviceFlushGPUDirectRDMAWrites");
	cuda.allocate = dlsym(runtime, "cudaMalloc");
	cuda.release = dlsym(runtime, "cudaFree");
	cuda.copy = dlsym(runtime, "cudaMemcpy");
	cuda.synchronize = dlsym(runtime, "cudaStreamSynchronize");
	cuda.swap_capture_mode = dlsym(runtime, "cudaThreadExchangeStreamCaptureMode");
	cuda.take_last_error = dlsym(runtime, "cudaGetLastError");
	if (!driver)
		return;
	cuda.driver_attribute = dlsym(driver, "cuDeviceGetAttribute");
	cuda.driver_pointer_attribute = dlsym(driver, "cuPointerGetAttribute");
	cuda.export_range = dlsym(driver, "cuMemGetHandleForAddressRange");
}

/* The least value among the GPUs; 0 where one does not know the attribute. */
static int least(int (*ask)(int *, int, int), int attribute, int count)
{
	int lowest = INT32_MAX;

	for (int gpu = 0; gpu < count; gpu++) {
		int value = 0;

		if (!ask || ask(&value, attribute, gpu))
			return 0;
		lowest = MIN(lowest, value);
	}
	return lowest;
}

struct gpu_abilities gpu_assess(void)
{
	int count = 0;

	pthread_once(&load_once, load);
	if (!cuda.device_count || !cuda.pointer_attributes)
		return gpu_unable(
			"no CUDA runtime (libcudart.so.11.0 to .13) is on the library path");
	if (cuda.device_count(&count) || !count)
		return gpu_unable("CUDA finds no GPU, or no driver that suits it");
	if (!least(cuda.attribute, ATTRIBUTE_GPUDIRECT, count))
		return gpu_unable(
			"a GPU or its driver has no GPUDirect RDMA (CUDA 11.3 or later tells)");
	return (struct gpu_abilities){
		.no_dmabuf =
			least(cuda.driver_attribute, ATTRIBUTE_DMABUF, count)
				? NULL
				: "the GPU driver exports no dmabuf (its open kernel modules do)",
	};
}

/* The runtime is the job's too: a graph that it captures must go on, and it must see no error. */
static bool allocate_discreetly(struct gpu_sample *sample)
{
	int mode = CAPTURE_RELAXED;

	cuda.swap_capture_mode(&mode);

	int error = cuda.allocate(&sample->base, sample->size);

	if (error)
		cuda.take_last_error();
	cuda.swap_capture_mode(&mode);
	return !error;
}

bool gpu_allocate(struct gpu_sample *sample, size_t size)
{
	*sample = (struct gpu_sample){.size = size};
	if (!cuda.allocate || !allocate_discreetly(sample))
		return false;
	if (!cuda.export_range ||
	    cuda.export_range(&sample->dmabuf, sample->base, sample->size, HANDLE_IS_DMABUF, 0))
		sample->dmabuf = -1;
	else
		fcntl(sample->dmabuf, F_SETFD, FD_CLOEXEC);
	return true;
}

void gpu_sample_free(const struct gpu_sample *sample)
{
	int mode = CAPTURE_RELAXED;

	if (sample->dmabuf >= 0)
		close(sample->dmabuf);
	cuda.swap_capture_mode(&mode);
	cuda.release(sample->base);
	cuda.swap_capture_mode(&mode);
}

/* A copy from pageable memory may return before the GPU has the bytes. */
bool gpu_copy(void *to, const void *from, size_t size)
{
	return !cuda.copy(to, from, size, COPY_BY_ADDRESS) && !cuda.synchronize(NULL);
}

bool gpu_is_before_hopper(void)
{
	enum { HOPPER = 9 };
	int generation = 0;

	return cuda.attribute(&generation, ATTRIBUTE_GENERATION, gpu_current()) ||
	       generation < HOPPER;
}

int gpu_of(const void *memory)
{
	struct pointer_attributes attributes = {0};

	if (cuda.pointer_attributes(&attributes, memory) || attributes.type != MEMORY_ON_DEVICE)
		return -1;
	return attributes.device;
}

int gpu_current(void)
{
	int gpu = -1;

	return cuda.get_device && !cuda.get_device(&gpu) ? gpu : -1;
}

bool gpu_select(int gpu)
{
	return cuda.set_device && !cuda.set_device(gpu);
}

bool gpu_bus_id(int gpu, char id[GPU_BUS_ID_BYTES])
{
	int count = 0;

	return cuda.bus_id && !cuda.device_count(&count) && gpu < count &&
	       !cuda.bus_id(id, GPU_BUS_ID_BYTES, gpu);
}

uint64_t gpu_allocation_id(const void *memory)
{
	unsigned long long id = 0;

	if (!cuda.driver_pointer_attribute ||
	    cuda.driver_pointer_attribute(&id, POINTER_BUFFER_ID, memory))
		return 0;
	return id + 1;
}

/*
 * NCCL's threads have this GPU as their device already. The timer keeps it, since going back to
 * its default would make a context on GPU 0.
 */
bool gpu_flush(int gpu)
{
	return cuda.flush && cuda.set_device && !cuda.set_device(gpu) &&
	       !cuda.flush(FLUSH_CURRENT_DEVICE, FLUSH_TO_OWNER);
}
