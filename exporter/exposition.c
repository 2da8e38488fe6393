#include "exporter/exposition.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "exporter/samples.h"
#include "plugin/util/numbers.h"
#include "version.h"

/* Something with counters: a process, a rail or a communicator. */
struct subject {
	struct text labels;
	const void *counters;
};

struct subjects {
	struct subject *processes; /* in the model's order */
	struct subject *rails;
	struct subject *comms;
	size_t rail_count;
	size_t comm_count;
};

static struct text rank_label(int32_t rank)
{
	return rank < 0 ? (struct text){""} : text_format("%" PRId32, rank);
}

static struct text rail_labels(const struct state_rail *rail)
{
	return text_format(",device=\"%" PRIu32 "\",rail=\"%s\",role=\"%s\"", rail->device,
			   escaped(rail->name).s, rail_role_name(rail->role));
}

static struct text comm_labels(const struct comm_view *comm)
{
	return text_format(",comm=\"%s\"", comm->label);
}

static void write_table(struct page *page, const struct metric *table,
			const struct subject *subjects, size_t count)
{
	for (const struct metric *metric = table; metric->name; metric++) {
		begin_metric(page, metric);
		for (size_t i = 0; i < count; i++)
			write_counters(page, subjects[i].labels.s, subjects[i].counters);
	}
}

static void write_info(struct page *page, const char *labels, const struct process *process)
{
	const struct state_header *header = &process->header;
	struct text more = text_format(
		",version=\"%s\",provider=\"%s\",libfabric=\"%s\","
		"abi=\"%" PRIu32 "\",host=\"%s\",pid=\"%" PRIu32 "\",user=\"%s\"",
		escaped(header->plugin_version).s, escaped(header->provider).s,
		text_libfabric(header->libfabric_version).s, header->abi_version,
		escaped(header->self.host).s, header->self.pid, escaped(header->user).s);

	write_sample(page, labels, more.s, 1);
}

static void write_state(struct page *page, const char *labels, const struct process *process)
{
	for (unsigned state = 0; state < LIVENESS_COUNT; state++)
		write_sample(page, labels, text_format(",state=\"%s\"", liveness_name(state)).s,
			     state == process->liveness);
}

static void write_start(struct page *page, const char *labels, const struct process *process)
{
	write_sample(page, labels, "", (uint64_t)process->header.started);
}

static void write_registered(struct page *page, const char *labels, const struct process *process)
{
	write_sample(page, labels, "", process->registered_bytes);
}

static void write_stuck_count(struct page *page, const char *labels, const struct process *process)
{
	write_sample(page, labels, "", process->stuck_connections);
}

static void write_link_speeds(struct page *page, const char *labels, const struct process *process)
{
	for (size_t i = 0; i < process->rail_count; i++) {
		const struct state_rail *rail = &process->rails[i].rail;

		write_sample(page, labels, rail_labels(rail).s, link_bytes_per_second(rail));
	}
}

static void write_conditions(struct page *page, const char *labels, const struct process *process)
{
	for (size_t i = 0; i < process->rail_count; i++) {
		const struct rail_view *view = &process->rails[i];
		struct text more = text_format("%s,condition=\"%s\"", rail_labels(&view->rail).s,
					       rail_condition_name(view->condition));

		write_sample(page, labels, more.s, 1);
	}
}

static void write_rails_down(struct page *page, const char *labels, const struct process *process)
{
	for (size_t i = 0; i < process->rail_count; i++)
		write_sample(page, labels, rail_labels(&process->rails[i].rail).s,
			     process->rails[i].failed);
}

static void write_protection(struct page *page, const char *labels, const struct rail_view *first)
{
	for (unsigned state = PROTECTION_NONE + 1; state < PROTECTION_COUNT; state++) {
		struct text more =
			text_format(",device=\"%u\",rail=\"%s\",state=\"%s\"", first->rail.device,
				    escaped(first->rail.name).s, protection_name(state));

		write_sample(page, labels, more.s, state == first->protection);
	}
}

static void write_protections(struct page *page, const char *labels, const struct process *process)
{
	for (size_t i = 0; i < process->rail_count; i++)
		if (process->rails[i].leads_device)
			write_protection(page, labels, &process->rails[i]);
}

static void write_comm_infos(struct page *page, const char *labels, const struct process *process)
{
	for (size_t i = 0; i < process->comm_count; i++) {
		const struct comm_view *comm = &process->comms[i];
		struct text more = text_format(
			"%s,name=\"%s\",comm_rank=\"%s\",comm_size=\"%s\"", comm_labels(comm).s,
			escaped(comm->name).s, rank_label(comm->rank).s,
			rank_label(comm->rank < 0 ? RANK_UNKNOWN : comm->size).s);

		write_sample(page, labels, more.s, 1);
	}
}

static void write_heartbeat(struct page *page, const char *labels, const struct process *process)
{
	write_sample(page, labels, "", (uint64_t)process->header.heartbeat);
}

static void write_died(struct page *page, const char *labels, const struct process *process)
{
	const char *how = process->liveness == LIVENESS_KILLED ? "killed"
			  : process->header.exit_status > 1    ? "failed"
							       : NULL;

	if (how)
		write_sample(page, labels,
			     text_format(",how=\"%s\",waiting=\"%s\"", how,
					 process->ended_waiting ? "yes" : "no")
				     .s,
			     1);
}

static void write_main_peers(struct page *page, const char *labels, const struct process *process)
{
	for (const struct rail_view *it = process->rails; it < process->rails + process->rail_count;
	     it++)
		if (it->peer_host[0])
			write_sample(page, labels,
				     text_format("%s,peer_host=\"%s\",peer_rail=\"%s\"",
						 rail_labels(&it->rail).s, escaped(it->peer_host).s,
						 escaped(it->peer_rail).s)
					     .s,
				     1);
}

static void write_collectives(struct page *page, const char *labels, const struct process *process)
{
	for (const struct comm_view *it = process->comms; it < process->comms + process->comm_count;
	     it++) {
		if (!it->profiled)
			continue;
		write_sample(page, labels,
			     text_format("%s,progress=\"entered\"", comm_labels(it).s).s,
			     it->collectives_reached);
		write_sample(page, labels,
			     text_format("%s,progress=\"finished\"", comm_labels(it).s).s,
			     it->collectives_finished);
	}
}

static void write_inside(struct page *page, const char *labels, const struct process *process)
{
	for (const struct comm_view *it = process->comms; it < process->comms + process->comm_count;
	     it++)
		if (it->profiled)
			write_sample(page, labels, comm_labels(it).s, it->inside_ns);
}

static void write_awaited(struct page *page, const char *labels, const struct process *process)
{
	for (const struct comm_view *it = process->comms; it < process->comms + process->comm_count;
	     it++)
		if (it->stuck)
			write_sample(page, labels,
				     text_format("%s,operation=\"%s\"", comm_labels(it).s,
						 operation_name(it->latest.operation))
					     .s,
				     (uint64_t)it->latest.age);
}

/* The series that one process has got so far. Cases that read the same share the first one's. */
struct worst {
	size_t count;
	struct text labels[WORST_FEW];
};

static void write_worst(struct page *page, struct worst *worst, const char *labels,
			struct text more, int64_t age)
{
	for (size_t i = 0; i < worst->count; i++)
		if (!strcmp(worst->labels[i].s, more.s))
			return;
	worst->labels[worst->count++] = more;
	write_sample(page, labels, more.s, (uint64_t)age);
}

static void write_stuck(struct page *page, const char *labels, const struct process *process)
{
	struct worst worst = {0};

	for (size_t i = 0; i < process->wait_count && worst.count < WORST_FEW; i++) {
		const struct wait *wait = &process->waits[i];
		struct text more =
			text_format(",comm=\"%s\",peer=\"%s\",stage=\"%s\",reason=\"%s\"",
				    text_id(wait->comm).s, escaped(peer_label(&wait->peer).s).s,
				    stage_name(wait->stage), wait_reason_name(wait->reason));

		write_worst(page, &worst, labels, more, wait->age);
	}
}

static void write_unhealthy(struct page *page, const char *labels, const struct process *process)
{
	struct worst worst = {0};

	for (size_t i = 0; i < process->path_count && worst.count < WORST_FEW; i++) {
		const struct state_path *path = &process->paths[i];

		if (path->note.state <= PATH_UP)
			break;

		struct text more = text_format(
			"%s,peer=\"%s\",peer_rail=\"%s\",state=\"%s\",result=\"%s\"",
			rail_labels(&process->rails[path->rail].rail).s,
			escaped(peer_label(&path->peer).s).s, escaped(path->note.peer_rail).s,
			path_state_name(path->note.state), probe_result_name(path->note.result));

		write_worst(page, &worst, labels, more, path->age);
	}
}

#define GAUGE(metric, scale, text) \
	{ \
		.name = (metric), .help = (text), .type = METRIC_GAUGE, .unit = UNIT_##scale \
	}

#define COUNTER(metric, scale, text) \
	{ \
		.name = (metric), .help = (text), .type = METRIC_COUNTER, .unit = UNIT_##scale \
	}

/* What is not simply a counter in the state file. */
static const struct derived {
	struct metric metric;
	void (*write)(struct page *page, const char *labels, const struct process *process);
} derived_metrics[] = {
	{GAUGE("railscope_process_info", PLAIN,
	       "Always 1. Says what this process runs, and where."),
	 write_info},
	{GAUGE("railscope_process_state", PLAIN,
	       "1 for the state that this process is in: running, stopped, exited or killed."),
	 write_state},
	{GAUGE("railscope_process_start_time_seconds", NANOSECONDS,
	       "When this process first started the plugin, since the Unix epoch."),
	 write_start},
	{GAUGE("railscope_process_registered_bytes", PLAIN,
	       "Memory registered with the fabric, summed over communicators."),
	 write_registered},
	{GAUGE("railscope_process_stuck_connections", PLAIN,
	       "Connections that are stuck, or have failed and are not yet closed."),
	 write_stuck_count},
	{GAUGE("railscope_connection_stuck_seconds", NANOSECONDS,
	       "Time without progress, for the longest-stuck connections of this process."),
	 write_stuck},
	{GAUGE("railscope_path_unhealthy_seconds", NANOSECONDS,
	       "Time in this state, for the worst down or degraded paths of this process."),
	 write_unhealthy},
	{GAUGE("railscope_rail_link_speed_bytes_per_second", PLAIN,
	       "The speed of this rail's link, as reported to NCCL."),
	 write_link_speeds},
	{GAUGE("railscope_rail_info", PLAIN,
	       "Always 1. Says what this host knows of its own end of this rail."),
	 write_conditions},
	{GAUGE("railscope_rail_down", PLAIN,
	       "1 if this NIC has failed, as far as this process can tell."),
	 write_rails_down},
	{GAUGE("railscope_device_protection", PLAIN,
	       "1 for the state that this device is in: protected, unprotected or borrowing."),
	 write_protections},
	{GAUGE("railscope_comm_info", PLAIN,
	       "Always 1. The name, rank and size are empty unless NCCL uses Railscope's "
	       "profiler."),
	 write_comm_infos},
	{GAUGE("railscope_process_heartbeat_time_seconds", NANOSECONDS,
	       "When this process last ran with a communicator, since the Unix epoch."),
	 write_heartbeat},
	{GAUGE("railscope_process_died", PLAIN,
	       "Always 1. This process was killed, or failed with an exit status other than 0."),
	 write_died},
	{GAUGE("railscope_rail_peer_info", PLAIN,
	       "Always 1. The NIC that has got at least half of what this rail has sent."),
	 write_main_peers},
	{COUNTER("railscope_comm_collectives_total", PLAIN,
		 "Collectives that this rank has entered, and that it is known to have finished."),
	 write_collectives},
	{COUNTER("railscope_comm_collective_seconds_total", NANOSECONDS,
		 "Time with a collective running. A late rank has the least."),
	 write_inside},
	{GAUGE("railscope_collective_stuck_seconds", NANOSECONDS,
	       "Time that this rank has waited in a collective, once that counts as stuck."),
	 write_awaited},
};

static void write_derived(struct page *page, const struct model *model,
			  const struct subject *processes)
{
	for (size_t i = 0; i < COUNT_OF(derived_metrics); i++) {
		begin_metric(page, &derived_metrics[i].metric);
		for (size_t p = 0; p < model->process_count; p++)
			derived_metrics[i].write(page, processes[p].labels.s, &model->processes[p]);
	}
}

static void write_own(struct page *page, const struct model *model,
		      const struct exporter_stats *stats)
{
	static const struct metric build =
		GAUGE("railscope_exporter_build_info", PLAIN,
		      "Always 1. The exporter's version, and that of the state files it reads.");
	static const struct metric readable =
		GAUGE("railscope_exporter_state_dir_readable", PLAIN,
		      "0 if the state directory exists and cannot be read.");
	static const struct metric read = GAUGE("railscope_exporter_files_read", PLAIN,
						"State files that this scrape read whole.");
	static const struct metric skipped = GAUGE("railscope_exporter_files_skipped", PLAIN,
						   "Files that this scrape left out.");
	static const struct metric took =
		GAUGE("railscope_exporter_scrape_duration_seconds", NANOSECONDS,
		      "Time that this scrape took to read the state directory.");
	static const struct metric removed = {.name = "railscope_exporter_files_removed_total",
					      .help = "Files of ended processes removed."};
	static const struct metric dropped = {
		.name = "railscope_exporter_connections_dropped_total",
		.help = "HTTP connections closed for being idle or slow, or to make room."};
	static const struct metric kept = GAUGE("railscope_exporter_evidence_bytes", PLAIN,
						"Room that stored evidence takes on the disk.");
	static const struct metric not_kept =
		COUNTER("railscope_exporter_evidence_failures_total", PLAIN,
			"Times that evidence could not be stored.");

	begin_metric(page, &build);
	write_sample(page, "version=\"" RAILSCOPE_VERSION "\"",
		     text_format(",state_version=\"%d\"", STATE_VERSION).s, 1);
	write_single(page, &readable, !model->error);
	write_single(page, &read, model->process_count + model->expired_count);
	begin_metric(page, &skipped);
	for (unsigned reason = SKIP_NONE + 1; reason < SKIP_REASON_COUNT; reason++)
		write_sample(page, text_format("reason=\"%s\"", skip_reason_name(reason)).s, "",
			     model->skipped[reason]);
	write_single(page, &took, (uint64_t)stats->reading_took);
	write_single(page, &removed, stats->files_removed);
	write_single(page, &dropped, stats->connections_dropped);
	write_single(page, &kept, stats->evidence_bytes);
	write_single(page, &not_kept, stats->evidence_failures);
}

static void list_subjects(struct subjects *lists, const struct process *process,
			  struct subject *own)
{
	const struct state_header *header = &process->header;

	own->counters = header;
	own->labels =
		text_format("job_id=\"%s\",rank=\"%s\",process=\"%s\"", escaped(header->job_id).s,
			    rank_label(header->self.rank).s, text_process(header->self.process).s);
	for (size_t i = 0; i < process->rail_count; i++)
		lists->rails[lists->rail_count++] = (struct subject){
			text_format("%s%s", own->labels.s, rail_labels(&process->rails[i].rail).s),
			&process->rails[i].counters};
	for (const struct comm_view *it = process->comms; it < process->comms + process->comm_count;
	     it++)
		if (it->on_rails)
			lists->comms[lists->comm_count++] = (struct subject){
				text_format("%s%s", own->labels.s, comm_labels(it).s),
				&it->counters};
}

bool exposition_write(FILE *out, const struct model *model, const struct exporter_stats *stats)
{
	size_t rails = 0, comms = 0;

	for (size_t i = 0; i < model->process_count; i++) {
		rails += model->processes[i].rail_count;
		comms += model->processes[i].comm_count;
	}

	struct subject *all = calloc(model->process_count + rails + comms + 1, sizeof(*all));

	if (!all)
		return false;

	struct subjects lists = {
		.rails = all, .comms = all + rails, .processes = all + rails + comms};
	struct page page = {.out = out};

	for (size_t i = 0; i < model->process_count; i++)
		list_subjects(&lists, &model->processes[i], &lists.processes[i]);
	write_derived(&page, model, lists.processes);
	write_table(&page, header_metrics, lists.processes, model->process_count);
	write_table(&page, rail_metrics, lists.rails, lists.rail_count);
	write_table(&page, comm_metrics, lists.comms, lists.comm_count);
	write_own(&page, model, stats);
	free(all);
	return true;
}
