#include "tools/why/suspects.h"

enum { RANKS_MISSING_MAX = 1 << 20 };

static bool is_out_of_action(const struct process *process)
{
	return process_is_frozen(process) || process->presence == PRESENCE_KILLED ||
	       process->init_error[0];
}

GPtrArray *suspects_for(const struct leads *leads, const struct process *listener)
{
	GPtrArray *suspects = g_ptr_array_new();
	bool found_one_out = false;
	struct process *process;

	list_for_each (process, attempt_of(leads->evidence, listener)) {
		bool is_out = is_out_of_action(process) && !is_out_of_action(listener);

		if (process == listener)
			continue;
		if (is_out && !found_one_out)
			g_ptr_array_set_size(suspects, 0);
		found_one_out |= is_out;
		if (is_out || (!found_one_out && !is_stuck(leads, process)))
			g_ptr_array_add(suspects, process);
	}
	return suspects;
}

GArray *ranks_missing(const GPtrArray *attempt)
{
	GArray *ranks = g_array_new(false, false, sizeof(int));
	struct process *process;
	int next = 0, size = 0;

	list_for_each (process, attempt) {
		if (process->id.rank < next || process->id.rank >= RANKS_MISSING_MAX)
			continue;
		for (; next < process->id.rank; next++)
			g_array_append_val(ranks, next);
		next++;
		size = MAX(size, process->comm_size);
	}
	for (; next < MIN(size, RANKS_MISSING_MAX); next++)
		g_array_append_val(ranks, next);
	return ranks;
}

void guess_connector(const struct leads *leads, struct lead *lead)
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
	GArray *missing = ranks_missing(attempt_of(leads->evidence, listener));

	if (suspects->len == 1 && (!missing->len || is_out_of_action(suspects->pdata[0])))
		lead->target = suspects->pdata[0];
	g_ptr_array_unref(suspects);
	g_array_unref(missing);
}
