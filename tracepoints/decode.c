#include "tracepoints/decode.h"

#include <glib.h>
#include <stddef.h>
#include <string.h>

#include "nanoseconds.h"
#include "tracepoints/path_list.h"

enum { FIELDS_MAX = 32 };

enum field_type { NUMBER, DURATION, TEXT, PATHS };

/* Where in a record the field of this name goes. */
struct field {
	const char *name;
	enum field_type type;
	size_t offset;
	size_t size;
};

/* clang-format off */

#define FIELD(name, type, member) \
	{name, type, offsetof(struct trace_record, member), \
	 sizeof(((struct trace_record *)0)->member)}

/* NOLINTBEGIN(bugprone-macro-parentheses): `record` names a member */
#define THIS_END(record) \
	FIELD("process",      NUMBER, source.self.process), \
	FIELD("rank",         NUMBER, source.self.rank), \
	FIELD("host",         TEXT,   source.self.host), \
	FIELD("pid",          NUMBER, source.self.pid), \
	FIELD("job_id",       TEXT,   source.job_id), \
	FIELD("comm",         NUMBER, record.comm)

#define BOTH_ENDS(record) \
	THIS_END(record), \
	FIELD("peer_process", NUMBER, record.peer.process), \
	FIELD("peer_rank",    NUMBER, record.peer.rank), \
	FIELD("peer_host",    TEXT,   record.peer.host), \
	FIELD("peer_pid",     NUMBER, record.peer.pid)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct field event_fields[FIELDS_MAX] = {
	BOTH_ENDS(event),
	FIELD("conn",        NUMBER,   event.conn),
	FIELD("direction",   NUMBER,   event.direction),
	FIELD("from",        NUMBER,   event.from),
	FIELD("to",          NUMBER,   event.to),
	FIELD("duration_ns", DURATION, event.duration),
	FIELD("failure",     NUMBER,   event.failure),
	FIELD("rail",        TEXT,     event.path.rail),
	FIELD("peer_rail",   TEXT,     event.path.peer_rail),
	FIELD("result",      NUMBER,   event.path.result),
	FIELD("state",       NUMBER,   event.path.state),
	FIELD("attempt",     NUMBER,   event.attempt),
	FIELD("bytes",       NUMBER,   event.probe_bytes),
	FIELD("role",        NUMBER,   event.path.role),
	FIELD("peer_role",   NUMBER,   event.path.peer_role),
	FIELD("in_reserve",  NUMBER,   event.path.in_reserve),
	FIELD("peer_link_down", NUMBER, event.path.peer_link_down),
	FIELD("device",      NUMBER,   event.device),
};

static const struct field wait_fields[FIELDS_MAX] = {
	BOTH_ENDS(wait),
	FIELD("conn",            NUMBER,   wait.conn),
	FIELD("direction",       NUMBER,   wait.direction),
	FIELD("stage",           NUMBER,   wait.stage),
	FIELD("reason",          NUMBER,   wait.reason),
	FIELD("failure",         NUMBER,   wait.failure),
	FIELD("age_ns",          DURATION, wait.age),
	FIELD("peer_silence_ns", DURATION, wait.peer_silence),
	FIELD("caller_idle_ns",  DURATION, wait.caller_idle),
	FIELD("connections",     NUMBER,   wait.connections),
	FIELD("requests",        NUMBER,   wait.requests),
	FIELD("request",         NUMBER,   wait.request),
	FIELD("tag",             NUMBER,   wait.request_tag),
	FIELD("bytes",           NUMBER,   wait.request_bytes),
	FIELD("paths",           PATHS,    wait.paths),
};

static const struct field request_fields[FIELDS_MAX] = {
	FIELD("process",   NUMBER, source.self.process),
	FIELD("rank",      NUMBER, source.self.rank),
	FIELD("comm",      NUMBER, request.comm),
	FIELD("conn",      NUMBER, request.conn),
	FIELD("direction", NUMBER, request.direction),
	FIELD("stage",     NUMBER, request.stage),
	FIELD("request",   NUMBER, request.request),
	FIELD("buffer",    NUMBER, request.buffer),
	FIELD("stripe",    NUMBER, request.stripe),
	FIELD("tag",       NUMBER, request.tag),
	FIELD("bytes",     NUMBER, request.bytes),
	FIELD("rail",      TEXT,   request_rail),
};

static const struct field provider_error_fields[FIELDS_MAX] = {
	THIS_END(provider_error),
	FIELD("rail",        TEXT,   provider_error.rail),
	FIELD("operation",   TEXT,   provider_error.operation),
	FIELD("error",       NUMBER, provider_error.error),
	FIELD("error_text",  TEXT,   provider_error.error_text),
	FIELD("vendor_code", NUMBER, provider_error.vendor_code),
	FIELD("vendor_text", TEXT,   provider_error.vendor_text),
};

static const struct tracepoint {
	const char *name;
	const struct field *fields;
	enum record_kind kind;
	enum event_kind event_kind;
} tracepoints[] = {
	{"railscope:conn_stage",    event_fields,   RECORD_EVENT,   EVENT_CONN_STAGE},
	{"railscope:probe_result",  event_fields,   RECORD_EVENT,   EVENT_PROBE_RESULT},
	{"railscope:path_state",    event_fields,   RECORD_EVENT,   EVENT_PATH_STATE},
	{"railscope:device_state",  event_fields,   RECORD_EVENT,   EVENT_DEVICE_STATE},
	{"railscope:conn_waiting",  wait_fields,    RECORD_WAIT,    0},
	{"railscope:request_stage", request_fields, RECORD_REQUEST, 0},
	{"railscope:provider_error", provider_error_fields, RECORD_PROVIDER_ERROR, 0},
};

/* clang-format on */

/* How to read the events of one class. */
struct plan {
	const struct tracepoint *tracepoint; /* NULL if they are not ours */
	unsigned count;
	struct step {
		const struct field *field;
		uint64_t member;
		bool is_signed;
	} steps[FIELDS_MAX];
};

struct decoder {
	GHashTable *plans; /* by event class */
};

struct decoder *decoder_new(void)
{
	struct decoder *decoder = g_new(struct decoder, 1);

	decoder->plans = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return decoder;
}

void decoder_free(struct decoder *decoder)
{
	g_hash_table_destroy(decoder->plans);
	g_free(decoder);
}

static const struct tracepoint *tracepoint_of(const bt_event_class *class)
{
	for (size_t i = 0; i < G_N_ELEMENTS(tracepoints); i++)
		if (!g_strcmp0(bt_event_class_get_name(class), tracepoints[i].name))
			return &tracepoints[i];
	return NULL;
}

bool carries_control_events(const bt_stream_class *stream_class)
{
	for (uint64_t i = 0; i < bt_stream_class_get_event_class_count(stream_class); i++) {
		const struct tracepoint *tracepoint = tracepoint_of(
			bt_stream_class_borrow_event_class_by_index_const(stream_class, i));

		if (tracepoint && tracepoint->kind != RECORD_REQUEST)
			return true;
	}
	return false;
}

/* libbabeltrace2 does not check types on access, so a field of another type is left out here. */
static void plan_member(struct plan *plan, const bt_field_class *payload, uint64_t index)
{
	const bt_field_class_structure_member *member =
		bt_field_class_structure_borrow_member_by_index_const(payload, index);
	bt_field_class_type type = bt_field_class_get_type(
		bt_field_class_structure_member_borrow_field_class_const(member));
	const struct field *field = plan->tracepoint->fields;

	while (field->name &&
	       strcmp(field->name, bt_field_class_structure_member_get_name(member)) != 0)
		field++;

	bool wants_string = field->type == TEXT || field->type == PATHS;

	if (!field->name ||
	    !bt_field_class_type_is(type, wants_string ? BT_FIELD_CLASS_TYPE_STRING
						       : BT_FIELD_CLASS_TYPE_INTEGER))
		return;
	plan->steps[plan->count++] = (struct step){
		field, index, bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER)};
}

static const struct plan *plan_for(struct decoder *decoder, const bt_event_class *class)
{
	struct plan *plan = g_hash_table_lookup(decoder->plans, class);

	if (plan)
		return plan;

	const bt_field_class *payload = bt_event_class_borrow_payload_field_class_const(class);

	plan = g_new0(struct plan, 1);
	plan->tracepoint = payload ? tracepoint_of(class) : NULL;
	g_hash_table_insert(decoder->plans, (void *)class, plan);

	uint64_t members =
		plan->tracepoint ? bt_field_class_structure_get_member_count(payload) : 0;

	for (uint64_t i = 0; i < members && plan->count < FIELDS_MAX; i++)
		plan_member(plan, payload, i);
	return plan;
}

static void store_number(void *place, size_t size, uint64_t value)
{
	if (size == sizeof(uint64_t))
		*(uint64_t *)place = value;
	else if (size == sizeof(uint32_t))
		*(uint32_t *)place = (uint32_t)value;
	else
		*(uint8_t *)place = (uint8_t)MIN(value, UINT8_MAX);
}

static uint64_t number_in(const bt_field *value, bool is_signed)
{
	return is_signed ? (uint64_t)bt_field_integer_signed_get_value(value)
			 : bt_field_integer_unsigned_get_value(value);
}

static void take_step(const struct step *step, const bt_field *value, struct trace_record *record)
{
	void *place = (char *)record + step->field->offset;

	switch (step->field->type) {
	case NUMBER:
		store_number(place, step->field->size, number_in(value, step->is_signed));
		break;
	case DURATION:
		*(int64_t *)place = bounded_time((int64_t)number_in(value, step->is_signed));
		break;
	case TEXT:
		memcpy(place, bt_field_string_get_value(value),
		       MIN(bt_field_string_get_length(value), step->field->size - 1));
		break;
	case PATHS:
		path_list_parse(bt_field_string_get_value(value), &record->wait);
		break;
	}
}

bool decode(struct decoder *decoder, const bt_event *event, struct trace_record *record)
{
	const struct plan *plan = plan_for(decoder, bt_event_borrow_class_const(event));

	if (!plan->tracepoint)
		return false;

	const bt_field *payload = bt_event_borrow_payload_field_const(event);
	enum record_kind kind = plan->tracepoint->kind;
	bool is_large = kind == RECORD_WAIT || kind == RECORD_PROVIDER_ERROR;

	/* Those are several times the size of the others, and rare. */
	memset(record, 0,
	       is_large ? sizeof(*record)
			: offsetof(struct trace_record, event) + sizeof(record->event));
	record->kind = kind;
	for (const struct step *step = plan->steps; step < plan->steps + plan->count; step++)
		take_step(step,
			  bt_field_structure_borrow_member_field_by_index_const(payload,
										step->member),
			  record);

	if (kind == RECORD_WAIT)
		record->wait.stuck = true;
	else if (kind == RECORD_REQUEST)
		record->request.rail = record->request_rail;
	else if (kind == RECORD_EVENT)
		record->event.kind = (uint8_t)plan->tracepoint->event_kind;
	if (plan->tracepoint->event_kind == EVENT_PATH_STATE)
		record->event.path.state = record->event.to;
	return record->source.self.process != 0;
}
