/*
 * How the stand-in NIC reaches the stand-in GPU's memory, which the CPU cannot touch by its device
 * address. All of a process's GPU memory lies in one file, which a NIC maps for itself.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GPU_PAGES_MAGIC UINT64_C(0x7365676170757067)

/* A dmabuf is a descriptor from whose offset 0 this can be read. */
struct gpu_pages {
	uint64_t magic;
	uint64_t offset; /* in the file */
	uint64_t size;
	int file; /* a descriptor that stays open as long as the process; the file's size is fixed
		   */
};

/*
 * What nvidia-peermem does for a NIC's driver. Returns false unless the whole range is allocated
 * GPU memory. A NIC finds this function in libcuda.so.1 if that is loaded, so a process may have no
 * GPU.
 */
bool gpu_find_pages(const void *address, size_t size, struct gpu_pages *pages);
