/* How the protection of each device has changed, kept in a bounded space for each. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "events.h"

enum { DEVICE_CHANGES_MAX = 16 };

struct device_history {
	struct identity who;
	unsigned device;
	char rail[RAIL_NAME_BYTES]; /* its first */
	uint64_t omitted;	    /* earlier changes that have made room */
	unsigned count;
	struct device_change {
		int64_t time;
		uint8_t protection;
	} changes[DEVICE_CHANGES_MAX];
};

/* A set of struct device_history, for g_hash_table_destroy(). */
GHashTable *devices_new(void);
/* Takes a device_state event. One that is no later than what is known changes nothing. */
void devices_add(GHashTable *devices, const struct identity *who, int64_t time,
		 const struct event *event);
/* By rank and device. The caller frees the array. */
GPtrArray *devices_in_order(GHashTable *devices);

void device_history_print(const struct device_history *history);
json_t *device_history_json(const struct device_history *history);
