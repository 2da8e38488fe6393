#include "tools/why/judge.h"

#include "mismatch.h"
#include "tools/why/silent_hosts.h"
#include "tools/why/suspects.h"

static bool has_failed(const struct leads *leads, const struct process *process)
{
	struct lead *lead;

	list_for_each (lead, index_get(leads->by_waiter, process))
		if (stall_failed(lead->stall) || lead->stall->kept)
			return true;
	return false;
}

/* As by a watchdog. What it was waiting for then comes before its death. */
static bool ended_stuck(const struct leads *leads, const struct process *process)
{
	return process_has_ended(process) && is_stuck(leads, process);
}

static void conclude(struct lead *lead, enum cause cause, enum confidence confidence)
{
	lead->cause = cause;
	lead->confidence = lead->guessed ? MAX(confidence, CONFIDENCE_MEDIUM) : confidence;
}

/* A standby that never reached the peer may be on another network, which explains no silence. */
static unsigned telling_paths(const struct wait *wait, struct path_note paths[DEVICE_RAILS_MAX])
{
	unsigned count = 0;

	for (unsigned i = 0; i < wait->path_count; i++)
		if (wait->paths[i].role == ROLE_OWN || wait->paths[i].state != PATH_UNUSED)
			paths[count++] = wait->paths[i];
	return count;
}

static enum cause cause_in_probes(const struct wait *wait)
{
	static const enum cause causes[PROBE_RESULT_COUNT] = {
		[PROBE_VERSION_MISMATCH] = CAUSE_VERSION_MISMATCH,
		[PROBE_LINK_LAYER_MISMATCH] = CAUSE_LINK_LAYER_MISMATCH,
		[PROBE_PARTITION_MISMATCH] = CAUSE_PARTITION_MISMATCH,
		[PROBE_GID_FAMILY_MISMATCH] = CAUSE_GID_FAMILY_MISMATCH,
		[PROBE_ROCE_VERSION_MISMATCH] = CAUSE_ROCE_VERSION_MISMATCH,
		[PROBE_IP_FAMILY_MISMATCH] = CAUSE_IP_FAMILY_MISMATCH,
		[PROBE_PROVIDER_MISMATCH] = CAUSE_PROVIDER_MISMATCH,
		[PROBE_SIZE_LIMITED] = CAUSE_MTU_BLACK_HOLE,
		[PROBE_WRONG_INTERFACE] = CAUSE_WRONG_INTERFACE,
		[PROBE_WRONG_SERVICE] = CAUSE_WRONG_SERVICE,
	};
	struct path_note paths[DEVICE_RAILS_MAX];
	unsigned count = telling_paths(wait, paths);
	enum cause best = CAUSE_NONE;

	for (unsigned i = 0; i < count; i++) {
		uint8_t result = paths[i].result;
		enum cause cause = result < PROBE_RESULT_COUNT ? causes[result] : CAUSE_NONE;

		if (mismatch_advice(result) && !all_mismatch(paths, count))
			continue;
		if (cause && (!best || cause < best))
			best = cause;
	}
	return best;
}

/* The plugin also says peer_silent when the peer does not acknowledge what it was sent. */
static bool still_answers_probes(const struct wait *wait)
{
	bool passed = false;

	for (unsigned i = 0; i < wait->path_count; i++)
		passed |= wait->paths[i].result == PROBE_OK;
	return passed && wait->reason == WAIT_PEER_SILENT && wait->peer_silence < wait->age / 4;
}

static bool calls_in_vain(const struct leads *leads, const struct process *process,
			  const struct process *peer)
{
	struct lead *lead;

	list_for_each (lead, index_get(leads->by_waiter, process))
		if (lead->stall->peer == peer && stall_is_cut_off(lead->stall))
			return true;
	return hearing(process, peer) == HEARING_NOTHING;
}

static bool answers_somebody(const struct leads *leads, const struct process *peer)
{
	struct process *process;

	list_for_each (process, leads->evidence->processes)
		if (process->presence == PRESENCE_RUNNING &&
		    hearing(process, peer) == HEARING_ANSWERS &&
		    !calls_in_vain(leads, process, peer))
			return true;
	return false;
}

/* The one comparison of two processes' clocks, and so the last resort. */
static bool seems_to_outlive_silence(const struct process *peer, const struct stall *stall)
{
	int64_t silence = stall->wait.peer_silence ? stall->wait.peer_silence : stall->wait.age;

	return peer->source && peer->last_seen > stall->seen - silence / 2;
}

/* Whether the wait is as of now, and so after the end of any peer that has ended. */
static bool is_present(const struct stall *stall)
{
	return stall->waiter->presence == PRESENCE_RUNNING && !stall->kept;
}

static bool would_have_been_refused(const struct stall *stall)
{
	const char *provider = stall->waiter->provider ?: "";

	return (!strcmp(provider, "tcp") || !strcmp(provider, "net")) && !is_present(stall) &&
	       stall->wait.peer_silence > REFUSED_WITHIN_NS && stall->peer &&
	       stall->peer->presence == PRESENCE_KILLED;
}

static void judge_silent_end(struct lead *lead)
{
	if (would_have_been_refused(lead->stall))
		conclude(lead, CAUSE_STOPPED, CONFIDENCE_MEDIUM);
	else
		conclude(lead, CAUSE_GONE, CONFIDENCE_HIGH);
}

/* It counts as stopped only after seconds, which may be longer than its peers' patience. */
static bool has_stood_still(const struct process *peer, const struct stall *stall)
{
	return peer->presence == PRESENCE_RUNNING && peer->has_state_file &&
	       stall->wait.peer_silence && peer->quiet_for > stall->wait.peer_silence / 2;
}

/* No probe passes. Is it the peer, or the way there? */
static void judge_silence(const struct leads *leads, struct lead *lead)
{
	const struct process *waiter = lead->stall->waiter;
	const struct process *peer = lead->target;
	enum cause in_probes = cause_in_probes(&lead->stall->wait);
	bool ended_first =
		process_has_ended(peer) &&
		(is_present(lead->stall) || !seems_to_outlive_silence(peer, lead->stall));
	/* Had it been running, it would have noticed the silence from its side too. */
	bool view_is_frozen =
		hearing(peer, waiter) == HEARING_ANSWERS || has_stood_still(peer, lead->stall);
	bool is_mute = peer->source
			       ? peer->has_state_file && peer->presence == PRESENCE_QUIET
			       : peer->host_traced && lead->stall->wait.reason == WAIT_PEER_SILENT;
	/* Idle peers are seldom probed, so their last answers may be from before a host's death. */
	bool host_is_silent = !peer->source && silence_of(leads->evidence, peer->id.host);
	bool is_running = peer->presence == PRESENCE_RUNNING && !view_is_frozen;

	if (in_probes && (in_probes != CAUSE_WRONG_SERVICE || !ended_first))
		conclude(lead, in_probes, CONFIDENCE_HIGH);
	else if (still_answers_probes(&lead->stall->wait))
		conclude(lead, CAUSE_DATA_STALLED, CONFIDENCE_MEDIUM);
	else if (is_running || calls_in_vain(leads, peer, waiter))
		conclude(lead, CAUSE_UNREACHABLE, CONFIDENCE_HIGH);
	else if (ended_stuck(leads, peer))
		return;
	else if (ended_first)
		judge_silent_end(lead);
	else if ((!host_is_silent && answers_somebody(leads, peer)) ||
		 (!view_is_frozen && !is_mute && seems_to_outlive_silence(peer, lead->stall)))
		conclude(lead, CAUSE_UNREACHABLE, CONFIDENCE_MEDIUM);
	else if (view_is_frozen || is_mute)
		conclude(lead, CAUSE_STOPPED, CONFIDENCE_MEDIUM);
	else
		conclude(lead, CAUSE_SILENT, CONFIDENCE_LOW);
}

/* A process that ended because of a failure of its own only passed it on. */
static void judge_departure(const struct leads *leads, struct lead *lead)
{
	const struct process *peer = lead->target;
	bool is_gone = lead->stall->wait.failure == FAILURE_PEER_LOST || !stall_failed(lead->stall);

	if (!has_failed(leads, peer) && !ended_stuck(leads, peer))
		conclude(lead, is_gone ? CAUSE_GONE : CAUSE_CLOSED,
			 peer->source && !aborted_in(peer) ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM);
}

static bool has_young_wait(const struct leads *leads, const struct process *process)
{
	struct stall *stall;

	list_for_each (stall, leads->young)
		if (stall->waiter == process && !stall_is_unpolled(stall))
			return true;
	return false;
}

/* The peer answers probes and is not stuck, as far as can be told; so it is the one who is late. */
static void judge_idleness(const struct leads *leads, struct lead *lead)
{
	static const enum cause causes[WAIT_REASON_COUNT] = {
		[WAIT_PEER_NOT_ACCEPTING] = CAUSE_NOT_ACCEPTING,
		[WAIT_PEER_NOT_CONNECTING] = CAUSE_NOT_CONNECTING,
		[WAIT_PEER_NOT_RECEIVING] = CAUSE_NOT_RECEIVING,
		[WAIT_PEER_NOT_SENDING] = CAUSE_NOT_SENDING,
	};
	const struct process *peer = lead->target;
	uint8_t reason = lead->stall->wait.reason;

	if (reason >= WAIT_REASON_COUNT || !causes[reason])
		conclude(lead, CAUSE_UNKNOWN, CONFIDENCE_LOW);
	else if (!peer->source)
		conclude(lead, causes[reason],
			 peer->host_traced ? CONFIDENCE_MEDIUM : CONFIDENCE_LOW);
	else if (peer->waits_missed || has_young_wait(leads, peer))
		conclude(lead, causes[reason], CONFIDENCE_MEDIUM);
	else
		conclude(lead, causes[reason], CONFIDENCE_HIGH);
}

/* Returns whether the wait is about its own process, whatever the peer does. */
static bool judge_self(const struct leads *leads, struct lead *lead)
{
	struct stall *stall = lead->stall;

	if (stall->wait.failure == FAILURE_SIZE_MISMATCH) {
		/* Both ends may fail; the sender is the one to name. */
		if (stall->wait.direction == DIRECTION_SEND || !stall->peer)
			lead->target = stall->waiter;
		conclude(lead, CAUSE_SIZE_MISMATCH, CONFIDENCE_HIGH);
		return true;
	}
	if (stall->wait.failure == FAILURE_RESOURCES)
		conclude(lead, CAUSE_RESOURCES, CONFIDENCE_HIGH);
	else if (!stall_is_unpolled(stall))
		return false;
	else if (!stall_is_unpolled_accept(stall))
		conclude(lead, CAUSE_NOT_POLLING,
			 wait_is_forsaken(&stall->wait) ? CONFIDENCE_MEDIUM : CONFIDENCE_HIGH);
	else if (!is_stuck(leads, stall->waiter))
		conclude(lead, CAUSE_NOT_ACCEPTING, CONFIDENCE_HIGH);
	lead->target = stall->waiter;
	return true;
}

static bool peer_has_left(const struct lead *lead)
{
	uint8_t failure = lead->stall->wait.failure;

	return failure == FAILURE_PEER_LOST || failure == FAILURE_PEER_CLOSED ||
	       failure == FAILURE_REFUSED ||
	       (process_has_ended(lead->target) && is_present(lead->stall));
}

static void judge(const struct leads *leads, struct lead *lead)
{
	if (judge_self(leads, lead))
		return;
	if (!lead->target && lead->stall->wait.reason == WAIT_PEER_NOT_CONNECTING)
		guess_connector(leads, lead);

	if (!lead->target)
		conclude(lead, lead->guessed ? CAUSE_NOT_CONNECTING : CAUSE_UNKNOWN,
			 CONFIDENCE_LOW);
	else if (process_is_frozen(lead->target))
		conclude(lead, CAUSE_STOPPED, CONFIDENCE_HIGH);
	else if (stall_is_cut_off(lead->stall))
		judge_silence(leads, lead);
	else if (peer_has_left(lead))
		judge_departure(leads, lead);
	else if (!is_stuck(leads, lead->target))
		judge_idleness(leads, lead);
}

void leads_judge(const struct leads *leads)
{
	struct lead *lead;

	list_for_each (lead, leads->all)
		judge(leads, lead);
}
