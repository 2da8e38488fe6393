#include "common/status.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/jobs.h"
#include "common/utf8.h"
#include "mismatch.h"
#include "version.h"

/* Rows in one process's grid. Peers with unhealthy paths get theirs first. */
enum { GRID_PEERS_MAX = 32 };

static json_t *count(uint64_t value)
{
	return json_integer(value > INT64_MAX ? INT64_MAX : (json_int_t)value);
}

static json_t *seconds(int64_t ns)
{
	return json_real(to_seconds(ns));
}

static json_t *known(bool is_known, json_t *value)
{
	if (is_known)
		return value;
	json_decref(value);
	return json_null();
}

static json_t *clean_string(const char *untrusted)
{
	struct text text = text_format("%s", untrusted);

	utf8_clean(text.s);
	return json_string(text.s);
}

static json_t *with_traffic(json_t *object, uint64_t sent, uint64_t received,
			    const struct throughput *rates)
{
	json_object_update_new(object,
			       json_pack("{so so so so}", "sent_bytes", count(sent),
					 "received_bytes", count(received), "sent_bytes_per_second",
					 known(rates->known, json_real(rates->sent)),
					 "received_bytes_per_second",
					 known(rates->known, json_real(rates->received))));
	return object;
}

/* Each key stands on one line with its value, which clang-format would not keep. */
/* clang-format off */

static json_t *describe_rail(const struct rail_view *view)
{
	const struct rail_counters *counters = &view->counters;
	bool carries = counters->paths[PATH_UP] || counters->paths[PATH_DEGRADED];
	json_t *rail = json_pack("{sI ss ss ss sb so so so so so s{so so so}}",
		"device", (json_int_t)view->rail.device,
		"rail", view->rail.name,
		"role", rail_role_name(view->rail.role),
		"condition", rail_condition_name(view->condition),
		"down", view->failed,
		"link_bytes_per_second", count(link_bytes_per_second(&view->rail)),
		"measured_bytes_per_second", known(carries && counters->rate, count(counters->rate)),
		"resent_bytes", count(counters->resent_bytes),
		"failovers", count(counters->failovers),
		"errors", count(counters->errors),
		"paths",
			"up", count(counters->paths[PATH_UP]),
			"degraded", count(counters->paths[PATH_DEGRADED]),
			"down", count(counters->paths[PATH_DOWN]));

	return with_traffic(rail, counters->sent_bytes, counters->received_bytes, &view->throughput);
}

static json_t *connections_by_stage(const struct comm_counters *counters)
{
	json_t *stages = json_object();

	for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
		uint64_t sum = counters->connections[DIRECTION_SEND][stage] +
			       counters->connections[DIRECTION_RECV][stage];

		if (sum)
			json_object_set_new(stages, stage_name(stage), count(sum));
	}
	return stages;
}

static json_t *describe_collective(const struct comm_view *view)
{
	const struct collective *latest = &view->latest;

	return json_pack("{ss so so ss so sb}",
		"operation", operation_name(latest->operation),
		"sequence", known(latest->numbered, count(latest->sequence)),
		"bytes", count(latest->bytes),
		"progress", progress_name(latest->progress),
		"seconds", seconds(latest->age),
		"stuck", view->stuck);
}

static json_t *describe_comm(const struct comm_view *view)
{
	const struct comm_counters *counters = &view->counters;
	json_t *comm = json_pack("{ss ss so so sb so so so}",
		"comm", view->label,
		"name", view->name,
		"rank", known(view->rank >= 0, json_integer(view->rank)),
		"size", known(view->rank >= 0, json_integer(view->size)),
		"ended", view->ended,
		"collective", view->has_latest ? describe_collective(view) : json_null(),
		"connections", connections_by_stage(counters),
		"requests_in_flight", count(counters->requests_in_flight));

	return with_traffic(comm, counters->sent_bytes, counters->received_bytes, &view->throughput);
}

static json_t *describe_note(const struct path_note *note)
{
	return json_pack("{ss ss ss ss sb ss ss}",
		"rail", note->rail,
		"peer_rail", note->peer_rail,
		"role", rail_role_name(note->role),
		"peer_role", rail_role_name(note->peer_role),
		"in_reserve", note->in_reserve,
		"state", path_state_name(note->state),
		"result", probe_result_name(note->result));
}

static json_t *describe_wait(const struct wait *wait)
{
	json_t *paths = json_array();

	for (unsigned i = 0; i < wait->path_count; i++)
		json_array_append_new(paths, describe_note(&wait->paths[i]));
	return json_pack("{ss ss ss ss ss so so so so}",
		"comm", text_id(wait->comm).s,
		"peer", peer_label(&wait->peer).s,
		"direction", direction_name(wait->direction),
		"stage", stage_name(wait->stage),
		"reason", wait_reason_name(wait->reason),
		"failure", known(wait->failure, json_string(failure_name(wait->failure))),
		"seconds", seconds(wait->age),
		"connections", count(wait->connections),
		"paths", paths);
}

static json_t *describe_path(const struct state_path *path)
{
	json_t *cell = describe_note(&path->note);

	json_object_update_new(cell, json_pack("{so so so}",
		"seconds", seconds(path->age),
		"rtt_seconds", known(path->rtt, seconds(path->rtt)),
		"measured_bytes_per_second", known(path->rate, count(path->rate))));
	return cell;
}

static json_t *describe_provider_error(const struct state_provider_error *entry)
{
	return json_pack("{ss ss ss si ss si ss so so}",
		"comm", text_id(entry->report.comm).s,
		"rail", entry->report.rail,
		"operation", entry->report.operation,
		"error", entry->report.error,
		"error_text", entry->report.error_text,
		"vendor_code", entry->report.vendor_code,
		"vendor_text", entry->report.vendor_text,
		"first_time", seconds(entry->first_time),
		"last_time", seconds(entry->last_time));
}

/* clang-format on */

/* Returns how many peers it has listed, and whether there are more in *cut. */
static size_t choose_peers(const struct process *process, struct identity peers[GRID_PEERS_MAX],
			   bool *cut)
{
	size_t listed = 0;

	for (size_t i = 0; i < process->path_count; i++) {
		const struct identity *peer = &process->paths[i].peer;
		size_t place = 0;

		while (place < listed && peers[place].process != peer->process)
			place++;
		if (place == GRID_PEERS_MAX)
			*cut = true;
		else if (place == listed)
			peers[listed++] = *peer;
	}
	qsort(peers, listed, sizeof(*peers), by_host_and_rank);
	return listed;
}

/* A row of the grid: for each of the process's rails its path to the peer, or null. */
static json_t *describe_peer(const struct process *process, const struct identity *peer)
{
	json_t *cells = json_array();

	for (size_t i = 0; i < process->rail_count; i++)
		json_array_append_new(cells, json_null());
	for (size_t i = 0; i < process->path_count; i++)
		if (process->paths[i].peer.process == peer->process)
			json_array_set_new(cells, process->paths[i].rail,
					   describe_path(&process->paths[i]));
	return json_pack("{ss so}", "peer", peer_label(peer).s, "paths", cells);
}

static json_t *rails_of_device(const struct process *process, unsigned device, bool standbys)
{
	json_t *names = json_array();

	for (const struct rail_view *view = process->rails;
	     view < process->rails + process->rail_count; view++)
		if (view->rail.device == device && is_standby(view) == standbys)
			json_array_append_new(names, json_string(view->rail.name));
	return names;
}

static json_t *describe_device(const struct process *process, const struct rail_view *first)
{
	/* clang-format off */
	return json_pack("{si ss so so}",
		"device", (int)first->rail.device,
		"protection", protection_name(first->protection),
		"rails", rails_of_device(process, first->rail.device, false),
		"standbys", rails_of_device(process, first->rail.device, true));
	/* clang-format on */
}

static json_t *list_devices(const struct process *process)
{
	json_t *devices = json_array();

	for (size_t i = 0; i < process->rail_count; i++)
		if (process->rails[i].leads_device)
			json_array_append_new(devices,
					      describe_device(process, &process->rails[i]));
	return devices;
}

static void add_lists(json_t *object, const struct process *process)
{
	json_t *rails = json_array(), *comms = json_array();
	json_t *stuck = json_array(), *grid = json_array();
	struct identity peers[GRID_PEERS_MAX];
	bool cut = process->paths_omitted;
	size_t peer_count = choose_peers(process, peers, &cut);

	for (size_t i = 0; i < process->rail_count; i++)
		json_array_append_new(rails, describe_rail(&process->rails[i]));
	for (size_t i = 0; i < process->comm_count; i++)
		json_array_append_new(comms, describe_comm(&process->comms[i]));
	for (size_t i = 0; i < process->wait_count; i++)
		json_array_append_new(stuck, describe_wait(&process->waits[i]));
	for (size_t i = 0; i < peer_count; i++)
		json_array_append_new(grid, describe_peer(process, &peers[i]));
	json_object_set_new(object, "devices", list_devices(process));
	json_object_set_new(object, "rails", rails);
	json_object_set_new(object, "communicators", comms);
	json_object_set_new(object, "stuck", stuck);
	json_object_set_new(object, "peers", grid);
	json_object_set_new(object, "more_peers", json_boolean(cut));
}

static json_t *list_provider_errors(const struct state_header *header)
{
	json_t *errors = json_array();

	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++)
		if (header->provider_errors[i].number)
			json_array_append_new(errors,
					      describe_provider_error(&header->provider_errors[i]));
	return errors;
}

static uint64_t init_failures(const struct process *process)
{
	uint64_t failures = 0;

	for (unsigned i = 0; i < INIT_FAILURE_COUNT; i++)
		failures += process->header.init_failures[i];
	return failures;
}

static json_t *describe_process(const struct process *process)
{
	const struct state_header *header = &process->header;
	uint64_t failures = init_failures(process);

	/* clang-format off */
	json_t *object = json_pack("{ss ss so ss so ss so so ss ss so so so so}",
		"process", text_process(header->self.process).s,
		"name", peer_label(&header->self).s,
		"rank", known(header->self.rank >= 0, json_integer(header->self.rank)),
		"host", header->self.host,
		"pid", count(header->self.pid),
		"state", liveness_name(process->liveness),
		"started", seconds(header->started),
		"ended", known(process->ended, seconds(process->ended)),
		"version", header->plugin_version,
		"provider", header->provider,
		"registered_bytes", count(process->registered_bytes),
		"init_failures", count(failures),
		"init_error", known(failures, json_string(header->init_error)),
		"stuck_connections", count(process->stuck_connections));
	/* clang-format on */

	add_lists(object, process);
	json_object_set_new(object, "provider_errors", list_provider_errors(header));
	return object;
}

static void note_mismatch(json_t *advice, const struct path_note *note)
{
	const char *mismatch = mismatch_advice(note->result);

	/* A standby of another kind than the peer's is of no use, and does no harm. */
	if (mismatch && note->role == ROLE_OWN)
		json_object_set_new(advice, probe_result_name(note->result), json_string(mismatch));
}

/* By probe result, so that a job is told of each once, however many of its paths have it. */
static void add_advice(json_t *advice, const struct process *process)
{
	for (size_t i = 0; i < process->path_count; i++)
		note_mismatch(advice, &process->paths[i].note);
	for (size_t i = 0; i < process->wait_count; i++)
		for (unsigned rail = 0; rail < process->waits[i].path_count; rail++)
			note_mismatch(advice, &process->waits[i].paths[rail]);
}

/*
 * The one NIC to which all of a rail's failed paths lead, which may be at
 * fault instead; or null.
 */
static json_t *sole_far_end(const struct process *process, const struct rail_view *view)
{
	const struct state_path *sole = NULL;

	for (const struct state_path *path = process->paths;
	     path < process->paths + process->path_count; path++) {
		if (&process->rails[path->rail] != view || path->note.state != PATH_DOWN)
			continue;
		if (sole && strcmp(sole->peer.host, path->peer.host) != 0)
			return json_null();
		sole = path;
	}
	if (!sole || view->condition > CONDITION_READY)
		return json_null();
	return json_pack("{ss ss}", "host", sole->peer.host, "rail", sole->note.peer_rail);
}

/* By host and name, because one NIC is a rail of several devices and processes. */
static void add_down_rails(json_t *by_nic, const struct process *process)
{
	const char *host = process->header.self.host;

	for (const struct rail_view *view = process->rails;
	     view < process->rails + process->rail_count; view++) {
		struct text key = text_format("%s\n%s", host, view->rail.name);

		if (view->failed && !json_object_get(by_nic, key.s))
			json_object_set_new(by_nic, key.s,
					    json_pack("{ss ss ss so}", "host", host, "rail",
						      view->rail.name, "condition",
						      rail_condition_name(view->condition),
						      "other_end", sole_far_end(process, view)));
	}
}

/* Releases the object. */
static json_t *values_of(json_t *object)
{
	json_t *values = json_array(), *value;
	const char *key;

	json_object_foreach (object, key, value)
		json_array_append(values, value);
	json_decref(object);
	return values;
}

static void add_problem(json_t *problems, const char *kind, uint64_t more)
{
	uint64_t so_far = (uint64_t)json_integer_value(json_object_get(problems, kind));

	if (more)
		json_object_set_new(problems, kind, count(so_far + more));
}

/* A standby's paths would count a dead NIC again for each device that borrows it. */
static void add_rail_problems(json_t *problems, const struct rail_view *view)
{
	if (is_standby(view))
		return;
	add_problem(problems, "down_paths", view->counters.paths[PATH_DOWN]);
	add_problem(problems, "degraded_paths", view->counters.paths[PATH_DEGRADED]);
	add_problem(problems, "borrowing_devices",
		    view->leads_device && view->protection == PROTECTION_BORROWING);
}

static json_t *count_problems(const struct process *const *processes, size_t process_count)
{
	json_t *problems = json_object(), *down = json_object();

	for (size_t i = 0; i < process_count; i++) {
		const struct process *process = processes[i];

		add_problem(problems, "stuck_connections", process->stuck_connections);
		for (size_t comm = 0; comm < process->comm_count; comm++)
			add_problem(problems, "stuck_collectives", process->comms[comm].stuck);
		for (size_t rail = 0; rail < process->rail_count; rail++)
			add_rail_problems(problems, &process->rails[rail]);
		add_down_rails(down, process);
		add_problem(problems, "stopped_processes", process->liveness == LIVENESS_STOPPED);
		add_problem(problems, "killed_processes", process->liveness == LIVENESS_KILLED);
		add_problem(problems, "failed_starts", init_failures(process) > 0);
	}
	add_problem(problems, "down_rails", json_object_size(down));
	json_decref(down);
	return problems;
}

json_t *status_problems(const struct model *model)
{
	g_autofree const struct process **all =
		g_new(const struct process *, model->process_count + 1);

	for (size_t i = 0; i < model->process_count; i++)
		all[i] = &model->processes[i];
	return count_problems(all, model->process_count);
}

static json_t *describe_job(const struct job *job)
{
	const struct process *const *members = (const struct process *const *)job->processes->pdata;
	json_t *processes = json_array(), *advice = json_object(), *down = json_object();

	for (unsigned i = 0; i < job->processes->len; i++) {
		add_advice(advice, members[i]);
		add_down_rails(down, members[i]);
		json_array_append_new(processes, describe_process(members[i]));
	}
	/* clang-format off */
	return json_pack("{ss ss so sb so so so so}",
		"job_id", members[0]->header.job_id,
		"user", members[0]->header.user,
		"started", seconds(job->started),
		"ended", job->ended,
		"problems", count_problems(members, job->processes->len),
		"advice", advice,
		"down_rails", values_of(down),
		"processes", processes);
	/* clang-format on */
}

/* Among those that run, and again among those that have ended, the troubled ones come first. */
static json_t *describe_jobs(const struct model *model)
{
	g_autoptr(GPtrArray) jobs = jobs_of(model);
	json_t *ranked[4] = {json_array(), json_array(), json_array(), json_array()};

	for (unsigned i = 0; i < jobs->len; i++) {
		const struct job *job = jobs->pdata[i];
		json_t *described = describe_job(job);
		bool fine = !json_object_size(json_object_get(described, "problems"));

		json_array_append_new(ranked[2 * job->ended + fine], described);
	}
	for (unsigned i = 1; i < G_N_ELEMENTS(ranked); i++) {
		json_array_extend(ranked[0], ranked[i]);
		json_decref(ranked[i]);
	}
	return ranked[0];
}

json_t *status_document(const struct model *model)
{
	json_t *skipped = json_object();
	char host[HOST_NAME_BYTES + 1] = "";

	gethostname(host, sizeof(host) - 1);
	for (unsigned reason = 0; reason < SKIP_REASON_COUNT; reason++)
		if (model->skipped[reason])
			json_object_set_new(skipped, skip_reason_name(reason),
					    count(model->skipped[reason]));
	/* clang-format off */
	return json_pack("{ss so so so so so so so}",
		"version", RAILSCOPE_VERSION,
		"host", clean_string(host),
		"time", seconds(model->time),
		"state_dir", clean_string(model->state_dir),
		"error", known(model->error, clean_string(strerror(model->error))),
		"skipped_files", skipped,
		"problems", status_problems(model),
		"jobs", describe_jobs(model));
	/* clang-format on */
}
