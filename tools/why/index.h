/*
 * An array of pointers for every key, which is a pointer too: the leads
 * of each process, for one.
 */
#pragma once

#include <glib.h>

static inline GHashTable *index_new(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
}

static inline void index_add(GHashTable *index, const void *key, void *item)
{
	if (!g_hash_table_contains(index, key))
		g_hash_table_insert(index, (void *)key, g_ptr_array_new());
	g_ptr_array_add(g_hash_table_lookup(index, key), item);
}

static inline const GPtrArray *index_get(GHashTable *index, const void *key)
{
	static const GPtrArray none;
	const GPtrArray *items = g_hash_table_lookup(index, key);

	return items ?: &none;
}
