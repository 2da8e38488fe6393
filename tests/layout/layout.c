/* Prints where the fields of a state file lie, for tests/e2e/forged.py to write them by name. */
#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

#include "state_file.h"

/* clang-format off */

#define MEMBER(type, name) (((struct type *)0)->name)
#define PRINT(type, name, element, of, is_array) \
	printf("field " #type " " #name " %zu %zu " #of " %d\n", offsetof(struct type, name), \
	       sizeof(element), is_array);

#define FIELD(type, name)       PRINT(type, name, MEMBER(type, name), -, 0)
#define ARRAY(type, name)       PRINT(type, name, MEMBER(type, name)[0], -, 1)
#define STRUCT(type, name, of)  PRINT(type, name, struct of, of, 0)
#define STRUCTS(type, name, of) PRINT(type, name, struct of, of, 1)
#define RAIL_FIELD(name, ...)   FIELD(rail_counters, name)
#define COMM_FIELD(name, ...)   FIELD(comm_counters, name)
#define CONSTANT(name, ...)     printf("constant " #name " %" PRIu64 "\n", (uint64_t)(name));

static void print_fields(void)
{
	STRUCT(state_file, header, state_header)
	STRUCTS(state_file, rails, state_rail)
	STRUCTS(state_file, rail_slots, state_rail_slot)
	STRUCTS(state_file, comm_slots, state_comm_slot)
	STRUCTS(state_file, surveys, state_survey)
	STRUCTS(state_file, activities, state_activity)
	STRUCTS(state_file, nic_notes, nic_note)

	FIELD(state_activity, rail_count) FIELD(state_activity, collectives_count)
	STRUCTS(state_activity, rails, rail_pace)
	STRUCTS(state_activity, collectives, comm_collectives)
	FIELD(rail_pace, peer_share) FIELD(rail_pace, peer_host) FIELD(rail_pace, peer_rail)
	FIELD(comm_collectives, id) FIELD(comm_collectives, name) FIELD(comm_collectives, stalled)
	FIELD(comm_collectives, latest_count) ARRAY(comm_collectives, entered)
	STRUCTS(comm_collectives, latest, collective)
	FIELD(collective, age) FIELD(collective, progress) FIELD(collective, numbered)
	FIELD(collective, operation) FIELD(collective, sequence) FIELD(collective, peer)
	FIELD(collective, bytes) FIELD(comm_collectives, rank) FIELD(comm_collectives, size)

	FIELD(nic_note, number) FIELD(nic_note, number_again) FIELD(nic_note, time)
	FIELD(nic_note, host) FIELD(nic_note, rail) FIELD(nic_note, change)

	FIELD(state_header, magic) FIELD(state_header, version) FIELD(state_header, file_bytes)
	STRUCT(state_header, self, identity) FIELD(state_header, job_id) FIELD(state_header, user)
	FIELD(state_header, plugin_version) FIELD(state_header, provider)
	FIELD(state_header, started) FIELD(state_header, heartbeat) FIELD(state_header, exited)
	FIELD(state_header, live_comms) FIELD(state_header, rail_count)
	FIELD(state_header, rail_slot_count) FIELD(state_header, comm_slot_count)
	FIELD(state_header, survey_count) FIELD(state_header, stuck_after)
	ARRAY(state_header, init_failures) FIELD(state_header, init_error)
	STRUCTS(state_header, provider_errors, state_provider_error)

	FIELD(state_provider_error, number) FIELD(state_provider_error, number_again)
	STRUCT(state_provider_error, report, provider_report)
	FIELD(provider_report, rail) FIELD(provider_report, operation)
	FIELD(provider_report, error_text) FIELD(provider_report, vendor_text)

	FIELD(identity, process) FIELD(identity, rank) FIELD(identity, pid) FIELD(identity, host)
	FIELD(state_rail, name) FIELD(state_rail, device) FIELD(state_rail, speed_mbps)
	FIELD(state_rail, role)
	ARRAY(histogram, buckets) FIELD(histogram, sum)

	FIELD(state_rail_slot, rail) FIELD(state_rail_slot, in_use)
	FIELD(state_rail_slot, condition) FIELD(state_rail_slot, protection)
	STRUCT(state_rail_slot, counters, rail_counters)
	RAIL_METRICS(RAIL_FIELD)
	ARRAY(rail_counters, paths) STRUCT(rail_counters, probe_rtt, histogram)

	FIELD(state_comm_slot, generation) FIELD(state_comm_slot, id) FIELD(state_comm_slot, ended)
	FIELD(state_comm_slot, name) FIELD(state_comm_slot, rank) FIELD(state_comm_slot, size)
	STRUCT(state_comm_slot, counters, comm_counters)
	COMM_METRICS(COMM_FIELD)

	FIELD(state_survey, time) FIELD(state_survey, wait_count) FIELD(state_survey, path_count)
	FIELD(state_survey, stuck_connections) FIELD(state_survey, waits_omitted)
	STRUCTS(state_survey, waits, wait) STRUCTS(state_survey, paths, state_path)

	FIELD(wait, comm) STRUCT(wait, peer, identity) FIELD(wait, age) FIELD(wait, connections)
	FIELD(wait, direction) FIELD(wait, stage) FIELD(wait, reason) FIELD(wait, stuck)
	FIELD(wait, conn) FIELD(wait, failure) FIELD(wait, peer_silence) FIELD(wait, caller_idle)
	FIELD(wait, path_count) STRUCTS(wait, paths, path_note)

	STRUCT(state_path, peer, identity) STRUCT(state_path, note, path_note)
	FIELD(state_path, rail) FIELD(state_path, age) FIELD(state_path, rtt)
	FIELD(path_note, rail) FIELD(path_note, peer_rail) FIELD(path_note, state)
	FIELD(path_note, result) FIELD(path_note, role) FIELD(path_note, peer_role)
	FIELD(path_note, in_reserve) FIELD(path_note, peer_link_down)
}

int main(void)
{
	const size_t FILE_BYTES = sizeof(struct state_file);
	const size_t NIC_NOTES_AT = offsetof(struct state_file, nic_notes);

	print_fields();
	CONSTANT(FILE_BYTES) CONSTANT(STATE_MAGIC) CONSTANT(STATE_VERSION) CONSTANT(STATE_RAILS)
	CONSTANT(NIC_NOTES_AT)
	CONSTANT(STATE_NAMED_COMMS) CONSTANT(STATE_WAITS) CONSTANT(STATE_PATHS)
	STAGES(CONSTANT) PROBE_RESULTS(CONSTANT) PATH_STATES(CONSTANT) WAIT_REASONS(CONSTANT)
	INIT_FAILURES(CONSTANT) FAILURES(CONSTANT) DIRECTIONS(CONSTANT)
	RAIL_ROLES(CONSTANT) RAIL_CONDITIONS(CONSTANT) PROTECTIONS(CONSTANT)
	PROGRESSES(CONSTANT) OPERATIONS(CONSTANT)
	CONSTANT(WAIT_REASON_COUNT) CONSTANT(FAILURE_COUNT) CONSTANT(PROBE_RESULT_COUNT)
	return 0;
}
