#include "tools/why/choose.h"

#include "common/attempts.h"
#include "common/pack.h"
#include "tools/trace/words.h"

struct attempt {
	int64_t started; /* 0 if only traces show it */
	int64_t last_seen;
	bool lives;
	bool ended_well;
	GPtrArray *processes;
};

static bool lives(const struct process *process)
{
	return process->presence == PRESENCE_RUNNING || process->presence == PRESENCE_STOPPED;
}

static struct member *find_attempts(const GPtrArray *processes)
{
	struct member *members = g_new(struct member, processes->len + 1);
	struct process *process, *peer;
	GHashTableIter peers;

	for (unsigned i = 0; i < processes->len; i++) {
		process = processes->pdata[i];
		process->attempt = i;
		members[i] = (struct member){process->job_id,
					     process->user,
					     process->id.rank,
					     process->started
						     ?: process->source ? process->last_seen
									: INT64_MAX,
					     lives(process) ? INT64_MAX : process->last_seen,
					     process->comm_ids,
					     i};
	}
	list_for_each (process, processes) {
		g_hash_table_iter_init(&peers, process->peers);
		while (g_hash_table_iter_next(&peers, (void **)&peer, NULL))
			attempts_link(members, process->attempt, peer->attempt);
	}
	attempts_find(members, processes->len);
	return members;
}

static void free_attempt(void *attempt)
{
	g_ptr_array_unref(((struct attempt *)attempt)->processes);
	g_free(attempt);
}

static void add_process(struct attempt *attempt, struct process *process)
{
	g_ptr_array_add(attempt->processes, process);
	attempt->last_seen = MAX(attempt->last_seen, process->last_seen);
	if (!process->has_state_file)
		return;
	attempt->started =
		attempt->started ? MIN(attempt->started, process->started) : process->started;
	attempt->lives |= lives(process);
	attempt->ended_well &= process->presence == PRESENCE_EXITED && process->exit_status <= 0 &&
			       !g_hash_table_size(process->stalls);
}

static int live_and_latest_first(const void *a, const void *b)
{
	const struct attempt *x = *(struct attempt *const *)a, *y = *(struct attempt *const *)b;

	return ORDER(y->lives, x->lives) ?: ORDER(y->last_seen, x->last_seen);
}

/* Of a process that has left no evidence, the job is that of whoever named it. */
static GPtrArray *list_attempts(const GPtrArray *processes, const char *job_id)
{
	g_autofree struct member *members = find_attempts(processes);
	g_autofree struct attempt **by_leader = g_new0(struct attempt *, processes->len + 1);
	GPtrArray *attempts = g_ptr_array_new_with_free_func(free_attempt);

	for (unsigned i = 0; i < processes->len; i++) {
		struct process *process = processes->pdata[i];
		struct attempt **attempt = &by_leader[members[i].attempt];

		if (job_id && !is_job(process->job_id, job_id))
			continue;
		if (!*attempt) {
			*attempt = g_new(struct attempt, 1);
			**attempt = (struct attempt){.ended_well = true,
						     .processes = g_ptr_array_new()};
			g_ptr_array_add(attempts, *attempt);
		}
		add_process(*attempt, process);
	}
	g_ptr_array_sort(attempts, live_and_latest_first);
	return attempts;
}

/* A job's last step may be a clean-up that went well, after the one that did not. */
static const struct attempt *find_foremost(const GPtrArray *attempts, bool of_one_job)
{
	const struct attempt *first = NULL, *attempt;

	list_for_each (attempt, attempts) {
		if (!attempt->started)
			continue;
		if (attempt->lives || !of_one_job || !attempt->ended_well)
			return attempt;
		first = first ?: attempt;
	}
	return first;
}

static bool is_in_question(const struct attempt *attempt, const struct attempt *foremost)
{
	if (!attempt->started || attempt->lives)
		return true;
	return !foremost->lives && attempt->last_seen >= foremost->started &&
	       attempt->started <= foremost->last_seen;
}

static int is_of_another_process(void *error, void *same, void *chosen)
{
	(void)same;
	return !g_hash_table_contains(chosen, &((struct rail_error *)error)->who.process);
}

static void choose_rail_errors(struct evidence *evidence)
{
	g_autoptr(GHashTable) chosen = g_hash_table_new(g_int64_hash, g_int64_equal);
	struct process *process;

	list_for_each (process, evidence->processes)
		g_hash_table_add(chosen, &process->id.process);
	g_hash_table_foreach_remove(evidence->rail_errors, is_of_another_process, chosen);
}

/* Attempts that are in question together count as equally recent. */
bool choose_processes(struct evidence *evidence, const char *job_id, bool all)
{
	g_autoptr(GPtrArray) attempts = list_attempts(evidence->processes, job_id);
	const struct attempt *foremost = find_foremost(attempts, job_id), *attempt;
	struct process *process;
	unsigned left_out = 0;

	g_ptr_array_set_size(evidence->processes, 0);
	list_for_each (attempt, attempts) {
		bool in_question = attempt == foremost || is_in_question(attempt, foremost);

		list_for_each (process, attempt->processes) {
			process->attempt = evidence->attempts->len;
			process->is_history = !in_question;
			left_out += !all && !in_question && process->source;
		}
		if (!all && !in_question)
			continue;
		g_ptr_array_sort(attempt->processes, compare_processes);
		g_ptr_array_extend(evidence->processes, attempt->processes, NULL, NULL);
		g_ptr_array_add(evidence->attempts, g_ptr_array_ref(attempt->processes));
	}
	if (left_out)
		add_line(evidence->notes,
			 "Left out: %s of other jobs or attempts; --all includes them.",
			 count_text(left_out, "ended process").s);
	g_ptr_array_sort(evidence->processes, compare_processes);
	choose_rail_errors(evidence);
	return evidence->processes->len;
}
