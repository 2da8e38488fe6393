#include "tools/why/chains.h"

#include <string.h>

struct search {
	GPtrArray *findings;
	const struct leads *leads;
	GHashTable *by_target;	 /* an index of the leads with no cause of their own */
	GHashTable *faults_of;	 /* for each process, the set that it cannot talk with */
	GHashTable *host_faults; /* the same for host names */
	GHashTable *frozen;	 /* the set of stopped processes */
};

/* A lead as its finding sees it. */
struct blame {
	struct process *culprit;
	struct process *other;
	bool either_side;
};

static GHashTable *new_relation(void)
{
	return g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_destroy);
}

static void relate(GHashTable *relation, const void *from, const void *to)
{
	if (!g_hash_table_contains(relation, from))
		g_hash_table_insert(relation, (void *)from, g_hash_table_new(NULL, NULL));
	if (from != to)
		g_hash_table_add(g_hash_table_lookup(relation, from), (void *)to);
}

static int count_related(GHashTable *relation, const void *from)
{
	return (int)g_hash_table_size(g_hash_table_lookup(relation, from));
}

/* Equal names give equal pointers. */
static const char *host_of(const struct process *process)
{
	return g_intern_string(process->id.host);
}

static void note_fault(struct search *search, const struct process *from, const struct process *to)
{
	relate(search->faults_of, from, to);
	relate(search->host_faults, host_of(from), host_of(to));
}

static void survey_leads(struct search *search)
{
	struct lead *lead;

	list_for_each (lead, search->leads->all) {
		if (lead->cause == CAUSE_STOPPED)
			g_hash_table_add(search->frozen, lead->target);
		if (process_is_frozen(lead->stall->waiter))
			g_hash_table_add(search->frozen, lead->stall->waiter);
		if (cause_lies_between(lead->cause)) {
			note_fault(search, lead->stall->waiter, lead->target);
			note_fault(search, lead->target, lead->stall->waiter);
		}
	}
	list_for_each (lead, search->leads->all) {
		/* One that is cut off, and of which nothing else is known, need not be idle. */
		if (cause_is_idleness(lead->cause) && lead->target && !lead->target->source &&
		    g_hash_table_contains(search->faults_of, lead->target))
			lead->cause = CAUSE_NONE;
		if (!lead->cause)
			index_add(search->by_target, lead->target, lead);
	}
}

/*
 * Of two that cannot talk, the odd one out is the one whose links are down, or else the one with
 * more such trouble. Positive for `a`.
 */
static int compare_oddness(const struct search *search, struct process *a, struct process *b)
{
	int order = has_dead_device(&a->rails) - has_dead_device(&b->rails);

	if (!order)
		order = count_related(search->host_faults, host_of(a)) -
			count_related(search->host_faults, host_of(b));
	return order ? order
		     : count_related(search->faults_of, a) - count_related(search->faults_of, b);
}

static struct blame blame_of(const struct search *search, const struct lead *lead)
{
	struct process *waiter = lead->stall->waiter;

	if (!lead->target || !cause_lies_between(lead->cause))
		return (struct blame){.culprit = lead->target};

	int order = compare_oddness(search, waiter, lead->target);
	bool either_side = order == 0;

	/* Both sides may report the same fault, and must agree on how it is told. */
	if (either_side)
		order = strverscmp(lead->target->id.host, waiter->id.host);
	if (!order)
		order = compare_processes(&lead->target, &waiter);
	return order > 0 ? (struct blame){waiter, lead->target, either_side}
			 : (struct blame){lead->target, waiter, either_side};
}

static bool is_on_host_of(const GPtrArray *processes, const struct process *wanted)
{
	return host_of(processes->pdata[0]) == host_of(wanted);
}

static bool is_like(const struct finding *finding, const struct lead *lead,
		    const struct blame *blame)
{
	if (finding->cause != lead->cause || finding->either_side != blame->either_side ||
	    finding->witness->attempt != lead->stall->waiter->attempt)
		return false;
	if (!blame->other)
		return finding->confidence == lead->confidence &&
		       !finding->culprits->len == !blame->culprit;
	return is_on_host_of(finding->culprits, blame->culprit) &&
	       (!blame->either_side || is_on_host_of(finding->others, blame->other));
}

static void file_lead(struct search *search, struct lead *lead)
{
	struct blame blame = blame_of(search, lead);
	struct finding *found = NULL;
	struct finding *finding;

	list_for_each (finding, search->findings)
		if (!found && is_like(finding, lead, &blame))
			found = finding;
	if (!found)
		found = findings_add(search->findings, lead->cause, lead->confidence,
				     lead->stall->waiter);
	found->confidence = MIN(found->confidence, lead->confidence);
	found->either_side = blame.either_side;
	add_once(found->culprits, blame.culprit);
	add_once(found->others, blame.other);
	g_ptr_array_add(found->leads, lead);
	lead->explained = true;
}

/* A wait that names its peer tells more than a guess, or than one at the culprit's own end. */
static int compare_leads(const void *a, const void *b)
{
	const struct lead *first = *(struct lead *const *)a;
	const struct lead *second = *(struct lead *const *)b;
	int first_is_own = first->target == first->stall->waiter;
	int second_is_own = second->target == second->stall->waiter;

	if (first->cause != second->cause)
		return (int)first->cause - (int)second->cause;
	if (first->guessed != second->guessed)
		return first->guessed - second->guessed;
	if (first_is_own != second_is_own)
		return first_is_own - second_is_own;
	if (first->confidence != second->confidence)
		return (int)first->confidence - (int)second->confidence;
	return older_first(first->stall, second->stall);
}

/* One process gets one cause: that of the most telling lead. */
static void file_causes(struct search *search)
{
	GHashTable *first_for = g_hash_table_new(NULL, NULL);
	struct lead *lead;

	g_ptr_array_sort(search->leads->all, compare_leads);
	list_for_each (lead, search->leads->all) {
		struct lead *first = g_hash_table_lookup(first_for, lead->target);

		/* What a stopped process last waited for may have come long since. */
		if (g_hash_table_contains(search->frozen, lead->stall->waiter) &&
		    lead->cause != CAUSE_STOPPED)
			lead->explained = true;
		if (!lead->cause || lead->explained)
			continue;
		if (first && !cause_lies_between(lead->cause)) {
			lead->cause = first->cause;
			lead->confidence = first->confidence;
		} else if (lead->target && !cause_lies_between(lead->cause)) {
			g_hash_table_insert(first_for, lead->target, lead);
		}
		file_lead(search, lead);
	}
	g_hash_table_destroy(first_for);
}

static void reach(GHashTable *reached_by, GPtrArray *queue, const GPtrArray *leads)
{
	struct lead *lead;

	list_for_each (lead, leads) {
		lead->explained = true;
		if (!g_hash_table_contains(reached_by, lead->stall->waiter)) {
			g_hash_table_insert(reached_by, lead->stall->waiter, lead);
			g_ptr_array_add(queue, lead->stall->waiter);
		}
	}
}

/* Those beyond a broken pair may wait for each other, so no lead is followed twice. */
static void follow_chain(GHashTable *reached_by, const struct process *from, GPtrArray *chain)
{
	struct lead *lead;

	while (g_hash_table_steal_extended(reached_by, from, NULL, (void **)&lead) && lead) {
		g_ptr_array_add(chain, lead);
		if (lead->cause)
			return;
		from = lead->target;
	}
}

/* Walks against the direction of waiting, breadth first, so that the last one found is farthest. */
static void line_up(struct search *search, struct finding *finding)
{
	GHashTable *reached_by = g_hash_table_new(NULL, NULL);
	GPtrArray *queue = g_ptr_array_copy(finding->culprits, NULL, NULL);
	struct process *process;

	list_for_each (process, finding->culprits)
		g_hash_table_insert(reached_by, process, NULL);
	reach(reached_by, queue, finding->leads);
	list_for_each (process, finding->others)
		reach(reached_by, queue, index_get(search->by_target, process));
	list_for_each (process, queue)
		reach(reached_by, queue, index_get(search->by_target, process));

	for (unsigned i = finding->culprits->len; i < queue->len; i++)
		g_ptr_array_add(finding->behind, queue->pdata[i]);
	follow_chain(reached_by, queue->pdata[queue->len - 1], finding->chain);

	g_ptr_array_sort(finding->culprits, compare_processes);
	g_ptr_array_sort(finding->others, compare_processes);
	g_ptr_array_sort(finding->behind, compare_processes);
	g_ptr_array_unref(queue);
	g_hash_table_destroy(reached_by);
}

/* An uncalled accept of a process that is stuck elsewhere leads nowhere. */
static bool is_loose_end(const struct lead *lead)
{
	return !lead->explained && !(lead->target == lead->stall->waiter &&
				     lead->stall->wait.reason == WAIT_CALLER_NOT_POLLING);
}

static struct lead *next_loose_end(const struct leads *leads, const struct lead *from)
{
	struct lead *lead;

	list_for_each (lead, index_get(leads->by_waiter, from->target))
		if (is_loose_end(lead))
			return lead;
	return NULL;
}

/* Follows an unexplained wait until it comes to a process for the second time. */
static void close_circle(struct search *search, struct lead *lead)
{
	struct finding *finding = findings_add(search->findings, CAUSE_DEADLOCK, CONFIDENCE_HIGH,
					       lead->stall->waiter);
	GHashTable *taken = g_hash_table_new(NULL, NULL);

	while (!g_hash_table_contains(taken, lead->stall->waiter)) {
		struct lead *next = next_loose_end(search->leads, lead);

		g_hash_table_insert(taken, lead->stall->waiter, lead);
		if (next) {
			lead = next;
		} else {
			finding->cause = CAUSE_UNKNOWN;
			finding->confidence = CONFIDENCE_LOW;
		}
	}
	for (lead = g_hash_table_lookup(taken, lead->stall->waiter); lead && !lead->explained;
	     lead = g_hash_table_lookup(taken, lead->target)) {
		lead->explained = true;
		g_ptr_array_add(finding->leads, lead);
		add_once(finding->culprits, lead->target);
		if (stall_failed(lead->stall) || lead->guessed)
			finding->confidence = CONFIDENCE_LOW;
	}
	line_up(search, finding);
	if (finding->cause == CAUSE_DEADLOCK) {
		g_ptr_array_set_size(finding->chain, 0);
		g_ptr_array_extend(finding->chain, finding->leads, NULL, NULL);
	}
	g_hash_table_destroy(taken);
}

void chains_follow(GPtrArray *findings, const struct leads *leads)
{
	g_autoptr(GHashTable) by_target = index_new();
	g_autoptr(GHashTable) faults_of = new_relation();
	g_autoptr(GHashTable) host_faults = new_relation();
	g_autoptr(GHashTable) frozen = g_hash_table_new(NULL, NULL);
	struct search search = {findings, leads, by_target, faults_of, host_faults, frozen};
	struct finding *finding;
	struct lead *lead;

	survey_leads(&search);
	file_causes(&search);
	list_for_each (finding, findings)
		line_up(&search, finding);
	list_for_each (lead, leads->all)
		if (is_loose_end(lead))
			close_circle(&search, lead);
}
