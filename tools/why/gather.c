#include "tools/why/gather.h"

#include <err.h>
#include <string.h>
#include <sys/stat.h>

#include "common/reader.h"
#include "tools/trace/input.h"
#include "tools/trace/words.h"

/* A running process traces a probe each second, unless all its peers are idle and crowded. */
#define TRACE_QUIET_AFTER_NS (2500 * NS_PER_MS)

/* A trace must be this long to be sure of holding a conn_waiting of every stuck process. */
#define TRACE_LEAST_NS (1250 * NS_PER_MS)

/* A process that ended this long before the live ones of its job started is of an earlier run. */
#define RUNS_APART_NS (5 * NS_PER_S)

struct gathering {
	struct evidence *evidence;
	const struct gather_options *options;
	GHashTable *traced_hosts;

	/* Of the source that is being read. */
	bool saw_stages;
	bool saw_lock;
	unsigned skipped[SKIP_REASON_COUNT];
};

static bool in_this_source(const struct evidence *evidence, const struct process *process)
{
	return process->source == evidence->sources + 1;
}

static void take_record(void *context, const struct trace_record *record)
{
	struct gathering *gathering = context;
	struct evidence *evidence = gathering->evidence;
	struct process *process = evidence_speaker(evidence, &record->source.self,
						   record->source.job_id, record->time);

	if (record->kind == RECORD_EVENT) {
		gathering->saw_stages |= record->event.kind == EVENT_CONN_STAGE;
		evidence_add_event(evidence, process, record->time, &record->event);
		rail_evidence_add_event(&process->rails, record->time, &record->event);
	} else if (record->kind == RECORD_WAIT) {
		evidence_add_wait(evidence, process, record->time, &record->wait);
	} else if (record->kind == RECORD_PROVIDER_ERROR) {
		rail_errors_add(evidence->rail_errors,
				&(struct rail_error){process->id, record->time, record->time,
						     record->provider_error});
	} else if (record->request.stage == REQUEST_DONE) {
		evidence_add_progress(process, record->time, record->request.conn,
				      record->request.direction);
	}
}

static void end_trace(void *context, const struct trace_summary *summary)
{
	struct gathering *gathering = context;
	struct evidence *evidence = gathering->evidence;
	bool too_short = summary->end - summary->begin < TRACE_LEAST_NS && !gathering->saw_stages;
	struct process *process;

	if (too_short)
		add_line(evidence->notes,
			 "A trace covers only %s, and a stuck wait is reported once a second. "
			 "Record for 5 s.",
			 text_duration(summary->end - summary->begin).s);
	list_for_each (process, evidence->processes) {
		if (!in_this_source(evidence, process))
			continue;
		rail_evidence_end_trace(&process->rails);
		process->quiet_for = summary->end - process->last_seen;
		process->presence = process->quiet_for > TRACE_QUIET_AFTER_NS ? PRESENCE_QUIET
									      : PRESENCE_RUNNING;
		process->waits_missed = too_short || summary->lost_control_events;
		if (!process->waits_missed)
			g_hash_table_add(gathering->traced_hosts, g_strdup(process->id.host));
	}
	gathering->saw_stages = false;
	evidence->sources++;
	evidence->traces++;
}

static void take_header(struct process *process, const struct state_snapshot *snapshot)
{
	static const enum presence presences[] = {
		[LIVENESS_RUNNING] = PRESENCE_RUNNING,
		[LIVENESS_STOPPED] = PRESENCE_STOPPED,
		[LIVENESS_EXITED] = PRESENCE_EXITED,
		[LIVENESS_KILLED] = PRESENCE_KILLED,
	};
	const struct state_header *header = &snapshot->header;

	process->presence = presences[snapshot->liveness];
	process->quiet_for = MAX(snapshot->read_at - header->heartbeat, 0);
	process->waits_missed = false;
	process->has_state_file = true;
	process->started = header->started;
	rail_evidence_take_snapshot(&process->rails, snapshot);
	process->waits_omitted = snapshot->survey.waits_omitted;
	g_strlcpy(process->version, header->plugin_version, sizeof(process->version));
	for (uint32_t i = 0; i < header->comm_slot_count && i < STATE_NAMED_COMMS; i++)
		process->comm_size = MAX(process->comm_size, snapshot->comm_slots[i].size);
	if (!header->provider[0])
		g_strlcpy(process->init_error, header->init_error, sizeof(process->init_error));
}

static void take_provider_errors(struct evidence *evidence, const struct state_header *header)
{
	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++) {
		const struct state_provider_error *entry = &header->provider_errors[i];

		if (entry->number)
			rail_errors_add(evidence->rail_errors,
					&(struct rail_error){header->self, entry->first_time,
							     entry->last_time, entry->report});
	}
}

static void take_snapshot(void *context, const char *name, const struct state_snapshot *snapshot)
{
	struct gathering *gathering = context;
	struct evidence *evidence = gathering->evidence;
	const struct state_header *header = &snapshot->header;
	const struct state_survey *survey = &snapshot->survey;
	const struct state_event *event = snapshot->events;
	const struct state_event *end = event + snapshot->event_count;
	int64_t last_seen = MAX(MAX(header->heartbeat, header->started), header->exited);
	struct process *process =
		evidence_speaker(evidence, &header->self, header->job_id, last_seen);

	(void)name;
	evidence->state_files++;
	gathering->saw_lock |= !liveness_has_ended(snapshot->liveness);
	if (in_this_source(evidence, process) || gathering->saw_lock)
		take_header(process, snapshot);
	take_provider_errors(evidence, header);

	for (; event < end && event->time <= survey->time; event++)
		evidence_add_event(evidence, process, event->time, &event->event);
	for (uint32_t i = 0; i < survey->path_count; i++)
		evidence_add_path(evidence, process, survey->time, &survey->paths[i].peer,
				  &survey->paths[i].note);
	for (uint32_t i = 0; i < survey->wait_count; i++)
		evidence_add_wait(evidence, process, survey->time, &survey->waits[i]);
	for (; event < end; event++)
		evidence_add_event(evidence, process, event->time, &event->event);
}

static void count_skipped(void *context, const char *name, enum skip_reason reason)
{
	(void)name;
	((struct gathering *)context)->skipped[reason]++;
}

static bool is_same_directory(const char *a, const char *b)
{
	struct stat first;
	struct stat second;

	return b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* Without locks, all that tells the living from the dead is whose heartbeat went on for longer. */
static void doubt_kills(struct evidence *evidence)
{
	GHashTable *latest = g_hash_table_new(g_str_hash, g_str_equal);
	struct process *process;

	list_for_each (process, evidence->processes) {
		const struct process *rival = g_hash_table_lookup(latest, process->id.host);

		if (in_this_source(evidence, process) &&
		    (!rival || rival->last_seen < process->last_seen))
			g_hash_table_insert(latest, process->id.host, process);
	}
	list_for_each (process, evidence->processes) {
		if (!in_this_source(evidence, process) || process->presence != PRESENCE_KILLED)
			continue;

		const struct process *last = g_hash_table_lookup(latest, process->id.host);

		process->quiet_for = last->last_seen - process->last_seen;
		process->presence = process->quiet_for > STATE_STOPPED_AFTER_NS ? PRESENCE_QUIET
										: PRESENCE_UNKNOWN;
	}
	g_hash_table_destroy(latest);
}

static void take_state_files(void *context, const char *path)
{
	static const char *const remedies[SKIP_REASON_COUNT] = {
		[SKIP_NOT_A_FILE] = "; links are not followed",
		[SKIP_UNREADABLE] = "; try as root",
		[SKIP_OTHER_VERSION] = "; use a railscope command as recent as the job's plugin",
		[SKIP_DUPLICATE] = "; a copy must keep the file's name",
	};
	struct gathering *gathering = context;
	struct evidence *evidence = gathering->evidence;

	gathering->saw_lock = false;
	memset(gathering->skipped, 0, sizeof(gathering->skipped));

	int error = state_scan(path, &(struct state_visitor){.found = take_snapshot,
							     .skipped = count_skipped,
							     .context = gathering,
							     .wants_events = true});

	if (error)
		add_line(evidence->notes, "%s cannot be read: %s.", path_text(path).s,
			 strerror(error));
	for (unsigned reason = 0; reason < SKIP_REASON_COUNT; reason++)
		if (gathering->skipped[reason])
			add_line(evidence->notes, "Skipped %s in %s: %s%s.",
				 count_text(gathering->skipped[reason], "state file").s,
				 path_text(path).s, skip_reason_name(reason),
				 remedies[reason] ?: "");
	if (!gathering->saw_lock && !is_same_directory(path, gathering->options->live_directory))
		doubt_kills(evidence);
	evidence->sources++;
}

/* For each job that still has a live process, when the oldest of those started. */
static GHashTable *live_jobs(const struct evidence *evidence)
{
	GHashTable *jobs = g_hash_table_new(g_str_hash, g_str_equal);
	struct process *process;

	list_for_each (process, evidence->processes) {
		const int64_t *started = g_hash_table_lookup(jobs, process->job_id);
		bool lives = process->presence == PRESENCE_RUNNING ||
			     process->presence == PRESENCE_STOPPED;

		if (process->has_state_file && lives && (!started || process->started < *started))
			g_hash_table_insert(jobs, process->job_id, &process->started);
	}
	return jobs;
}

/* Adds those that have left no evidence of their own, if a chosen process has named them. */
static void choose_unseen_peers(GPtrArray *chosen)
{
	GHashTable *added = g_hash_table_new(NULL, NULL);
	struct process *process;
	struct process *peer;
	GHashTableIter peers;

	list_for_each (process, chosen) {
		g_hash_table_iter_init(&peers, process->peers);
		while (g_hash_table_iter_next(&peers, (void **)&peer, NULL))
			if (!peer->source && g_hash_table_add(added, peer))
				g_ptr_array_add(chosen, peer);
	}
	g_hash_table_destroy(added);
}

/* The plugin keeps only the start of a long id, and the user gives all of it. */
static bool is_of_job(const struct process *process, const char *job_id)
{
	return !strncmp(process->job_id, job_id, sizeof(process->job_id) - 1);
}

static int is_of_another_process(void *error, void *same, void *chosen)
{
	(void)same;
	return !g_hash_table_contains(chosen, &((struct rail_error *)error)->who.process);
}

static void choose_rail_errors(struct evidence *evidence)
{
	GHashTable *chosen = g_hash_table_new(g_int64_hash, g_int64_equal);
	struct process *process;

	list_for_each (process, evidence->processes)
		g_hash_table_add(chosen, &process->id.process);
	g_hash_table_foreach_remove(evidence->rail_errors, is_of_another_process, chosen);
	g_hash_table_destroy(chosen);
}

/* State files outlive their jobs, and last week's hang must not be blamed for today's. */
static bool choose_processes(struct evidence *evidence, const struct gather_options *options)
{
	GHashTable *jobs = live_jobs(evidence);
	GPtrArray *chosen = g_ptr_array_new();
	unsigned ended = 0;
	struct process *process;

	list_for_each (process, evidence->processes) {
		const int64_t *started = g_hash_table_lookup(jobs, process->job_id);
		bool is_history = started ? process->last_seen < *started - RUNS_APART_NS
					  : g_hash_table_size(jobs) && !options->job_id;

		if (!process->source || (options->job_id && !is_of_job(process, options->job_id)))
			continue;
		if (process_has_ended(process) && is_history && !options->ended_jobs_too)
			ended++;
		else
			g_ptr_array_add(chosen, process);
	}
	choose_unseen_peers(chosen);
	if (ended)
		add_line(evidence->notes,
			 "Left out: %s of earlier jobs or runs; --all includes them.",
			 count_text(ended, "ended process").s);
	g_ptr_array_sort(chosen, compare_processes);
	g_ptr_array_unref(evidence->processes);
	evidence->processes = chosen;
	choose_rail_errors(evidence);
	g_hash_table_destroy(jobs);
	return chosen->len != 0;
}

bool gather(struct evidence *evidence, char *const *paths, int count,
	    const struct gather_options *options)
{
	struct gathering gathering = {
		.evidence = evidence,
		.options = options,
		.traced_hosts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	struct input input = {
		.record = take_record,
		.trace_ended = end_trace,
		.state_files = take_state_files,
		.context = &gathering,
		.always_show_progress = options->always_show_progress,
	};
	bool ok = input_read(&input, paths, count);
	struct process *process;
	const char *line;

	list_for_each (line, input.gaps)
		add_line(evidence->notes, "%s", line);
	list_for_each (process, evidence->processes)
		process->host_traced =
			g_hash_table_contains(gathering.traced_hosts, process->id.host);

	if (ok && !choose_processes(evidence, options)) {
		list_for_each (line, evidence->notes)
			warnx("%s", line);
		if (options->job_id)
			warnx("no process there belongs to job '%s'", path_text(options->job_id).s);
		ok = false;
	}
	input_release(&input);
	g_hash_table_destroy(gathering.traced_hosts);
	return ok;
}
