#include "tools/why/diagnosis.h"

#include <string.h>

#include "tools/why/judge.h"

struct search {
	struct diagnosis *diagnosis;
	GHashTable *by_target;	 /* an index of the leads with no cause of their own */
	GHashTable *faults_of;	 /* for each process, the set that it cannot talk with */
	GHashTable *host_faults; /* the same for host names */
	GHashTable *frozen;	 /* the set of stopped culprits */
};

/* A lead as its finding sees it. */
struct blame {
	struct process *culprit;
	struct process *other;
	bool either_side;
};

static void free_finding(void *data)
{
	struct finding *finding = data;

	g_ptr_array_unref(finding->culprits);
	g_ptr_array_unref(finding->others);
	g_ptr_array_unref(finding->leads);
	g_ptr_array_unref(finding->behind);
	g_ptr_array_unref(finding->chain);
	g_free(finding);
}

static struct finding *new_finding(struct diagnosis *diagnosis, enum cause cause,
				   enum confidence confidence)
{
	struct finding *finding = g_new(struct finding, 1);

	*finding = (struct finding){
		.cause = cause,
		.confidence = confidence,
		.culprits = g_ptr_array_new(),
		.others = g_ptr_array_new(),
		.leads = g_ptr_array_new(),
		.behind = g_ptr_array_new(),
		.chain = g_ptr_array_new(),
	};
	g_ptr_array_add(diagnosis->findings, finding);
	return finding;
}

static void add_once(GPtrArray *processes, struct process *process)
{
	if (process && !g_ptr_array_find(processes, process, NULL))
		g_ptr_array_add(processes, process);
}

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

	list_for_each (lead, search->diagnosis->leads.all) {
		if (lead->cause == CAUSE_STOPPED)
			g_hash_table_add(search->frozen, lead->target);
		if (cause_lies_between(lead->cause)) {
			note_fault(search, lead->stall->waiter, lead->target);
			note_fault(search, lead->target, lead->stall->waiter);
		}
	}
	list_for_each (lead, search->diagnosis->leads.all) {
		/* One that is cut off, and of which nothing else is known, need not be idle. */
		if (cause_is_idleness(lead->cause) && lead->target && !lead->target->source &&
		    g_hash_table_contains(search->faults_of, lead->target))
			lead->cause = CAUSE_NONE;
		if (!lead->cause)
			index_lead(search->by_target, lead->target, lead);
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
	    strcmp(main_lead(finding)->stall->waiter->job_id, lead->stall->waiter->job_id) != 0)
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

	list_for_each (finding, search->diagnosis->findings)
		if (!found && is_like(finding, lead, &blame))
			found = finding;
	if (!found)
		found = new_finding(search->diagnosis, lead->cause, lead->confidence);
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

	g_ptr_array_sort(search->diagnosis->leads.all, compare_leads);
	list_for_each (lead, search->diagnosis->leads.all) {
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
		reach(reached_by, queue, leads_in(search->by_target, process));
	list_for_each (process, queue)
		reach(reached_by, queue, leads_in(search->by_target, process));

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

static struct lead *next_loose_end(const struct diagnosis *diagnosis, const struct lead *from)
{
	struct lead *lead;

	list_for_each (lead, leads_in(diagnosis->leads.by_waiter, from->target))
		if (is_loose_end(lead))
			return lead;
	return NULL;
}

/* Follows an unexplained wait until it comes to a process for the second time. */
static void close_circle(struct search *search, struct lead *lead)
{
	struct finding *finding = new_finding(search->diagnosis, CAUSE_DEADLOCK, CONFIDENCE_HIGH);
	GHashTable *taken = g_hash_table_new(NULL, NULL);

	while (!g_hash_table_contains(taken, lead->stall->waiter)) {
		struct lead *next = next_loose_end(search->diagnosis, lead);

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

static int compare_findings(const void *a, const void *b)
{
	const struct finding *first = *(struct finding *const *)a;
	const struct finding *second = *(struct finding *const *)b;

	if ((first->confidence == CONFIDENCE_LOW) != (second->confidence == CONFIDENCE_LOW))
		return first->confidence == CONFIDENCE_LOW ? 1 : -1;
	if (first->behind->len != second->behind->len)
		return first->behind->len > second->behind->len ? -1 : 1;
	return older_first(main_lead(first)->stall, main_lead(second)->stall);
}

static enum verdict verdict_of(const struct diagnosis *diagnosis)
{
	struct process *process;

	if (diagnosis->findings->len)
		return VERDICT_STUCK;
	list_for_each (process, diagnosis->evidence->processes)
		if (process->waits_missed)
			return VERDICT_INCONCLUSIVE;
	return diagnosis->leads.slow->len || diagnosis->leads.young->len ? VERDICT_SLOW
									 : VERDICT_HEALTHY;
}

void diagnose(const struct evidence *evidence, struct diagnosis *diagnosis)
{
	struct search search = {diagnosis, new_lead_index(), new_relation(), new_relation(),
				g_hash_table_new(NULL, NULL)};
	struct finding *finding;
	struct lead *lead;

	diagnosis->evidence = evidence;
	diagnosis->findings = g_ptr_array_new_with_free_func(free_finding);
	leads_find(&diagnosis->leads, evidence);
	leads_judge(&diagnosis->leads);
	survey_leads(&search);
	file_causes(&search);
	list_for_each (finding, diagnosis->findings)
		line_up(&search, finding);
	list_for_each (lead, diagnosis->leads.all)
		if (is_loose_end(lead))
			close_circle(&search, lead);
	g_ptr_array_sort(diagnosis->findings, compare_findings);
	diagnosis->verdict = verdict_of(diagnosis);
	rail_faults_find(&diagnosis->rail_faults, evidence);

	g_hash_table_destroy(search.by_target);
	g_hash_table_destroy(search.faults_of);
	g_hash_table_destroy(search.host_faults);
	g_hash_table_destroy(search.frozen);
}

void diagnosis_release(struct diagnosis *diagnosis)
{
	g_ptr_array_unref(diagnosis->findings);
	leads_release(&diagnosis->leads);
	rail_faults_release(&diagnosis->rail_faults);
}
