#include "plugin/runtime/pace.h"

#include "plugin/core/conn.h"
#include "plugin/runtime/registry.h"
#include "plugin/telemetry/state.h"

enum { EARLIER_SECONDS_MOST = 3600 };
enum measure { BUSY_US, KIBIBYTES, STRIPES, MEASURE_COUNT };

/* One entry of the state file's rails, over all the workers that use it. */
static struct rail_history {
	double fresh[MEASURE_COUNT]; /* since the last survey */
	struct series series[MEASURE_COUNT];
	double earlier[MEASURE_COUNT];
	int64_t began;
	double earlier_seconds;

	/* The NIC that gets the most of its bytes, as of this snapshot. */
	uint64_t bytes, peer_bytes;
	char peer_host[HOST_NAME_BYTES];
	char peer_rail[RAIL_NAME_BYTES];
} rails[ACTIVITY_RAILS];

/* A slot counts on from its last user, and reads as zero once the file has been cut short. */
static double growth(uint64_t *mark, uint64_t count)
{
	uint64_t before = *mark;

	*mark = count;
	return count > before ? (double)(count - before) : 0;
}

static void add_rail(struct rail *rail)
{
	static uint64_t marks[STATE_RAIL_SLOTS][MEASURE_COUNT];
	size_t slot = ((uintptr_t)rail->slot - (uintptr_t)state->rail_slots) / sizeof(*rail->slot);

	if (slot >= STATE_RAIL_SLOTS || rail->slot->rail >= ACTIVITY_RAILS)
		return;

	double *fresh = rails[rail->slot->rail].fresh;

	fresh[BUSY_US] += growth(&marks[slot][BUSY_US], rail->counters->busy_ns) / NS_PER_US;
	fresh[KIBIBYTES] += growth(&marks[slot][KIBIBYTES], rail->counters->sent_bytes) / KIB;
	fresh[STRIPES] += growth(&marks[slot][STRIPES], rail->counters->sent_messages);
}

static void add_path(const struct path *path)
{
	if (!path->acked_bytes || path->rail->slot->rail >= ACTIVITY_RAILS)
		return;

	struct rail_history *history = &rails[path->rail->slot->rail];
	const char *host = path->peer->identity.host, *rail = path->peer->rails[path->remote].name;
	bool same = history->peer_bytes && !strncmp(history->peer_host, host, HOST_NAME_BYTES) &&
		    !strncmp(history->peer_rail, rail, RAIL_NAME_BYTES);

	history->bytes += path->acked_bytes;
	if (same) {
		history->peer_bytes += path->acked_bytes;
	} else if (path->acked_bytes > history->peer_bytes) {
		history->peer_bytes = path->acked_bytes;
		memcpy(history->peer_host, host, HOST_NAME_BYTES);
		memcpy(history->peer_rail, rail, RAIL_NAME_BYTES);
	}
}

/* A wait that never ends must show too. */
static void add_binding(struct binding *binding)
{
	struct comm *comm = binding->comm;

	binding_book_wait(binding, binding->worker->now);
	comm->pace.fresh_ns += (double)binding->network_ns;
	comm->pace.fresh_messages += binding->messages;
	binding->network_ns = binding->messages = 0;
}

void pace_add_worker(struct worker *worker)
{
	for_each_rail (rail, worker)
		add_rail(rail);
	list_for_each (peer, &worker->peers, struct peer, link) {
		for_each_path (path, peer)
			add_path(path);
	}
	list_for_each (binding, &worker->bindings, struct binding, link)
		add_binding(binding);
}

static uint32_t whole(double amount)
{
	return (uint32_t)MIN(amount + 0.5, UINT32_MAX);
}

static void advance_rail(struct rail_history *history, int64_t now)
{
	int64_t seconds = now / NS_PER_S - history->series[BUSY_US].until / NS_PER_S;

	history->began = history->began ?: now;
	if (now - history->began > (PACE_SECONDS + 1) * NS_PER_S)
		history->earlier_seconds += (double)MAX(seconds, 0);

	double kept = MIN(EARLIER_SECONDS_MOST / MAX(history->earlier_seconds, 1), 1);

	history->earlier_seconds *= kept;
	for (enum measure i = 0; i < MEASURE_COUNT; i++) {
		series_add(&history->series[i], history->fresh[i], now);
		history->earlier[i] = (history->earlier[i] + history->series[i].expired) * kept;
		history->fresh[i] = history->series[i].expired = 0;
	}
}

static struct rail_pace describe_rail(const struct rail_history *history)
{
	const struct series *series = history->series;
	const double *sums = history->earlier, seconds = MAX(history->earlier_seconds, 1);
	struct rail_pace pace = {
		.rail = (uint32_t)(history - rails),
		.earlier = {whole(sums[BUSY_US] / seconds), whole(sums[KIBIBYTES] / seconds),
			    whole(sums[STRIPES] / seconds)},
		.earlier_seconds = whole(seconds),
	};

	if (history->bytes)
		pace.peer_share =
			whole(100.0 * (double)history->peer_bytes / (double)history->bytes);
	memcpy(pace.peer_host, history->peer_host, HOST_NAME_BYTES);
	memcpy(pace.peer_rail, history->peer_rail, RAIL_NAME_BYTES);
	for (unsigned i = 0; i < PACE_SECONDS; i++)
		pace.seconds[i] = (struct delivery){whole(series[BUSY_US].amounts[i]),
						    whole(series[KIBIBYTES].amounts[i]),
						    whole(series[STRIPES].amounts[i])};
	return pace;
}

static void survey_rail(struct rail_history *history, const struct draft *draft)
{
	struct rail_pace *record = &draft->activity->rails[draft->activity->rail_count];

	if (!history->began && !history->fresh[BUSY_US])
		return;
	advance_rail(history, draft->time);
	if (state_reserve(record, sizeof(*record))) {
		*record = describe_rail(history);
		draft->activity->rail_count++;
	}
	history->bytes = history->peer_bytes = 0;
}

static void survey_comm(struct comm *comm, const struct draft *draft)
{
	struct state_activity *activity = draft->activity;
	struct comm_pace pace = {.id = comm->id};

	series_add(&comm->pace.network, comm->pace.fresh_ns, draft->time);
	series_add(&comm->pace.messages, comm->pace.fresh_messages, draft->time);
	comm->pace.fresh_ns = comm->pace.fresh_messages = 0;
	series_in_ms(&comm->pace.network, pace.network_ms);
	for (unsigned i = 0; i < PACE_SECONDS; i++)
		pace.active |= (uint16_t)((comm->pace.messages.amounts[i] > 0) << i);
	if (pace.active && activity->comm_count < ACTIVITY_COMMS &&
	    state_reserve(&activity->comms[activity->comm_count], sizeof(pace)))
		activity->comms[activity->comm_count++] = pace;
}

void pace_survey(const struct draft *draft)
{
	static uint64_t process;

	/* A new state file numbers its rails anew. */
	if (process && process != state_self.process)
		memset(rails, 0, sizeof(rails));
	process = state_self.process;
	for (uint32_t i = 0; i < ACTIVITY_RAILS; i++)
		survey_rail(&rails[i], draft);
	list_for_each (comm, &registry.comms, struct comm, link)
		survey_comm(comm, draft);
}
