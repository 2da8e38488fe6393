#include "tools/why/absentees.h"

#include "tools/trace/words.h"
#include "tools/why/blockages.h"
#include "tools/why/names.h"

enum { BLOCKAGES_TOLD = 3 };

struct inquiry {
	GPtrArray *findings;
	unsigned attempt;
	GPtrArray *blockages;
	GHashTable *waits_in; /* for each process that waits, its longest blockage */
	GHashTable *holds_up; /* for each that is absent or odd, an array of blockages */
};

static struct text collective_text(const struct awaited *awaited)
{
	if (!awaited->numbered)
		return text_format("a %s", awaited->operation == OPERATION_OTHER
						   ? "collective"
						   : operation_name(awaited->operation));
	return text_format("%s %" PRIu64, operation_name(awaited->operation), awaited->sequence);
}

static struct text comm_text(const struct awaited *awaited)
{
	if (!awaited->comm_name[0])
		return text_format("communicator %s", text_id(awaited->comm).s);
	return text_format("communicator %s (%s)", text_id(awaited->comm).s,
			   text_safe(awaited->comm_name, COMM_NAME_BYTES).s);
}

static const char *has(const GPtrArray *processes)
{
	return processes->len == 1 ? "has" : "have";
}

static struct text waiters_text(const struct blockage *blockage)
{
	const GPtrArray *waiting = blockage->waiting;
	struct text who = waiting->len > 1 && blockage->odd->len
				  ? text_format("the other %u", waiting->len)
				  : group_name(waiting);

	return text_format("%s %s waited for %s", who.s, has(waiting),
			   text_duration(blockage->awaited.age).s);
}

static struct text absence_text(const struct blockage *blockage, const GPtrArray *absent)
{
	const struct awaited *awaited = &blockage->awaited;
	struct text who = group_full_name(absent), what = collective_text(awaited);

	if (blockage->is_on_gpu)
		who = text_format("the GPU of %s has not started", who.s);
	else
		who = text_format("%s %s not entered", who.s, has(absent));
	if (awaited->operation == OPERATION_SEND || awaited->operation == OPERATION_RECEIVE)
		what = text_format("its %s",
				   awaited->operation == OPERATION_SEND ? "receive" : "send");
	return text_format("%s %s on %s; %s", who.s, what.s, comm_text(awaited).s,
			   waiters_text(blockage).s);
}

static struct text blockage_text(const struct blockage *blockage)
{
	const struct awaited *awaited = &blockage->awaited, *theirs = &blockage->theirs;
	struct text what = collective_text(awaited), where = comm_text(awaited);

	switch (blockage->kind) {
	case BLOCKED_BY_ABSENCE:
		return absence_text(blockage, blockage->odd);
	case BLOCKED_BY_OPERATION:
		return text_format("%s entered %s on %s, where %s entered %s",
				   group_full_name(blockage->odd).s, collective_text(theirs).s,
				   where.s, group_name(blockage->waiting).s, what.s);
	case BLOCKED_BY_SIZE:
		return text_format("%s gave %" PRIu64 " bytes to %s on %s, where %s gave %" PRIu64,
				   group_full_name(blockage->odd).s, theirs->bytes, what.s, where.s,
				   group_name(blockage->waiting).s, awaited->bytes);
	default:
		return text_format("%s on %s does not finish, and no rank in the evidence is "
				   "missing from it; %s",
				   what.s, where.s, waiters_text(blockage).s);
	}
}

static void index_blockages(struct inquiry *inquiry)
{
	struct blockage *blockage;
	struct process *process;

	list_for_each (blockage, inquiry->blockages) {
		list_for_each (process, blockage->waiting)
			if (!g_hash_table_contains(inquiry->waits_in, process))
				g_hash_table_insert(inquiry->waits_in, process, blockage);
		list_for_each (process, blockage->odd)
			index_add(inquiry->holds_up, process, blockage);
	}
}

static void line_up(const struct inquiry *inquiry, struct finding *finding)
{
	g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL); /* processes and blockages */
	g_autoptr(GPtrArray) queue = g_ptr_array_copy(finding->culprits, NULL, NULL);
	struct process *process, *waiter;
	struct blockage *blockage;

	list_for_each (process, queue)
		g_hash_table_add(reached, process);
	list_for_each (process, queue)
		list_for_each (blockage, index_get(inquiry->holds_up, process))
			if (g_hash_table_add(reached, blockage))
				list_for_each (waiter, blockage->waiting)
					if (g_hash_table_add(reached, waiter))
						g_ptr_array_add(queue, waiter);
	g_ptr_array_remove_range(queue, 0, finding->culprits->len);
	add_processes(finding->behind, queue);
}

static void attach(struct finding *finding, const struct blockage *blockage)
{
	finding->collective = g_memdup2(&blockage->awaited, sizeof(blockage->awaited));
}

static void lead_with(struct finding *finding, enum cause cause, struct text summary)
{
	finding->cause = cause;
	finding->summary = g_strdup(summary.s);
}

/* One that is frozen or dead waits for nobody, whatever its file last said. */
static enum cause cause_of_absence(const struct inquiry *inquiry, const struct blockage *blockage,
				   const struct process *process)
{
	const struct process *waiter = blockage->waiting->pdata[0];

	if (process_is_frozen(process))
		return CAUSE_STOPPED;
	if (was_out_of_action(process, waiter, blockage->awaited.age))
		return CAUSE_GONE;
	if (g_hash_table_contains(inquiry->waits_in, process))
		return CAUSE_NONE;
	if (process_has_ended(process) && waiter->presence == PRESENCE_RUNNING && waiter->has_comms)
		return CAUSE_GONE;
	return blockage->is_on_gpu ? CAUSE_NOT_STARTED : CAUSE_NOT_ENTERED;
}

static void tell_absentee(struct finding *finding, const struct blockage *blockage)
{
	const struct process *first = finding->culprits->pdata[0];

	if (blockage->has_theirs && first == blockage->odd->pdata[0] && !blockage->is_on_gpu)
		add_line(finding->facts, "The last that %s entered there was %s.",
			 short_name(&first->id).s, collective_text(&blockage->theirs).s);
	if (first->presence == PRESENCE_RUNNING &&
	    idle_in_collectives(first) < blockage->awaited.age / 2) {
		finding->confidence = CONFIDENCE_MEDIUM;
		add_line(finding->facts, "%s is busy with other collectives, and may yet come.",
			 short_name(&first->id).s);
	}
}

static void blame_absentees(struct inquiry *inquiry, const struct blockage *blockage,
			    const GPtrArray *absent, enum cause cause)
{
	struct finding *finding = finding_against(inquiry->findings, absent->pdata[0])
					  ?: findings_add(inquiry->findings, cause, CONFIDENCE_HIGH,
							  absent->pdata[0]);
	bool is_idle = cause == CAUSE_NOT_ENTERED || cause == CAUSE_NOT_STARTED;

	if (finding->collective)
		return;
	attach(finding, blockage);
	if (finding->cause != cause && !cause_is_idleness(finding->cause)) {
		add_line(finding->facts, "%s.", absence_text(blockage, absent).s);
		return;
	}
	/* The network's waits may have ended at a neighbour too, which waits over NVLink. */
	if (finding->cause != cause)
		g_ptr_array_set_size(finding->culprits, 0);
	add_processes(finding->culprits, absent);
	finding->cause = cause;
	finding->confidence = CONFIDENCE_HIGH;
	if (is_idle) {
		lead_with(finding, cause, absence_text(blockage, absent));
		tell_absentee(finding, blockage);
	} else {
		add_line(finding->facts, "In %s on %s, %s.", collective_text(&blockage->awaited).s,
			 comm_text(&blockage->awaited).s, waiters_text(blockage).s);
	}
}

/* Returns whether the blockage has a culprit of its own. */
static bool blame(struct inquiry *inquiry, const struct blockage *blockage)
{
	static const enum cause causes[] = {CAUSE_STOPPED, CAUSE_GONE, CAUSE_NOT_STARTED,
					    CAUSE_NOT_ENTERED};
	struct process *process;
	bool found = false;

	if (!blockage->waiting->len || blockage->kind == BLOCKED_WITH_ALL_IN)
		return false;
	if (blockage->kind != BLOCKED_BY_ABSENCE) {
		enum cause cause = blockage->kind == BLOCKED_BY_SIZE ? CAUSE_COLLECTIVE_SIZE
								     : CAUSE_COLLECTIVE_OPERATION;
		struct finding *finding = findings_add(inquiry->findings, cause, CONFIDENCE_HIGH,
						       blockage->odd->pdata[0]);

		add_processes(finding->culprits, blockage->odd);
		finding->either_side = blockage->odd->len >= blockage->waiting->len;
		lead_with(finding, cause, blockage_text(blockage));
		attach(finding, blockage);
		return true;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
		g_autoptr(GPtrArray) absent = g_ptr_array_new();

		list_for_each (process, blockage->odd)
			if (cause_of_absence(inquiry, blockage, process) == causes[i])
				g_ptr_array_add(absent, process);
		if (absent->len)
			blame_absentees(inquiry, blockage, absent, causes[i]);
		found |= absent->len != 0;
	}
	return found;
}

/*
 * What the network shows of ranks that wait in a collective, or that
 * disagree, only follows from it.
 */
static bool is_symptom(const struct inquiry *inquiry, const struct finding *finding)
{
	struct process *process;

	if (finding->collective || finding->witness->attempt != inquiry->attempt ||
	    !(cause_is_idleness(finding->cause) || finding->cause == CAUSE_DEADLOCK ||
	      finding->cause == CAUSE_UNKNOWN || finding->cause == CAUSE_SIZE_MISMATCH ||
	      finding->cause == CAUSE_CLOSED || finding->cause == CAUSE_NOT_POLLING))
		return false;
	list_for_each (process, finding->culprits)
		if (process->source && !g_hash_table_contains(inquiry->waits_in, process) &&
		    !g_hash_table_contains(inquiry->holds_up, process))
			return false;
	return true;
}

static void settle(struct inquiry *inquiry)
{
	struct finding *finding;

	for (unsigned i = inquiry->findings->len; i--;)
		if (is_symptom(inquiry, inquiry->findings->pdata[i]))
			g_ptr_array_remove_index(inquiry->findings, i);
	list_for_each (finding, inquiry->findings)
		if (finding->collective && finding->witness->attempt == inquiry->attempt)
			line_up(inquiry, finding);
}

static struct finding *first_of_attempt(const struct inquiry *inquiry)
{
	struct finding *finding;

	list_for_each (finding, inquiry->findings)
		if (finding->witness->attempt == inquiry->attempt)
			return finding;
	return NULL;
}

/* With a host that runs ahead, a kernel may also just be queued behind others. */
static const struct blockage *find_all_in(const struct inquiry *inquiry, bool *any_absence)
{
	const struct blockage *blockage, *found = NULL;

	list_for_each (blockage, inquiry->blockages) {
		const struct process *waiter =
			blockage->waiting->len ? blockage->waiting->pdata[0] : NULL;

		*any_absence |= waiter && blockage->kind == BLOCKED_BY_ABSENCE;
		if (!found && waiter && blockage->kind == BLOCKED_WITH_ALL_IN &&
		    idle_in_collectives(waiter) >=
			    MIN(waiter->stuck_after, blockage->awaited.age / 2))
			found = blockage;
	}
	return found;
}

static void tell_circle(const struct inquiry *inquiry, struct finding *finding)
{
	const struct blockage *blockage;
	bool has_culprits = finding->culprits->len;

	list_for_each (blockage, inquiry->blockages) {
		if (blockage->kind != BLOCKED_BY_ABSENCE || !blockage->waiting->len)
			continue;
		if (finding->facts->len < BLOCKAGES_TOLD)
			add_line(finding->facts, "%s.", blockage_text(blockage).s);
		if (!has_culprits)
			g_ptr_array_extend(finding->culprits, blockage->odd, NULL, NULL);
	}
	sort_processes(finding->culprits);
}

/* Every absent rank waits elsewhere: behind a collective that has all its ranks, or in a circle. */
static void explain_without_culprit(struct inquiry *inquiry)
{
	bool any_absence = false;
	const struct blockage *all_in = find_all_in(inquiry, &any_absence);
	struct finding *finding = first_of_attempt(inquiry);

	if (!all_in && any_absence) {
		const struct blockage *first = inquiry->blockages->pdata[0];
		const GPtrArray *members = first->waiting->len ? first->waiting : first->odd;

		if (members->len)
			tell_circle(inquiry,
				    finding
					    ?: findings_add(inquiry->findings, CAUSE_DEADLOCK,
							    CONFIDENCE_HIGH, members->pdata[0]));
	}
	if (!all_in)
		return;
	if (finding) {
		add_line(finding->facts, "%s.", blockage_text(all_in).s);
	} else {
		finding = findings_add(inquiry->findings, CAUSE_UNFINISHED, CONFIDENCE_LOW,
				       all_in->waiting->pdata[0]);
		lead_with(finding, CAUSE_UNFINISHED, blockage_text(all_in));
		add_processes(finding->behind, all_in->waiting);
	}
	if (all_in->unseen)
		add_line(finding->facts, "There is no evidence from %s of that communicator.",
			 count_text(all_in->unseen, "rank").s);
	if (!finding->collective)
		attach(finding, all_in);
}

void absentees_find(GPtrArray *findings, const GPtrArray *processes)
{
	g_autoptr(GPtrArray) blockages = blockages_find(processes);
	g_autoptr(GHashTable) waits_in = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) holds_up = index_new();
	struct inquiry inquiry = {findings, ((struct process *)processes->pdata[0])->attempt,
				  blockages, waits_in, holds_up};
	const struct blockage *blockage;
	bool found = false;

	index_blockages(&inquiry);
	list_for_each (blockage, blockages)
		found |= blame(&inquiry, blockage);
	if (found)
		settle(&inquiry);
	else
		explain_without_culprit(&inquiry);
}
