#include "tools/top/view.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "common/text.h"
#include "plugin/util/numbers.h"
#include "tools/trace/words.h"

/* A table is an array of rows, and a row an array of strings. The first row holds the headings. */
static void add_cell(json_t *table, struct text cell)
{
	json_array_append_new(json_array_get(table, json_array_size(table) - 1),
			      json_string(text_safe(cell.s, sizeof(cell.s)).s));
}

static void add_row(json_t *table, const struct text *cells, size_t count)
{
	json_array_append_new(table, json_array());
	for (size_t i = 0; i < count; i++)
		add_cell(table, cells[i]);
}

#define ADD_ROW(table, ...) \
	do { \
		const struct text cells[] = {__VA_ARGS__}; \
		add_row(table, cells, COUNT_OF(cells)); \
	} while (0)

static json_t *new_table(const char *headings)
{
	json_t *table = json_pack("[[]]");
	struct text copy = text_format("%s", headings);

	for (char *rest = copy.s, *heading; (heading = strsep(&rest, " "));)
		add_cell(table, text_format("%s", heading));
	return table;
}

/* Prints it, unless it has only headings, and frees it. */
static void finish_table(FILE *out, json_t *table)
{
	enum { COLUMNS_MAX = 160 };
	int widths[COLUMNS_MAX] = {0};
	size_t r, c;
	json_t *row, *cell;

	if (json_array_size(table) < 2)
		json_array_clear(table);
	json_array_foreach (table, r, row)
		json_array_foreach (row, c, cell)
			if (c < COLUMNS_MAX && (int)json_string_length(cell) > widths[c])
				widths[c] = (int)json_string_length(cell);
	json_array_foreach (table, r, row) {
		fputs(r ? "" : "\n", out);
		json_array_foreach (row, c, cell) {
			bool padded = c + 1 < json_array_size(row) && c < COLUMNS_MAX;

			fprintf(out, "  %-*s", padded ? widths[c] : 0, json_string_value(cell));
		}
		fputc('\n', out);
	}
	json_decref(table);
}

static double number(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static bool has(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_number(value) || json_string_length(value);
}

static struct text or_dash(const json_t *object, const char *key, struct text text)
{
	return has(object, key) ? text : text_format("-");
}

static struct text word(const json_t *object, const char *key)
{
	const char *value = json_string_value(json_object_get(object, key));

	return or_dash(object, key,
		       value ? text_safe(value, SIZE_MAX)
			     : text_format("%.0f", number(object, key)));
}

static struct text rate(const json_t *object, const char *key)
{
	return or_dash(object, key, text_bit_rate(number(object, key)));
}

static struct text bytes(const json_t *object, const char *key)
{
	return text_bytes((uint64_t)number(object, key));
}

static struct text duration(const json_t *object, const char *key)
{
	const double longest = 0x1p32; /* seconds, which fit in int64_t as nanoseconds */
	double seconds = number(object, key);

	return text_duration((int64_t)((seconds < longest ? seconds : longest) * NS_PER_S));
}

/* "3 up, 1 down", of an object that counts by word. */
static struct text counts(json_t *object)
{
	struct text text = {""};
	const char *key;
	json_t *value;

	json_object_foreach (object, key, value)
		if (json_integer_value(value))
			text = text_format("%s%s%" JSON_INTEGER_FORMAT " %s", text.s,
					   text.s[0] ? ", " : "", json_integer_value(value), key);
	return text.s[0] ? text : text_format("-");
}

static struct text rail_name(const json_t *rail)
{
	if (number(rail, "device") == 0)
		return word(rail, "rail");
	return text_format("%s/%s", word(rail, "device").s, word(rail, "rail").s);
}

static void add_wait(json_t *table, const json_t *process, const json_t *wait)
{
	struct text stage = word(wait, "stage");

	if (has(wait, "failure"))
		stage = text_format("%s (%s)", stage.s, word(wait, "failure").s);
	ADD_ROW(table, duration(wait, "seconds"), word(process, "name"), word(wait, "peer"),
		word(wait, "reason"), stage, word(wait, "comm"),
		text_format("%s %s", word(wait, "connections").s, word(wait, "direction").s));
}

/* Trouble is in capitals, so that it stands out without colour. */
static struct text in_capitals(struct text text)
{
	for (char *letter = text.s; *letter; letter++)
		*letter = (char)toupper((unsigned char)*letter);
	return text;
}

static bool says(const json_t *object, const char *key, const char *value)
{
	return !strcmp(word(object, key).s, value);
}

static struct text names(const json_t *array)
{
	struct text text = {""};
	json_t *name;
	size_t i;

	json_array_foreach (array, i, name)
		text = text_format("%s%s%s", text.s, i ? "," : "", json_string_value(name));
	return text.s[0] ? text : text_format("-");
}

static void add_device(json_t *table, const json_t *process, const json_t *device)
{
	struct text protection = word(device, "protection");

	if (says(device, "protection", "none"))
		protection = text_format("-");
	ADD_ROW(table, word(process, "name"), word(device, "device"),
		says(device, "protection", "borrowing") ? in_capitals(protection) : protection,
		names(json_object_get(device, "rails")),
		names(json_object_get(device, "standbys")));
}

static bool has_bad_condition(const json_t *rail)
{
	return !says(rail, "condition", "none") && !says(rail, "condition", "ready");
}

static struct text role_cell(const json_t *rail)
{
	struct text role = word(rail, "role");

	if (has_bad_condition(rail))
		return text_format("%s, %s", role.s, in_capitals(word(rail, "condition")).s);
	return json_is_true(json_object_get(rail, "down")) ? text_format("%s, DOWN", role.s) : role;
}

static void add_rail(json_t *table, const json_t *process, const json_t *rail)
{
	ADD_ROW(table, word(process, "name"), rail_name(rail), role_cell(rail),
		counts(json_object_get(rail, "paths")), rate(rail, "sent_bytes_per_second"),
		rate(rail, "received_bytes_per_second"), rate(rail, "measured_bytes_per_second"),
		bytes(rail, "sent_bytes"), word(rail, "failovers"));
}

static struct text collective_cell(const json_t *collective)
{
	struct text name = word(collective, "operation");

	if (!json_is_object(collective))
		return text_format("-");
	if (has(collective, "sequence"))
		name = text_format("%s %s", name.s, word(collective, "sequence").s);
	if (json_is_true(json_object_get(collective, "stuck")))
		return text_format("%s STUCK %s", name.s, duration(collective, "seconds").s);
	return text_format("%s %s", name.s, word(collective, "progress").s);
}

static void add_comm(json_t *table, const json_t *process, const json_t *comm)
{
	bool ended = json_is_true(json_object_get(comm, "ended"));

	ADD_ROW(table, word(process, "name"), word(comm, "comm"), word(comm, "name"),
		or_dash(comm, "rank",
			text_format("%s/%s", word(comm, "rank").s, word(comm, "size").s)),
		rate(comm, "sent_bytes_per_second"), rate(comm, "received_bytes_per_second"),
		word(comm, "requests_in_flight"),
		ended ? text_format("ended") : counts(json_object_get(comm, "connections")),
		collective_cell(json_object_get(comm, "collective")));
}

static struct text path_cell(const json_t *path)
{
	struct text state = word(path, "state"), result = word(path, "result");

	if (json_is_true(json_object_get(path, "in_reserve")))
		return strcmp(state.s, "up") ? text_format("reserve, %s", state.s)
					     : text_format("reserve");
	if (!strcmp(state.s, "up") && strcmp(result.s, "ok") != 0 && strcmp(result.s, "none") != 0)
		return text_format("SILENT %s", result.s);
	if (!strcmp(state.s, "up") && has(path, "rtt_seconds"))
		return text_format("up %s", duration(path, "rtt_seconds").s);
	if (!strcmp(state.s, "up") || json_is_null(path))
		return state;
	state = in_capitals(state);
	if (!strcmp(result.s, "ok") || !strcmp(result.s, "none"))
		return state;
	return text_format("%s %s", state.s, result.s);
}

static void add_peer(json_t *table, const json_t *process, const json_t *peer)
{
	const json_t *rails = json_object_get(process, "rails");
	json_t *path;
	size_t i;

	ADD_ROW(table, word(process, "name"), word(peer, "peer"));
	json_array_foreach (json_object_get(peer, "paths"), i, path)
		if (!json_is_null(path))
			add_cell(table, text_format("%s: %s", rail_name(json_array_get(rails, i)).s,
						    path_cell(path).s));
}

/* Each is a table of the entries of one list, of all the processes of a job. */
static const struct section {
	const char *list;
	const char *headings;
	void (*add)(json_t *table, const json_t *process, const json_t *entry);
} sections[] = {
	{"stuck", "STUCK PROCESS WAITS_FOR REASON STAGE COMMUNICATOR CONNECTIONS", add_wait},
	{"peers", "PROCESS PEER PATHS", add_peer},
	{"devices", "PROCESS DEVICE PROTECTION RAILS STANDBYS", add_device},
	{"rails", "PROCESS RAIL ROLE PATHS SENDING RECEIVING MEASURED SENT FAILOVERS", add_rail},
	{"communicators",
	 "PROCESS COMMUNICATOR NAME RANK SENDING RECEIVING REQUESTS CONNECTIONS COLLECTIVE",
	 add_comm},
};

static void print_section(FILE *out, const struct section *section, const json_t *processes)
{
	json_t *table = new_table(section->headings);
	json_t *process, *entry;
	size_t p, e;

	json_array_foreach (processes, p, process)
		json_array_foreach (json_object_get(process, section->list), e, entry)
			section->add(table, process, entry);
	finish_table(out, table);
}

static void print_provider_errors(FILE *out, const json_t *process)
{
	json_t *error;
	size_t i;

	json_array_foreach (json_object_get(process, "provider_errors"), i, error)
		fprintf(out, "  Rail %s of %s: %s failed: %s (error %s, vendor code %s)%s%s\n",
			word(error, "rail").s, word(process, "name").s, word(error, "operation").s,
			word(error, "error_text").s, word(error, "error").s,
			word(error, "vendor_code").s, has(error, "vendor_text") ? ": " : "",
			has(error, "vendor_text") ? word(error, "vendor_text").s : "");
}

static void print_advice(FILE *out, json_t *advice)
{
	const char *result;
	json_t *text;

	json_object_foreach (advice, result, text)
		fprintf(out, "  Probes read %s: %s.\n", result, json_string_value(text));
}

static struct text why_down(const json_t *rail)
{
	const json_t *other = json_object_get(rail, "other_end");

	if (has_bad_condition(rail))
		return word(rail, "condition");
	if (json_is_null(other))
		return text_format("none of its paths works");
	return text_format("its only link, to %s of %s, does not work", word(other, "rail").s,
			   word(other, "host").s);
}

static void print_down_rails(FILE *out, const json_t *rails)
{
	json_t *rail;
	size_t i;

	json_array_foreach (rails, i, rail)
		fprintf(out, "  Rail %s of %s is DOWN: %s.\n", word(rail, "rail").s,
			word(rail, "host").s, why_down(rail).s);
}

static void print_job(FILE *out, const json_t *job)
{
	const json_t *processes = json_object_get(job, "processes");
	json_t *table = new_table("PROCESS STATE PID PROVIDER VERSION REGISTERED STUCK");
	json_t *process;
	size_t i;

	fprintf(out, "\nJob %s, user %s%s\n",
		has(job, "job_id") ? word(job, "job_id").s : "(no id)", word(job, "user").s,
		json_is_true(json_object_get(job, "ended")) ? ", ended" : "");
	print_advice(out, json_object_get(job, "advice"));
	print_down_rails(out, json_object_get(job, "down_rails"));
	json_array_foreach (processes, i, process) {
		if (number(process, "init_failures") > 0)
			fprintf(out, "  The plugin FAILED TO START in %s: %s\n",
				word(process, "name").s, word(process, "init_error").s);
		if (json_is_true(json_object_get(process, "more_peers")))
			fprintf(out, "  Some peers of %s are left out, healthy ones first.\n",
				word(process, "name").s);
		ADD_ROW(table, word(process, "name"), word(process, "state"), word(process, "pid"),
			word(process, "provider"), word(process, "version"),
			bytes(process, "registered_bytes"), word(process, "stuck_connections"));
	}
	finish_table(out, table);
	for (i = 0; i < COUNT_OF(sections); i++)
		print_section(out, &sections[i], processes);
	json_array_foreach (processes, i, process)
		print_provider_errors(out, process);
}

static void print_hosts(FILE *out, const json_t *hosts)
{
	json_t *table = new_table("HOST PROCESSES SENDING PROBLEMS"), *host;
	size_t i;

	json_array_foreach (hosts, i, host)
		ADD_ROW(table, word(host, "host"), counts(json_object_get(host, "processes")),
			rate(host, "sent_bytes_per_second"),
			has(host, "error") ? text_format("NO EVIDENCE: %s", word(host, "error").s)
					   : counts(json_object_get(host, "problems")));
	finish_table(out, table);
}

void top_view(FILE *out, const json_t *status)
{
	const json_t *jobs = json_object_get(status, "jobs");
	const json_t *hosts = json_object_get(status, "hosts");
	json_t *problems = json_object_get(status, "problems");
	json_t *skipped = json_object_get(status, "skipped_files");
	time_t now = (time_t)number(status, "time");
	char clock[16];
	json_t *job;
	size_t i;

	strftime(clock, sizeof(clock), "%T", localtime(&now));
	fprintf(out, "Railscope on %s at %s. Problems: %s\n",
		hosts ? count_text(json_array_size(hosts), "host").s : word(status, "host").s,
		clock, json_object_size(problems) ? counts(problems).s : "none");
	if (json_object_size(skipped))
		fprintf(out, "Files skipped: %s\n", counts(skipped).s);
	if (hosts)
		print_hosts(out, hosts);
	else if (has(status, "error"))
		fprintf(out, "Cannot read %s: %s\n", word(status, "state_dir").s,
			word(status, "error").s);
	else if (!json_array_size(jobs))
		fprintf(out, "No running or lately ended process has a state file in %s.\n",
			word(status, "state_dir").s);
	json_array_foreach (jobs, i, job)
		print_job(out, job);
}
