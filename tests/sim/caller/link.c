/* The life of each end: handshake, work, and a close or an abort. */
#include <stdio.h>

#include "tests/sim/audit.h"
#include "tests/sim/caller/end.h"
#include "tests/sim/faults.h"

/* How long a link may stand still once no fault is beginning or healing. */
#define STANDSTILL_LONGEST  (12 * NS_PER_S)
#define KILL_NOTICED_WITHIN (3 * NS_PER_S)
/* For what was on its way as the wait began, and for the caller to look. */
#define DEADLINE_MARGIN (3 * NS_PER_S)
#define FAILBACK_WITHIN (3 * NS_PER_S)

static struct link links[LINKS_MAX];
static struct end *ends[2 * LINKS_MAX];
static unsigned end_count;

static void add_end(struct end *end)
{
	snprintf(end->name, sizeof(end->name), "h%d %s %u", end->host->index,
		 end->sends ? "sender" : "receiver", end_count / 2);
	for (unsigned i = 0; i < end->link->message_count; i++)
		(end->sends ? &end->rank->sent : &end->rank->received)->most +=
			end->buffers[i]->size;
	ends[end_count++] = end;
}

void links_draw(void)
{
	unsigned count = 1 + draw_below(MIN(2 * scenario.hosts + scenario.comms - 2, LINKS_MAX));
	unsigned messages = 0;
	bool fan_in = one_in(3);
	bool both_ways = scenario.form == FORM_SHORT_LIFE;

	end_count = 0;
	for (struct link *link = links; link < links + (both_ways ? 2 : count); link++) {
		unsigned to = both_ways ? link == links : fan_in ? 0 : draw_below(scenario.hosts);
		unsigned from = (to + 1 + draw_below(scenario.hosts - 1)) % scenario.hosts;
		unsigned comm = draw_below(scenario.comms);

		link_draw(link, &hosts[from].ranks[comm], &hosts[to].ranks[comm], messages);
		add_end(&link->sender);
		add_end(&link->receiver);
		tell("%s has %u messages from number %u for %s, in communicator %u",
		     link->sender.name, link->message_count, messages, link->receiver.name, comm);
		messages += link->message_count;
	}
}

static void enter(struct end *end, enum end_stage stage)
{
	static const char *const verbs[] = {"", "begins", "is connected", "deregisters", "closes"};

	tell("%s %s", end->name, verbs[stage]);
	end->stage = stage;
	end->resumes_at = 0;
	end_think(end);
}

static void quit(struct end *end)
{
	end->quit = true;
}

/* As NCCL aborts: the memory goes first, with requests still posted, and the close comes later. */
static void wind_up(struct end *end)
{
	if (end->stage != END_WORKING || end->done < end->job_count)
		quit(end);
	report->tallies[TALLY_ABORTS] += end->must_abort && end->posted > end->done;
	enter(end, END_CLOSING);
	end_deregister(end);
}

static void close_end(struct end *end)
{
	enum nccl_result result = (end->sends ? PLUGIN.close_send : PLUGIN.close_recv)(end->conn);

	require(!result && !PLUGIN.close_listen(end->listener), INVARIANT_ERROR,
		"%s: a close failed", end->name);
	enter(end, END_CLOSED);
}

static bool is_doomed(const struct end *end)
{
	return end->host->doomed || end->rank->must_finalize;
}

static bool is_forsaken(const struct end *end)
{
	return end->other->quit || is_doomed(end->other) || is_doomed(end);
}

static void take_error(struct end *end, enum nccl_result error)
{
	tell("%s gets error %d", end->name, error);
	require((error == NCCL_REMOTE_ERROR && is_forsaken(end)) ||
			(error == NCCL_SYSTEM_ERROR && end->host->lacks_memory),
		INVARIANT_ERROR, "%s got error %d, although its peer is well and a path lives",
		end->name, error);
	require(error != NCCL_SYSTEM_ERROR || program_was_warned(), INVARIANT_ERROR,
		"%s got a system error with no warning", end->name);
	report->tallies[TALLY_ERRORS]++;
	report->tallies[TALLY_TIMEOUTS] +=
		faults_left_black_hole() && world.now - end->link->worked_at > PLUGIN_TIMEOUT / 2;
	wind_up(end);
}

static bool begin(struct end *end)
{
	struct link *link = end->link;
	struct host *host = end->host;

	if (!end->sends)
		link->handle_ready = !FAILED_BY_FAULT(PLUGIN.listen(end->rank->context, host->index,
								    link->handle, &end->listener));
	if (link->handle_ready)
		enter(end, END_OPENING);
	return link->handle_ready;
}

static bool shake_hands(struct end *end, enum nccl_result *error)
{
	struct host *host = end->host;
	uint64_t failed_calls = report->tallies[TALLY_FAILED_CALLS];
	void *offload = NULL;

	*error = end->sends ? PLUGIN.connect(end->rank->context, host->index, end->link->handle,
					     &end->conn, &offload)
			    : PLUGIN.accept(end->listener, &end->conn, &offload);
	if (*error == NCCL_SYSTEM_ERROR && !host->lacks_memory &&
	    excuse_failure(*error, failed_calls, "connect"))
		*error = NCCL_OK;
	require(!*error || end->sends || host->lacks_memory || !end->other->done,
		INVARIANT_LOST_SEND, "%s cannot accept, and a send has completed", end->name);
	if (!end->conn)
		return false;
	PLUGIN.close_listen(end->listener);
	end->listener = NULL;
	end->link->opened_at = world.now;
	enter(end, END_WORKING);
	return true;
}

/* Nothing tells one that waits for a handle, or for a first request, that none is coming. */
static bool waits_in_vain(const struct end *end)
{
	bool unmet = end->stage == END_NEW || (!end->sends && end->stage == END_OPENING);

	return unmet && end->other->quit && world.now - end->link->progress_at > NS_PER_S / 4;
}

/* NCCL's ranks meet after connecting, so none ends its communicator while the other accepts. */
static bool awaits_barrier(const struct end *end)
{
	return !end->job_count && end->other->stage < END_WORKING;
}

/* Some links stay open until every rail that has healed must be back in use. */
static bool awaits_failback(struct end *end)
{
	if (!end->link->sees_failback || is_forsaken(end) || end->other->stage > END_WORKING)
		return false;
	if (world.now < MAX(faults_settled_at(), end->link->opened_at) + FAILBACK_WITHIN ||
	    end->other->stage < END_WORKING)
		return true;
	audit_paths(end->rank, end->other->rank);
	return false;
}

static bool finish_work(struct end *end)
{
	if (awaits_barrier(end) || awaits_failback(end))
		return false;
	wind_up(end);
	return true;
}

/* Returns whether it got anywhere. */
static bool advance(struct end *end, enum nccl_result *error)
{
	if (end->stage < END_CLOSING && (end->must_abort || waits_in_vain(end))) {
		wind_up(end);
		return true;
	}
	if (end->stage == END_WORKING && end->done < end->job_count)
		return end_work(end, error);
	if (world.now < end->resumes_at)
		return false;
	switch (end->stage) {
	case END_NEW:
		return begin(end);
	case END_OPENING:
		return shake_hands(end, error);
	case END_WORKING:
		return finish_work(end);
	default:
		close_end(end);
		return true;
	}
}

static void depart(struct end *end)
{
	tell("%s leaves at once", end->name);
	end->departed = true;
	if (end->departure == DEPARTURE_CLOSE) {
		wind_up(end);
		close_end(end);
	} else if (end->departure == DEPARTURE_FINALIZE) {
		end->rank->must_finalize = true;
	} else {
		faults_kill((unsigned)end->host->index);
	}
}

static bool step(struct end *end)
{
	enum nccl_result error = NCCL_OK;
	bool moved = advance(end, &error);

	if (error)
		take_error(end, error);
	if (moved && end->stage <= END_WORKING)
		end->link->worked_at = world.now;
	if (end->departure && end->stage == END_WORKING && end->done >= end->departs_after)
		depart(end);
	return moved || error;
}

/* A peer that has gone may have had no way to say so, and then only the deadline ends the wait. */
static int64_t longest_standstill(const struct end *end)
{
	const struct host *other = end->other->host;

	if (other->killed && scenario.tcp && end->conn && !end->host->doomed &&
	    !faults_harmed_rails())
		return KILL_NOTICED_WITHIN;
	if (is_doomed(end) || is_doomed(end->other) ||
	    (end->other->quit && end->other->rank->finalized))
		return STANDSTILL_LONGEST + PLUGIN_TIMEOUT;
	return STANDSTILL_LONGEST;
}

static void check_progress(const struct end *end)
{
	int64_t since = MAX(MAX(end->link->progress_at, faults_settled_at()),
			    MAX(end->resumes_at, end->other->resumes_at));

	require(world.now - since < longest_standstill(end), INVARIANT_PROGRESS,
		"%s has stood still for %.1f s, with %u of %u requests done", end->name,
		to_seconds(world.now - since), end->done, end->job_count);
}

/* They are in the control channel, so the sender's probes tell the receiver that it is behind. */
static bool awaits_eager_messages(const struct end *end)
{
	const struct job *job = &end->jobs[end->oldest];

	for (unsigned i = job->first; i < job->first + job->count; i++) {
		if (!end->other->jobs[i].posted || end->buffers[i]->size > EAGER_BYTES)
			return false;
	}
	return job->posted && !end->on_gpu && !end->other->on_gpu;
}

/* Nothing tells a receiver of a write that never arrives, so its wait begins at the sender's error.
 */
static bool knows_of_delay(const struct end *end)
{
	if (end->stage != END_WORKING || end->done == end->job_count ||
	    (end->leaves_it_to_timer && !faults_left_black_hole()))
		return false;
	return end->sends ? end->posted > end->done : awaits_eager_messages(end);
}

/* Each end has a deadline of its own, which the other's error must not begin anew. */
static void check_deadline(const struct end *end)
{
	int64_t other_resumes_at = end->other->stage <= END_WORKING ? end->other->resumes_at : 0;
	int64_t since = MAX(MAX(end->link->worked_at, faults_settled_at()),
			    MAX(end->resumes_at, other_resumes_at));

	require(!knows_of_delay(end) || world.now - since < PLUGIN_TIMEOUT + DEADLINE_MARGIN,
		INVARIANT_DEADLINE, "%s has waited for %.1f s, with %u of %u requests done",
		end->name, to_seconds(world.now - since), end->done, end->job_count);
}

bool links_step(struct host *host)
{
	unsigned first = draw_below(end_count);
	bool moved = false;

	for (unsigned i = 0; i < end_count; i++) {
		struct end *end = ends[(first + i) % end_count];

		if (end->host != host || end->stage == END_CLOSED)
			continue;
		if (step(end)) {
			end->link->progress_at = world.now;
			moved = true;
		}
		check_deadline(end);
		check_progress(end);
	}
	return moved;
}

bool links_closed(const struct rank *rank)
{
	for (unsigned i = 0; i < end_count; i++) {
		if (ends[i]->rank == rank && ends[i]->stage != END_CLOSED)
			return false;
	}
	return true;
}

void links_forget(const struct rank *rank)
{
	for (unsigned i = 0; i < end_count; i++) {
		struct end *end = ends[i];

		if (end->rank != rank)
			continue;
		if (end->stage < END_CLOSING)
			quit(end);
		end->stage = END_CLOSED;
		for (unsigned message = 0; message < end->link->message_count; message++)
			buffer_take_back(end->buffers[message], BUFFER_DEREGISTERED);
	}
}

/* A connect that is under way has nothing to close, so only finalize can abort it. */
void links_abort_one(const struct host *host)
{
	unsigned first = draw_below(end_count);

	for (unsigned i = 0; i < end_count; i++) {
		struct end *end = ends[(first + i) % end_count];

		if (end->host == host && end->stage < END_CLOSING && (end->conn || end->listener)) {
			tell("%s is to abort", end->name);
			end->must_abort = true;
			return;
		}
	}
}
