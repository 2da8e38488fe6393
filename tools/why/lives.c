#include "tools/why/lives.h"

#include "state_file.h"
#include "tools/trace/words.h"
#include "tools/why/names.h"
#include "tools/why/suspects.h"

/* Two heartbeats that are closer than this may be of processes that were killed together. */
#define PULSE_SLACK (STATE_PULSE_MS * NS_PER_MS * 5 / 4)
/* A launcher that cancels a job reaches its hosts one by one, and all within this. */
#define CANCEL_SPREAD NS_PER_S

void lives_blame_frozen(GPtrArray *findings, const GPtrArray *processes)
{
	struct finding *own = NULL;
	struct process *process;

	list_for_each (process, processes) {
		if (!process_is_frozen(process) || finding_against(findings, process))
			continue;
		own = own ?: findings_add(findings, CAUSE_STOPPED, CONFIDENCE_HIGH, process);
		g_ptr_array_add(own->culprits, process);
	}
}

static void tell_other_transports(struct finding *finding, const GPtrArray *processes)
{
	g_autoptr(GPtrArray) strangers = g_ptr_array_new();
	g_autoptr(GArray) missing = ranks_missing(processes);
	struct process *process;

	list_for_each (process, processes)
		if (process->has_state_file && !*process->provider)
			g_ptr_array_add(strangers, process);
	if (strangers->len)
		add_line(finding->facts, "Railscope's network has not started in %s.",
			 group_full_name(strangers).s);
	if (missing->len)
		add_line(finding->facts,
			 "There is no evidence from %s, as when a rank has not loaded the plugin.",
			 ranks_text(missing).s);
}

void lives_blame_bad_handles(GPtrArray *findings, const GPtrArray *processes)
{
	struct finding *own = NULL;
	struct process *process;

	list_for_each (process, processes) {
		if (!process->handle_error_time)
			continue;
		if (!own) {
			own = findings_add(findings, CAUSE_BAD_HANDLE, CONFIDENCE_HIGH, process);
			add_line(own->facts, "The connect of %s failed: %s",
				 short_name(&process->id).s, process->handle_error);
			tell_other_transports(own, processes);
		}
		g_ptr_array_add(own->culprits, process);
	}
}

/* One that had closed its communicators was done with the job, however it was then ended. */
static bool ended_badly(const struct process *process)
{
	return process->exit_status > 0 ||
	       (process->presence == PRESENCE_KILLED && process->has_comms);
}

struct ending {
	GPtrArray *first; /* those that ended together, before the rest */
	int64_t time;
	/* Until the next ended; INT64_MAX if all the rest go on, and 0 if there is no rest. */
	int64_t lead;
	bool any_badly;
	bool any_lives;
};

/*
 * A heartbeat stops with the process, or with its last communicator. A copy
 * cannot show that it has.
 */
static int64_t end_of(const struct process *process)
{
	return process_has_ended(process) ? process->heartbeat : INT64_MAX;
}

static struct ending find_ending(const GPtrArray *processes)
{
	struct ending ending = {g_ptr_array_new(), .time = INT64_MAX};
	struct process *process;

	list_for_each (process, processes) {
		if (ended_badly(process))
			ending.time = MIN(ending.time, end_of(process));
		ending.any_badly |= ended_badly(process);
		ending.any_lives |= process->presence == PRESENCE_RUNNING ||
				    process->presence == PRESENCE_STOPPED;
	}
	list_for_each (process, processes) {
		int64_t later =
			end_of(process) == INT64_MAX ? INT64_MAX : end_of(process) - ending.time;

		if (!ending.any_badly || !process->has_state_file || later < 0)
			continue;
		if (later <= PULSE_SLACK && ended_badly(process))
			g_ptr_array_add(ending.first, process);
		else if (later > PULSE_SLACK && (!ending.lead || later < ending.lead))
			ending.lead = later;
	}
	return ending;
}

static struct text how_text(const struct process *process)
{
	if (process->exit_status > 0)
		return text_format("by exit(%d)", process->exit_status);
	return text_format("by a signal, a crash or _exit()");
}

static struct text ending_text(const struct ending *ending)
{
	struct text who = group_full_name(ending->first), when = utc_text(ending->time);
	struct text how = how_text(ending->first->pdata[0]);

	if (!ending->lead)
		return text_format("%s ended%s at %s, %s.", who.s,
				   ending->first->len > 1 ? " together" : "", when.s, how.s);
	if (ending->lead == INT64_MAX)
		return text_format("%s ended first, at %s, %s.", who.s, when.s, how.s);
	return text_format(
		"%s ended first, at %s, %s. That is %s before the next, by their hosts' clocks.",
		who.s, when.s, how.s, text_duration(ending->lead).s);
}

void lives_tell_ending(const GPtrArray *processes, GPtrArray *lines)
{
	struct ending ending = find_ending(processes);

	if (ending.first->len)
		add_line(lines, "%s", ending_text(&ending).s);
	g_ptr_array_unref(ending.first);
}

/* Young waits that were given up are how any death looks to the survivors. */
static bool is_aftermath(const struct finding *finding)
{
	const struct lead *lead;

	if (finding->cause == CAUSE_UNFINISHED)
		return finding->collective->age < finding->witness->stuck_after;
	list_for_each (lead, finding->leads)
		if (!lead->stall->promoted && lead->stall->wait.failure != FAILURE_PEER_CLOSED)
			return false;
	return finding->leads->len && finding->cause != CAUSE_GONE && !finding->collective;
}

static bool began_before(const struct finding *finding, int64_t time)
{
	const struct lead *lead = main_lead(finding);

	return lead && lead->stall->promoted &&
	       lead->stall->seen - lead->stall->wait.age < time - NS_PER_S / 2;
}

void lives_blame_first_end(GPtrArray *findings, const GPtrArray *processes)
{
	struct ending ending = find_ending(processes);
	g_autoptr(GPtrArray) first = ending.first;
	unsigned attempt = ((struct process *)processes->pdata[0])->attempt, left = 0;
	bool stands_out =
		first->len && ending.lead && (first->len == 1 || ending.lead > CANCEL_SPREAD);

	if (!stands_out || ending.any_lives)
		return;
	for (unsigned i = findings->len; i--;) {
		const struct finding *finding = findings->pdata[i];

		if (finding->witness->attempt != attempt)
			continue;
		if (is_aftermath(finding) && !began_before(finding, ending.time))
			g_ptr_array_remove_index(findings, i);
		else
			left++;
	}
	if (left)
		return;

	struct finding *finding =
		findings_add(findings, CAUSE_GONE, CONFIDENCE_MEDIUM, first->pdata[0]);

	add_processes(finding->culprits, first);
	finding->summary = g_strdup_printf("%s ended first, %s", group_full_name(first).s,
					   how_text(first->pdata[0]).s);
	add_line(finding->facts, "No rank was stuck before that.");
}
