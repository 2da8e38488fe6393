#include "tools/why/leads.h"

/* It has waited about this long before, and got on. */
static bool is_habitual(const struct stall *stall)
{
	return !stall_failed(stall) && !stall_is_cut_off(stall) && stall->earlier_waits &&
	       stall->wait.age / 2 < stall->longest_earlier + NS_PER_S / 2;
}

static bool counts(const struct stall *stall)
{
	return stall->wait.stuck && stall_stands(stall) && !is_habitual(stall) &&
	       (stall->wait.reason != WAIT_NONE || stall_is_broken(stall));
}

bool is_stuck(const struct leads *leads, const struct process *process)
{
	struct lead *lead;

	list_for_each (lead, index_get(leads->by_waiter, process))
		if (!stall_is_unpolled_accept(lead->stall))
			return true;
	return false;
}

static int compare_stalls(const void *a, const void *b)
{
	uint64_t first = ((const struct stall *)a)->wait.conn;
	uint64_t second = ((const struct stall *)b)->wait.conn;

	return older_first(a, b) ?: ORDER(first, second);
}

/* What a process waits for says nothing if it would not notice getting it. */
static bool has_stopped_polling(const GList *stalls)
{
	for (; stalls; stalls = stalls->next)
		if (counts(stalls->data) && stall_is_unpolled(stalls->data) &&
		    !stall_is_unpolled_accept(stalls->data))
			return true;
	return false;
}

static void add_lead(struct leads *leads, struct stall *stall)
{
	struct lead *lead = g_new0(struct lead, 1);

	lead->stall = stall;
	lead->target = stall->peer;
	g_ptr_array_add(leads->all, lead);
	index_add(leads->by_waiter, stall->waiter, lead);
}

static void sort_out(struct leads *leads, struct process *process)
{
	GList *stalls = g_list_sort(g_hash_table_get_keys(process->stalls), compare_stalls);
	bool not_polling = has_stopped_polling(stalls);

	for (const GList *item = stalls; item; item = item->next) {
		struct stall *stall = item->data;

		if (counts(stall)) {
			if (!not_polling || stall_is_unpolled(stall) || stall_is_broken(stall))
				add_lead(leads, stall);
		} else if (stall->wait.stuck && !stall_failed(stall)) {
			g_ptr_array_add(leads->slow, stall);
		} else if (stall_stands(stall) && !stall_failed(stall)) {
			g_ptr_array_add(leads->young, stall);
		}
	}
	g_list_free(stalls);
}

void leads_find(struct leads *leads, const struct evidence *evidence)
{
	struct process *process;

	*leads = (struct leads){
		.evidence = evidence,
		.all = g_ptr_array_new_with_free_func(g_free),
		.by_waiter = index_new(),
		.slow = g_ptr_array_new(),
		.young = g_ptr_array_new(),
	};
	list_for_each (process, evidence->processes)
		sort_out(leads, process);
}

void leads_release(struct leads *leads)
{
	g_ptr_array_unref(leads->all);
	g_hash_table_destroy(leads->by_waiter);
	g_ptr_array_unref(leads->slow);
	g_ptr_array_unref(leads->young);
}
