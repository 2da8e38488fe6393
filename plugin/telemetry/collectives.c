#include "plugin/telemetry/collectives.h"

#include <stdlib.h>

#include "plugin/telemetry/state.h"
#include "plugin/telemetry/tracker.h"
#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"
#include "plugin/util/random.h"
#include "plugin/util/settings.h"
#include "printable.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned tracker_count, open_count;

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

	if (!tracker_key)
		SET(tracker_key, (uint32_t)random_id() | 1U << 31);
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

/* Its bits are in its name, as in ncclBfloat16. NCCL has no name for ncclUint8. */
static uint64_t type_bytes(const char *name)
{
	return MAX(strtoul(name + strcspn(name, "0123456789"), NULL, 10) / 8, 1);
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
	tracker_count = open_count = tracker_key = 0;
}
