#include "common/abridge.h"

#include <stdlib.h>
#include <sys/param.h>

#include "common/collectives.h"
#include "order.h"

/* Returns how many it has dropped. */
static uint32_t keep_first(void *table, uint32_t *count, size_t size, unsigned most,
			   int (*compare)(const void *, const void *))
{
	uint32_t dropped = *count - MIN(*count, most);

	if (dropped)
		qsort(table, *count, size, compare);
	*count -= dropped;
	return dropped;
}

#define KEEP_FIRST(table, count, most, compare) \
	keep_first(table, &(count), sizeof((table)[0]), most, compare)

static int oldest_wait_first(const void *a, const void *b)
{
	const struct wait *x = a, *y = b;

	return ORDER(y->stuck, x->stuck) ?: ORDER(y->age, x->age);
}

static int worst_path_first(const void *a, const void *b)
{
	const struct path_note *x = &((const struct state_path *)a)->note;
	const struct path_note *y = &((const struct state_path *)b)->note;

	return ORDER(x->in_reserve, y->in_reserve) ?: ORDER(y->state, x->state);
}

static int64_t wait_of(const struct comm_collectives *record)
{
	const struct collective *awaited = collective_awaited(record);

	return awaited ? collective_wait(record, awaited) : -1;
}

static int longest_waiting_first(const void *a, const void *b)
{
	return ORDER(wait_of(b), wait_of(a)) ?: ORDER(collectives_idle(a), collectives_idle(b));
}

static int most_active_first(const void *a, const void *b)
{
	return ORDER(((const struct comm_pace *)b)->active, ((const struct comm_pace *)a)->active);
}

/* A peer's NICs are in its own evidence too. */
static int own_newest_note_first(const void *a, const void *b)
{
	const struct nic_note *x = a, *y = b;

	return ORDER(x->occasion == NIC_NOTE_TOLD, y->occasion == NIC_NOTE_TOLD)
		       ?: ORDER(y->number, x->number);
}

static bool is_failure(const struct event *event)
{
	return event->kind == EVENT_CONN_STAGE &&
	       (event->failure || (event->to == STAGE_CLOSING && event->from < STAGE_CONNECTED &&
				   event->from != STAGE_LISTENING));
}

/* The probes that led up to a failure are all that is left of its paths, once it is closed. */
static bool is_failed_probe(const struct event *event)
{
	return event->kind == EVENT_PROBE_RESULT && event->path.result != PROBE_OK;
}

/* The newest failures and failed probes, and the last connection that was made. */
static void abridge_events(struct state_snapshot *snapshot, unsigned most)
{
	unsigned failures = 0, probes = 0, connections = 0;
	uint32_t first = snapshot->event_count;

	for (uint32_t i = snapshot->event_count; i--;) {
		const struct event *event = &snapshot->events[i].event;
		bool connects = event->kind == EVENT_CONN_STAGE && event->to == STAGE_CONNECTED;

		if ((is_failure(event) && failures++ < most * 3 / 4) ||
		    (is_failed_probe(event) && probes++ < most / 4) || (connects && !connections++))
			snapshot->events[--first] = snapshot->events[i];
	}
	snapshot->event_count -= first;
	memmove(snapshot->events, snapshot->events + first,
		snapshot->event_count * sizeof(*snapshot->events));
}

/* These are in the metrics, and no command shows them. */
static void clear_distributions(struct state_snapshot *snapshot)
{
	for (uint32_t i = 0; i < snapshot->header.rail_slot_count; i++) {
		struct rail_counters *counters = &snapshot->rail_slots[i].counters;

		counters->probe_rtt = counters->stripe_latency = (struct histogram){0};
	}
	for (uint32_t i = 0; i < snapshot->header.comm_slot_count; i++) {
		struct comm_counters *counters = &snapshot->comm_slots[i].counters;

		counters->message_size = (struct histogram){0};
		memset(counters->stage_ns, 0, sizeof(counters->stage_ns));
	}
}

void abridge(struct state_snapshot *snapshot, unsigned most)
{
	struct state_header *header = &snapshot->header;
	struct state_survey *survey = &snapshot->survey;
	struct state_activity *activity = &snapshot->activity;

	clear_distributions(snapshot);
	abridge_events(snapshot, most / 2);
	header->comm_slot_count = MIN(header->comm_slot_count, most);
	header->rail_slot_count = MIN(header->rail_slot_count, 4 * most);
	activity->rail_count = MIN(activity->rail_count, most);
	survey->paths_omitted +=
		KEEP_FIRST(survey->paths, survey->path_count, most / 2, worst_path_first);
	survey->waits_omitted +=
		KEEP_FIRST(survey->waits, survey->wait_count, most, oldest_wait_first);
	KEEP_FIRST(snapshot->abort.waits, snapshot->abort.wait_count, most, oldest_wait_first);
	KEEP_FIRST(snapshot->nic_notes, snapshot->nic_note_count, most, own_newest_note_first);
	KEEP_FIRST(activity->comms, activity->comm_count, most, most_active_first);
	if (KEEP_FIRST(activity->collectives, activity->collectives_count, most,
		       longest_waiting_first))
		snapshot->abridged = true;
}
