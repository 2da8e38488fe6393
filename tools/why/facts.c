/* The evidence for a finding, in sentences. */
#include <string.h>

#include "tools/trace/words.h"
#include "tools/why/explain.h"
#include "tools/why/suspects.h"

enum { LEADS_TOLD = 3, CULPRITS_TOLD = 2, CHAIN_ENDS = 4 };

struct text awaited_text(const struct stall *stall)
{
	struct text peer = short_name(stall_peer(stall));

	switch (stall->wait.reason) {
	case WAIT_NO_RAIL_ANSWERS:
		return text_format("for a working rail to %s", peer.s);
	case WAIT_PEER_NOT_ACCEPTING:
		return text_format("for %s to accept", peer.s);
	case WAIT_PEER_NOT_CONNECTING:
		return text_format("for %s to connect", stall->peer ? peer.s : "somebody");
	case WAIT_PEER_NOT_RECEIVING:
		return text_format("for %s to receive", peer.s);
	case WAIT_PEER_NOT_SENDING:
		return text_format("for %s to send", peer.s);
	case WAIT_CALLER_NOT_POLLING:
		return text_format("for NCCL to %s", stall->wait.stage == STAGE_RECV_CONN
							     ? "call accept"
							     : "collect finished work");
	case WAIT_PEER_SILENT:
		return text_format("for an answer from %s", peer.s);
	default:
		return text_format("for %s", peer.s);
	}
}

static struct text place_text(const struct wait *wait)
{
	struct text text = text_format("%s %s, communicator %s",
				       wait->stage == STAGE_LISTENING ? "listener" : "connection",
				       text_id(wait->conn).s, text_id(wait->comm).s);

	if (wait->connections > 1)
		text = text_format("%s, and %u more like it", text.s, wait->connections - 1);
	if (wait->requests || wait->request_bytes)
		text = text_format("%s; oldest request: %s %u, %s, tag %d", text.s,
				   wait->direction == DIRECTION_SEND ? "send" : "receive",
				   wait->request, text_bytes(wait->request_bytes).s,
				   wait->request_tag);
	return text;
}

static void tell_wait(const struct stall *stall, GPtrArray *lines)
{
	const struct wait *wait = &stall->wait;
	struct text who = short_name(&stall->waiter->id);

	if (stall_is_broken(stall))
		add_line(lines, "%s's connection %s %s failed%s%s with %s (%s).", who.s,
			 wait->direction == DIRECTION_SEND ? "to" : "from",
			 short_name(stall_peer(stall)).s, stall->failed_in ? " in stage " : "",
			 stall->failed_in ? stage_name(stall->failed_in) : "",
			 failure_name(wait->failure), place_text(wait).s);
	else
		add_line(lines, "%s %s %s %s (%s).", who.s,
			 stall->closed || stall->kept || stall_failed(stall)
				 ? "gave up after waiting"
				 : "has waited",
			 text_duration(wait->age).s, awaited_text(stall).s, place_text(wait).s);
}

/* Paths with the same result are told together. */
static void tell_probes(const struct stall *stall, GPtrArray *lines)
{
	const struct wait *wait = &stall->wait;
	GString *text = g_string_new(NULL);
	bool told[DEVICE_RAILS_MAX] = {false};

	for (unsigned first = 0; first < wait->path_count; first++) {
		if (told[first])
			continue;
		g_string_append_printf(text, "%s%s on", text->len ? "; " : "",
				       probe_result_name(wait->paths[first].result));
		for (unsigned i = first; i < wait->path_count; i++) {
			if (wait->paths[i].result != wait->paths[first].result)
				continue;
			g_string_append_printf(text, "%s %s", i == first ? "" : ",",
					       rails_text(&wait->paths[i]).s);
			told[i] = true;
		}
	}
	if (wait->reason == WAIT_PEER_SILENT && wait->peer_silence)
		g_string_append_printf(text, "%sno answer for %s", text->len ? "; " : "",
				       text_duration(wait->peer_silence).s);
	if (text->len && stall->peer)
		add_line(lines, "%s's last probes of %s: %s.", short_name(&stall->waiter->id).s,
			 short_name(&stall->peer->id).s, text->str);
	g_string_free(text, true);
}

/* The same connection, as its other end has it. */
static void tell_other_end(const struct diagnosis *diagnosis, const struct finding *finding,
			   GPtrArray *lines)
{
	const struct stall *stall = main_lead(finding)->stall;
	struct lead *lead;

	list_for_each (lead, index_get(diagnosis->leads.by_waiter, stall->peer)) {
		const struct stall *other = lead->stall;

		if (other->wait.conn != stall->wait.conn || other == stall)
			continue;
		if (!g_ptr_array_find(finding->leads, lead, NULL))
			tell_wait(other, lines);
		if (finding->cause == CAUSE_DEADLOCK &&
		    other->wait.request_tag != stall->wait.request_tag)
			add_line(lines, "Both ends of connection %s wait, with different tags.",
				 text_id(stall->wait.conn).s);
	}
}

static void tell_leads(const struct diagnosis *diagnosis, const struct finding *finding,
		       GPtrArray *lines)
{
	const struct stall *first = main_lead(finding)->stall;

	for (unsigned i = 0; i < finding->leads->len && i < LEADS_TOLD; i++)
		tell_wait(((struct lead *)finding->leads->pdata[i])->stall, lines);
	if (finding->leads->len > LEADS_TOLD)
		add_line(lines, "And %s; --json lists all.",
			 count_text(finding->leads->len - LEADS_TOLD, "more wait").s);
	tell_other_end(diagnosis, finding, lines);
	if (finding->cause == CAUSE_NOT_POLLING)
		add_line(lines, "NCCL's last call about connection %s was %s ago.",
			 text_id(first->wait.conn).s, text_duration(first->wait.caller_idle).s);
	else if (!stall_failed(first) || stall_is_cut_off(first))
		tell_probes(first, lines);
}

static struct text presence_text(const struct finding *finding, const struct process *process)
{
	struct text quiet = text_duration(process->quiet_for);
	struct text last = utc_text(process->last_seen);

	switch (process->presence) {
	case PRESENCE_RUNNING:
		if (process->has_state_file)
			return text_format("is running");
		if (process->quiet_for < WAIT_REPEATS_WITHIN_NS)
			return text_format("was running to the end of its trace");
		return text_format("left its last event %s before its trace ends", quiet.s);
	case PRESENCE_STOPPED:
		return text_format("still holds its state file, but its heartbeat stopped %s ago",
				   quiet.s);
	case PRESENCE_EXITED:
		if (process->exit_status >= 0)
			return text_format("called exit(%d) at %s", process->exit_status, last.s);
		return text_format("called exit() at %s", last.s);
	case PRESENCE_KILLED:
		if (process->was_stopped)
			return text_format("was frozen from %s until it was killed",
					   utc_text(process->heartbeat).s);
		if (finding->cause == CAUSE_STOPPED)
			return text_format("last ran at %s, and has been killed since", last.s);
		return text_format("ended without calling exit(), at about %s", last.s);
	case PRESENCE_QUIET:
		return text_format("last showed life at %s, %s before %s", last.s, quiet.s,
				   process->has_state_file ? "others on its host"
							   : "its trace ends");
	case PRESENCE_UNKNOWN:
		return text_format("last showed life at %s, when it was killed or its file copied",
				   last.s);
	default:
		return text_format(process->host_traced
					   ? "left no event, though others on its host did"
					   : "is not in the evidence");
	}
}

static void tell_young_wait(const struct diagnosis *diagnosis, const struct process *culprit,
			    GPtrArray *lines)
{
	struct stall *stall;

	list_for_each (stall, diagnosis->leads.young) {
		if (stall->waiter != culprit || stall->wait.reason == WAIT_CALLER_NOT_POLLING)
			continue;
		add_line(lines,
			 "It has itself waited %s %s, too short to count as stuck; ask again.",
			 text_duration(stall->wait.age).s, awaited_text(stall).s);
		return;
	}
}

static void tell_culprit(const struct diagnosis *diagnosis, const struct finding *finding,
			 const struct process *culprit, GPtrArray *lines)
{
	const GPtrArray *own = index_get(diagnosis->leads.by_waiter, culprit);
	bool is_idle =
		cause_is_idleness(finding->cause) && (culprit->source || culprit->host_traced);

	add_line(lines, "%s %s%s.", short_name(&culprit->id).s, presence_text(finding, culprit).s,
		 is_idle ? ", and is not stuck waiting for anybody" : "");
	if (is_idle && culprit->waits_missed)
		add_line(lines, "Its evidence has gaps, though, which could hide such a wait.");
	if (is_idle)
		tell_young_wait(diagnosis, culprit, lines);
	if (finding->cause == CAUSE_CLOSED && aborted_in(culprit))
		add_line(lines,
			 "It aborted work that was pending with %s, and so may only have given up "
			 "waiting.",
			 short_name(stall_peer(aborted_in(culprit))).s);
	if (own->len && (finding->cause == CAUSE_STOPPED || finding->cause == CAUSE_GONE)) {
		const struct stall *stall = ((struct lead *)own->pdata[0])->stall;

		add_line(lines, "By then it had itself waited %s %s.",
			 text_duration(stall->wait.age).s, awaited_text(stall).s);
	}
}

/* Probes and their answers share the connection of whoever dialled first. Data has its own. */
static void tell_direction(const struct finding *finding, GPtrArray *lines)
{
	const struct stall *first = NULL;
	struct lead *lead;

	list_for_each (lead, finding->leads) {
		const struct stall *stall = lead->stall;

		if (stall->wait.direction != DIRECTION_SEND || !stall->peer)
			continue;
		first = first ?: stall;
		if (strcmp(stall->peer->id.host, first->peer->id.host) != 0)
			return;
	}
	if (first && strcmp(first->waiter->id.host, first->peer->id.host) != 0)
		add_line(lines,
			 "All the stalled data is bound for %s, as when a filter in one direction "
			 "keeps new connections from reaching it.",
			 TEXT_FIELD(first->peer->id.host).s);
}

static void tell_sides(const struct finding *finding, GPtrArray *lines)
{
	const struct process *culprit = finding->culprits->pdata[0];
	const struct process *other = finding->others->pdata[0];
	const struct stall *stall = main_lead(finding)->stall;

	if (finding->cause == CAUSE_VERSION_MISMATCH && culprit->version[0] && other->version[0])
		add_line(lines, "The wire protocols of %s (version %s) and %s (version %s) differ.",
			 short_name(&culprit->id).s, TEXT_FIELD(culprit->version).s,
			 short_name(&other->id).s, TEXT_FIELD(other->version).s);
	if (finding->cause == CAUSE_PROVIDER_MISMATCH && culprit->provider && other->provider)
		add_line(lines, "%s uses %s, and %s uses %s.", short_name(&culprit->id).s,
			 culprit->provider, short_name(&other->id).s, other->provider);
	if (finding->cause == CAUSE_UNREACHABLE && stall->peer &&
	    hearing(stall->peer, stall->waiter) == HEARING_ANSWERS)
		add_line(lines, "%s's last probes of %s passed, so one direction may be open.",
			 short_name(&stall->peer->id).s, short_name(&stall->waiter->id).s);
	if (finding->cause == CAUSE_DATA_STALLED)
		tell_direction(finding, lines);
	if (finding->either_side)
		add_line(lines, "Nothing shows on which side the fault lies.");
	else if (has_dead_device(&culprit->rails))
		add_line(lines, "%s has a device with no rail that can be used.",
			 short_name(&culprit->id).s);
	else
		add_line(lines, "The pairs that cannot talk have %s in common.",
			 group_name(finding->culprits).s);
}

static void tell_suspects(const struct diagnosis *diagnosis, const struct lead *lead,
			  GPtrArray *lines)
{
	GPtrArray *suspects = suspects_for(&diagnosis->leads, lead->stall->waiter);
	GArray *missing = ranks_missing(attempt_of(diagnosis->evidence, lead->stall->waiter));

	if (lead->target)
		add_line(lines, "A listener cannot know its peer; %s is the only one that fits.",
			 short_name(&lead->target->id).s);
	else if (suspects->len)
		add_line(lines, "A listener cannot know its peer. Not waiting for anybody: %s.",
			 group_full_name(suspects).s);
	else
		add_line(lines,
			 "A listener cannot know its peer, and no process in the evidence fits.");
	if (missing->len)
		add_line(lines, "There is no evidence from %s.", ranks_text(missing).s);
	g_ptr_array_unref(suspects);
	g_array_unref(missing);
}

GPtrArray *list_facts(const struct diagnosis *diagnosis, const struct finding *finding)
{
	unsigned culprits = finding->cause == CAUSE_DEADLOCK ? 0 : finding->culprits->len;
	GPtrArray *lines = new_lines();
	const char *line;

	list_for_each (line, finding->facts)
		add_line(lines, "%s", line);
	if (main_lead(finding))
		tell_leads(diagnosis, finding, lines);
	if (main_lead(finding) && main_lead(finding)->guessed)
		tell_suspects(diagnosis, main_lead(finding), lines);
	for (unsigned i = 0; i < culprits && i < CULPRITS_TOLD; i++)
		tell_culprit(diagnosis, finding, finding->culprits->pdata[i], lines);
	if (finding->others->len)
		tell_sides(finding, lines);
	return lines;
}

static struct text link_text(const struct process *process)
{
	if (!process)
		return text_format("?");
	return process->id.rank >= 0 ? text_format("%d", process->id.rank)
				     : short_name(&process->id);
}

struct text chain_text(const struct finding *finding)
{
	const GPtrArray *chain = finding->chain;
	struct text text = {""};

	for (unsigned i = 0; i < chain->len; i++) {
		const struct lead *lead = chain->pdata[i];

		if (!i)
			text = short_name(&lead->stall->waiter->id);
		if (i < CHAIN_ENDS || i + CHAIN_ENDS >= chain->len)
			text = text_format("%s -> %s", text.s, link_text(lead->target).s);
		else if (i == CHAIN_ENDS)
			text = text_format("%s -> ...", text.s);
	}
	return text;
}
