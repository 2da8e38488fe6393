#include "tools/why/leads.h"

#include <string.h>

enum { RANKS_MISSING_MAX = 1 << 20 };

GHashTable *new_lead_index(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
}

const GPtrArray *leads_in(GHashTable *index, const struct process *process)
{
	static const GPtrArray none;
	const GPtrArray *leads = g_hash_table_lookup(index, process);

	return leads ? leads : &none;
}

void index_lead(GHashTable *index, struct process *process, struct lead *lead)
{
	if (!g_hash_table_contains(index, process))
		g_hash_table_insert(index, process, g_ptr_array_new());
	g_ptr_array_add(g_hash_table_lookup(index, process), lead);
}

/* Failed for a reason of its own, as opposed to being given up by NCCL. */
static bool is_broken(const struct stall *stall)
{
	return stall_failed(stall) && stall->wait.failure != FAILURE_ABORTED;
}

/* NCCL polls a pending request without pause. This one it has left alone almost from the start. */
static bool is_forsaken(const struct wait *wait)
{
	return (wait->reason == WAIT_PEER_NOT_SENDING || wait->reason == WAIT_PEER_NOT_RECEIVING) &&
	       wait->caller_idle >= MAX(wait->age / 4 * 3, NS_PER_S);
}

static bool is_unpolled(const struct stall *stall)
{
	return !is_broken(stall) &&
	       (stall->wait.reason == WAIT_CALLER_NOT_POLLING || is_forsaken(&stall->wait));
}

/* NCCL may have good reason not to call accept yet, such as its own connect. */
static bool is_unpolled_accept(const struct stall *stall)
{
	return is_unpolled(stall) && stall->wait.direction == DIRECTION_RECV &&
	       stall->wait.stage != STAGE_CONNECTED && !stall_failed(stall);
}

/* It has waited about this long before, and got on. */
static bool is_habitual(const struct stall *stall)
{
	return !stall_failed(stall) && !stall_is_cut_off(stall) && stall->earlier_waits &&
	       stall->wait.age / 2 < stall->longest_earlier + NS_PER_S / 2;
}

static bool counts(const struct stall *stall)
{
	return stall->wait.stuck && stall_stands(stall) && !is_habitual(stall) &&
	       (stall->wait.reason != WAIT_NONE || is_broken(stall));
}

static bool is_stuck(const struct leads *leads, const struct process *process)
{
	struct lead *lead;

	list_for_each (lead, leads_in(leads->by_waiter, process))
		if (!is_unpolled_accept(lead->stall))
			return true;
	return false;
}

static bool has_failed(const struct leads *leads, const struct process *process)
{
	struct lead *lead;

	list_for_each (lead, leads_in(leads->by_waiter, process))
		if (stall_failed(lead->stall))
			return true;
	return false;
}

static int compare_stalls(const void *a, const void *b)
{
	uint64_t first = ((const struct stall *)a)->wait.conn;
	uint64_t second = ((const struct stall *)b)->wait.conn;
	int order = older_first(a, b);

	return order ? order : (first > second) - (first < second);
}

/* What a process waits for says nothing if it would not notice getting it. */
static bool has_stopped_polling(const GList *stalls)
{
	for (; stalls; stalls = stalls->next)
		if (counts(stalls->data) && is_unpolled(stalls->data) &&
		    !is_unpolled_accept(stalls->data))
			return true;
	return false;
}

static void add_lead(struct leads *leads, struct stall *stall)
{
	struct lead *lead = g_new0(struct lead, 1);

	lead->stall = stall;
	lead->target = stall->peer;
	g_ptr_array_add(leads->all, lead);
	index_lead(leads->by_waiter, stall->waiter, lead);
}

static void sort_out(struct leads *leads, struct process *process)
{
	GList *stalls = g_list_sort(g_hash_table_get_keys(process->stalls), compare_stalls);
	bool not_polling = has_stopped_polling(stalls);

	for (const GList *item = stalls; item; item = item->next) {
		struct stall *stall = item->data;

		if (counts(stall)) {
			if (!not_polling || is_unpolled(stall) || is_broken(stall))
				add_lead(leads, stall);
		} else if (stall->wait.stuck && !stall_failed(stall)) {
			g_ptr_array_add(leads->slow, stall);
		} else if (stall_stands(stall) && !stall_failed(stall)) {
			g_ptr_array_add(leads->young, stall);
		}
	}
	g_list_free(stalls);
}

static void conclude(struct lead *lead, enum cause cause, enum confidence confidence)
{
	lead->cause = cause;
	lead->confidence = lead->guessed ? MAX(confidence, CONFIDENCE_MEDIUM) : confidence;
}

static enum cause cause_in_probes(const struct wait *wait)
{
	static const enum cause causes[PROBE_RESULT_COUNT] = {
		[PROBE_VERSION_MISMATCH] = CAUSE_VERSION_MISMATCH,
		[PROBE_SIZE_LIMITED] = CAUSE_MTU_BLACK_HOLE,
		[PROBE_WRONG_INTERFACE] = CAUSE_WRONG_INTERFACE,
		[PROBE_WRONG_SERVICE] = CAUSE_WRONG_SERVICE,
	};
	enum cause best = CAUSE_NONE;

	for (unsigned i = 0; i < wait->path_count; i++) {
		uint8_t result = wait->paths[i].result;
		enum cause cause = result < PROBE_RESULT_COUNT ? causes[result] : CAUSE_NONE;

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

	list_for_each (lead, leads_in(leads->by_waiter, process))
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

/* No probe passes. Is it the peer, or the way there? */
static void judge_silence(const struct leads *leads, struct lead *lead)
{
	const struct process *waiter = lead->stall->waiter;
	const struct process *peer = lead->target;
	enum cause in_probes = cause_in_probes(&lead->stall->wait);
	bool ended_first =
		process_has_ended(peer) && (waiter->presence == PRESENCE_RUNNING ||
					    !seems_to_outlive_silence(peer, lead->stall));
	/* Had it been running, it would have noticed the silence from its side too. */
	bool view_is_frozen = hearing(peer, waiter) == HEARING_ANSWERS;
	bool is_mute = peer->source
			       ? peer->has_state_file && peer->presence == PRESENCE_QUIET
			       : peer->host_traced && lead->stall->wait.reason == WAIT_PEER_SILENT;
	bool is_running = peer->presence == PRESENCE_RUNNING && !view_is_frozen;

	if (in_probes && (in_probes != CAUSE_WRONG_SERVICE || !ended_first))
		conclude(lead, in_probes, CONFIDENCE_HIGH);
	else if (still_answers_probes(&lead->stall->wait))
		conclude(lead, CAUSE_DATA_STALLED, CONFIDENCE_MEDIUM);
	else if (is_running || calls_in_vain(leads, peer, waiter))
		conclude(lead, CAUSE_UNREACHABLE, CONFIDENCE_HIGH);
	else if (ended_first)
		conclude(lead, CAUSE_GONE, CONFIDENCE_HIGH);
	else if (answers_somebody(leads, peer) ||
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

	if (!has_failed(leads, peer))
		conclude(lead, is_gone ? CAUSE_GONE : CAUSE_CLOSED,
			 peer->source && !aborted_in(peer) ? CONFIDENCE_HIGH : CONFIDENCE_MEDIUM);
}

static bool has_young_wait(const struct leads *leads, const struct process *process)
{
	struct stall *stall;

	list_for_each (stall, leads->young)
		if (stall->waiter == process && !is_unpolled(stall))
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

static bool is_out_of_action(const struct process *process)
{
	return process->presence == PRESENCE_STOPPED || process->presence == PRESENCE_KILLED ||
	       process->init_error[0];
}

GPtrArray *suspects_for(const struct leads *leads, const struct process *listener)
{
	GPtrArray *suspects = g_ptr_array_new();
	bool found_one_out = false;
	struct process *process;

	list_for_each (process, leads->evidence->processes) {
		bool is_out = is_out_of_action(process) && !is_out_of_action(listener);

		if (process == listener || strcmp(process->job_id, listener->job_id) != 0)
			continue;
		if (is_out && !found_one_out)
			g_ptr_array_set_size(suspects, 0);
		found_one_out |= is_out;
		if (is_out || (!found_one_out && !is_stuck(leads, process)))
			g_ptr_array_add(suspects, process);
	}
	return suspects;
}

GArray *ranks_missing(const struct evidence *evidence, const struct process *member)
{
	GArray *ranks = g_array_new(false, false, sizeof(int));
	struct process *process;
	int next = 0;

	list_for_each (process, evidence->processes) {
		if (strcmp(process->job_id, member->job_id) != 0 || process->id.rank < next ||
		    process->id.rank >= RANKS_MISSING_MAX)
			continue;
		for (; next < process->id.rank; next++)
			g_array_append_val(ranks, next);
		next++;
	}
	for (; next < MIN(member->comm_size, RANKS_MISSING_MAX); next++)
		g_array_append_val(ranks, next);
	return ranks;
}

/* A listener cannot know whom it waits for, but the rest of the job may give it away. */
static void guess_connector(const struct leads *leads, struct lead *lead)
{
	const struct process *listener = lead->stall->waiter;
	struct lead *other;

	lead->guessed = true;
	list_for_each (other, leads->all) {
		if (other->stall->peer == listener && stall_is_cut_off(other->stall)) {
			lead->target = other->stall->waiter;
			return;
		}
	}

	GPtrArray *suspects = suspects_for(leads, listener);
	GArray *missing = ranks_missing(leads->evidence, listener);

	if (suspects->len == 1 && (!missing->len || is_out_of_action(suspects->pdata[0])))
		lead->target = suspects->pdata[0];
	g_ptr_array_unref(suspects);
	g_array_unref(missing);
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
	else if (!is_unpolled(stall))
		return false;
	else if (!is_unpolled_accept(stall))
		conclude(lead, CAUSE_NOT_POLLING,
			 is_forsaken(&stall->wait) ? CONFIDENCE_MEDIUM : CONFIDENCE_HIGH);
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
	       (process_has_ended(lead->target) &&
		lead->stall->waiter->presence == PRESENCE_RUNNING);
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
	else if (lead->target->presence == PRESENCE_STOPPED)
		conclude(lead, CAUSE_STOPPED, CONFIDENCE_HIGH);
	else if (stall_is_cut_off(lead->stall))
		judge_silence(leads, lead);
	else if (peer_has_left(lead))
		judge_departure(leads, lead);
	else if (!is_stuck(leads, lead->target))
		judge_idleness(leads, lead);
}

void leads_find(struct leads *leads, const struct evidence *evidence)
{
	struct process *process;
	struct lead *lead;

	*leads = (struct leads){
		.evidence = evidence,
		.all = g_ptr_array_new_with_free_func(g_free),
		.by_waiter = new_lead_index(),
		.slow = g_ptr_array_new(),
		.young = g_ptr_array_new(),
	};
	list_for_each (process, evidence->processes)
		sort_out(leads, process);
	list_for_each (lead, leads->all)
		judge(leads, lead);
}

void leads_release(struct leads *leads)
{
	g_ptr_array_unref(leads->all);
	g_hash_table_destroy(leads->by_waiter);
	g_ptr_array_unref(leads->slow);
	g_ptr_array_unref(leads->young);
}
