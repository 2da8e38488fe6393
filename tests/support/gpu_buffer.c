#include "tests/support/gpu_buffer.h"

#include <dlfcn.h>
#include <err.h>
#include <sys/mman.h>

#include "tests/nccl/cuda/cuda_runtime.h"
#include "tests/nccl/cuda/pages.h"

#define STAND_IN(name) ((typeof(&(name)))find(#name))

/* Most programs that link this file never load the library. */
static void *find(const char *name)
{
	void *library = dlopen("libcudart.so.12", RTLD_NOW);
	void *function = library ? dlsym(library, name) : NULL;

	if (!function)
		errx(2, "no stand-in GPU: %s", dlerror());
	return function;
}

char *gpu_buffer_allocate(size_t size, char **view)
{
	struct gpu_pages pages;
	void *address;

	if (STAND_IN(cudaMalloc)(&address, size) ||
	    !STAND_IN(gpu_find_pages)(address, size, &pages))
		errx(2, "cannot allocate %zu bytes of GPU memory", size);
	*view = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, pages.file,
		     (off_t)pages.offset);
	if (*view == MAP_FAILED)
		err(2, "cannot map GPU memory");
	return address;
}

void gpu_buffer_free(char *address, char *view, size_t size)
{
	munmap(view, size);
	STAND_IN(cudaFree)(address);
}
