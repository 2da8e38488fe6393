#include "tools/trace/timeline.h"

#include <string.h>

#include "order.h"
#include "tools/trace/devices.h"
#include "tools/trace/provider_errors.h"
#include "tools/trace/words.h"

/* When there are more changes than this, the first and the latest are kept. */
enum { PROBE_ENTRIES_MAX = 64 };

/* What one process saw of one peer. Connections of a communicator share their paths. */
struct probes {
	struct probes_key {
		uint64_t process;
		uint64_t peer;
		uint64_t comm;
	} key;
	GArray *entries;
	uint64_t omitted;
};

static unsigned hash_probes(const void *data)
{
	const struct probes_key *key = data;

	return g_int64_hash(&(uint64_t){key->process * 31 + key->peer + key->comm});
}

static int same_probes(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct probes_key));
}

static void free_probes(void *probes)
{
	g_array_unref(((struct probes *)probes)->entries);
	g_free(probes);
}

static void free_connection(void *data)
{
	struct connection *connection = data;

	for (unsigned direction = 0; direction < DIRECTION_COUNT; direction++)
		g_array_unref(connection->ends[direction].entries);
	g_free(connection);
}

static GArray *new_entries(void)
{
	return g_array_new(false, false, sizeof(struct entry));
}

static struct entry *entry_at(const GArray *entries, unsigned index)
{
	return &g_array_index(entries, struct entry, index);
}

void timelines_init(struct timelines *timelines)
{
	*timelines = (struct timelines){
		.connections = g_ptr_array_new_with_free_func(free_connection),
		.by_id = g_hash_table_new(g_int64_hash, g_int64_equal),
		.processes = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL),
		.probes = g_hash_table_new_full(hash_probes, same_probes, free_probes, NULL),
		.rail_errors = rail_errors_new(),
		.devices = devices_new(),
	};
}

void timelines_release(struct timelines *timelines)
{
	g_hash_table_destroy(timelines->by_id);
	g_hash_table_destroy(timelines->processes);
	g_hash_table_destroy(timelines->probes);
	g_hash_table_destroy(timelines->rail_errors);
	g_hash_table_destroy(timelines->devices);
	g_ptr_array_unref(timelines->connections);
}

static const struct identity *speaker_of(struct timelines *timelines,
					 const struct trace_record *record)
{
	const struct identity *news = &record->source.self;
	struct identity *known = g_hash_table_lookup(timelines->processes, news);

	if (!known) {
		known = g_memdup2(news, sizeof(*news));
		g_hash_table_add(timelines->processes, known);
	}
	identity_learn(known, news, true);
	return known;
}

static struct end *end_of(struct timelines *timelines, const struct trace_record *record,
			  uint64_t comm, uint64_t id, uint8_t direction)
{
	struct connection *connection = g_hash_table_lookup(timelines->by_id, &id);

	if (!connection) {
		connection = g_new0(struct connection, 1);
		connection->id = id;
		connection->comm = comm;
		for (unsigned i = 0; i < DIRECTION_COUNT; i++)
			connection->ends[i].entries = new_entries();
		g_hash_table_insert(timelines->by_id, &connection->id, connection);
		g_ptr_array_add(timelines->connections, connection);
	}

	struct end *end = &connection->ends[direction != DIRECTION_SEND];

	if (!end->self || record->kind != RECORD_REQUEST)
		end->self = speaker_of(timelines, record);
	return end;
}

static struct entry *find_entry(const struct end *end, enum entry_kind kind, uint8_t stage)
{
	for (unsigned i = 0; i < end->entries->len; i++) {
		struct entry *entry = entry_at(end->entries, i);

		if (entry->kind == kind && (kind == ENTRY_WAIT || entry->stage == stage))
			return entry;
	}
	return NULL;
}

/* No stage is entered twice, so overlapping snapshots add nothing. */
static struct entry *ensure_entry(struct end *end, enum entry_kind kind, uint8_t stage)
{
	struct entry *entry = find_entry(end, kind, stage);

	if (entry)
		return entry;
	g_array_append_vals(end->entries, &(struct entry){kind, .stage = stage, .duration = -1}, 1);
	return entry_at(end->entries, end->entries->len - 1);
}

static void add_stage(struct timelines *timelines, const struct trace_record *record)
{
	const struct event *event = &record->event;
	struct end *end = end_of(timelines, record, event->comm, event->conn, event->direction);
	struct entry *entry;

	identity_learn(&end->peer, &event->peer, true);
	if (event->from != STAGE_NONE) {
		entry = ensure_entry(end, ENTRY_STAGE, event->from);
		entry->duration = event->duration;
		if (!entry->time) {
			entry->time = MAX(record->time - event->duration, 0);
			entry->inferred = true;
		}
	}
	entry = ensure_entry(end, ENTRY_STAGE, event->to);
	entry->time = record->time;
	entry->inferred = false;
	if (event->to == STAGE_FAILED)
		entry->failure = event->failure;
}

static void add_wait(struct timelines *timelines, const struct trace_record *record)
{
	const struct wait *wait = &record->wait;
	struct end *end = end_of(timelines, record, wait->comm, wait->conn, wait->direction);
	struct entry *entry = ensure_entry(end, ENTRY_WAIT, wait->stage);

	identity_learn(&end->peer, &wait->peer, true);
	if (record->time < entry->time)
		return;
	entry->time = record->time;
	entry->duration = wait->age;
	entry->stage = wait->stage;
	entry->reason = wait->reason;
	entry->failure = wait->failure;
	entry->count++;
}

static void add_request(struct timelines *timelines, const struct trace_record *record)
{
	const struct request_event *request = &record->request;

	if (request->stage != REQUEST_DONE)
		return;

	struct end *end =
		end_of(timelines, record, request->comm, request->conn, request->direction);

	end->messages++;
	end->bytes += request->bytes;
}

static struct entry *latest_probes_of(const GArray *entries, const struct path_note *path)
{
	for (unsigned i = entries->len; i-- > 0;) {
		struct entry *entry = entry_at(entries, i);

		if (entry->kind == ENTRY_PROBES && is_same_path(&entry->path, path))
			return entry;
	}
	return NULL;
}

static void add_probe(struct timelines *timelines, const struct trace_record *record)
{
	const struct event *event = &record->event;
	struct probes_key key = {record->source.self.process, event->peer.process, event->comm};
	struct probes *probes = g_hash_table_lookup(timelines->probes, &key);
	bool is_probe = event->kind == EVENT_PROBE_RESULT;

	speaker_of(timelines, record);
	if (!probes) {
		probes = g_memdup2(&(struct probes){key, new_entries(), 0}, sizeof(*probes));
		g_hash_table_add(timelines->probes, probes);
	}

	struct entry *latest = is_probe ? latest_probes_of(probes->entries, &event->path) : NULL;
	struct entry entry = {is_probe ? ENTRY_PROBES : ENTRY_PATH, record->time, event->duration,
			      .count = 1, .path = event->path};

	if (latest && latest->path.result == event->path.result) {
		latest->count++;
		return;
	}
	if (probes->entries->len == PROBE_ENTRIES_MAX) {
		g_array_remove_index(probes->entries, PROBE_ENTRIES_MAX / 2);
		probes->omitted++;
	}
	g_array_append_val(probes->entries, entry);
}

static void add_provider_error(struct timelines *timelines, const struct trace_record *record)
{
	rail_errors_add(timelines->rail_errors,
			&(struct rail_error){record->source.self, record->time, record->time,
					     record->provider_error});
}

void timelines_add(void *timelines, const struct trace_record *record)
{
	if (record->kind == RECORD_REQUEST)
		add_request(timelines, record);
	else if (record->kind == RECORD_WAIT)
		add_wait(timelines, record);
	else if (record->kind == RECORD_PROVIDER_ERROR)
		add_provider_error(timelines, record);
	else if (record->event.kind == EVENT_CONN_STAGE)
		add_stage(timelines, record);
	else if (record->event.kind == EVENT_DEVICE_STATE)
		devices_add(((struct timelines *)timelines)->devices, &record->source.self,
			    record->time, &record->event);
	else
		add_probe(timelines, record);
}

/* A request is not received before it is sent, nor a response; clocks that say so are wrong. */
static int64_t shift_of(const struct connection *connection)
{
	const struct end *sender = &connection->ends[DIRECTION_SEND];
	const struct end *receiver = &connection->ends[DIRECTION_RECV];
	const struct entry *asked = find_entry(sender, ENTRY_STAGE, STAGE_SEND_CONN);
	const struct entry *heard = find_entry(receiver, ENTRY_STAGE, STAGE_RECV_CONN);
	const struct entry *answered = find_entry(receiver, ENTRY_STAGE, STAGE_SEND_RESP);
	const struct entry *told = find_entry(sender, ENTRY_STAGE, STAGE_CONNECTED);
	int64_t least = asked && heard ? asked->time - heard->time : INT64_MIN;
	int64_t most = answered && told ? told->time - answered->time : INT64_MAX;

	if (least <= 0 && most >= 0)
		return 0;
	if (least == INT64_MIN || most == INT64_MAX)
		return most < 0 ? most : least;
	return least / 2 + most / 2;
}

static void take_entry(struct timeline *timeline, struct entry entry, unsigned direction)
{
	entry.direction = (uint8_t)direction;
	if (direction == DIRECTION_RECV)
		entry.time += timeline->shift;
	g_array_append_val(timeline->entries, entry);
}

static void take_end(struct timeline *timeline, const struct timelines *timelines,
		     const struct connection *connection, unsigned direction)
{
	const struct end *end = &connection->ends[direction];
	const struct entry *born = find_entry(
		end, ENTRY_STAGE, direction == DIRECTION_SEND ? STAGE_CREATE : STAGE_RECV_CONN);
	const struct entry *closed = find_entry(end, ENTRY_STAGE, STAGE_CLOSED);
	struct probes_key key = {party_of(connection, direction)->process,
				 party_of(connection, !direction)->process, connection->comm};
	const struct probes *probes = g_hash_table_lookup(timelines->probes, &key);

	for (unsigned i = 0; i < end->entries->len; i++)
		take_entry(timeline, *entry_at(end->entries, i), direction);
	if (!probes || is_listener(connection))
		return;
	timeline->omitted += probes->omitted;
	for (unsigned i = 0; i < probes->entries->len; i++) {
		const struct entry *entry = entry_at(probes->entries, i);

		if ((!born || entry->time >= born->time) &&
		    (!closed || entry->time <= closed->time))
			take_entry(timeline, *entry, direction);
	}
}

static int earlier_first(const void *a, const void *b)
{
	int64_t first = ((const struct entry *)a)->time;
	int64_t second = ((const struct entry *)b)->time;

	return ORDER(first, second);
}

struct timeline timeline_of(const struct timelines *timelines, const struct connection *connection)
{
	struct timeline timeline = {.entries = new_entries(), .shift = shift_of(connection)};

	for (unsigned direction = 0; direction < DIRECTION_COUNT; direction++)
		take_end(&timeline, timelines, connection, direction);
	g_array_sort(timeline.entries, earlier_first);
	return timeline;
}

const struct identity *party_of(const struct connection *connection, unsigned direction)
{
	const struct identity *self = connection->ends[direction].self;

	return self ? self : &connection->ends[!direction].peer;
}

bool is_listener(const struct connection *connection)
{
	const GArray *entries = connection->ends[DIRECTION_RECV].entries;

	for (unsigned i = 0; i < entries->len; i++)
		if (entry_at(entries, i)->stage == STAGE_LISTENING)
			return true;
	return false;
}
