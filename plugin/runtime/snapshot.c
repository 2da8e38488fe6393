#include "plugin/runtime/snapshot.h"

#include <inttypes.h>

#include "plugin/health/health.h"
#include "plugin/runtime/pace.h"
#include "plugin/telemetry/collectives.h"
#include "plugin/telemetry/observe.h"
#include "plugin/telemetry/state.h"
#include "plugin/transport/shortage.h"

#define TRACE_INTERVAL	(NS_PER_S - STATE_HEARTBEAT_MS * NS_PER_MS / 2)
#define WARNING_LONGEST (600 * NS_PER_S)

enum { WARNINGS_PER_SNAPSHOT = 2, CONNS_PER_TURN = 256 };

/* The connection that a record describes, which may be closed before the snapshot is over. */
struct listed {
	const struct comm *comm;
	const struct worker *worker;
	const struct peer *peer;
	uint32_t reference;
};

static struct {
	struct draft draft;
	struct state_survey *survey;
	struct listed listed[STATE_WAITS];
	unsigned warnings;
	uint64_t errors, errors_before; /* from libfabric, on all rails that are open */
	int64_t traced_at;
} taking;

void snapshot_begin(void)
{
	taking.draft = survey_begin();
	taking.survey = taking.draft.survey;
	taking.warnings = 0;
	taking.errors_before = taking.errors;
	taking.errors = 0;
}

static bool is_alike(const struct conn *conn, enum wait_reason reason, uint32_t index)
{
	const struct listed *listed = &taking.listed[index];
	const struct wait *record = &taking.survey->waits[index];

	return listed->peer == conn->peer && listed->comm == conn->comm &&
	       record->direction == conn->direction && record->stage == conn->stage &&
	       record->reason == reason;
}

/* The record of its like, or a free one, or else that of the youngest wait. */
static uint32_t find_record(const struct conn *conn, enum wait_reason reason)
{
	const struct state_survey *survey = taking.survey;
	uint32_t youngest = 0;

	for (uint32_t i = 0; i < survey->wait_count; i++) {
		if (is_alike(conn, reason, i))
			return i;
		if (survey->waits[i].age < survey->waits[youngest].age)
			youngest = i;
	}
	return survey->wait_count < STATE_WAITS ? survey->wait_count : youngest;
}

static void list_wait(struct conn *conn, enum wait_reason reason, int64_t age)
{
	struct state_survey *survey = taking.survey;
	uint32_t index = find_record(conn, reason);
	struct wait *record = &survey->waits[index];
	bool fresh = index == survey->wait_count;
	bool alike = !fresh && is_alike(conn, reason, index);
	uint32_t others = alike ? record->connections : 0;

	if (fresh && !state_reserve(record, sizeof(*record))) {
		survey->waits_omitted++;
		return;
	}
	survey->wait_count += fresh;
	if (fresh || age > record->age) {
		survey->waits_omitted += fresh || alike ? 0 : record->connections;
		conn_describe_wait(conn, reason, record);
		record->connections += others;
		taking.listed[index] =
			(struct listed){conn->comm, conn->worker, conn->peer, conn_reference(conn)};
	} else if (alike) {
		record->connections++;
	} else {
		survey->waits_omitted++;
	}
}

static void add_conn(struct conn *conn)
{
	enum wait_reason reason = conn_wait_reason(conn);
	int64_t age = conn_wait_age(conn, reason);

	conn_book_wait(conn);
	if (!conn->failure && (reason == WAIT_NONE || !wait_is_listed(age)))
		return;
	taking.survey->stuck_connections += conn_is_stuck(conn, age);
	list_wait(conn, reason, age);
}

static struct state_path *find_path_record(const struct path *path)
{
	struct state_survey *survey = taking.survey;

	if (survey->path_count < STATE_PATHS &&
	    state_reserve(&survey->paths[survey->path_count], sizeof(*survey->paths)))
		return &survey->paths[survey->path_count++];
	survey->paths_omitted++;
	for (uint32_t i = 0; i < survey->path_count && path->state != PATH_UP; i++) {
		if (survey->paths[i].note.state == PATH_UP)
			return &survey->paths[i];
	}
	return NULL;
}

static void add_paths(const struct peer *peer)
{
	for_each_path (path, peer) {
		struct state_path *record =
			path->state == PATH_UNUSED ? NULL : find_path_record(path);

		if (!record)
			continue;
		*record = (struct state_path){
			.comm = peer_comm_id(peer),
			.peer = peer->identity,
			.note = path_describe(path),
			.rail = path->rail->slot->rail,
			.age = peer->worker->now - path->state_since,
			.rtt = path->health.rtt,
			.rate = load_bytes_per_second(&path->load),
		};
	}
}

static void warn_of(const struct conn *conn, const struct wait *wait)
{
	struct line line = {0};

	line_add_conn(&line, conn);
	line_add(&line, " is stuck in stage %s for %.1f s: %s.", stage_name(wait->stage),
		 to_seconds(wait->age), wait_reason_name(wait->reason));
	if (wait->connections > 1)
		line_add(&line, " So are %u more like it.", wait->connections - 1);
	if (wait->requests || wait->request_bytes)
		line_add(&line, " Oldest request: number %u, %" PRIu64 " bytes, tag %d.",
			 wait->request, wait->request_bytes, wait->request_tag);
	if (wait->path_count) {
		line_add(&line, " Rails: ");
		line_add_paths(&line, wait->paths, wait->path_count);
		line_add(&line, ".");
	}
	log_warn("%s `railscope why` finds the cause.", line.s);
}

/* Again each time that its age has grown fourfold. A failure has had its own warning. */
static void warn_if_due(struct conn *conn, const struct wait *wait)
{
	int64_t since_warned = conn_now(conn) - conn->warned_at;
	bool warned = since_warned < wait->age;

	if (!wait->stuck || wait->failure || taking.warnings >= WARNINGS_PER_SNAPSHOT ||
	    (warned && since_warned < MIN(wait->age / 4 * 3, WARNING_LONGEST)))
		return;
	conn->warned_at = conn_now(conn);
	taking.warnings++;
	warn_of(conn, wait);
}

static void warn_of_listed(const struct worker *worker)
{
	for (uint32_t i = 0; i < taking.survey->wait_count; i++) {
		const struct listed *listed = &taking.listed[i];
		struct conn *conn =
			listed->worker == worker ? conn_find(worker, listed->reference) : NULL;

		if (conn)
			warn_if_due(conn, &taking.survey->waits[i]);
	}
}

/* Goes by index, which unlike a place in a list stays good while the lock is released. */
static bool add_some_conns(struct worker *worker, uint32_t *next)
{
	uint32_t end = MIN(*next + CONNS_PER_TURN, worker->conns.count);

	for (; *next < end; ++*next) {
		struct conn *conn = pool_at(&worker->conns, *next);

		if (conn)
			add_conn(conn);
	}
	return end < worker->conns.count;
}

static void add_rails(struct worker *worker)
{
	list_for_each (peer, &worker->peers, struct peer, link) {
		if (peer_has_conns(peer))
			add_paths(peer);
	}
	for_each_rail (rail, worker) {
		taking.errors += rail->counters->errors;
		taking.draft.messages +=
			rail->counters->sent_messages + rail->counters->received_messages;
	}
	protection_update(worker);
	pace_add_worker(worker);
}

bool snapshot_add(struct worker *worker, uint32_t *next_conn)
{
	worker_clock(worker);
	if (add_some_conns(worker, next_conn))
		return true;
	add_rails(worker);
	warn_of_listed(worker);
	return false;
}

static void trace_stuck(const struct state_survey *survey)
{
	int64_t now = clock_precise();

	if (!survey->stuck_connections || now - taking.traced_at < TRACE_INTERVAL)
		return;
	taking.traced_at = now;
	for (uint32_t i = 0; i < survey->wait_count; i++) {
		if (survey->waits[i].stuck)
			observe_waiting(&survey->waits[i]);
	}
}

void snapshot_publish(void)
{
	pace_survey(&taking.draft);
	collectives_survey(&taking.draft);
	survey_publish(&taking.draft);
	trace_stuck(taking.survey);
	shortage_watch(taking.errors > taking.errors_before);
}
