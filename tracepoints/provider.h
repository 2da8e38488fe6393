/*
 * The events of the LTTng-UST provider `railscope`. LTTng includes this file several times, with
 * other meanings for its macros each time. docs/tracing.md describes every field.
 */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER railscope

#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tracepoints/provider.h"

#if !defined(RAILSCOPE_TRACEPOINTS_PROVIDER_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define RAILSCOPE_TRACEPOINTS_PROVIDER_H

#include <lttng/tracepoint.h>

#include "tracer.h"

/* clang-format off */

#define WORD_MAPPING(id, word) lttng_ust_field_enum_value(word, id)
#define WORDS(type, LIST) \
	LTTNG_UST_TRACEPOINT_ENUM(railscope, type, LTTNG_UST_TP_ENUM_VALUES(LIST(WORD_MAPPING)))

#define FIELD_ID(name, value)		lttng_ust_field_integer_hex(uint64_t, name, value)
#define FIELD_NUMBER(type, name, value) lttng_ust_field_integer(type, name, value)
#define FIELD_TEXT(name, value)		lttng_ust_field_string(name, value)
#define FIELD_WORD(type, name, value)	lttng_ust_field_enum(railscope, type, uint8_t, name, value)

/* A trace may begin at any moment, so each event says who is speaking, and about whom. */
#define FIELDS_OF_THIS_END(source, record) \
	FIELD_ID(process, (source)->self.process) \
	FIELD_NUMBER(int32_t, rank, (source)->self.rank) \
	FIELD_TEXT(host, (source)->self.host) \
	FIELD_NUMBER(uint32_t, pid, (source)->self.pid) \
	FIELD_TEXT(job_id, (source)->job_id) \
	FIELD_ID(comm, (record)->comm)

#define FIELDS_OF_BOTH_ENDS(source, record) \
	FIELDS_OF_THIS_END(source, record) \
	FIELD_ID(peer_process, (record)->peer.process) \
	FIELD_NUMBER(int32_t, peer_rank, (record)->peer.rank) \
	FIELD_TEXT(peer_host, (record)->peer.host) \
	FIELD_NUMBER(uint32_t, peer_pid, (record)->peer.pid)

#define FIELDS_OF_RAILS(note) \
	FIELD_WORD(rail_role, role, (note).role) \
	FIELD_WORD(rail_role, peer_role, (note).peer_role) \
	FIELD_NUMBER(uint8_t, in_reserve, (note).in_reserve) \
	FIELD_NUMBER(uint8_t, peer_link_down, (note).peer_link_down)

WORDS(stage, STAGES)
WORDS(direction, DIRECTIONS)
WORDS(probe_result, PROBE_RESULTS)
WORDS(path_state, PATH_STATES)
WORDS(rail_role, RAIL_ROLES)
WORDS(protection, PROTECTIONS)
WORDS(wait_reason, WAIT_REASONS)
WORDS(failure, FAILURES)
WORDS(request_stage, REQUEST_STAGES)

LTTNG_UST_TRACEPOINT_EVENT(railscope, conn_stage,
	LTTNG_UST_TP_ARGS(const struct trace_source *, source, const struct event *, change),
	LTTNG_UST_TP_FIELDS(
		FIELDS_OF_BOTH_ENDS(source, change)
		FIELD_ID(conn, change->conn)
		FIELD_WORD(direction, direction, change->direction)
		FIELD_WORD(stage, from, change->from)
		FIELD_WORD(stage, to, change->to)
		FIELD_NUMBER(int64_t, duration_ns, change->duration)
		FIELD_WORD(failure, failure, change->failure)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(railscope, conn_stage, LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO)

LTTNG_UST_TRACEPOINT_EVENT(railscope, probe_result,
	LTTNG_UST_TP_ARGS(const struct trace_source *, source, const struct event *, probe),
	LTTNG_UST_TP_FIELDS(
		FIELDS_OF_BOTH_ENDS(source, probe)
		FIELD_TEXT(rail, probe->path.rail)
		FIELD_TEXT(peer_rail, probe->path.peer_rail)
		FIELD_WORD(probe_result, result, probe->path.result)
		FIELD_WORD(path_state, state, probe->path.state)
		FIELD_NUMBER(uint32_t, attempt, probe->attempt)
		FIELD_NUMBER(uint32_t, bytes, probe->probe_bytes)
		FIELD_NUMBER(int64_t, duration_ns, probe->duration)
		FIELDS_OF_RAILS(probe->path)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(railscope, probe_result, LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO)

LTTNG_UST_TRACEPOINT_EVENT(railscope, path_state,
	LTTNG_UST_TP_ARGS(const struct trace_source *, source, const struct event *, change),
	LTTNG_UST_TP_FIELDS(
		FIELDS_OF_BOTH_ENDS(source, change)
		FIELD_TEXT(rail, change->path.rail)
		FIELD_TEXT(peer_rail, change->path.peer_rail)
		FIELD_WORD(path_state, from, change->from)
		FIELD_WORD(path_state, to, change->to)
		FIELD_NUMBER(int64_t, duration_ns, change->duration)
		FIELD_WORD(probe_result, result, change->path.result)
		FIELDS_OF_RAILS(change->path)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(railscope, path_state, LTTNG_UST_TRACEPOINT_LOGLEVEL_NOTICE)

LTTNG_UST_TRACEPOINT_EVENT(railscope, device_state,
	LTTNG_UST_TP_ARGS(const struct trace_source *, source, const struct event *, change),
	LTTNG_UST_TP_FIELDS(
		FIELDS_OF_THIS_END(source, change)
		FIELD_NUMBER(uint32_t, device, change->device)
		FIELD_TEXT(rail, change->path.rail)
		FIELD_WORD(protection, from, change->from)
		FIELD_WORD(protection, to, change->to)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(railscope, device_state, LTTNG_UST_TRACEPOINT_LOGLEVEL_NOTICE)

LTTNG_UST_TRACEPOINT_EVENT(railscope, conn_waiting,
	LTTNG_UST_TP_ARGS(const struct trace_source *, source, const struct wait *, wait,
			  const char *, paths),
	LTTNG_UST_TP_FIELDS(
		FIELDS_OF_BOTH_ENDS(source, wait)
		FIELD_ID(conn, wait->conn)
		FIELD_WORD(direction, direction, wait->direction)
		FIELD_WORD(stage, stage, wait->stage)
		FIELD_WORD(wait_reason, reason, wait->reason)
		FIELD_WORD(failure, failure, wait->failure)
		FIELD_NUMBER(int64_t, age_ns, wait->age)
		FIELD_NUMBER(int64_t, peer_silence_ns, wait->peer_silence)
		FIELD_NUMBER(int64_t, caller_idle_ns, wait->caller_idle)
		FIELD_NUMBER(uint32_t, connections, wait->connections)
		FIELD_NUMBER(uint32_t, requests, wait->requests)
		FIELD_NUMBER(uint32_t, request, wait->request)
		FIELD_NUMBER(int32_t, tag, wait->request_tag)
		FIELD_NUMBER(uint64_t, bytes, wait->request_bytes)
		FIELD_TEXT(paths, paths)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(railscope, conn_waiting, LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING)

LTTNG_UST_TRACEPOINT_EVENT(railscope, provider_error,
	LTTNG_UST_TP_ARGS(const struct trace_source *, source,
			  const struct provider_report *, report),
	LTTNG_UST_TP_FIELDS(
		FIELDS_OF_THIS_END(source, report)
		FIELD_TEXT(rail, report->rail)
		FIELD_TEXT(operation, report->operation)
		FIELD_NUMBER(int32_t, error, report->error)
		FIELD_TEXT(error_text, report->error_text)
		FIELD_NUMBER(int32_t, vendor_code, report->vendor_code)
		FIELD_TEXT(vendor_text, report->vendor_text)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(railscope, provider_error, LTTNG_UST_TRACEPOINT_LOGLEVEL_WARNING)

/* There are millions of these, so they leave the names to the other events. */
LTTNG_UST_TRACEPOINT_EVENT(railscope, request_stage,
	LTTNG_UST_TP_ARGS(const struct trace_source *, source, const struct request_event *, step),
	LTTNG_UST_TP_FIELDS(
		FIELD_ID(process, source->self.process)
		FIELD_NUMBER(int32_t, rank, source->self.rank)
		FIELD_ID(comm, step->comm)
		FIELD_ID(conn, step->conn)
		FIELD_WORD(direction, direction, step->direction)
		FIELD_WORD(request_stage, stage, step->stage)
		FIELD_NUMBER(uint32_t, request, step->request)
		FIELD_NUMBER(uint32_t, buffer, step->buffer)
		FIELD_NUMBER(uint32_t, stripe, step->stripe)
		FIELD_NUMBER(int32_t, tag, step->tag)
		FIELD_NUMBER(uint64_t, bytes, step->bytes)
		FIELD_TEXT(rail, step->rail)))
LTTNG_UST_TRACEPOINT_LOGLEVEL(railscope, request_stage, LTTNG_UST_TRACEPOINT_LOGLEVEL_DEBUG)

/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
