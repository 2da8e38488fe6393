#include "exporter/witness.h"

#include <unistd.h>

#include "order.h"

/* Each waits for the disk, and scrapes wait meanwhile. */
enum { PUTS_AT_ONCE = 32 };
enum { ENDED_OF_ANY_JOB = 16, ENDED_OF_ONE_JOB = 64 };

struct reading {
	struct witness *witness;
	bool troubled;
	GByteArray *answer;
};

void witness_open(struct witness *witness)
{
	store_open(&witness->store);
	witness->stopped = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
}

static void ignore(void *context, const char *name, enum skip_reason reason)
{
	(void)context, (void)name, (void)reason;
}

static void read_again(const struct model *model, uint64_t process, struct reading *reading,
		       void (*found)(void *, const char *, const struct state_snapshot *))
{
	g_autofree char *path =
		g_strdup_printf("%s/" STATE_FILE_NAME_FORMAT, model->state_dir, process);

	state_scan(path, &(struct state_visitor){found, ignore, reading, .wants_events = true});
}

/* The snapshot is the scan's own, and this is the last that it does with it. */
static const struct state_snapshot *as_seen(const struct witness *witness,
					    const struct state_snapshot *snapshot)
{
	struct state_snapshot *own = (struct state_snapshot *)snapshot;
	uint64_t process = snapshot->header.self.process;
	const struct stored *stored = store_find(&witness->store, process);

	own->in_place = true;
	if (snapshot->liveness == LIVENESS_RUNNING || snapshot->liveness == LIVENESS_EXITED)
		return own;
	own->was_stopped |= g_hash_table_contains(witness->stopped, &process) ||
			    (stored && stored->label.was_stopped &&
			     stored->label.last_life == last_life(&snapshot->header));
	return own;
}

static void put(void *context, const char *name, const struct state_snapshot *snapshot)
{
	struct reading *reading = context;

	(void)name;
	store_put(&reading->witness->store, as_seen(reading->witness, snapshot), reading->troubled);
}

static void note_stopped(struct witness *witness, const struct model *model)
{
	GHashTable *stopped = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);

	for (const struct process *it = model->processes;
	     it < model->processes + model->process_count; it++) {
		const uint64_t *id = &it->header.self.process;

		if (it->liveness == LIVENESS_STOPPED ||
		    (it->liveness == LIVENESS_KILLED &&
		     g_hash_table_contains(witness->stopped, id)))
			g_hash_table_add(stopped, g_memdup2(id, sizeof(*id)));
	}
	g_hash_table_destroy(witness->stopped);
	witness->stopped = stopped;
}

static bool is_kept_for_good(const struct stored *stored)
{
	return stored && liveness_has_ended(stored->label.liveness);
}

static bool is_news(const struct stored *stored, const struct process *process)
{
	return !stored || stored->label.liveness != process->liveness ||
	       stored->troubled != process_waits(process);
}

static void put_if_changed(void *context, const char *name, const struct state_snapshot *snapshot)
{
	const struct store *store = &((struct reading *)context)->witness->store;
	const struct stored *stored = store_find(store, snapshot->header.self.process);

	if (!is_kept_for_good(stored) && (!stored || stored->label.liveness != snapshot->liveness))
		put(context, name, snapshot);
}

/* Ends come first, while it is still known which processes were stopped. */
static void follow_lives(struct witness *witness, const struct model *model)
{
	struct reading reading = {.witness = witness};

	if (witness->store.directory)
		vigil_follow(&witness->vigil, model,
			     &(struct state_visitor){put_if_changed, ignore, &reading,
						     .wants_events = true});
	note_stopped(witness, model);
}

bool witness_keep(struct witness *witness, const struct model *model, bool all)
{
	struct store *store = &witness->store;
	unsigned puts = 0, most = all ? UINT_MAX : PUTS_AT_ONCE;
	uint64_t failures = store->failures;

	follow_lives(witness, model);
	if (!store->directory)
		return true;
	for (const struct process *it = model->processes;
	     it < model->processes + model->process_count; it++) {
		const struct stored *stored = store_find(store, it->header.self.process);

		if (!is_kept_for_good(stored) && (all || is_news(stored, it)) && puts++ < most)
			read_again(model, it->header.self.process,
				   &(struct reading){witness, .troubled = process_waits(it)}, put);
	}
	for (const struct expired *it = model->expired; it < model->expired + model->expired_count;
	     it++)
		if (!is_kept_for_good(store_find(store, it->process)) &&
		    model->time - it->ended < store->keep && puts++ < most)
			read_again(model, it->process, &(struct reading){.witness = witness}, put);

	uint64_t bytes = store->bytes;

	store_trim(store);
	/* A store that is broken, or too small for what is there, would never catch up. */
	return puts <= most || store->failures > failures || store->bytes < bytes;
}

static void append(void *context, const char *name, const struct state_snapshot *snapshot)
{
	struct reading *reading = context;

	(void)name;
	pack_abridged(reading->answer, as_seen(reading->witness, snapshot));
}

static struct host_report describe_host(const struct model *model)
{
	struct host_report report = {0};

	gethostname(report.name, sizeof(report.name) - 1);
	if (model->error)
		g_snprintf(report.error, sizeof(report.error),
			   "its exporter cannot read the state directory: %s",
			   g_strerror(model->error));
	for (unsigned reason = 0; reason < SKIP_REASON_COUNT; reason++)
		report.skipped[reason] = (uint32_t)model->skipped[reason];
	return report;
}

struct candidate {
	uint64_t process;
	int64_t ended;		     /* INT64_MAX while it lives */
	const struct stored *stored; /* NULL if its state file is to be read */
};

struct candidates {
	const char *job_id;
	GHashTable *seen; /* the set of processes */
	GArray *wanted;
};

static void consider(struct candidates *candidates, const uint64_t *process, const char *job_id,
		     int64_t ended, const struct stored *stored)
{
	struct candidate candidate = {*process, ended, stored};

	if (g_hash_table_add(candidates->seen, (void *)process) &&
	    (!candidates->job_id || is_job(job_id, candidates->job_id)))
		g_array_append_val(candidates->wanted, candidate);
}

static int newest_first(const void *a, const void *b)
{
	return ORDER(((const struct candidate *)b)->ended, ((const struct candidate *)a)->ended);
}

static GArray *list_candidates(const struct store *store, const struct model *model,
			       const char *job_id)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GList) all_stored = g_hash_table_get_values(store->index);
	struct candidates candidates = {job_id, seen,
					g_array_new(false, false, sizeof(struct candidate))};

	for (const struct process *it = model->processes;
	     it < model->processes + model->process_count; it++)
		consider(&candidates, &it->header.self.process, it->header.job_id,
			 it->ended ?: INT64_MAX, NULL);
	for (const struct expired *it = model->expired; it < model->expired + model->expired_count;
	     it++)
		consider(&candidates, &it->process, it->job_id, it->ended, NULL);
	for (const GList *it = all_stored; it; it = it->next) {
		const struct pack_label *label = &((const struct stored *)it->data)->label;

		consider(&candidates, &label->process, label->job_id, label->last_life, it->data);
	}
	g_array_sort(candidates.wanted, newest_first);
	return candidates.wanted;
}

/* Without a job's id, an answer is about the present: what runs, and what ended last. */
GByteArray *witness_answer(struct witness *witness, const struct model *model, const char *job_id,
			   bool tells_of_cuts)
{
	follow_lives(witness, model);

	g_autoptr(GArray) candidates = list_candidates(&witness->store, model, job_id);
	struct reading reading = {witness, .answer = evidence_new()};
	struct host_report report = describe_host(model);
	unsigned ended_room = job_id ? ENDED_OF_ONE_JOB : ENDED_OF_ANY_JOB, running = 0;

	while (running < candidates->len &&
	       g_array_index(candidates, struct candidate, running).ended == INT64_MAX)
		running++;

	unsigned count = MIN(MIN(running + ended_room, candidates->len), ANSWER_PROCESSES_MOST);

	report.skipped[SKIP_OVER_LIMIT] +=
		MAX(tells_of_cuts ? candidates->len : running, count) - count;
	pack_host(reading.answer, &report);
	for (unsigned i = 0; i < count; i++) {
		const struct candidate *it = &g_array_index(candidates, struct candidate, i);

		if (it->stored)
			store_get(&witness->store, it->stored, reading.answer);
		else
			read_again(model, it->process, &reading, append);
	}
	return reading.answer;
}

void witness_close(struct witness *witness)
{
	vigil_release(&witness->vigil);
	store_close(&witness->store);
	g_hash_table_destroy(witness->stopped);
}
