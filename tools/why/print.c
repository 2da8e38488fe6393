#include "tools/why/print.h"

#include <stdio.h>
#include <string.h>

#include "tools/report.h"
#include "tools/trace/words.h"
#include "tools/why/explain.h"
#include "tools/why/nic_report.h"
#include "tools/why/silent_hosts.h"

enum { LINE_WIDTH = 96, FINDINGS_TOLD = 3 };

/* A command in quotes counts as one word, so that it can be copied. */
static size_t word_length(const char *text)
{
	const char *closing = *text == '\'' ? strchr(text + 1, '\'') : NULL;
	size_t length = closing ? (size_t)(closing - text) : 0;

	return length + strcspn(text + length, " ");
}

static void print_wrapped(const char *lead_in, const char *text)
{
	size_t indent = strlen(lead_in);
	size_t column = indent;

	fputs(lead_in, stdout);
	while (*text) {
		size_t length = word_length(text);

		if (column > indent && column + 1 + length > LINE_WIDTH) {
			printf("\n%*s", (int)indent, "");
			column = indent;
		}
		column += (size_t)printf("%s%.*s", column > indent ? " " : "", (int)length, text);
		text += length;
		text += strspn(text, " ");
	}
	putchar('\n');
}

static void print_list(const char *title, GPtrArray *lines)
{
	const char *line;

	if (lines->len)
		printf("\n%s\n", title);
	list_for_each (line, lines)
		print_wrapped("  - ", line);
	g_ptr_array_unref(lines);
}

static int64_t start_of(const struct stall *stall)
{
	return MAX(stall->seen - stall->wait.age, 0);
}

static void print_job(const struct process *member)
{
	if (member->job_id[0] || member->is_history)
		printf("  Job:      %s%s\n", TEXT_FIELD(member->job_id).s,
		       member->is_history ? text_format(" (an earlier one, started %s)",
							utc_text(member->started).s)
						    .s
					  : "");
}

static void print_wait(const struct stall *stall)
{
	struct text waiter = short_name(&stall->waiter->id);

	printf("  Stage:    %s, at %s\n", stage_name(stall->wait.stage), waiter.s);
	if (stall->wait.reason != WAIT_NONE)
		printf("  Reason:   %s\n", wait_reason_name(stall->wait.reason));
	if (stall_failed(stall))
		printf("  Failure:  %s\n", failure_name(stall->wait.failure));
	printf("  Since:    %s by %s's clock", utc_text(start_of(stall)).s, waiter.s);
	if (stall->wait.age)
		printf(", for %s", text_duration(stall->wait.age).s);
	putchar('\n');
}

static void print_particulars(const struct finding *finding)
{
	print_job(finding->witness);
	if (main_lead(finding))
		print_wait(main_lead(finding)->stall);
	if (finding->behind->len)
		print_wrapped("  Holds up: ", group_name(finding->behind).s);
	if (finding->chain->len > 1)
		print_wrapped("  Chain:    ", chain_text(finding).s);
}

static void print_finding(const struct diagnosis *diagnosis, const struct finding *finding)
{
	static const char *const titles[] = {
		[CONFIDENCE_HIGH] = "Culprit",
		[CONFIDENCE_MEDIUM] = "Likely culprit",
		[CONFIDENCE_LOW] = "Stuck, but the evidence is not enough",
	};

	printf("%s: %s.\n\n", titles[finding->confidence], headline(finding).s);
	print_particulars(finding);
	print_list("Evidence", nic_report_add(list_facts(diagnosis, finding), diagnosis->evidence,
					      nics_of_finding(finding)));
	print_list("What to try", list_advice(finding));
}

static void print_slowdown(const struct evidence *evidence, const struct slowdown *slowdown)
{
	printf("%s: %s.\n", slowdown->confidence == CONFIDENCE_HIGH ? "Slow" : "Slow, likely cause",
	       slowdown_text(slowdown).s);
	print_list("Evidence", nic_report_add(list_slowdown_facts(slowdown), evidence,
					      nics_of_slowdown(slowdown)));
	print_list("What to try", list_slowdown_advice(slowdown));
}

static void print_sources(const struct evidence *evidence)
{
	GPtrArray *seen = g_ptr_array_new();
	struct process *process;

	list_for_each (process, evidence->processes)
		if (process->source)
			g_ptr_array_add(seen, process);
	printf("\nLooked at %s on %s, in %s%s%s.\n", count_text(seen->len, "process").s,
	       hosts_text(seen).s,
	       evidence->state_files ? count_text(evidence->state_files, "state file").s : "",
	       evidence->state_files && evidence->traces ? " and " : "",
	       evidence->traces ? count_text(evidence->traces, "trace").s : "");
	g_ptr_array_unref(seen);
}

/* Beside a culprit, a loose end is only a distraction. */
static unsigned count_worth_telling(const GPtrArray *findings)
{
	unsigned count = 0;

	while (count < MIN(findings->len, FINDINGS_TOLD) &&
	       (!count || ((struct finding *)findings->pdata[count])->confidence != CONFIDENCE_LOW))
		count++;
	return count;
}

void print_diagnosis(const struct diagnosis *diagnosis, bool everything)
{
	const GPtrArray *findings = diagnosis->findings;
	unsigned told = everything ? findings->len : count_worth_telling(findings);
	GPtrArray *notes = list_notes(diagnosis);

	if (!findings->len && !diagnosis->slowdowns->len)
		print_wrapped("", verdict_text(diagnosis).s);
	for (unsigned i = 0; i < diagnosis->slowdowns->len && (everything || i < FINDINGS_TOLD);
	     i++) {
		fputs(i ? "\n" : "", stdout);
		print_slowdown(diagnosis->evidence, diagnosis->slowdowns->pdata[i]);
	}
	for (unsigned i = 0; i < told; i++) {
		if (i)
			printf("\n--- Finding %u of %u ---\n\n", i + 1, findings->len);
		print_finding(diagnosis, findings->pdata[i]);
	}
	if (told < findings->len)
		add_line(notes, "--all shows %s; next, %s.",
			 count_text(findings->len - told, "more finding").s,
			 headline(findings->pdata[told]).s);
	print_list("Rails", list_rail_trouble(diagnosis));
	print_list("Notes", notes);
	print_sources(diagnosis->evidence);
}

static json_t *lines_json(GPtrArray *lines)
{
	json_t *array = json_array();
	const char *line;

	list_for_each (line, lines)
		json_array_append_new(array, json_string(line));
	g_ptr_array_unref(lines);
	return array;
}

static json_t *processes_json(const GPtrArray *processes)
{
	json_t *array = json_array();
	struct process *process;

	list_for_each (process, processes) {
		json_t *object = identity_json(&process->id);

		json_object_set_new(object, "job_id", json_string(TEXT_FIELD(process->job_id).s));
		json_object_set_new(object, "presence",
				    json_string(presence_name(process->presence)));
		json_object_set_new(object, "attempt", json_integer(process->attempt));
		json_object_set_new(object, "exit_status",
				    process->exit_status >= 0 ? json_integer(process->exit_status)
							      : json_null());
		json_array_append_new(array, object);
	}
	return array;
}

static json_t *stall_json(const struct stall *stall)
{
	const struct wait *wait = &stall->wait;
	json_t *paths = json_array();

	for (unsigned i = 0; i < wait->path_count; i++)
		json_array_append_new(paths, path_json(&wait->paths[i]));
	return json_pack(
		"{s:o, s:o, s:s, s:s, s:s, s:s, s:s, s:s, s:o, s:o, s:I, s:o}", "waiter",
		identity_json(&stall->waiter->id), "peer", identity_json(stall_peer(stall)), "comm",
		text_id(wait->comm).s, "conn", text_id(wait->conn).s, "direction",
		direction_name(wait->direction), "stage", stage_name(wait->stage), "reason",
		wait_reason_name(wait->reason), "failure", failure_name(wait->failure), "since",
		json_integer(start_of(stall) / NS_PER_S), "age_seconds", seconds_json(wait->age),
		"connections", (json_int_t)MAX(wait->connections, 1), "paths", paths);
}

static json_t *leads_json(const GPtrArray *leads)
{
	json_t *array = json_array();
	struct lead *lead;

	list_for_each (lead, leads)
		json_array_append_new(array, stall_json(lead->stall));
	return array;
}

static json_t *collective_json(const struct awaited *awaited)
{
	if (!awaited)
		return json_null();
	return json_pack(
		"{s:s, s:s, s:s, s:o, s:I, s:o}", "comm", text_id(awaited->comm).s, "comm_name",
		text_safe(awaited->comm_name, COMM_NAME_BYTES).s, "operation",
		operation_name(awaited->operation), "sequence",
		awaited->numbered ? json_integer((json_int_t)awaited->sequence) : json_null(),
		"bytes", (json_int_t)awaited->bytes, "age_seconds", seconds_json(awaited->age));
}

static json_t *slowdowns_json(const struct diagnosis *diagnosis)
{
	json_t *array = json_array();
	const struct slowdown *it;

	list_for_each (it, diagnosis->slowdowns)
		json_array_append_new(
			array,
			json_pack("{s:s, s:s, s:s, s:f, s:o, s:o, s:o, s:o, s:o, s:o}", "summary",
				  slowdown_text(it).s, "cause", slowed_by_name(it->cause),
				  "confidence", confidence_name(it->confidence), "share", it->share,
				  "culprits", processes_json(it->culprits), "rail",
				  nic_name_json(it->nic), "other_end", nic_name_json(it->other_end),
				  "evidence", lines_json(list_slowdown_facts(it)), "advice",
				  lines_json(list_slowdown_advice(it)), "nic_counters",
				  nic_report_json(diagnosis->evidence, nics_of_slowdown(it))));
	return array;
}

static json_t *finding_json(const struct diagnosis *diagnosis, const struct finding *finding)
{
	return json_pack(
		"{s:s, s:s, s:s, s:o, s:o, s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "summary",
		headline(finding).s, "cause", cause_name(finding->cause), "confidence",
		confidence_name(finding->confidence), "culprits", processes_json(finding->culprits),
		"other_side", processes_json(finding->others), "either_side", finding->either_side,
		"collective", collective_json(finding->collective), "waits",
		leads_json(finding->leads), "holds_up", processes_json(finding->behind), "chain",
		leads_json(finding->chain), "evidence", lines_json(list_facts(diagnosis, finding)),
		"advice", lines_json(list_advice(finding)), "nic_counters",
		nic_report_json(diagnosis->evidence, nics_of_finding(finding)));
}

static json_t *rail_errors_json(const struct evidence *evidence)
{
	GPtrArray *errors = rail_errors_in_order(evidence->rail_errors);
	json_t *array = json_array();
	struct rail_error *error;

	list_for_each (error, errors)
		json_array_append_new(array, rail_error_json(error));
	g_ptr_array_unref(errors);
	return array;
}

void print_diagnosis_json(const struct diagnosis *diagnosis)
{
	json_t *findings = json_array();
	struct finding *finding;

	list_for_each (finding, diagnosis->findings)
		json_array_append_new(findings, finding_json(diagnosis, finding));
	report_json(
		json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "verdict",
			  verdict_name(diagnosis->verdict), "summary", verdict_text(diagnosis).s,
			  "findings", findings, "slowdowns", slowdowns_json(diagnosis), "missing",
			  lines_json(g_ptr_array_ref(diagnosis->doubts)), "silent_hosts",
			  silent_hosts_json(diagnosis->evidence), "down_rails",
			  down_rails_json(diagnosis), "devices", devices_json(diagnosis->evidence),
			  "notes", lines_json(list_notes(diagnosis)), "provider_errors",
			  rail_errors_json(diagnosis->evidence), "processes",
			  processes_json(diagnosis->evidence->processes)));
}
