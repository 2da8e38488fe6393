#include "tools/trace/perfetto.h"

#include <glib.h>
#include <string.h>

#include "tools/trace/provider_errors.h"
#include "tools/trace/words.h"

#define NS_PER_DAY (86400 * NS_PER_S)

struct process {
	struct identity id;
	unsigned pid; /* ours: real ones collide between hosts */
	int64_t last_seen;
};

struct track {
	struct track_key {
		uint64_t process;
		uint64_t conn; /* 0 for a rail */
		uint64_t direction;
		char rail[RAIL_NAME_BYTES];
	} key;
	struct process *process;
	unsigned tid;
	struct identity peer;
	bool listens;
	uint8_t stage; /* the one that it is in, and since when */
	int64_t since;
};

struct perfetto {
	FILE *stream;
	int64_t origin; /* near enough to keep nanoseconds in a double of microseconds */
	bool has_begun;
	GHashTable *processes;
	GHashTable *tracks;
};

static unsigned hash_track(const void *data)
{
	const struct track_key *key = data;

	return g_int64_hash(&(uint64_t){key->process + key->conn}) + g_str_hash(key->rail);
}

static int same_track(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct track_key));
}

struct perfetto *perfetto_new(FILE *stream)
{
	struct perfetto *perfetto = g_new0(struct perfetto, 1);

	perfetto->stream = stream;
	perfetto->processes = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
	perfetto->tracks = g_hash_table_new_full(hash_track, same_track, g_free, NULL);
	return perfetto;
}

static struct process *process_of(struct perfetto *perfetto, const struct trace_record *record)
{
	struct process *process = g_hash_table_lookup(perfetto->processes, &record->source.self);

	if (!process) {
		process = g_new0(struct process, 1);
		process->id = record->source.self;
		process->pid = g_hash_table_size(perfetto->processes) + 1;
		g_hash_table_add(perfetto->processes, process);
	}
	identity_learn(&process->id, &record->source.self, true);
	process->last_seen = MAX(process->last_seen, record->time);
	return process;
}

static struct track *track_of(struct perfetto *perfetto, struct process *process,
			      struct track_key key)
{
	key.process = process->id.process;

	struct track *track = g_hash_table_lookup(perfetto->tracks, &key);

	if (!track) {
		track = g_new0(struct track, 1);
		track->key = key;
		track->process = process;
		/* Perfetto takes a thread with a process's number for that process's own. */
		track->tid = 1000001 + g_hash_table_size(perfetto->tracks);
		g_hash_table_add(perfetto->tracks, track);
	}
	return track;
}

static struct track *conn_track(struct perfetto *perfetto, struct process *process, uint64_t conn,
				uint8_t direction)
{
	return track_of(perfetto, process,
			(struct track_key){.conn = conn, .direction = direction});
}

static struct track *rail_track(struct perfetto *perfetto, struct process *process,
				const char *rail)
{
	struct track_key key = {0};

	g_strlcpy(key.rail, rail, sizeof(key.rail));
	return track_of(perfetto, process, key);
}

/* Requests come by the million, so each line's frame is put together by hand. */
struct line {
	char *end;
	char text[512];
};

static void put(struct line *line, const char *text)
{
	line->end = stpcpy(line->end, text);
}

static inline void put_number(struct line *line, const char *before, uint64_t value, unsigned base,
			      unsigned least_digits)
{
	char digits[24];
	char *first = digits + sizeof(digits);

	for (unsigned count = 0; value || count < least_digits; count++, value /= base)
		*--first = "0123456789abcdef"[value % base];
	put(line, before);
	line->end = mempcpy(line->end, first, (size_t)(digits + sizeof(digits) - first));
}

static void put_count(struct line *line, const char *before, uint64_t value)
{
	put_number(line, before, value, 10, 1);
}

static void put_time(struct line *line, const char *before, int64_t ns)
{
	put_count(line, before, (uint64_t)MAX(ns, 0) / 1000);
	put_number(line, ".", (uint64_t)MAX(ns, 0) % 1000, 10, 3);
}

/* `name` is made of our own words, and needs no escaping. */
static void begin_line(struct line *line, const struct perfetto *perfetto,
		       const struct track *track, const char *phase, const char *name, int64_t time)
{
	line->end = line->text;
	put(line, ",\n{\"ph\":\"");
	put(line, phase);
	put(line, "\",\"name\":\"");
	put(line, name);
	put_count(line, "\",\"pid\":", track->process->pid);
	put_count(line, ",\"tid\":", track->tid);
	put_time(line, ",\"ts\":", time - perfetto->origin);
}

static void write_line(const struct perfetto *perfetto, const struct line *line)
{
	fwrite_unlocked(line->text, 1, (size_t)(line->end - line->text), perfetto->stream);
}

/* Releases `arguments`. */
static void end_line(const struct perfetto *perfetto, struct line *line, json_t *arguments)
{
	put(line, ",\"args\":");
	write_line(perfetto, line);
	json_dumpf(arguments, perfetto->stream, JSON_COMPACT);
	fputc('}', perfetto->stream);
	json_decref(arguments);
}

static void write_mark(const struct perfetto *perfetto, const struct track *track,
		       const char *phase, const char *name, int64_t time, json_t *arguments)
{
	struct line line;

	begin_line(&line, perfetto, track, phase, name, time);
	end_line(perfetto, &line, arguments);
}

static void write_stage(const struct perfetto *perfetto, const struct track *track, int64_t until)
{
	int64_t since = MAX(track->since, perfetto->origin);
	struct line line;

	if (track->stage == STAGE_NONE || track->stage == STAGE_CLOSED)
		return;
	begin_line(&line, perfetto, track, "X", stage_name(track->stage), since);
	put_time(&line, ",\"dur\":", until - since);
	end_line(perfetto, &line, json_pack("{s:s}", "conn", text_id(track->key.conn).s));
}

static void add_stage(struct perfetto *perfetto, struct process *process,
		      const struct trace_record *record)
{
	const struct event *event = &record->event;
	struct track *track = conn_track(perfetto, process, event->conn, event->direction);

	if (track->stage != event->from)
		track->since = MAX(record->time - event->duration, track->since);
	track->stage = event->from;
	write_stage(perfetto, track, record->time);
	track->stage = event->to;
	track->since = record->time;
	track->listens |= event->from == STAGE_LISTENING || event->to == STAGE_LISTENING;
	identity_learn(&track->peer, &event->peer, true);
	if (event->to == STAGE_FAILED)
		write_mark(perfetto, track, "i", failure_name(event->failure), record->time,
			   json_object());
}

static void add_path_event(struct perfetto *perfetto, struct process *process,
			   const struct trace_record *record)
{
	const struct event *event = &record->event;
	struct text name = event->kind == EVENT_PROBE_RESULT
				   ? text_format("probe %s", probe_result_name(event->path.result))
				   : text_format("path %s", path_state_name(event->to));
	json_t *arguments = path_json(&event->path);

	json_object_set_new(arguments, "peer", json_string(full_name(&event->peer).s));
	json_object_set_new(arguments, "duration_ns", json_integer(event->duration));
	write_mark(perfetto, rail_track(perfetto, process, event->path.rail), "i", name.s,
		   record->time, arguments);
}

static void add_device_event(struct perfetto *perfetto, struct process *process,
			     const struct trace_record *record)
{
	const struct event *event = &record->event;

	write_mark(perfetto, rail_track(perfetto, process, event->path.rail), "i",
		   text_format("device %s", protection_name(event->to)).s, record->time,
		   json_pack("{s:i, s:s}", "device", event->device, "from",
			     protection_name(event->from)));
}

static void add_provider_error(struct perfetto *perfetto, struct process *process,
			       const struct trace_record *record)
{
	const struct provider_report *report = &record->provider_error;

	write_mark(perfetto, rail_track(perfetto, process, report->rail), "i", "provider error",
		   record->time, provider_report_json(report));
}

static void add_wait(struct perfetto *perfetto, struct process *process,
		     const struct trace_record *record)
{
	const struct wait *wait = &record->wait;
	struct track *track = conn_track(perfetto, process, wait->conn, wait->direction);

	if (track->stage == STAGE_NONE) {
		track->stage = wait->stage;
		track->since = record->time - wait->age;
	}
	track->listens |= wait->stage == STAGE_LISTENING;
	identity_learn(&track->peer, &wait->peer, true);
	write_mark(perfetto, track, "i", text_format("stuck: %s", wait_reason_name(wait->reason)).s,
		   record->time,
		   json_pack("{s:I, s:I}", "age_ns", (json_int_t)wait->age, "connections",
			     (json_int_t)wait->connections));
}

/* Requests overlap, so each is an asynchronous slice; its steps are marks on a track. */
static void add_request(struct perfetto *perfetto, struct process *process,
			const struct trace_record *record)
{
	const struct request_event *request = &record->request;
	const struct track *track =
		request->rail[0] ? rail_track(perfetto, process, request->rail)
				 : conn_track(perfetto, process, request->conn, request->direction);
	struct line line;

	if (request->stage == REQUEST_POSTED || request->stage == REQUEST_DONE) {
		begin_line(&line, perfetto, track, request->stage == REQUEST_POSTED ? "b" : "e",
			   direction_name(request->direction), record->time);
		put_number(&line, ",\"cat\":\"request\",\"id\":\"0x", track->tid, 16, 1);
		put_number(&line, "", request->request, 16, 8);
		put(&line, "\"");
	} else {
		begin_line(&line, perfetto, track, "i", request_stage_name(request->stage),
			   record->time);
	}
	put_number(&line, ",\"args\":{\"conn\":\"0x", request->conn, 16, 1);
	put_count(&line, "\",\"request\":", request->request);
	put_count(&line, ",\"buffer\":", request->buffer);
	put_count(&line, ",\"bytes\":", request->bytes);
	put(&line, "}}");
	write_line(perfetto, &line);
}

static void begin(struct perfetto *perfetto, int64_t time)
{
	perfetto->has_begun = true;
	perfetto->origin = MAX(time / NS_PER_DAY - 1, 0) * NS_PER_DAY;
	fprintf(perfetto->stream,
		"{\"displayTimeUnit\":\"ns\",\"otherData\":{\"origin\":\"%s\"},\"traceEvents\":[\n"
		"{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":0,\"args\":{\"name\":"
		"\"railscope\"}}",
		utc_text(perfetto->origin).s);
}

void perfetto_add(void *context, const struct trace_record *record)
{
	struct perfetto *perfetto = context;
	struct process *process = process_of(perfetto, record);

	if (!perfetto->has_begun)
		begin(perfetto, record->time);
	if (record->kind == RECORD_REQUEST)
		add_request(perfetto, process, record);
	else if (record->kind == RECORD_WAIT)
		add_wait(perfetto, process, record);
	else if (record->kind == RECORD_PROVIDER_ERROR)
		add_provider_error(perfetto, process, record);
	else if (record->event.kind == EVENT_CONN_STAGE)
		add_stage(perfetto, process, record);
	else if (record->event.kind == EVENT_DEVICE_STATE)
		add_device_event(perfetto, process, record);
	else
		add_path_event(perfetto, process, record);
}

static struct text track_name(const struct track *track)
{
	if (!track->key.conn)
		return text_format("rail %s", TEXT_FIELD(track->key.rail).s);
	if (track->listens)
		return text_format("listener %s", text_id(track->key.conn).s);
	return text_format("%s %s, %s", track->key.direction == DIRECTION_SEND ? "to" : "from",
			   short_name(&track->peer).s, text_id(track->key.conn).s);
}

static void write_name(const struct perfetto *perfetto, const struct track *track, const char *what,
		       struct text name)
{
	write_mark(perfetto, track, "M", what, perfetto->origin,
		   json_pack("{s:s}", "name", name.s));
}

/* Names come last, when the most is known. */
void perfetto_finish(struct perfetto *perfetto)
{
	GHashTableIter iterator;
	struct process *process;
	struct track *track;

	g_hash_table_iter_init(&iterator, perfetto->tracks);
	while (g_hash_table_iter_next(&iterator, (void **)&track, NULL)) {
		write_stage(perfetto, track, track->process->last_seen);
		write_name(perfetto, track, "thread_name", track_name(track));
	}
	g_hash_table_iter_init(&iterator, perfetto->processes);
	while (g_hash_table_iter_next(&iterator, (void **)&process, NULL))
		write_name(perfetto, &(struct track){.process = process}, "process_name",
			   full_name(&process->id));
	if (perfetto->has_begun)
		fputs("\n]}\n", perfetto->stream);
	g_hash_table_destroy(perfetto->tracks);
	g_hash_table_destroy(perfetto->processes);
	g_free(perfetto);
}
