/*
 * state-json FILE: prints a state file for the tests. It shares no code with the exporter's reader,
 * so that the one can check the other.
 */
#include <err.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/text.h"
#include "state_file.h"

static struct state_file file;

#define PUT(key, value)		  json_object_set_new(object, key, value)
#define PUT_NUMBER(from, field)	  PUT(#field, json_integer((json_int_t)(from)->field))
#define PUT_TEXT(from, field)	  PUT(#field, json_string(TEXT_FIELD((from)->field).s))
#define PUT_WORD(from, field, of) PUT(#field, json_string(of##_name((from)->field)))
#define PUT_ID(from, field, format) \
	PUT(#field, json_string(text_format(format, (unsigned long long)(from)->field).s))
#define PUT_METRIC(field, metric, type, unit, help) PUT_NUMBER(counters, field);

static json_t *by_word(const uint64_t *numbers, unsigned count, const char *(*name)(unsigned))
{
	json_t *object = json_object();

	for (unsigned i = 0; i < count; i++)
		PUT(name(i), json_integer((json_int_t)numbers[i]));
	return object;
}

static json_t *identity_json(const struct identity *identity)
{
	json_t *object = json_object();

	PUT_ID(identity, process, "%016llx");
	PUT_NUMBER(identity, rank);
	PUT_NUMBER(identity, pid);
	PUT_TEXT(identity, host);
	return object;
}

static json_t *note_json(const struct path_note *note)
{
	json_t *object = json_object();

	PUT_TEXT(note, rail);
	PUT_TEXT(note, peer_rail);
	PUT_WORD(note, state, path_state);
	PUT_WORD(note, result, probe_result);
	PUT_WORD(note, role, rail_role);
	PUT_WORD(note, peer_role, rail_role);
	PUT_NUMBER(note, in_reserve);
	return object;
}

static json_t *rail_slot_json(const struct state_rail_slot *slot)
{
	const struct rail_counters *counters = &slot->counters;
	const struct state_rail *rail = &file.rails[slot->rail % STATE_RAILS];
	json_t *object = json_object();

	PUT_TEXT(rail, name);
	PUT_NUMBER(rail, device);
	PUT_WORD(rail, role, rail_role);
	PUT_NUMBER(slot, in_use);
	PUT_WORD(slot, condition, rail_condition);
	PUT_WORD(slot, protection, protection);
	RAIL_METRICS(PUT_METRIC)
	PUT("paths", by_word(counters->paths, PATH_STATE_COUNT, path_state_name));
	PUT("probes", by_word(counters->probes, PROBE_RESULT_COUNT, probe_result_name));
	return object;
}

static json_t *comm_json(const struct state_comm_slot *slot)
{
	const struct comm_counters *counters = &slot->counters;
	json_t *object = json_object();

	PUT_ID(slot, id, "0x%llx");
	PUT_NUMBER(slot, ended);
	PUT_TEXT(slot, name);
	PUT_NUMBER(slot, rank);
	PUT_NUMBER(slot, size);
	COMM_METRICS(PUT_METRIC)
	PUT_NUMBER(counters, registered_bytes);
	PUT("failures", by_word(counters->failures, FAILURE_COUNT, failure_name));
	for (unsigned direction = 0; direction < DIRECTION_COUNT; direction++)
		PUT(direction_name(direction),
		    by_word(counters->connections[direction], STAGE_COUNT, stage_name));
	return object;
}

static json_t *wait_json(const struct wait *wait)
{
	json_t *object = json_object();
	json_t *paths = json_array();

	PUT_ID(wait, comm, "0x%llx");
	PUT_ID(wait, conn, "0x%llx");
	PUT("peer", identity_json(&wait->peer));
	PUT_NUMBER(wait, age);
	PUT_NUMBER(wait, peer_silence);
	PUT_NUMBER(wait, connections);
	PUT_NUMBER(wait, requests);
	PUT_NUMBER(wait, stuck);
	PUT_WORD(wait, direction, direction);
	PUT_WORD(wait, stage, stage);
	PUT_WORD(wait, reason, wait_reason);
	PUT_WORD(wait, failure, failure);
	for (unsigned i = 0; i < wait->path_count && i < DEVICE_RAILS_MAX; i++)
		json_array_append_new(paths, note_json(&wait->paths[i]));
	PUT("paths", paths);
	return object;
}

static json_t *path_json(const struct state_path *path)
{
	json_t *object = note_json(&path->note);

	PUT_ID(path, comm, "0x%llx");
	PUT("peer", identity_json(&path->peer));
	PUT_NUMBER(path, age);
	PUT_NUMBER(path, rtt);
	PUT_NUMBER(path, rate);
	return object;
}

static json_t *event_json(const struct state_event *entry)
{
	const struct event *event = &entry->event;
	json_t *object = event->kind == EVENT_CONN_STAGE ? json_object() : note_json(&event->path);

	PUT_NUMBER(entry, time);
	PUT_ID(event, comm, "0x%llx");
	PUT("peer", identity_json(&event->peer));
	PUT_NUMBER(event, duration);
	if (event->kind == EVENT_CONN_STAGE) {
		PUT("kind", json_string("conn_stage"));
		PUT_ID(event, conn, "0x%llx");
		PUT_WORD(event, direction, direction);
		PUT("previous", json_string(stage_name(event->from)));
		PUT("stage", json_string(stage_name(event->to)));
		PUT_WORD(event, failure, failure);
	} else if (event->kind == EVENT_PROBE_RESULT) {
		PUT("kind", json_string("probe_result"));
		PUT_NUMBER(event, probe_bytes);
		PUT_NUMBER(event, attempt);
	} else if (event->kind == EVENT_DEVICE_STATE) {
		PUT("kind", json_string("device_state"));
		PUT_NUMBER(event, device);
		PUT("previous", json_string(protection_name(event->from)));
		PUT("protection", json_string(protection_name(event->to)));
	} else {
		PUT("kind", json_string("path_state"));
		PUT("previous", json_string(path_state_name(event->from)));
	}
	return object;
}

static json_t *events_json(void)
{
	json_t *events = json_array();
	uint64_t last = file.header.event_count;

	for (uint64_t n = last > STATE_EVENTS ? last - STATE_EVENTS + 1 : 1; n <= last; n++) {
		const struct state_event *entry = &file.events[(n - 1) % STATE_EVENTS];

		if (entry->number == n && entry->number_again == n)
			json_array_append_new(events, event_json(entry));
	}
	return events;
}

static json_t *provider_error_json(const struct state_provider_error *entry)
{
	const struct provider_report *report = &entry->report;
	json_t *object = json_object();

	PUT_NUMBER(entry, first_time);
	PUT_NUMBER(entry, last_time);
	PUT_ID(report, comm, "0x%llx");
	PUT_TEXT(report, rail);
	PUT_TEXT(report, operation);
	PUT_NUMBER(report, error);
	PUT_TEXT(report, error_text);
	PUT_NUMBER(report, vendor_code);
	PUT_TEXT(report, vendor_text);
	return object;
}

static json_t *provider_errors_json(const struct state_provider_error *table)
{
	json_t *errors = json_array();

	for (unsigned i = 0; i < STATE_PROVIDER_ERRORS; i++)
		if (table[i].number && table[i].number == table[i].number_again)
			json_array_append_new(errors, provider_error_json(&table[i]));
	return errors;
}

static json_t *header_json(const struct state_header *header)
{
	json_t *object = identity_json(&header->self);

	PUT_TEXT(header, job_id);
	PUT_TEXT(header, provider);
	PUT_NUMBER(header, libfabric_version);
	PUT_NUMBER(header, abi_version);
	PUT_NUMBER(header, heartbeat);
	PUT_NUMBER(header, exited);
	PUT_NUMBER(header, live_comms);
	PUT_NUMBER(header, survey_count);
	PUT("init_failures", by_word(header->init_failures, INIT_FAILURE_COUNT, init_failure_name));
	PUT_TEXT(header, init_error);
	PUT("provider_errors", provider_errors_json(header->provider_errors));
	return object;
}

#define PUT_TABLE(key, table, count, convert) \
	do { \
		json_t *array = json_array(); \
		for (size_t i = 0; i < (count) && i < sizeof(table) / sizeof((table)[0]); i++) \
			json_array_append_new(array, convert(&(table)[i])); \
		PUT(key, array); \
	} while (0)

static void read_between_surveys(const char *path)
{
	struct state_header after;
	int fd = open(path, O_RDONLY);

	if (fd < 0)
		err(1, "%s", path);
	do {
		if (pread(fd, &file, sizeof(file), 0) != sizeof(file) ||
		    pread(fd, &after, sizeof(after), 0) != sizeof(after) ||
		    after.magic != STATE_MAGIC || after.version != STATE_VERSION)
			errx(1, "%s is no state file of this version", path);
	} while (after.survey_count != file.header.survey_count);
	close(fd);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: state-json FILE");
	read_between_surveys(argv[1]);

	const struct state_survey *survey = &file.surveys[file.header.survey_count % 2];
	json_t *object = header_json(&file.header);

	PUT_TABLE("rail_slots", file.rail_slots, file.header.rail_slot_count, rail_slot_json);
	PUT_TABLE("comms", file.comm_slots, file.header.comm_slot_count, comm_json);
	PUT_TABLE("waits", survey->waits, survey->wait_count, wait_json);
	PUT_TABLE("paths", survey->paths, survey->path_count, path_json);
	PUT_NUMBER(survey, stuck_connections);
	PUT("events", events_json());
	return json_dumpf(object, stdout, JSON_COMPACT) ? 1 : 0;
}
