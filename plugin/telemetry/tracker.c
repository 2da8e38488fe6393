/* NCCL's events, in its own threads and with no lock. */
#include "plugin/telemetry/tracker.h"

#include "plugin/util/clock.h"

struct tracker trackers[ACTIVITY_COMMS];
uint32_t tracker_key;

enum event_of { EVENT_OF_COLLECTIVE, EVENT_OF_GROUP, EVENT_OF_PART /* plus its lane */ };

union handle {
	event_handle whole;
	struct {
		uint16_t position;
		uint8_t tracker;
		uint8_t of;
		uint32_t key; /* the process's, plus the tracker's generation */
	};
};

_Static_assert(ACTIVITY_COMMS <= UINT8_MAX + 1 && sizeof(union handle) == sizeof(void *),
	       "a handle holds a tracker's index, and passes for a pointer");

/* A few letters tell NCCL's names apart, at a fraction of the cost of comparing them. */
static enum operation operation_of(const char *name)
{
	switch (name[0]) {
	case 'A':
		return name[3] == 'R'	? OPERATION_ALL_REDUCE
		       : name[3] == 'G' ? OPERATION_ALL_GATHER
					: OPERATION_OTHER;
	case 'B':
		return OPERATION_BROADCAST;
	case 'R':
		return name[2] == 'c' ? OPERATION_RECEIVE
		       : name[6]      ? OPERATION_REDUCE_SCATTER
				      : OPERATION_REDUCE;
	default:
		return name[0] == 'S' && name[1] == 'e' ? OPERATION_SEND : OPERATION_OTHER;
	}
}

static enum operation fill(struct entry *entry, const struct call *call)
{
	enum operation operation = operation_of(call->function);

	SET(entry->count, call->count);
	SET(entry->type, call->type);
	SET(entry->operation, (uint8_t)operation);
	SET(entry->entered_at, clock_coarse());
	return operation;
}

static event_handle handle_of(const struct tracker *tracker, enum event_of of, uint32_t position)
{
	union handle handle = {.position = (uint16_t)position,
			       .tracker = (uint8_t)(tracker - trackers),
			       .of = (uint8_t)of,
			       .key = GET(tracker_key) + GET(tracker->generation)};

	return handle.whole;
}

event_handle group_start(struct tracker *tracker)
{
	SET(tracker->call.entered_at, 0);
	SET(tracker->call_has_returned, false);
	return handle_of(tracker, EVENT_OF_GROUP, 0);
}

/* A non-blocking communicator connects for its first collective after the call has returned. */
static void group_stop(struct tracker *tracker)
{
	if (GET(tracker->had_group) || GET(tracker->call.operation) == OPERATION_BROADCAST)
		SET(tracker->call.entered_at, 0);
	SET(tracker->call_has_returned, true);
	SET(tracker->had_group, true);
}

/* A group that spans communicators is started on the first, and only that one hears of its end. */
void tracker_note_call(struct tracker *tracker, event_handle group, const struct call *call)
{
	if (group == handle_of(tracker, EVENT_OF_GROUP, 0) && !GET(tracker->call.entered_at))
		fill(&tracker->call, call);
}

event_handle tracker_enter(struct tracker *tracker, const struct call *call)
{
	uint32_t position = GET(tracker->entry_count);
	struct entry *entry = &tracker->ring[position % RING_ENTRIES];
	enum operation operation = fill(entry, call);
	/* NCCL counts a graph's replays only while it follows their kernels. */
	bool numbered = (int)operation < NUMBERED_OPERATIONS &&
			(!call->from_graph || tracker->record.follows_kernels);

	SET(entry->sequence, call->sequence);
	SET(entry->peer, call->peer);
	SET(entry->numbered, numbered);
	for (enum lane lane = 0; lane < LANE_COUNT; lane++) {
		SET(entry->parts_started[lane], 0);
		SET(entry->parts_finished[lane], 0);
	}
	if (numbered)
		SET(tracker->entered[operation], call->sequence + 1);
	SET(tracker->call.entered_at, 0);
	__atomic_store_n(&tracker->entry_count, position + 1, __ATOMIC_RELEASE);
	if (call->transfers_never_end && !tracker->record.follows_kernels)
		return 0;
	return handle_of(tracker, EVENT_OF_COLLECTIVE, position);
}

static struct tracker *tracker_of(union handle handle)
{
	struct tracker *tracker = &trackers[handle.tracker % ACTIVITY_COMMS];

	return handle.whole && handle.key == GET(tracker_key) + GET(tracker->generation) ? tracker
											 : NULL;
}

/* NULL once a later collective has taken its place. */
static struct entry *entry_of(struct tracker *tracker, union handle handle)
{
	uint16_t behind = (uint16_t)(GET(tracker->entry_count) - handle.position);

	return behind <= RING_ENTRIES ? &tracker->ring[handle.position % RING_ENTRIES] : NULL;
}

/* A locked addition would cost more than all the rest, so the first thread does without. */
#define COUNT(field, lane) \
	((lane) == LANE_FIRST ? SET(field, (__typeof__(field))(GET(field) + 1)) \
			      : (void)ADD(field, 1))

static enum lane lane_of_thread(struct tracker *tracker)
{
	pthread_t self = pthread_self(), first = GET(tracker->first_thread);

	if (!first && __atomic_compare_exchange_n(&tracker->first_thread, &first, self, false,
						  __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		return LANE_FIRST;
	return first == self ? LANE_FIRST : LANE_OTHERS;
}

event_handle part_start(event_handle collective)
{
	union handle handle = {collective};
	struct tracker *tracker = tracker_of(handle);

	if (!tracker)
		return 0;

	struct entry *entry = entry_of(tracker, handle);
	enum lane lane = lane_of_thread(tracker);

	if (entry)
		COUNT(entry->parts_started[lane], lane);
	if (lane == LANE_FIRST) {
		if (!is_inside(tracker))
			SET(tracker->inside_since, clock_precise());
		COUNT(tracker->parts_started, lane);
	}
	handle.of = (uint8_t)(EVENT_OF_PART + lane);
	return handle.whole;
}

static void part_finish(struct tracker *tracker, struct entry *entry, enum lane lane)
{
	if (entry)
		COUNT(entry->parts_finished[lane], lane);
	COUNT(tracker->parts_finished[lane], lane);
	if (lane == LANE_FIRST && !is_inside(tracker))
		SET(tracker->inside_ns,
		    GET(tracker->inside_ns) + clock_precise() - GET(tracker->inside_since));
}

void event_stop(event_handle whole)
{
	union handle handle = {whole};
	struct tracker *tracker = handle.of != EVENT_OF_COLLECTIVE ? tracker_of(handle) : NULL;

	if (tracker && handle.of == EVENT_OF_GROUP)
		group_stop(tracker);
	else if (tracker)
		part_finish(tracker, entry_of(tracker, handle),
			    handle.of == EVENT_OF_PART ? LANE_FIRST : LANE_OTHERS);
}
