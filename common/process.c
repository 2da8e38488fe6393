#include "common/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/attempts.h"
#include "common/collectives.h"
#include "common/counters.h"
#include "common/utf8.h"
#include "order.h"

/* Over less than this, a burst would pass for the rate. */
#define THROUGHPUT_SPAN_MIN (400 * NS_PER_MS)

struct text peer_label(const struct identity *peer)
{
	const char *host = peer->host[0] ? peer->host : "unknown";

	if (peer->process && peer->rank >= 0)
		return text_format("%s/rank%" PRId32, host, peer->rank);
	if (peer->pid)
		return text_format("%s/pid%" PRIu32, host, peer->pid);
	return text_format("%s", host);
}

int by_host_and_rank(const void *a, const void *b)
{
	const struct identity *x = a, *y = b;

	return ORDER(x->rank, y->rank) ?: strcmp(x->host, y->host) ?: ORDER(x->process, y->process);
}

static void clean_report(struct provider_report *report)
{
	utf8_clean(report->rail);
	utf8_clean(report->operation);
	utf8_clean(report->error_text);
	utf8_clean(report->vendor_text);
}

static void clean_header(struct state_header *header)
{
	utf8_clean(header->self.host);
	utf8_clean(header->job_id);
	utf8_clean(header->user);
	utf8_clean(header->plugin_version);
	utf8_clean(header->provider);
	utf8_clean(header->init_error);
	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++)
		clean_report(&header->provider_errors[i].report);
}

static void clean_note(struct path_note *note)
{
	utf8_clean(note->rail);
	utf8_clean(note->peer_rail);
}

static struct rail_view *find_rail(const struct process *process, const struct state_rail *rail)
{
	for (size_t i = 0; i < process->rail_count; i++) {
		struct rail_view *view = &process->rails[i];

		if (view->rail.device == rail->device && !strcmp(view->rail.name, rail->name))
			return view;
	}
	return NULL;
}

static struct comm_view *find_comm(const struct process *process, const char *label)
{
	for (size_t i = 0; i < process->comm_count; i++)
		if (!strcmp(process->comms[i].label, label))
			return &process->comms[i];
	return NULL;
}

static void take_health(struct rail_view *view, const struct rail_health *health)
{
	view->condition = health->condition;
	view->protection = health->protection;
	view->failed = health->suspicion != SUSPICION_NONE;
}

/* Rails whose names read the same are merged, because Prometheus refuses a repeated series. */
static void add_rails(struct process *process, const struct state_snapshot *snapshot,
		      uint32_t places[STATE_RAILS])
{
	struct rail_health health[STATE_RAILS];

	rail_health_read(snapshot, health);
	for (uint32_t i = 0; i < snapshot->header.rail_count; i++) {
		struct state_rail rail = snapshot->rails[i];

		utf8_clean(rail.name);

		struct rail_view *view = find_rail(process, &rail);

		if (!view) {
			view = &process->rails[process->rail_count++];
			view->rail = rail;
			view->leads_device = rail_leads_device(health, i);
			if (!liveness_has_ended(process->liveness))
				take_health(view, &health[i]);
		}
		places[i] = (uint32_t)(view - process->rails);
	}
	for (uint32_t i = 0; i < snapshot->header.rail_slot_count; i++) {
		struct state_rail_slot slot = snapshot->rail_slots[i];

		if (!slot.in_use || liveness_has_ended(process->liveness))
			counters_clear_gauges(rail_metrics, &slot.counters);
		counters_add(rail_metrics, &process->rails[places[slot.rail]].counters,
			     &slot.counters);
	}
}

static void add_main_peers(struct process *process, const struct state_activity *activity,
			   const uint32_t places[STATE_RAILS])
{
	for (const struct rail_pace *pace = activity->rails;
	     pace < activity->rails + activity->rail_count; pace++) {
		struct rail_view *view = &process->rails[places[pace->rail]];

		if (pace->peer_share < 50)
			continue;
		memcpy(view->peer_host, pace->peer_host, sizeof(view->peer_host));
		memcpy(view->peer_rail, pace->peer_rail, sizeof(view->peer_rail));
		utf8_clean(view->peer_host);
		utf8_clean(view->peer_rail);
	}
}

static struct comm_view *comm_labelled(struct process *process, struct text label)
{
	struct comm_view *view = find_comm(process, label.s);

	if (view)
		return view;
	view = &process->comms[process->comm_count++];
	*view = (struct comm_view){.rank = RANK_UNKNOWN, .ended = true};
	memcpy(view->label, label.s, strlen(label.s));
	return view;
}

static void name_comm(struct comm_view *view, const char name[COMM_NAME_BYTES], int32_t rank,
		      int32_t size)
{
	if (view->rank >= 0)
		return;
	memcpy(view->name, name, sizeof(view->name));
	utf8_clean(view->name);
	view->rank = rank;
	view->size = size;
}

static void add_comm_slot(struct process *process, const struct state_comm_slot *slot, bool named)
{
	struct comm_view *view =
		comm_labelled(process, named ? text_id(slot->id) : text_format("overflow"));
	struct comm_counters counters = slot->counters;

	view->on_rails = true;
	if (named)
		name_comm(view, slot->name, slot->rank, slot->size);
	if (slot->ended || liveness_has_ended(process->liveness)) {
		counters_clear_gauges(comm_metrics, &counters);
	} else {
		view->ended = false;
		process->registered_bytes += gauge_value(counters.registered_bytes);
	}
	counters_add(comm_metrics, &view->counters, &counters);
}

/* An old slot stays for as long as any other with its id does, or their sum would fall. */
static bool is_current(const struct state_snapshot *snapshot, uint64_t id, int64_t grace)
{
	for (uint32_t i = 0; i < snapshot->header.comm_slot_count && i < STATE_NAMED_COMMS; i++) {
		const struct state_comm_slot *slot = &snapshot->comm_slots[i];

		if (slot->generation && slot->id == id &&
		    (!slot->ended || snapshot->read_at - slot->ended <= grace))
			return true;
	}
	return false;
}

static void add_comms(struct process *process, const struct state_snapshot *snapshot, int64_t grace)
{
	for (uint32_t i = 0; i < snapshot->header.comm_slot_count; i++) {
		const struct state_comm_slot *slot = &snapshot->comm_slots[i];
		bool named = i < STATE_NAMED_COMMS;

		if (!named || (slot->generation && is_current(snapshot, slot->id, grace)))
			add_comm_slot(process, slot, named);
	}
}

static bool is_stuck_in_collective(const struct comm_collectives *record, int64_t stuck_after)
{
	const struct collective *awaited = collective_awaited(record);

	return awaited && collective_wait(record, awaited) >= stuck_after;
}

/* Of several ranks in one process, the first stands for all. */
static void add_collectives(struct process *process, const struct comm_collectives *record)
{
	bool ended = record->ended || liveness_has_ended(process->liveness);
	struct comm_view *view = ended ? find_comm(process, text_id(record->id).s)
				       : comm_labelled(process, text_id(record->id));
	const struct collective *awaited = collective_awaited(record);

	if (!view || view->profiled)
		return;
	name_comm(view, record->name, record->rank, record->size);
	view->profiled = true;
	view->ended &= ended;
	view->inside_ns = record->inside_ns;
	for (unsigned operation = 0; operation < NUMBERED_OPERATIONS; operation++) {
		view->collectives_reached += collectives_reached(record, operation);
		view->collectives_finished += record->finished[operation];
	}
	view->has_latest = record->latest_count;
	if (!view->has_latest)
		return;
	view->latest = awaited ? *awaited : record->latest[record->latest_count - 1];
	view->latest.age = collective_wait(record, &view->latest);
	view->stuck = !ended && is_stuck_in_collective(record, process->header.stuck_after);
}

static bool was_waiting(const struct state_snapshot *snapshot)
{
	bool waiting = snapshot->survey.stuck_connections ||
		       (snapshot->abort.time && !snapshot->abort.resumed);

	for (uint32_t i = 0; i < snapshot->activity.collectives_count; i++)
		waiting |= is_stuck_in_collective(&snapshot->activity.collectives[i],
						  snapshot->header.stuck_after);
	return waiting;
}

bool process_waits(const struct process *process)
{
	for (size_t i = 0; i < process->comm_count; i++)
		if (process->comms[i].stuck)
			return true;
	return process->stuck_connections;
}

static int oldest_first(const void *a, const void *b)
{
	const struct wait *const *x = a, *const *y = b;

	return ORDER((*y)->age, (*x)->age);
}

static void add_waits(struct process *process, const struct state_survey *survey, int64_t lag)
{
	const struct wait *stuck[STATE_WAITS];
	size_t count = 0;

	for (uint32_t i = 0; i < survey->wait_count; i++)
		if (survey->waits[i].stuck)
			stuck[count++] = &survey->waits[i];
	qsort(stuck, count, sizeof(const struct wait *), oldest_first);
	for (size_t i = 0; i < count && i < PROCESS_WAITS_MAX; i++) {
		struct wait *wait = &process->waits[process->wait_count++];

		*wait = *stuck[i];
		wait->age += lag;
		utf8_clean(wait->peer.host);
		for (unsigned path = 0; path < wait->path_count; path++)
			clean_note(&wait->paths[path]);
	}
	process->stuck_connections = survey->stuck_connections;
}

/* Each device that borrows a dead NIC has a path down, which must not crowd out the owner's. */
static int worst_first(const void *a, const void *b)
{
	const struct state_path *x = a, *y = b;

	return ORDER(y->note.state, x->note.state)
		       ?: ORDER(x->note.in_reserve, y->note.in_reserve)
		       ?: ORDER(x->note.peer_role, y->note.peer_role) ?: ORDER(y->age, x->age);
}

static int compare_ends(const struct state_path *x, const struct state_path *y)
{
	return ORDER(x->peer.process, y->peer.process) ?: ORDER(x->rail, y->rail);
}

static int by_ends(const void *a, const void *b)
{
	return compare_ends(a, b) ?: worst_first(a, b);
}

static void add_paths(struct process *process, const struct state_survey *survey,
		      const uint32_t places[STATE_RAILS], int64_t lag)
{
	struct state_path *paths = process->paths;
	size_t kept = 0;

	for (uint32_t i = 0; i < survey->path_count; i++) {
		paths[i] = survey->paths[i];
		paths[i].rail = places[paths[i].rail];
		paths[i].age += lag;
		utf8_clean(paths[i].peer.host);
		clean_note(&paths[i].note);
	}
	qsort(paths, survey->path_count, sizeof(*paths), by_ends);
	for (uint32_t i = 0; i < survey->path_count; i++)
		if (!kept || compare_ends(&paths[kept - 1], &paths[i]))
			paths[kept++] = paths[i];
	qsort(paths, kept, sizeof(*paths), worst_first);
	process->path_count = kept;
	process->paths_omitted = survey->paths_omitted;
}

static bool allocate(struct process *process, const struct state_snapshot *snapshot)
{
	size_t named = MIN(snapshot->header.comm_slot_count, STATE_NAMED_COMMS);
	size_t waits = MIN(snapshot->survey.wait_count, PROCESS_WAITS_MAX);

	/* One more of each: for the overflow bucket, and so that NULL only ever means failure. */
	process->rails = calloc(snapshot->header.rail_count + 1, sizeof(*process->rails));
	process->comms =
		calloc(named + snapshot->activity.collectives_count + 1, sizeof(*process->comms));
	process->waits = calloc(waits + 1, sizeof(*process->waits));
	process->paths = calloc(snapshot->survey.path_count + 1, sizeof(*process->paths));
	if (process->rails && process->comms && process->waits && process->paths)
		return true;
	process_release(process);
	return false;
}

static struct throughput first_reading(int64_t now, uint64_t sent, uint64_t received)
{
	return (struct throughput){
		.since = now, .sent_by_then = sent, .received_by_then = received};
}

#define FIRST_READING(view, now) \
	first_reading(now, (view)->counters.sent_bytes, (view)->counters.received_bytes)

bool process_build(struct process *process, const struct state_snapshot *snapshot, int64_t grace)
{
	const struct state_survey *survey = &snapshot->survey;
	int64_t now = snapshot->read_at;
	uint32_t places[STATE_RAILS] = {0};

	*process = (struct process){.header = snapshot->header, .liveness = snapshot->liveness};
	if (!allocate(process, snapshot))
		return false;
	clean_header(&process->header);
	add_rails(process, snapshot, places);
	add_main_peers(process, &snapshot->activity, places);
	add_comms(process, snapshot, grace);
	for (uint32_t i = 0; i < snapshot->activity.collectives_count; i++)
		if (snapshot->activity.collectives[i].id)
			add_collectives(process, &snapshot->activity.collectives[i]);
	process->comm_ids = comm_ids_of(snapshot);
	process->ended_waiting = liveness_has_ended(process->liveness) && was_waiting(snapshot);
	for (size_t i = 0; i < process->rail_count; i++)
		process->rails[i].throughput = FIRST_READING(&process->rails[i], now);
	for (size_t i = 0; i < process->comm_count; i++)
		process->comms[i].throughput = FIRST_READING(&process->comms[i], now);
	if (!liveness_has_ended(process->liveness) && process->header.live_comms) {
		/* A stopped process takes no surveys, but its waits go on. */
		int64_t lag = now > survey->time ? now - survey->time : 0;

		add_waits(process, survey, lag);
		add_paths(process, survey, places, lag);
	}
	return true;
}

static double per_second(uint64_t from, uint64_t to, int64_t span)
{
	return to > from ? (double)(to - from) * NS_PER_S / (double)span : 0;
}

static void measure(struct throughput *now, const struct throughput *earlier)
{
	int64_t span = now->since - earlier->since;

	if (span >= THROUGHPUT_SPAN_MIN) {
		now->known = true;
		now->sent = per_second(earlier->sent_by_then, now->sent_by_then, span);
		now->received = per_second(earlier->received_by_then, now->received_by_then, span);
	} else if (span >= 0) { /* unless the clock was set back */
		*now = *earlier;
	}
}

void process_follow(struct process *process, const struct process *earlier)
{
	counters_hold(header_metrics, &process->header, &earlier->header);
	for (size_t i = 0; i < process->rail_count; i++) {
		struct rail_view *rail = &process->rails[i];
		const struct rail_view *before = find_rail(earlier, &rail->rail);

		if (before) {
			counters_hold(rail_metrics, &rail->counters, &before->counters);
			measure(&rail->throughput, &before->throughput);
		}
	}
	for (size_t i = 0; i < process->comm_count; i++) {
		struct comm_view *comm = &process->comms[i];
		const struct comm_view *before = find_comm(earlier, comm->label);

		if (before) {
			counters_hold(comm_metrics, &comm->counters, &before->counters);
			measure(&comm->throughput, &before->throughput);
		}
	}
}

void process_release(struct process *process)
{
	free(process->rails);
	free(process->comms);
	free(process->waits);
	free(process->paths);
	if (process->comm_ids)
		g_array_unref(process->comm_ids);
}
