/*
 * The GPU's memory. A device address faults when the CPU touches it. The bytes lie in a file, which
 * copies and kernels reach through a mapping of the stand-in's own, and a NIC through pages.h.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HEAP_BYTES ((size_t)16 << 30) /* what a process can hold at once */

struct allocation {
	char *address;
	size_t size;	 /* whole GPU pages */
	uint64_t offset; /* in the file */
};

/* Returns NULL if there is no room. */
void *heap_allocate(size_t size);

/* Returns false unless an allocation starts at this address. */
bool heap_free(void *address);
void heap_free_all(void);

/* Finds the allocation that has this byte. */
bool heap_find(const void *address, struct allocation *found);

/*
 * Returns where the stand-in can touch this range, which for host memory is the address itself.
 * Ends the process if it is GPU memory that is not allocated.
 */
void *gpu_reach(const void *address, size_t size);
