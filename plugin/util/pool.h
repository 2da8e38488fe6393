/*
 * Objects of one size. A pool grows to its peak use and then allocates no more. Every object has a
 * small index, which can travel on the wire in place of a pointer.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct pool_tag {
	struct pool_tag *next_free;
	uint32_t index;
	uint16_t generation; /* counts the uses of this index */
	bool in_use;
};

struct pool {
	struct pool_tag *free;
	char **chunks;
	size_t stride;
	uint32_t count;
	uint32_t limit;
};

void pool_init(struct pool *pool, size_t object_size, uint32_t limit);
/* Frees the objects in use too. */
void pool_destroy(struct pool *pool);
__attribute__((cold)) bool pool_grow(struct pool *pool);
/* NULL unless that object is in use. */
void *pool_at(const struct pool *pool, uint32_t index);

static inline struct pool_tag *pool_tag(const void *object)
{
	return (struct pool_tag *)object - 1;
}

/* Not cleared. NULL when memory or the limit has run out. */
static inline void *pool_get(struct pool *pool)
{
	if (!pool->free && !pool_grow(pool))
		return NULL;

	struct pool_tag *tag = pool->free;

	pool->free = tag->next_free;
	tag->generation++;
	tag->in_use = true;
	return tag + 1;
}

static inline void pool_put(struct pool *pool, void *object)
{
	struct pool_tag *tag = pool_tag(object);

	tag->in_use = false;
	tag->next_free = pool->free;
	pool->free = tag;
}
