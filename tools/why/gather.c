#include "tools/why/gather.h"

#include <err.h>
#include <string.h>
#include <sys/stat.h>

#include "common/stored.h"
#include "tools/trace/input.h"
#include "tools/trace/words.h"
#include "tools/why/choose.h"
#include "tools/why/containers.h"
#include "tools/why/intake.h"
#include "tools/why/silent_hosts.h"

/* A running process traces a probe each second, unless all its peers are idle and crowded. */
#define TRACE_QUIET_AFTER_NS (2500 * NS_PER_MS)

/* A trace must be this long to be sure of holding a conn_waiting of every stuck process. */
#define TRACE_LEAST_NS (1250 * NS_PER_MS)

struct gathering {
	struct evidence *evidence;
	const struct gather_options *options;
	GHashTable *traced_hosts;
	unsigned processes; /* whose state has been taken */

	/* Of the source that is being read. */
	bool saw_stages;
	bool is_live;
	bool is_saved; /* as it came, so its processes need not be packed */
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

static void save(const struct gathering *gathering, const void *records, size_t size)
{
	if (gathering->options->save)
		fwrite(records, 1, size, gathering->options->save);
}

static bool is_wanted(const struct gathering *gathering, const struct state_snapshot *snapshot)
{
	const char *job_id = gathering->options->job->job_id;

	return !job_id || is_job(snapshot->header.job_id, job_id);
}

static void take_process(void *context, const struct state_snapshot *snapshot)
{
	struct gathering *gathering = context;

	if (!is_wanted(gathering, snapshot))
		return;
	gathering->processes++;
	take_snapshot(gathering->evidence, snapshot);
	if (gathering->options->save && !gathering->is_saved) {
		g_autoptr(GByteArray) record = g_byte_array_new();

		pack_snapshot(record, snapshot);
		save(gathering, record->data, record->len);
	}
}

static void take_host(void *context, const struct host_report *report)
{
	struct gathering *gathering = context;
	struct evidence *evidence = gathering->evidence;

	evidence->hosts_asked++;
	if (report->error[0])
		evidence_add_silent_host(evidence, report->name, report->error);
	else
		g_ptr_array_add(evidence->answering_hosts, g_strdup(TEXT_FIELD(report->name).s));
	for (unsigned reason = SKIP_NONE + 1; reason < SKIP_REASON_COUNT; reason++)
		gathering->skipped[reason] += report->skipped[reason];
	if (gathering->options->save && !gathering->is_saved) {
		g_autoptr(GByteArray) record = g_byte_array_new();

		pack_host(record, report);
		save(gathering, record->data, record->len);
	}
}

static void count_skipped(void *context, enum skip_reason reason)
{
	((struct gathering *)context)->skipped[reason]++;
}

static void end_source(struct gathering *gathering, const char *name)
{
	static const char *const remedies[SKIP_REASON_COUNT] = {
		[SKIP_NOT_A_FILE] = "; links to files are followed only where they are named",
		[SKIP_UNREADABLE] = "; try as root",
		[SKIP_OTHER_VERSION] = "; use a railscope command as recent as the job's plugin",
		[SKIP_OVER_LIMIT] =
			"; its exporter is flooded with requests or processes, so ask again",
	};
	struct evidence *evidence = gathering->evidence;
	unsigned *skipped = gathering->skipped;

	for (unsigned reason = 0; reason < SKIP_REASON_COUNT; reason++)
		if (skipped[reason])
			add_line(evidence->notes, "Skipped %s in %s: %s%s.",
				 count_text(skipped[reason], "state file").s, path_text(name).s,
				 skip_reason_name(reason), remedies[reason] ?: "");
	evidence->files_missed += skipped[SKIP_UNREADABLE] + skipped[SKIP_OTHER_VERSION] +
				  skipped[SKIP_CHANGING] + skipped[SKIP_OVER_LIMIT];
	memset(gathering->skipped, 0, sizeof(gathering->skipped));
	evidence->sources++;
}

static bool is_same_directory(const char *a, const char *b)
{
	struct stat first;
	struct stat second;

	return b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

static void take_scanned(void *context, const char *name, const struct state_snapshot *snapshot)
{
	(void)name;
	((struct gathering *)context)->is_live |= !liveness_has_ended(snapshot->liveness);
	take_process(context, snapshot);
}

static void count_unscanned(void *context, const char *name, enum skip_reason reason)
{
	(void)name;
	count_skipped(context, reason);
}

static void take_state_files(void *context, const char *path)
{
	struct gathering *gathering = context;

	gathering->is_live = is_same_directory(path, gathering->options->live_directory);

	int error = state_scan(path, &(struct state_visitor){take_scanned, count_unscanned,
							     gathering, .wants_events = true,
							     .takes_any_name = true});
	struct process *process;

	/* Files of 0.2.0 do not know whether they are copies, but one lock shows it for all. */
	list_for_each (process, gathering->evidence->processes)
		process->in_place |=
			gathering->is_live && in_this_source(gathering->evidence, process);
	if (error) {
		add_line(gathering->evidence->notes, "%s cannot be read: %s.", path_text(path).s,
			 strerror(error));
		gathering->evidence->files_missed++;
	}
	end_source(gathering, path);
}

static bool take_other_file(void *context, const char *path, GPtrArray *gaps)
{
	unsigned before = gaps->len;
	bool found = container_read(
		path, &(struct container_visitor){
			      {take_host, take_process, context}, count_skipped, gaps});

	((struct gathering *)context)->evidence->files_missed += gaps->len - before;
	end_source(context, path);
	return found;
}

static void take_answer(void *context, const struct job_host *host, const GByteArray *body,
			const char *error)
{
	struct gathering *gathering = context;
	struct host_report silence = {0};

	if (body) {
		gathering->is_saved = true;
		if (evidence_read(body->data, body->len,
				  &(struct evidence_visitor){take_host, take_process, gathering}))
			save(gathering, body->data + EVIDENCE_MAGIC_BYTES,
			     body->len - EVIDENCE_MAGIC_BYTES);
		else
			error = "an answer that is damaged";
		gathering->is_saved = false;
	}
	if (*error) {
		g_strlcpy(silence.name, host->name, sizeof(silence.name));
		g_strlcpy(silence.error, error, sizeof(silence.error));
		take_host(gathering, &silence);
	}
}

/* The store's files are many, and each says at its start whose it is. */
static void take_store(struct gathering *gathering, const char *directory)
{
	g_autoptr(GDir) entries = g_dir_open(directory, 0, NULL);
	g_autoptr(GByteArray) evidence = evidence_new();
	struct pack_label label;

	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		g_autofree char *path = g_build_filename(directory, name, NULL);

		if (stored_label(path, &label) &&
		    is_job(label.job_id, gathering->options->job->job_id))
			stored_append(path, evidence);
	}
	evidence_read(evidence->data, evidence->len,
		      &(struct evidence_visitor){take_host, take_process, gathering});
	end_source(gathering, directory);
}

/* Without locks, all that tells the living from the dead is whose heartbeat went on for longer. */
static void doubt_kills(struct evidence *evidence)
{
	g_autoptr(GHashTable) latest = g_hash_table_new(g_str_hash, g_str_equal);
	struct process *process;

	list_for_each (process, evidence->processes) {
		const struct process *rival = g_hash_table_lookup(latest, process->id.host);

		if (process->has_state_file && (!rival || rival->last_seen < process->last_seen))
			g_hash_table_insert(latest, process->id.host, process);
	}
	list_for_each (process, evidence->processes) {
		if (process->in_place || process->presence != PRESENCE_KILLED)
			continue;

		const struct process *last = g_hash_table_lookup(latest, process->id.host);

		process->quiet_for = last->last_seen - process->last_seen;
		process->presence = process->quiet_for > STATE_STOPPED_AFTER_NS ? PRESENCE_QUIET
										: PRESENCE_UNKNOWN;
	}
}

static bool take_paths(struct gathering *gathering)
{
	const struct gather_options *options = gathering->options;
	struct input input = {
		.record = take_record,
		.trace_ended = end_trace,
		.state_files = take_state_files,
		.other_file = take_other_file,
		.context = gathering,
		.always_show_progress = options->always_show_progress,
	};
	bool ok = input_read(&input, options->paths, options->path_count);
	const char *line;

	list_for_each (line, input.gaps)
		add_line(gathering->evidence->notes, "%s", line);
	input_release(&input);
	return ok;
}

/* This host needs no exporter, if its own files have been read. */
static void take_hosts(struct gathering *gathering)
{
	const struct gather_options *options = gathering->options;
	bool has_own_files = gathering->processes && !options->path_count;

	job_ask(options->job, options->hosts, take_answer, gathering);
	end_source(gathering, "the exporters' state directories");
	if (has_own_files)
		evidence_excuse_host(gathering->evidence, g_get_host_name());
}

static void explain_nothing(const struct evidence *evidence, const char *job_id)
{
	g_autoptr(GPtrArray) silent = list_silent_hosts(evidence);
	const char *line;

	list_for_each (line, silent)
		warnx("%s", line);
	list_for_each (line, evidence->notes)
		warnx("%s", line);
	if (job_id)
		warnx("no process there belongs to job '%s'", path_text(job_id).s);
	else if (evidence->answering_hosts->len)
		warnx("the exporters know of no process");
}

bool gather(struct evidence *evidence, const struct gather_options *options)
{
	g_autoptr(GHashTable) traced_hosts =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct gathering gathering = {evidence, options, .traced_hosts = traced_hosts};
	const char *job_id = options->job->job_id;
	struct process *process;

	save(&gathering, EVIDENCE_MAGIC, EVIDENCE_MAGIC_BYTES);
	if (!take_paths(&gathering))
		return false;
	if (options->store_directory && job_id)
		take_store(&gathering, options->store_directory);
	if (options->reads_live_directory)
		take_state_files(&gathering, options->live_directory);
	take_hosts(&gathering);
	doubt_kills(evidence);
	list_for_each (process, evidence->processes)
		process->host_traced = g_hash_table_contains(traced_hosts, process->id.host);
	if (choose_processes(evidence, job_id, options->ended_jobs_too))
		return true;
	explain_nothing(evidence, job_id);
	return false;
}
