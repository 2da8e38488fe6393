/* Memory on the host or on the GPU, which several links share. */
#pragma once

#include "plugin/gpu/cuda.h"
#include "tools/run/link.h"

struct arena {
	char *base;
	size_t size;
	char *view; /* where the CPU reads and writes: the memory itself, or a copy of the GPU's */
	struct gpu_sample gpu; /* zero on the host */
};

/* These set rank->error when they return false. */
bool arena_open(struct arena *arena, struct rank *rank, size_t size, bool on_gpu);
/* Registers all of it, as NCCL would, and makes it the link's buffer. */
bool arena_lend(const struct arena *arena, struct link *link);
/* From the view to the memory, and back. */
bool arena_store(const struct arena *arena, struct rank *rank);
bool arena_load(const struct arena *arena, struct rank *rank);

/* After its links have closed. */
void arena_close(struct arena *arena);

/* Whether NCCL would call iflush after each receive into it. */
bool arena_needs_flush(const struct arena *arena, const struct rank *rank);
