/* Memory that a command cannot go on without. */
#pragma once

#include <stddef.h>

/* calloc(), but it exits if there is no memory. */
void *must_allocate(size_t count, size_t size);

/* Zeroed memory that children started later share. Exits if there is none. */
void *shared_alloc(size_t bytes);
void shared_free(void *memory, size_t bytes);
