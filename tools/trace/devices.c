#include "tools/trace/devices.h"

#include <stdio.h>

#include "order.h"
#include "tools/trace/words.h"

static unsigned hash_device(const void *data)
{
	const struct device_history *history = data;

	return g_int64_hash(&history->who.process) + history->device;
}

static int same_device(const void *a, const void *b)
{
	const struct device_history *first = a, *second = b;

	return first->who.process == second->who.process && first->device == second->device;
}

GHashTable *devices_new(void)
{
	return g_hash_table_new_full(hash_device, same_device, g_free, NULL);
}

/* Snapshots may overlap, and each of a device's workers reports the same change. */
static bool is_news(const struct device_history *history, struct device_change change)
{
	if (!history->count)
		return true;

	const struct device_change *latest = &history->changes[history->count - 1];

	return change.time > latest->time && change.protection != latest->protection;
}

void devices_add(GHashTable *devices, const struct identity *who, int64_t time,
		 const struct event *event)
{
	struct device_history key = {.who = *who, .device = event->device};
	struct device_history *history = g_hash_table_lookup(devices, &key);
	struct device_change change = {time, event->to};

	if (!history) {
		history = g_memdup2(&key, sizeof(key));
		memcpy(history->rail, event->path.rail, sizeof(history->rail));
		g_hash_table_add(devices, history);
	}
	if (!is_news(history, change))
		return;
	if (history->count == DEVICE_CHANGES_MAX) {
		memmove(history->changes, history->changes + 1, --history->count * sizeof(change));
		history->omitted++;
	}
	history->changes[history->count++] = change;
}

static int by_rank_and_device(const void *a, const void *b)
{
	const struct device_history *first = *(struct device_history *const *)a;
	const struct device_history *second = *(struct device_history *const *)b;

	return compare_identities(&first->who, &second->who)
		       ?: ORDER(first->device, second->device);
}

GPtrArray *devices_in_order(GHashTable *devices)
{
	GPtrArray *sorted = g_ptr_array_new();
	GHashTableIter iterator;
	void *history;

	g_hash_table_iter_init(&iterator, devices);
	while (g_hash_table_iter_next(&iterator, &history, NULL))
		g_ptr_array_add(sorted, history);
	g_ptr_array_sort(sorted, by_rank_and_device);
	return sorted;
}

void device_history_print(const struct device_history *history)
{
	const struct device_change *changes = history->changes;

	printf("  Device %u (%s) of %s, from %s", history->device, TEXT_FIELD(history->rail).s,
	       full_name(&history->who).s, utc_text(changes->time).s);
	if (history->omitted)
		printf(" (%s left out)", count_text(history->omitted, "earlier change").s);
	printf("\n   ");
	for (unsigned i = 0; i + 1 < history->count; i++)
		printf(" %s %s >", protection_name(changes[i].protection),
		       text_duration(changes[i + 1].time - changes[i].time).s);
	printf(" %s\n", protection_name(changes[history->count - 1].protection));
}

json_t *device_history_json(const struct device_history *history)
{
	json_t *changes = json_array();

	for (const struct device_change *change = history->changes;
	     change < history->changes + history->count; change++)
		json_array_append_new(changes,
				      json_pack("{s:I, s:s}", "time_ns", (json_int_t)change->time,
						"protection", protection_name(change->protection)));
	return json_pack("{s:o, s:i, s:s, s:I, s:o}", "at", identity_json(&history->who), "device",
			 (int)history->device, "rail", TEXT_FIELD(history->rail).s, "omitted",
			 (json_int_t)history->omitted, "changes", changes);
}
