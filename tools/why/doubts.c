#include "tools/why/doubts.h"

#include "tools/trace/words.h"
#include "tools/why/names.h"
#include "tools/why/suspects.h"

struct census {
	unsigned running; /* with a communicator, or in a trace */
	unsigned idle;
	unsigned copied;
	unsigned ended;
	unsigned ended_well;
	bool waits_missed;
};

static struct census take_census(const struct evidence *evidence)
{
	struct census census = {0};
	struct process *process;

	list_for_each (process, evidence->processes) {
		bool runs = process->presence == PRESENCE_RUNNING;

		if (!process->has_state_file)
			census.running += process->source != 0;
		else if (runs)
			++*(process->has_comms ? &census.running : &census.idle);
		else
			++*(process_has_ended(process) ? &census.ended : &census.copied);
		census.ended_well +=
			process->presence == PRESENCE_EXITED && process->exit_status == 0;
		census.waits_missed |= process->waits_missed;
	}
	return census;
}

static void doubt_life(const struct census *census, GPtrArray *doubts)
{
	if (census->running)
		return;
	if (census->idle)
		add_line(doubts, "No process in the evidence has a communicator open. One that "
				 "hangs before it makes one, or that uses another transport, "
				 "leaves no waits.");
	else if (census->copied)
		add_line(doubts, "Copies of state files show no stuck wait, but cannot show that "
				 "the job still runs. Ask its exporters, or take the evidence with "
				 "--save.");
	else
		add_line(doubts,
			 "Nothing in the evidence runs: %s %s. A job that is stuck now has no "
			 "state file here, so check that it loads Railscope, and where its "
			 "RAILSCOPE_STATE_DIR is.",
			 count_text(census->ended, "process").s,
			 census->ended == census->ended_well ? "exited with status 0"
							     : "ended, and none was stuck");
}

/* One host's files are enough to show a hang. Whoever asks for the whole job expects all of it. */
static void doubt_ranks(const GPtrArray *processes, GPtrArray *doubts)
{
	g_autoptr(GArray) missing = ranks_missing(processes);
	g_autoptr(GPtrArray) unseen = g_ptr_array_new();
	struct process *process;

	list_for_each (process, processes)
		if (!process->source)
			g_ptr_array_add(unseen, process);
	if (unseen->len)
		add_line(doubts, "There is no evidence from %s.", group_full_name(unseen).s);
	else if (missing->len)
		add_line(doubts, "There is no evidence from %s.", ranks_text(missing).s);
}

GPtrArray *list_doubts(const struct evidence *evidence)
{
	struct census census = take_census(evidence);
	unsigned silent = g_hash_table_size(evidence->silent_hosts);
	GPtrArray *doubts = new_lines();
	const GPtrArray *processes;

	doubt_life(&census, doubts);
	if (census.waits_missed)
		add_line(doubts, "No stuck wait was seen, but one could have been missed.");
	if (silent)
		add_line(doubts, "%s of %u gave no evidence.", count_text(silent, "host").s,
			 evidence->hosts_asked);
	if (evidence->files_missed)
		add_line(doubts, "%s could not be read.",
			 count_text(evidence->files_missed, "file").s);
	list_for_each (processes, evidence->attempts)
		if (evidence->hosts_asked && !((struct process *)processes->pdata[0])->is_history)
			doubt_ranks(processes, doubts);
	return doubts;
}
