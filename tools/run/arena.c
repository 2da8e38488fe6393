#include "tools/run/arena.h"

#include <sys/mman.h>
#include <sys/param.h>

static bool take_gpu_memory(struct arena *arena, struct rank *rank)
{
	const char *obstacle = gpu_assess().no_direct;

	if (obstacle)
		return rank_fail(rank, "cannot use GPU memory: %s", obstacle);
	if (!(rank->properties.ptr_support & NCCL_MEMORY_CUDA))
		return rank_fail(rank,
				 "device %d (%s) takes no GPU memory; 'railscope info' says why",
				 rank->device, rank->properties.name);
	if (!gpu_allocate(&arena->gpu, roundup(arena->size, GPU_PAGE_BYTES)))
		return rank_fail(rank, "the GPU has no room for %s", text_bytes(arena->size).s);
	arena->base = arena->gpu.base;
	return true;
}

bool arena_open(struct arena *arena, struct rank *rank, size_t size, bool on_gpu)
{
	char *view = buffer_map(size);

	*arena = (struct arena){view, size, .view = view};
	if (!view)
		return rank_fail(rank, "no memory for a buffer of %s", text_bytes(size).s);
	return !on_gpu || take_gpu_memory(arena, rank);
}

bool arena_lend(const struct arena *arena, struct link *link)
{
	struct rank *rank = link->rank;
	int kind = arena->gpu.base ? NCCL_MEMORY_CUDA : NCCL_MEMORY_HOST;
	bool by_dmabuf = arena->gpu.base && arena->gpu.dmabuf >= 0 &&
			 rank->properties.ptr_support & NCCL_MEMORY_DMABUF;
	enum nccl_result result =
		by_dmabuf ? client_register_dmabuf(&rank->client, link->conn, arena->base,
						   arena->size, arena->gpu.dmabuf, &link->memory)
			  : client_register(&rank->client, link->conn, arena->base, arena->size,
					    kind, &link->memory);

	link->buffer = result ? NULL : arena->base;
	return rank_check(rank, "regMr", result);
}

static bool copy(const struct arena *arena, struct rank *rank, void *to, const void *from)
{
	return to == from || gpu_copy(to, from, arena->size) ||
	       rank_fail(rank, "cudaMemcpy failed");
}

bool arena_store(const struct arena *arena, struct rank *rank)
{
	return copy(arena, rank, arena->base, arena->view);
}

bool arena_load(const struct arena *arena, struct rank *rank)
{
	return copy(arena, rank, arena->view, arena->base);
}

void arena_close(struct arena *arena)
{
	if (arena->gpu.base)
		gpu_sample_free(&arena->gpu);
	munmap(arena->view, arena->size);
	*arena = (struct arena){0};
}

bool arena_needs_flush(const struct arena *arena, const struct rank *rank)
{
	return arena->gpu.base && (rank->properties.force_flush || gpu_is_before_hopper());
}
