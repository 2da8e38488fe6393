/* railscope trace show */
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/options.h"
#include "order.h"
#include "tools/report.h"
#include "tools/trace/devices.h"
#include "tools/trace/input.h"
#include "tools/trace/provider_errors.h"
#include "tools/trace/timeline.h"
#include "tools/trace/trace.h"
#include "tools/trace/words.h"

enum { COLUMN = 44 };

static const char about[] =
	"Usage: railscope trace show [OPTION]... TRACE...\n"
	"Print each connection's stages, probes and waits, both ends side by side, and then the\n"
	"devices' protection, the provider's errors and the slowest stages. Directories are\n"
	"searched for traces, from any number of hosts.\n"
	"Exit status: 0 shown, 1 a trace was damaged, 2 there was nothing to show.\n";

struct show {
	struct input input;
	struct timelines timelines;
	uint64_t conn; /* 0 for any */
	int rank;      /* RANK_UNKNOWN for any */
	bool summary_only;
	json_t *connections;	 /* NULL unless the report is JSON */
	json_t *provider_errors; /* likewise */
	json_t *devices;	 /* likewise */

	struct stage_times {
		enum stage stage;
		GArray *durations;
		int64_t longest;
		uint64_t longest_conn;
		const struct identity *longest_at;
	} stages[STAGE_COUNT];
};

static const char *option_id(const struct option_row *row, const char *text)
{
	uint64_t *id = row->value;
	char *rest;

	errno = 0;
	*id = strtoull(text, &rest, 16);
	return errno || !*id || *rest ? "a connection's id, in hex" : NULL;
}

static struct text stage_line(const struct entry *entry)
{
	struct text text = text_format("%s", stage_name(entry->stage));

	if (entry->failure)
		text = text_format("%s: %s", text.s, failure_name(entry->failure));
	if (entry->duration >= 0)
		text = text_format("%s (%s%s)", text.s, text_duration(entry->duration).s,
				   entry->inferred ? ", start not traced" : "");
	return text;
}

static struct text entry_line(const struct entry *entry)
{
	struct text duration = text_duration(entry->duration);

	switch (entry->kind) {
	case ENTRY_STAGE:
		return stage_line(entry);
	case ENTRY_PROBES:
		return text_format("  probe %s: %s, %s%s", rails_text(&entry->path).s,
				   probe_result_name(entry->path.result), duration.s,
				   entry->count > 1 ? text_format(" (x%" PRIu64 ")", entry->count).s
						    : "");
	case ENTRY_PATH:
		return text_format("  path %s: %s", rails_text(&entry->path).s,
				   path_state_name(entry->path.state));
	default:
		return text_format("STUCK %s, %s: %s", duration.s, stage_name(entry->stage),
				   entry->failure ? failure_name(entry->failure)
						  : wait_reason_name(entry->reason));
	}
}

static void print_row(const char *time, const char *sender, const char *receiver)
{
	if (*receiver)
		printf("%10s  %-*s %s\n", time, COLUMN, sender, receiver);
	else
		printf("%10s  %s\n", time, sender);
}

static struct text traffic_text(const struct end *end)
{
	if (!end->messages)
		return (struct text){""};
	return text_format("%s done, %s", count_text(end->messages, "message").s,
			   text_bytes(end->bytes).s);
}

static void print_heading(const struct connection *connection, const struct timeline *timeline)
{
	const struct end *ends = connection->ends;
	struct text sender = full_name(party_of(connection, DIRECTION_SEND));
	struct text receiver = full_name(party_of(connection, DIRECTION_RECV));
	bool listens = is_listener(connection);

	printf("%s %s, communicator %s", listens ? "Listener" : "Connection",
	       text_id(connection->id).s, text_id(connection->comm).s);
	if (timeline->entries->len)
		printf(", from %s", utc_text(((struct entry *)timeline->entries->data)->time).s);
	putchar('\n');
	if (listens) {
		print_row("", receiver.s, "");
		return;
	}
	print_row("", text_format("%s sends", sender.s).s,
		  text_format("%s receives", receiver.s).s);
	if (!ends[DIRECTION_SEND].self || !ends[DIRECTION_RECV].self)
		print_row("", ends[DIRECTION_SEND].self ? "" : "(no event of this end)",
			  ends[DIRECTION_RECV].self ? "" : "(no event of this end)");
	if (timeline->shift)
		print_row(
			"", "",
			text_format("(clock corrected by %s)", text_duration(timeline->shift).s).s);
}

static void print_timeline(const struct connection *connection, const struct timeline *timeline)
{
	const struct entry *entries = (const struct entry *)timeline->entries->data;
	const struct end *ends = connection->ends;
	bool listens = is_listener(connection);

	print_heading(connection, timeline);
	for (unsigned i = 0; i < timeline->entries->len; i++) {
		struct text time =
			text_format("+%s", text_duration(entries[i].time - entries->time).s);
		struct text line = entry_line(&entries[i]);
		bool is_left = listens || entries[i].direction == DIRECTION_SEND;

		print_row(time.s, is_left ? line.s : "", is_left ? "" : line.s);
	}
	if (timeline->omitted)
		print_row(
			"",
			text_format("(%s left out)", count_text(timeline->omitted, "path change").s)
				.s,
			"");
	if (ends[DIRECTION_SEND].messages || ends[DIRECTION_RECV].messages)
		print_row("", traffic_text(&ends[DIRECTION_SEND]).s,
			  traffic_text(&ends[DIRECTION_RECV]).s);
	putchar('\n');
}

static json_t *entry_json(const struct entry *entry)
{
	static const char *const kinds[] = {"stage", "probes", "path", "wait"};
	json_t *object = json_pack(
		"{s:s, s:s, s:I, s:o}", "kind", kinds[entry->kind], "end",
		direction_name(entry->direction), "time_ns", (json_int_t)entry->time, "seconds",
		entry->duration < 0 ? json_null() : seconds_json(entry->duration));
	json_t *more;

	if (entry->kind == ENTRY_STAGE || entry->kind == ENTRY_WAIT)
		more = json_pack("{s:s, s:s, s:s}", "stage", stage_name(entry->stage), "reason",
				 wait_reason_name(entry->reason), "failure",
				 failure_name(entry->failure));
	else
		more = path_json(&entry->path);
	json_object_update_new(object, more);
	json_object_set_new(object, "count", json_integer((json_int_t)MAX(entry->count, 1)));
	return object;
}

static json_t *end_json(const struct connection *connection, unsigned direction)
{
	const struct end *end = &connection->ends[direction];

	return json_pack("{s:o, s:b, s:I, s:I}", "who",
			 identity_json(party_of(connection, direction)), "traced",
			 end->self != NULL, "messages", (json_int_t)end->messages, "bytes",
			 (json_int_t)end->bytes);
}

static json_t *timeline_json(const struct connection *connection, const struct timeline *timeline)
{
	json_t *entries = json_array();

	for (unsigned i = 0; i < timeline->entries->len; i++)
		json_array_append_new(
			entries, entry_json(&g_array_index(timeline->entries, struct entry, i)));
	return json_pack("{s:s, s:s, s:b, s:o, s:o, s:o, s:o}", "conn", text_id(connection->id).s,
			 "comm", text_id(connection->comm).s, "listener", is_listener(connection),
			 "send", end_json(connection, DIRECTION_SEND), "recv",
			 end_json(connection, DIRECTION_RECV), "clock_correction_seconds",
			 seconds_json(timeline->shift), "timeline", entries);
}

/* A connection is meant to stay in the others. */
static bool is_passing(unsigned stage)
{
	return stage < STAGE_COUNT && stage != STAGE_LISTENING && stage != STAGE_CONNECTED &&
	       stage != STAGE_FAILED && stage != STAGE_CLOSED;
}

/* A stage that was never left counts for as long as it is known to have lasted. */
static void count_stages(struct show *show, const struct connection *connection,
			 const struct end *end)
{
	int64_t spent[STAGE_COUNT] = {0};

	for (unsigned i = 0; i < end->entries->len; i++) {
		const struct entry *entry = &g_array_index(end->entries, struct entry, i);

		if (is_passing(entry->stage))
			spent[entry->stage] = MAX(spent[entry->stage], entry->duration);
	}
	for (unsigned stage = 0; stage < STAGE_COUNT; stage++) {
		struct stage_times *times = &show->stages[stage];

		if (spent[stage])
			g_array_append_vals(times->durations, &(double){(double)spent[stage]}, 1);
		if (spent[stage] > times->longest)
			*times = (struct stage_times){stage, times->durations, spent[stage],
						      connection->id, end->self};
	}
}

static bool is_chosen(const struct show *show, const struct connection *connection)
{
	bool has_rank = show->rank == RANK_UNKNOWN;

	for (unsigned direction = 0; direction < DIRECTION_COUNT; direction++)
		has_rank |= party_of(connection, direction)->process &&
			    party_of(connection, direction)->rank == show->rank;
	return has_rank && (!show->conn || show->conn == connection->id);
}

static void show_connection(struct show *show, const struct connection *connection)
{
	for (unsigned direction = 0; direction < DIRECTION_COUNT; direction++)
		count_stages(show, connection, &connection->ends[direction]);
	if (show->summary_only)
		return;

	struct timeline timeline = timeline_of(&show->timelines, connection);

	if (show->connections)
		json_array_append_new(show->connections, timeline_json(connection, &timeline));
	else
		print_timeline(connection, &timeline);
	g_array_unref(timeline.entries);
}

/* Returns how many it has shown. */
static unsigned show_devices(const struct show *show)
{
	GPtrArray *devices = devices_in_order(show->timelines.devices);
	unsigned shown = 0;

	for (unsigned i = 0; i < devices->len; i++) {
		const struct device_history *device = devices->pdata[i];

		if (show->rank != RANK_UNKNOWN && show->rank != device->who.rank)
			continue;
		if (show->devices) {
			json_array_append_new(show->devices, device_history_json(device));
		} else {
			fputs(shown ? "" : "Devices\n", stdout);
			device_history_print(device);
		}
		shown++;
	}
	if (shown && !show->devices)
		putchar('\n');
	g_ptr_array_unref(devices);
	return shown;
}

/* Likewise. */
static unsigned show_provider_errors(const struct show *show)
{
	GPtrArray *errors = rail_errors_in_order(show->timelines.rail_errors);
	unsigned shown = 0;

	for (unsigned i = 0; i < errors->len; i++) {
		const struct rail_error *error = errors->pdata[i];

		if (show->rank != RANK_UNKNOWN && show->rank != error->who.rank)
			continue;
		if (show->provider_errors) {
			json_array_append_new(show->provider_errors, rail_error_json(error));
		} else {
			g_autofree char *sentence = rail_error_sentence(error);

			printf("%s  %s\n", shown ? "" : "Provider errors\n", sentence);
		}
		shown++;
	}
	if (shown && !show->provider_errors)
		putchar('\n');
	g_ptr_array_unref(errors);
	return shown;
}

static int slowest_first(const void *a, const void *b)
{
	int64_t first = ((const struct stage_times *)a)->longest;
	int64_t second = ((const struct stage_times *)b)->longest;

	return ORDER(second, first);
}

static void show_summary(struct show *show)
{
	json_t *rows = show->connections ? json_array() : NULL;

	qsort(show->stages, STAGE_COUNT, sizeof(*show->stages), slowest_first);
	if (!rows && !show->stages[0].longest)
		puts("No handshake is in the trace.");
	else if (!rows)
		printf("%-18s %7s %10s %10s  %s\n", "Slowest stages", "count", "median", "longest",
		       "where");
	for (struct stage_times *times = show->stages;
	     times < show->stages + STAGE_COUNT && times->longest; times++) {
		unsigned count = times->durations->len;
		int64_t median = (int64_t)quantile((double *)times->durations->data, count, 0.5);

		if (rows)
			json_array_append_new(rows,
					      json_pack("{s:s, s:I, s:o, s:o, s:s, s:o}", "stage",
							stage_name(times->stage), "count",
							(json_int_t)count, "median_seconds",
							seconds_json(median), "longest_seconds",
							seconds_json(times->longest), "conn",
							text_id(times->longest_conn).s, "at",
							identity_json(times->longest_at)));
		else
			printf("%-18s %7u %10s %10s  %s, %s\n", stage_name(times->stage), count,
			       text_duration(median).s, text_duration(times->longest).s,
			       short_name(times->longest_at).s, text_id(times->longest_conn).s);
	}
	if (rows)
		report_json(json_pack("{s:O, s:O, s:O, s:o}", "connections", show->connections,
				      "devices", show->devices, "provider_errors",
				      show->provider_errors, "slowest_stages", rows));
}

static bool show_all(struct show *show)
{
	const GPtrArray *connections = show->timelines.connections;
	unsigned shown = 0;

	for (unsigned i = 0; i < connections->len; i++) {
		if (is_chosen(show, connections->pdata[i])) {
			show_connection(show, connections->pdata[i]);
			shown++;
		}
	}
	if (!show->conn && !show->summary_only) {
		shown += show_devices(show);
		shown += show_provider_errors(show);
	}
	if (!shown) {
		warnx(connections->len ? "no connection in the trace matches"
				       : "the trace holds only probes: no connection changed its "
					 "stage or was stuck while it was recorded");
		return false;
	}
	show_summary(show);
	return true;
}

int show_main(int argc, char **argv)
{
	struct show show = {.input = {.record = timelines_add, .context = &show.timelines},
			    .rank = RANK_UNKNOWN};
	bool json = false;
	const struct option_row rows[] = {
		{"conn", "ID", option_id, &show.conn, .help = "only this connection"},
		{"rank", "N", option_integer, &show.rank, .most = INT32_MAX,
		 .help = "only connections with an end at this rank"},
		{"summary", NULL, option_flag, &show.summary_only,
		 .help = "only the slowest stages"},
		{"json", NULL, option_flag, &json, .help = "report as JSON"},
		PROGRESS_OPTION(&show.input.always_show_progress),
		{0},
	};
	int status;

	if (!input_read_options(argc, argv, about, rows, &status))
		return status;
	timelines_init(&show.timelines);
	show.connections = json ? json_array() : NULL;
	show.devices = json ? json_array() : NULL;
	show.provider_errors = json ? json_array() : NULL;
	for (unsigned stage = 0; stage < STAGE_COUNT; stage++)
		show.stages[stage].durations = g_array_new(false, false, sizeof(double));

	status = input_read_traces(&show.input, argv + optind, argc - optind);
	if (status != EXIT_CANNOT_RUN && !show_all(&show))
		status = EXIT_CANNOT_RUN;

	for (unsigned stage = 0; stage < STAGE_COUNT; stage++)
		g_array_unref(show.stages[stage].durations);
	json_decref(show.connections);
	json_decref(show.devices);
	json_decref(show.provider_errors);
	timelines_release(&show.timelines);
	input_release(&show.input);
	return status;
}
