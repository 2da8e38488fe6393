/* What traces say of each connection, kept in a bounded space for each. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "tracepoints/record.h"

enum entry_kind { ENTRY_STAGE, ENTRY_PROBES, ENTRY_PATH, ENTRY_WAIT };

/* One line of a timeline. Repeats of a probe's result, or of a wait, share one. */
struct entry {
	enum entry_kind kind;
	int64_t time;
	int64_t duration; /* of the stage (-1 until it ends), the first probe or the wait
			   */
	uint64_t count;
	uint8_t direction; /* whose line it is */
	uint8_t stage;
	uint8_t failure;
	uint8_t reason;
	bool inferred; /* the trace begins later, and only tells how long the stage lasted */
	struct path_note path;
};

struct end {
	const struct identity *self; /* NULL if no event of this end was seen */
	struct identity peer;
	GArray *entries; /* its stages and its latest wait */
	uint64_t messages;
	uint64_t bytes;
};

/* A listener is one of these too, with only a receiving end. */
struct connection {
	uint64_t id;
	uint64_t comm;
	struct end ends[DIRECTION_COUNT];
};

struct timelines {
	GPtrArray *connections; /* in the order in which they appeared */
	GHashTable *by_id;
	GHashTable *processes;
	GHashTable *probes;
	GHashTable *rail_errors; /* they belong to rails, and to no one connection */
	GHashTable *devices;	 /* likewise */
};

/* Both ends' entries in one order, with the probes of the connection's lifetime. */
struct timeline {
	GArray *entries;
	int64_t shift;	  /* added to the receiver's times, where the two clocks conflict */
	uint64_t omitted; /* changes of probe results that were not kept */
};

void timelines_init(struct timelines *timelines);
void timelines_release(struct timelines *timelines);
void timelines_add(void *timelines, const struct trace_record *record);

/* The caller frees `entries`. */
struct timeline timeline_of(const struct timelines *timelines, const struct connection *connection);

/* Who is at this end, by its own word or by the other end's. */
const struct identity *party_of(const struct connection *connection, unsigned direction);

bool is_listener(const struct connection *connection);
