#include "plugin/util/pool.h"

#include <stdlib.h>

#include "plugin/util/numbers.h"

enum { CHUNK_OBJECTS = 32 };

void pool_init(struct pool *pool, size_t object_size, uint32_t limit)
{
	*pool = (struct pool){
		.stride = sizeof(struct pool_tag) + roundup(object_size, sizeof(struct pool_tag)),
		.limit = limit,
	};
}

void pool_destroy(struct pool *pool)
{
	for (uint32_t i = 0; i < pool->count / CHUNK_OBJECTS; i++)
		free(pool->chunks[i]);
	free(pool->chunks);
	*pool = (struct pool){0};
}

static struct pool_tag *tag_at(const struct pool *pool, uint32_t index)
{
	char *chunk = pool->chunks[index / CHUNK_OBJECTS];

	return (struct pool_tag *)(chunk + index % CHUNK_OBJECTS * pool->stride);
}

bool pool_grow(struct pool *pool)
{
	uint32_t used = pool->count / CHUNK_OBJECTS;

	if (pool->limit - pool->count < CHUNK_OBJECTS)
		return false;

	char **chunks = realloc(pool->chunks, (used + 1) * sizeof(*chunks));

	if (!chunks)
		return false;
	pool->chunks = chunks;
	chunks[used] = malloc(CHUNK_OBJECTS * pool->stride);
	if (!chunks[used])
		return false;

	for (uint32_t index = pool->count + CHUNK_OBJECTS; index-- > pool->count;) {
		struct pool_tag *tag = tag_at(pool, index);

		*tag = (struct pool_tag){.next_free = pool->free, .index = index};
		pool->free = tag;
	}
	pool->count += CHUNK_OBJECTS;
	return true;
}

void *pool_at(const struct pool *pool, uint32_t index)
{
	if (index >= pool->count)
		return NULL;

	struct pool_tag *tag = tag_at(pool, index);

	return tag->in_use ? tag + 1 : NULL;
}
