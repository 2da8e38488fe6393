#include "plugin/telemetry/collectives.h"

#include <pthread.h>
#include <stdlib.h>

#include "plugin/telemetry/series.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"
#include "plugin/util/random.h"
#include "plugin/util/settings.h"
#include "printable.h"

/* How far the host may run ahead of the GPU before the oldest collective is lost from view. */
enum { RING_ENTRIES = 256 };

#define GET(field)	   __atomic_load_n(&(field), __ATOMIC_RELAXED)
#define SET(field, value)  __atomic_store_n(&(field), value, __ATOMIC_RELAXED)
#define ADD(field, change) __atomic_add_fetch(&(field), change, __ATOMIC_RELAXED)

/* One progress thread runs a communicator's parts. Only PXN within a process brings others. */
enum lane { LANE_FIRST, LANE_OTHERS, LANE_COUNT };

struct entry {
	uint64_t sequence;
	size_t count;
	const char *type;
	int64_t entered_at;
	int32_t peer;
	uint16_t parts_started[LANE_COUNT];
	uint16_t parts_finished[LANE_COUNT];
	uint8_t operation;
	bool numbered;
};

/* A survey reads all but the last group while NCCL's threads write them. */
struct tracker {
	uint16_t generation;
	uint64_t id;
	int rank;
	uint32_t entry_count;
	uint64_t entered[NUMBERED_OPERATIONS];
	struct entry call; /* one that is not yet entered, unless `entered_at` is 0 */
	bool call_has_returned;
	bool had_group;

	uint32_t parts_started
		__attribute__((aligned(STATE_SLOT_ALIGNMENT))); /* in the first lane */
	uint32_t parts_finished[LANE_COUNT];
	pthread_t first_thread;
	int64_t inside_since;
	int64_t inside_ns;
	struct entry ring[RING_ENTRIES];

	/* Under the lock. */
	bool open;
	int64_t closed_at;
	uint32_t progress_mark;
	int64_t progress_at;
	struct series inside;
	struct comm_collectives record;
};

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

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct tracker trackers[ACTIVITY_COMMS];
static unsigned tracker_count, open_count;
static uint32_t process_key;

/* An unused one, or else the one that ended longest ago. */
static struct tracker *find_room(void)
{
	struct tracker *oldest = NULL;

	for (struct tracker *it = trackers; it < trackers + tracker_count; it++)
		if (!it->open && (!oldest || it->closed_at < oldest->closed_at))
			oldest = it;
	if (tracker_count < ACTIVITY_COMMS && (!oldest || oldest->closed_at))
		return &trackers[tracker_count++];
	return oldest;
}

bool follows_kernels(const struct profiled_comm *comm)
{
	return settings.collectives == COLLECTIVES_KERNELS && comm->abi >= 4;
}

static void reset(struct tracker *tracker, const struct profiled_comm *comm)
{
	ADD(tracker->generation, 1);
	SET(tracker->entry_count, 0);
	SET(tracker->call.entered_at, 0);
	SET(tracker->had_group, false);
	SET(tracker->parts_started, 0);
	for (enum lane lane = 0; lane < LANE_COUNT; lane++)
		SET(tracker->parts_finished[lane], 0);
	SET(tracker->first_thread, 0);
	SET(tracker->inside_ns, 0);
	for (unsigned i = 0; i < NUMBERED_OPERATIONS; i++)
		SET(tracker->entered[i], 0);
	tracker->open = true;
	tracker->progress_mark = 0;
	tracker->progress_at = clock_coarse();
	tracker->inside = (struct series){0};
	tracker->record = (struct comm_collectives){.size = comm->size,
						    .follows_kernels = follows_kernels(comm)};
	copy_printable(tracker->record.name, COMM_NAME_BYTES, comm->name ?: "", SIZE_MAX);
}

struct tracker *tracker_open(const struct profiled_comm *comm)
{
	if (settings.collectives == COLLECTIVES_OFF)
		return NULL;
	pthread_mutex_lock(&lock);

	struct tracker *tracker = find_room();

	if (!process_key)
		SET(process_key, (uint32_t)random_id() | 1U << 31);
	if (tracker) {
		reset(tracker, comm);
		tracker_identify(tracker, comm->id, comm->rank);
		open_count++;
	}
	pthread_mutex_unlock(&lock);
	return tracker;
}

void tracker_identify(struct tracker *tracker, uint64_t id, int rank)
{
	SET(tracker->id, id);
	SET(tracker->rank, rank);
}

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

/* Its bits are in its name, as in ncclBfloat16. NCCL has no name for ncclUint8. */
static uint64_t type_bytes(const char *name)
{
	return MAX(strtoul(name + strcspn(name, "0123456789"), NULL, 10) / 8, 1);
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
			       .key = GET(process_key) + GET(tracker->generation)};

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

	return handle.whole && handle.key == GET(process_key) + GET(tracker->generation) ? tracker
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

static bool is_inside(const struct tracker *tracker)
{
	return GET(tracker->parts_started) != GET(tracker->parts_finished[LANE_FIRST]);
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

static uint16_t sum_lanes(const uint16_t counts[LANE_COUNT])
{
	return (uint16_t)(GET(counts[LANE_FIRST]) + GET(counts[LANE_OTHERS]));
}

static struct collective describe(const struct entry *entry, int64_t now)
{
	uint16_t started = sum_lanes(entry->parts_started);

	return (struct collective){
		.sequence = GET(entry->sequence),
		.bytes = GET(entry->count) * type_bytes(GET(entry->type) ?: ""),
		.age = MAX(now - GET(entry->entered_at), 0),
		.peer = GET(entry->peer),
		.operation = GET(entry->operation),
		.progress = !started					  ? PROGRESS_ENTERED
			    : started != sum_lanes(entry->parts_finished) ? PROGRESS_RUNNING
									  : PROGRESS_FINISHED,
		.numbered = GET(entry->numbered),
	};
}

static void count_progress(struct comm_collectives *record, const struct collective *collective)
{
	uint64_t next = collective->sequence + 1;
	uint8_t operation = collective->operation;

	if (!collective->numbered || operation >= NUMBERED_OPERATIONS)
		return;
	if (collective->progress >= PROGRESS_RUNNING)
		record->started[operation] = MAX(record->started[operation], next);
	if (collective->progress == PROGRESS_FINISHED)
		record->finished[operation] = MAX(record->finished[operation], next);
}

/* They run in order, so one that has no parts has finished once a later one has. */
static unsigned settle_earlier(struct collective *all, unsigned count)
{
	unsigned oldest_unfinished = count;
	bool later_finished = false;

	for (unsigned i = count; i--;) {
		if (later_finished && all[i].progress == PROGRESS_ENTERED)
			all[i].progress = PROGRESS_FINISHED;
		later_finished |= all[i].progress == PROGRESS_FINISHED;
		if (all[i].progress != PROGRESS_FINISHED)
			oldest_unfinished = i;
	}
	return oldest_unfinished;
}

/* The first half of the room goes to the oldest that are unfinished, and the rest to the newest. */
static void choose_latest(struct comm_collectives *record, struct collective *all, unsigned count)
{
	unsigned next = settle_earlier(all, count);

	record->latest_count = 0;
	for (unsigned i = 0; i < count; i++) {
		unsigned room = COLLECTIVES_KEPT - record->latest_count;

		count_progress(record, &all[i]);
		if (count - i <= room || (i >= next && all[i].progress != PROGRESS_FINISHED &&
					  room > COLLECTIVES_KEPT / 2))
			record->latest[record->latest_count++] = all[i];
	}
}

/* Before v5 nothing marks a graph's replays, which all get the number that is next. */
static void unnumber_replays(struct collective *all, unsigned count)
{
	struct collective *previous[NUMBERED_OPERATIONS] = {0};

	for (struct collective *it = all; it < all + count; it++) {
		if (!it->numbered || it->operation >= NUMBERED_OPERATIONS)
			continue;

		struct collective **before = &previous[it->operation];

		if (*before && (*before)->sequence == it->sequence)
			(*before)->numbered = it->numbered = false;
		*before = it;
	}
}

static void list_latest(struct tracker *tracker, int64_t now)
{
	uint32_t end = __atomic_load_n(&tracker->entry_count, __ATOMIC_ACQUIRE);
	struct collective all[RING_ENTRIES + 1];
	unsigned count = 0;

	for (uint32_t at = end - MIN(end, RING_ENTRIES - 1); at != end; at++)
		all[count++] = describe(&tracker->ring[at % RING_ENTRIES], now);
	unnumber_replays(all, count);
	if (GET(tracker->call.entered_at) && GET(tracker->call.operation) < NUMBERED_OPERATIONS) {
		struct collective *called = &all[count++];

		*called = describe(&tracker->call, now);
		called->progress = PROGRESS_CALLED;
		called->has_returned = GET(tracker->call_has_returned);
		called->numbered = true;
		called->sequence = GET(tracker->entered[called->operation % NUMBERED_OPERATIONS]);
	}
	choose_latest(&tracker->record, all, count);
}

static void update_record(struct tracker *tracker, int64_t wall_time)
{
	struct comm_collectives *record = &tracker->record;
	int64_t now = clock_precise(), inside = GET(tracker->inside_ns);
	uint32_t mark = GET(tracker->parts_finished[LANE_FIRST]) +
			GET(tracker->parts_finished[LANE_OTHERS]);

	list_latest(tracker, now);
	if (mark != tracker->progress_mark)
		tracker->progress_at = now;
	tracker->progress_mark = mark;
	record->id = GET(tracker->id);
	record->rank = GET(tracker->rank);
	record->stalled = now - tracker->progress_at;
	for (unsigned i = 0; i < NUMBERED_OPERATIONS; i++)
		record->entered[i] = GET(tracker->entered[i]);
	if (is_inside(tracker))
		inside += MAX(now - GET(tracker->inside_since), 0);

	uint64_t more = MAX((uint64_t)inside, record->inside_ns) - record->inside_ns;

	record->inside_ns += more;
	series_add(&tracker->inside, (double)more, wall_time);
}

/* One that has had no collective tells nothing once it has ended, and is the first to make room. */
void tracker_close(struct tracker *tracker)
{
	pthread_mutex_lock(&lock);
	if (tracker->open) {
		update_record(tracker, clock_wall());
		tracker->record.ended = true;
		tracker->open = false;
		tracker->closed_at = tracker->record.latest_count ? clock_precise() : 0;
		open_count--;
	}
	pthread_mutex_unlock(&lock);
}

unsigned collectives_open_count(void)
{
	pthread_mutex_lock(&lock);

	unsigned count = open_count;

	pthread_mutex_unlock(&lock);
	return count;
}

static void publish(struct tracker *tracker, const struct draft *draft)
{
	struct state_activity *activity = draft->activity;
	struct comm_collectives *record = &activity->collectives[activity->collectives_count];

	if (tracker->open)
		update_record(tracker, draft->time);
	else
		series_add(&tracker->inside, 0, draft->time);
	series_in_ms(&tracker->inside, tracker->record.inside_ms);
	if (!state_reserve(record, sizeof(*record)))
		return;
	*record = tracker->record;
	activity->collectives_count++;
}

/* Where no part tells of an end, it takes a later entry than a dying process would make. */
static int64_t went_on_at(const struct tracker *tracker)
{
	uint32_t count = GET(tracker->entry_count);

	if (tracker->progress_mark)
		return tracker->progress_at - NS_PER_S;
	return count ? GET(tracker->ring[(count - 1) % RING_ENTRIES].entered_at) -
			       settings.stuck_after
		     : 0;
}

/* A communicator that was aborted tells of a hang only until the process goes on with another. */
static void forget_outlived(void)
{
	int64_t progress_at = 0;

	for (struct tracker *it = trackers; it < trackers + tracker_count; it++)
		if (it->open)
			progress_at = MAX(progress_at, went_on_at(it));
	for (struct tracker *it = trackers; it < trackers + tracker_count; it++)
		if (it->closed_at < progress_at)
			it->closed_at = 0;
}

void collectives_survey(const struct draft *draft)
{
	pthread_mutex_lock(&lock);
	forget_outlived();
	for (struct tracker *it = trackers; it < trackers + tracker_count; it++)
		if (it->open || it->closed_at)
			publish(it, draft);
	state->header.profiled_comms = open_count;
	pthread_mutex_unlock(&lock);
}

void collectives_disown(void)
{
	lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	for (struct tracker *it = trackers; it < trackers + tracker_count; it++)
		it->open = false;
	tracker_count = open_count = process_key = 0;
}
