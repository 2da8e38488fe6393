/* The verdict, and what is worth knowing although it blames nobody. */
#include "tools/trace/words.h"
#include "tools/why/explain.h"
#include "tools/why/lives.h"
#include "tools/why/silent_hosts.h"

enum { NOTES_OF_A_KIND = 3 };

struct text verdict_text(const struct diagnosis *diagnosis)
{
	switch (diagnosis->verdict) {
	case VERDICT_STUCK:
		return headline(diagnosis->findings->pdata[0]);
	case VERDICT_SLOW:
		if (diagnosis->slowdowns->len)
			return slowdown_text(diagnosis->slowdowns->pdata[0]);
		return text_format("Nothing is stuck, but some waits are long.");
	case VERDICT_INCONCLUSIVE:
		return text_format("Not enough evidence. %s", (char *)diagnosis->doubts->pdata[0]);
	default:
		return text_format("Nothing is stuck in Railscope.");
	}
}

static void note_long_wait(const struct stall *stall, GPtrArray *lines)
{
	struct text who = short_name(&stall->waiter->id);
	struct text age = text_duration(stall->wait.age);
	struct text what =
		text_format("%s (%s)", awaited_text(stall).s, wait_reason_name(stall->wait.reason));

	if (!stall->wait.stuck)
		add_line(lines, "%s has waited %s %s, which is less than RAILSCOPE_STUCK_AFTER.",
			 who.s, age.s, what.s);
	else if (stall_stands(stall))
		add_line(lines, "%s has waited %s %s, but %s about as long ended before.", who.s,
			 age.s, what.s, count_text(stall->earlier_waits, "wait").s);
	else
		add_line(lines, "%s had waited %s %s at %s; that wait has ended.", who.s, age.s,
			 what.s, utc_text(stall->seen).s);
}

static int longest_first(const void *a, const void *b)
{
	return older_first(*(struct stall *const *)a, *(struct stall *const *)b);
}

static void note_long_waits(const struct leads *leads, GPtrArray *lines)
{
	GPtrArray *stalls = g_ptr_array_copy(leads->slow, NULL, NULL);

	g_ptr_array_extend(stalls, leads->young, NULL, NULL);
	g_ptr_array_sort(stalls, longest_first);
	for (unsigned i = 0; i < stalls->len && i < NOTES_OF_A_KIND; i++)
		note_long_wait(stalls->pdata[i], lines);
	if (stalls->len > NOTES_OF_A_KIND)
		add_line(lines, "And %s.",
			 count_text(stalls->len - NOTES_OF_A_KIND, "shorter wait").s);
	g_ptr_array_unref(stalls);
}

static bool is_killed(const struct process *process)
{
	return process->presence == PRESENCE_KILLED;
}

static bool is_unseen(const struct process *process)
{
	return process->presence == PRESENCE_UNSEEN;
}

static bool has_recovered(const struct process *process)
{
	return process->recovered_from;
}

/* Of those that no finding blames. */
static void note_group(const struct diagnosis *diagnosis, bool (*belongs)(const struct process *),
		       const char *label, GPtrArray *lines)
{
	g_autoptr(GHashTable) blamed = g_hash_table_new(NULL, NULL);
	g_autoptr(GPtrArray) group = g_ptr_array_new();
	struct finding *finding;
	struct process *process;

	list_for_each (finding, diagnosis->findings)
		list_for_each (process, finding->culprits)
			g_hash_table_add(blamed, process);
	list_for_each (process, diagnosis->evidence->processes)
		if (belongs(process) && !g_hash_table_contains(blamed, process))
			g_ptr_array_add(group, process);
	if (group->len)
		add_line(lines, "%s: %s.", label, group_full_name(group).s);
}

static void note_missing(const struct diagnosis *diagnosis, GPtrArray *lines)
{
	g_ptr_array_extend_and_steal(lines, list_silent_hosts(diagnosis->evidence));
	if (diagnosis->verdict == VERDICT_STUCK)
		return;
	for (unsigned i = diagnosis->verdict == VERDICT_INCONCLUSIVE; i < diagnosis->doubts->len;
	     i++)
		add_line(lines, "%s", (char *)diagnosis->doubts->pdata[i]);
}

static void note_full_tables(const struct evidence *evidence, GPtrArray *lines)
{
	struct process *process;
	unsigned told = 0;

	list_for_each (process, evidence->processes)
		if (process->waits_omitted && told++ < NOTES_OF_A_KIND)
			add_line(lines, "The state file of %s had no room for %s.",
				 full_name(&process->id).s,
				 count_text(process->waits_omitted, "younger wait").s);
}

static void note_rail_errors(const struct evidence *evidence, GPtrArray *lines)
{
	GPtrArray *errors = rail_errors_in_order(evidence->rail_errors);

	for (unsigned i = 0; i < errors->len && i < NOTES_OF_A_KIND; i++)
		g_ptr_array_add(lines, rail_error_sentence(errors->pdata[i]));
	if (errors->len > NOTES_OF_A_KIND)
		add_line(lines, "And %s, which --json lists.",
			 count_text(errors->len - NOTES_OF_A_KIND, "later provider error").s);
	g_ptr_array_unref(errors);
}

GPtrArray *list_notes(const struct diagnosis *diagnosis)
{
	GPtrArray *lines = new_lines();
	unsigned init_errors = 0;
	struct process *process;
	const char *line;

	if (diagnosis->verdict != VERDICT_STUCK)
		note_long_waits(&diagnosis->leads, lines);
	note_missing(diagnosis, lines);
	for (unsigned i = 0; i < diagnosis->evidence->attempts->len && i < NOTES_OF_A_KIND; i++)
		lives_tell_ending(diagnosis->evidence->attempts->pdata[i], lines);
	note_group(diagnosis, is_killed, "Killed", lines);
	note_group(diagnosis, is_unseen, "Named by peers, but not in the evidence", lines);
	note_group(diagnosis, has_recovered, "Went on after a wait was aborted or failed", lines);
	list_for_each (process, diagnosis->evidence->processes)
		if (process->init_error[0] && init_errors++ < NOTES_OF_A_KIND)
			add_line(lines, "The plugin failed to start in %s: %s",
				 full_name(&process->id).s, TEXT_FIELD(process->init_error).s);
	note_rail_errors(diagnosis->evidence, lines);
	note_full_tables(diagnosis->evidence, lines);
	list_for_each (line, diagnosis->evidence->notes)
		add_line(lines, "%s", line);
	return lines;
}
