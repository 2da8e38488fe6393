/* The latest that is known of one process's rails, devices and paths. */
#pragma once

#include <glib.h>

#include "common/rail_health.h"

struct seen_path {
	uint64_t peer;
	struct path_note note;
	int64_t time;
};

struct seen_device {
	unsigned device;
	char rail[RAIL_NAME_BYTES]; /* its first */
	uint8_t protection;
	int64_t time;
};

struct rail_evidence {
	GHashTable *paths; /* the set of struct seen_path */
	GArray *devices;   /* of struct seen_device */
	GArray *rails;	   /* of struct rail_health */
	GArray *nic_notes; /* of struct nic_note */
};

void rail_evidence_init(struct rail_evidence *evidence);
void rail_evidence_release(struct rail_evidence *evidence);

/* A trace tells of paths and devices. The rails follow from those, once it has been read. */
void rail_evidence_add_event(struct rail_evidence *evidence, int64_t time,
			     const struct event *event);
void rail_evidence_end_trace(struct rail_evidence *evidence);

/* A state file tells everything, and replaces what was known. */
void rail_evidence_take_snapshot(struct rail_evidence *evidence,
				 const struct state_snapshot *snapshot);

/* Whether its host knows of some device that none of its rails can be used. */
bool has_dead_device(const struct rail_evidence *evidence);

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `item` make a declaration */
#define array_for_each(type, item, array) \
	for (type *item = (type *)(array)->data; \
	     item && item < (type *)(array)->data + (array)->len; item++)
/* NOLINTEND(bugprone-macro-parentheses) */
