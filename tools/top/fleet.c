#include "tools/top/fleet.h"

#include "common/status.h"
#include "tools/report.h"
#include "version.h"

enum { HOSTS_DETAILED = 4, RATE_SECONDS = 2 };

struct fleet {
	const char *job_id;
	int64_t grace;
	bool is_small; /* so every host gets its details */
	json_t *rows;
	json_t *jobs;
	json_t *problems;
	unsigned detailed;

	/* Of the host that is being read. */
	GArray *processes;
	struct text error;
	double sending;
};

static double recent_rate(const struct state_activity *activity)
{
	double kib = 0;

	for (uint32_t i = 0; i < activity->rail_count; i++)
		for (unsigned second = PACE_SECONDS - RATE_SECONDS; second < PACE_SECONDS; second++)
			kib += activity->rails[i].seconds[second].kib;
	return kib * 1024 / RATE_SECONDS;
}

static void take_process(void *context, const struct state_snapshot *snapshot)
{
	struct fleet *fleet = context;
	int64_t ended =
		liveness_has_ended(snapshot->liveness) ? MAX(last_life(&snapshot->header), 1) : 0;
	struct process process;

	if (fleet->job_id ? !is_job(snapshot->header.job_id, fleet->job_id)
			  : ended && snapshot->read_at - ended > fleet->grace)
		return;
	if (!process_build(&process, snapshot, fleet->grace))
		g_error("out of memory");
	process.ended = ended;
	g_array_append_val(fleet->processes, process);
	if (snapshot->liveness == LIVENESS_RUNNING && state_has_comms(&snapshot->header))
		fleet->sending += recent_rate(&snapshot->activity);
}

static void take_host(void *context, const struct host_report *report)
{
	((struct fleet *)context)->error = TEXT_FIELD(report->error);
}

static void add_counts(json_t *sums, json_t *counts)
{
	const char *key;
	json_t *count;

	json_object_foreach (counts, key, count)
		json_object_set_new(sums, key,
				    json_integer(json_integer_value(json_object_get(sums, key)) +
						 MIN(json_integer_value(count), INT32_MAX)));
}

static json_t *count_states(const struct model *model)
{
	json_t *states = json_object();

	for (size_t i = 0; i < model->process_count; i++) {
		const char *state = liveness_name(model->processes[i].liveness);

		json_object_set_new(
			states, state,
			json_integer(json_integer_value(json_object_get(states, state)) + 1));
	}
	return states;
}

static void add_details(struct fleet *fleet, const struct model *model)
{
	json_t *status = status_document(model);

	json_array_extend(fleet->jobs, json_object_get(status, "jobs"));
	json_decref(status);
	fleet->detailed++;
}

static void take_answer(void *context, const struct job_host *host, const GByteArray *body,
			const char *error)
{
	struct fleet *fleet = context;

	fleet->error = text_format("%s", error);
	fleet->sending = 0;
	if (body && !evidence_read(body->data, body->len,
				   &(struct evidence_visitor){take_host, take_process, fleet}))
		fleet->error = text_format("an answer that is damaged");

	struct model model = {"", .process_count = fleet->processes->len,
			      .processes = (struct process *)fleet->processes->data};
	json_t *problems = status_problems(&model);

	if (fleet->is_small || (json_object_size(problems) && fleet->detailed < HOSTS_DETAILED))
		add_details(fleet, &model);
	if (fleet->error.s[0])
		json_object_set_new(problems, "silent_hosts", json_integer(1));
	add_counts(fleet->problems, problems);
	json_array_append_new(
		fleet->rows,
		json_pack("{ss so so so sf}", "host", host->name, "error",
			  fleet->error.s[0] ? report_text(fleet->error.s) : json_null(),
			  "processes", count_states(&model), "problems", problems,
			  "sent_bytes_per_second", fleet->sending));
	g_array_set_size(fleet->processes, 0);
}

/* A host that has only stuck waits is most likely waiting for one that has more wrong with it. */
static int trouble_of(const json_t *row)
{
	const json_t *problems = json_object_get(row, "problems");
	size_t waits = !!json_object_get(problems, "stuck_connections") +
		       (size_t) !!json_object_get(problems, "stuck_collectives");

	return json_object_size(problems) > waits ? 2 : waits > 0;
}

static int troubled_first(const void *a, const void *b)
{
	const json_t *x = *(json_t *const *)a, *y = *(json_t *const *)b;

	return trouble_of(y) - trouble_of(x)
		       ?: strverscmp(json_string_value(json_object_get(x, "host")),
				     json_string_value(json_object_get(y, "host")));
}

/* Releases the array. */
static json_t *in_order(json_t *rows)
{
	g_autoptr(GPtrArray) sorted = g_ptr_array_new();
	json_t *ordered = json_array(), *row;
	size_t i;

	json_array_foreach (rows, i, row)
		g_ptr_array_add(sorted, row);
	g_ptr_array_sort(sorted, troubled_first);
	for (i = 0; i < sorted->len; i++)
		json_array_append(ordered, sorted->pdata[i]);
	json_decref(rows);
	return ordered;
}

json_t *fleet_document(const struct job_options *options, const GArray *hosts, int64_t grace)
{
	g_autoptr(GArray) processes = g_array_new(false, false, sizeof(struct process));
	struct fleet fleet = {options->job_id,	     grace,	   hosts->len <= HOSTS_DETAILED,
			      json_array(),	     json_array(), json_object(),
			      .processes = processes};

	g_array_set_clear_func(processes, (GDestroyNotify)process_release);
	job_ask(options, hosts, take_answer, &fleet);
	return json_pack("{ss sf so so so}", "version", RAILSCOPE_VERSION, "time",
			 to_seconds(state_now()), "problems", fleet.problems, "hosts",
			 in_order(fleet.rows), "jobs", fleet.jobs);
}
