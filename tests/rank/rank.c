/*
 * rank PLUGIN ABI: a stand-in for one NCCL process, which tests/e2e/harness/rank.py drives.
 *
 * Each line of standard input is a JSON command and gets one line in reply, at once. Between
 * commands the rank retries its connects and accepts and advances its streams, as NCCL's threads
 * would. The plugin's log goes to standard error. At the end of input it exits without closing.
 */
#include <dlfcn.h>
#include <err.h>
#include <jansson.h>
#include <malloc.h>
#include <poll.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/profiling.h"
#include "tests/support/stream.h"

enum { COMMS_MAX = 1024, ENDS_MAX = 4096, NAP_FIRST_NS = 20000, NAP_LONGEST_NS = 2000000 };

/* A listener, or one end of a connection. */
struct end {
	enum { LISTENER, CONNECTOR, ACCEPTOR } role;
	bool closed;
	bool forgotten; /* so its place can be used again */
	bool paused;
	int device;
	void *listener;
	unsigned char handle[NCCL_HANDLE_BYTES];
	struct stream stream;
};

static struct client plugin;
static struct client comms[COMMS_MAX];
static bool finalized[COMMS_MAX];
static struct end ends[ENDS_MAX];
static int comm_count;
static int end_count;
static bool polling = true;
static struct profiled named;

__attribute__((format(printf, 5, 6))) static void
log_line(int level, unsigned long subsystems, const char *file, int line, const char *format, ...)
{
	char text[4096];
	va_list arguments;

	(void)subsystems, (void)file, (void)line;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	dprintf(STDERR_FILENO, "%s %s\n", level == NCCL_LOG_WARN ? "WARN" : "INFO", text);
}

static json_int_t number(const json_t *command, const char *key)
{
	const json_t *value = json_object_get(command, key);

	if (!json_is_integer(value))
		errx(2, "the command lacks the number '%s'", key);
	return json_integer_value(value);
}

static int below(int end, const json_t *command, const char *key)
{
	json_int_t value = number(command, key);

	if (value < 0 || value >= end)
		errx(2, "'%s' must be from 0 to %d", key, end - 1);
	return (int)value;
}

static struct client *comm_of(const json_t *command)
{
	return &comms[below(comm_count, command, "comm")];
}

static struct end *end_of(const json_t *command)
{
	return &ends[below(end_count, command, "end")];
}

static struct end *new_end(const struct client *comm, int role)
{
	struct end *end = ends;

	while (end < ends + end_count && !end->forgotten)
		end++;
	if (end == ends + ENDS_MAX)
		errx(2, "more than %d connections", ENDS_MAX);
	end_count += end == ends + end_count;
	*end = (struct end){.role = role};
	end->stream.client = comm;
	end->stream.sending = role == CONNECTOR;
	return end;
}

static bool advance(struct end *end)
{
	struct stream *stream = &end->stream;

	if (end->role == LISTENER || end->closed || end->paused || stream->result)
		return false;
	if (stream->conn)
		return stream_advance(stream);
	if (end->role == CONNECTOR)
		stream->result =
			client_connect(stream->client, end->device, end->handle, &stream->conn);
	else
		stream->result = client_accept(stream->client, end->listener, &stream->conn);
	return stream->conn;
}

static json_t *describe(const struct end *end)
{
	const struct stream *stream = &end->stream;

	return json_pack("{si sb si sI sI sI ss}", "end", (int)(end - ends), "connected",
			 !!stream->conn, "result", stream->result, "posted",
			 (json_int_t)stream->posted, "done", (json_int_t)stream->done, "bytes",
			 (json_int_t)stream->bytes, "corruption", stream->corruption);
}

static json_t *outcome(enum nccl_result result)
{
	return json_pack("{si}", "result", result);
}

static bool is_vacant(int comm)
{
	for (const struct end *end = ends; end < ends + end_count; end++) {
		if (end->stream.client == &comms[comm])
			return false;
	}
	return finalized[comm];
}

/* The client sets no traffic class, so with one this calls ABI v12 itself. */
static enum nccl_result init_client(struct client *client, uint64_t id, const json_t *traffic_class)
{
	struct nccl_config config = {.traffic_class = (int)json_integer_value(traffic_class)};
	const struct nccl_net_v12 *table = client->table;

	if (!json_is_integer(traffic_class))
		return client_init(client, id, log_line);
	if (client->abi != 12)
		errx(2, "a traffic class needs ABI v12");
	return table->init(&client->context, id, &config, log_line, NULL);
}

static json_t *do_init(const json_t *command)
{
	int comm = 0;

	while (comm < comm_count && !is_vacant(comm))
		comm++;
	if (comm == COMMS_MAX)
		errx(2, "more than %d communicators", COMMS_MAX);
	comm_count += comm == comm_count;
	comms[comm] = plugin;
	finalized[comm] = false;

	enum nccl_result result = init_client(&comms[comm], (uint64_t)number(command, "id"),
					      json_object_get(command, "traffic_class"));

	return json_pack("{si si}", "result", result, "comm", comm);
}

/* Tells the plugin a communicator's name, rank and size, as NCCL does through its profiler. */
static json_t *do_name(const json_t *command)
{
	const struct nccl_profiler_v5 *profiler = dlsym(plugin.library, "ncclProfiler_v5");
	int size = (int)number(command, "size");

	if (!profiler)
		errx(1, "the plugin has no ncclProfiler_v5");
	named.table = profiler;
	return outcome(profiler->init(&named.context, (uint64_t)number(command, "id"),
				      &named.events,
				      json_string_value(json_object_get(command, "name")), size,
				      size, (int)number(command, "rank"), log_line));
}

/* Tells of a whole all-reduce, in the communicator that was named last. */
static json_t *do_all_reduce(const json_t *command)
{
	void *collective = profiled_enter(&named, "AllReduce",
					  (uint64_t)number(command, "sequence"), 1024, NULL);

	return outcome(named.table->stop_event(profiled_start_part(&named, collective)));
}

static json_t *do_finalize(const json_t *command)
{
	struct client *comm = comm_of(command);

	for (struct end *end = ends; end < ends + end_count; end++)
		end->closed |= end->stream.client == comm;
	finalized[comm - comms] = true;
	return outcome(client_finalize(comm));
}

static json_t *do_devices(const json_t *command)
{
	json_t *devices = json_array();
	int count = 0;
	enum nccl_result result = client_devices(comm_of(command), &count);

	for (int device = 0; !result && device < count; device++) {
		struct nccl_properties_v12 properties;

		result = client_properties(comm_of(command), device, &properties);
		if (!result)
			json_array_append_new(
				devices, json_pack("{ss si si sf}", "name", properties.name,
						   "speed_mbps", properties.speed_mbps,
						   "ptr_support", properties.ptr_support,
						   "latency_us", (double)properties.latency_us));
	}
	return json_pack("{si so}", "result", result, "devices", devices);
}

static json_t *do_listen(const json_t *command)
{
	struct end *end = new_end(comm_of(command), LISTENER);
	json_t *handle = json_array();

	end->stream.result = client_listen(end->stream.client, (int)number(command, "device"),
					   end->handle, &end->listener);
	for (size_t i = 0; i < sizeof(end->handle); i++)
		json_array_append_new(handle, json_integer(end->handle[i]));

	json_t *reply = describe(end);

	json_object_set_new(reply, "handle", handle);
	return reply;
}

static json_t *do_connect(const json_t *command)
{
	struct end *end = new_end(comm_of(command), CONNECTOR);
	const json_t *handle = json_object_get(command, "handle");

	for (size_t i = 0; i < sizeof(end->handle); i++)
		end->handle[i] = (unsigned char)json_integer_value(json_array_get(handle, i));
	end->device = (int)number(command, "device");
	advance(end);
	return describe(end);
}

static json_t *do_accept(const json_t *command)
{
	const struct end *listener = end_of(command);
	struct end *end = new_end(listener->stream.client, ACCEPTOR);

	end->listener = listener->listener;
	advance(end);
	return describe(end);
}

static json_t *do_stream(const json_t *command)
{
	struct end *end = end_of(command);
	const json_t *sizes = json_object_get(command, "sizes");
	struct stream_shape shape = {
		.size_count = json_array_size(sizes),
		.room = (size_t)number(command, "room"),
		.window = (size_t)below(STREAM_WINDOW_MAX + 1, command, "window"),
		.tag = (int)number(command, "tag"),
		.on_gpu = number(command, "gpu"),
	};
	json_int_t count = number(command, "count");

	if (!end->stream.conn || end->closed)
		errx(2, "a stream needs a connection");
	if (!shape.window || !shape.size_count || shape.size_count > STREAM_SIZES_MAX)
		errx(2, "a stream needs a window, and 1 to %d sizes", STREAM_SIZES_MAX);
	for (size_t i = 0; i < shape.size_count; i++)
		shape.sizes[i] = (size_t)json_integer_value(json_array_get(sizes, i));

	stream_start(&end->stream, &shape);
	end->stream.limit = count < 0 ? UINT64_MAX : end->stream.done + (uint64_t)count;
	end->stream.after = NULL;
	if (number(command, "after") >= 0)
		end->stream.after = &ends[below(end_count, command, "after")].stream;
	advance(end);
	return describe(end);
}

static json_t *do_think(const json_t *command)
{
	struct end *end = end_of(command);

	end->stream.think_ns = number(command, "ns");
	end->stream.step_messages = (uint64_t)below(INT32_MAX, command, "every") ?: 1;
	return describe(end);
}

static json_t *do_exit(const json_t *command)
{
	exit((int)number(command, "status"));
}

/* Ends the stream at message `limit`, or where it has posted up to, if that is further. */
static json_t *do_limit(const json_t *command)
{
	struct end *end = end_of(command);
	uint64_t limit = (uint64_t)number(command, "limit");

	end->stream.limit = limit > end->stream.posted ? limit : end->stream.posted;
	return describe(end);
}

static json_t *do_status(const json_t *command)
{
	return describe(end_of(command));
}

static json_t *do_gap(const json_t *command)
{
	struct stream *stream = &end_of(command)->stream;
	json_t *reply = json_pack("{sI}", "ns", (json_int_t)stream->longest_gap_ns);

	stream->longest_gap_ns = 0;
	return reply;
}

static json_t *do_retry(const json_t *command)
{
	end_of(command)->stream.result = NCCL_OK;
	advance(end_of(command));
	return do_status(command);
}

static json_t *do_audit(const json_t *command)
{
	stream_audit(&end_of(command)->stream);
	return do_status(command);
}

static json_t *do_pause(const json_t *command)
{
	end_of(command)->paused = number(command, "paused");
	return do_status(command);
}

static json_t *do_polling(const json_t *command)
{
	polling = number(command, "on");
	return outcome(NCCL_OK);
}

static json_t *do_deregister(const json_t *command)
{
	return outcome(stream_abandon(&end_of(command)->stream));
}

static json_t *do_close(const json_t *command)
{
	struct end *end = end_of(command);
	struct stream *stream = &end->stream;

	if (end->closed)
		errx(2, "closed already");
	end->closed = true;
	if (end->role == LISTENER) {
		for (struct end *other = ends; other < ends + end_count; other++)
			other->closed |= other->listener == end->listener && !other->stream.conn;
		return outcome(client_close_listen(stream->client, end->listener));
	}

	enum nccl_result result = stream_abandon(stream);

	if (result)
		return outcome(result);
	return outcome(stream->sending ? client_close_send(stream->client, stream->conn)
				       : client_close_recv(stream->client, stream->conn));
}

static json_t *do_forget(const json_t *command)
{
	struct end *end = end_of(command);
	json_t *reply = do_audit(command);

	if (!end->closed)
		errx(2, "only an end that is closed can be forgotten");
	stream_free_buffers(&end->stream);
	*end = (struct end){.closed = true, .forgotten = true};
	return reply;
}

static json_t *do_heap(const json_t *command)
{
	struct mallinfo2 heap = mallinfo2();

	(void)command;
	return json_pack("{sI}", "bytes", (json_int_t)heap.uordblks + (json_int_t)heap.hblkhd);
}

/* The child sleeps for so many seconds, and exits. A spawned one runs no fork handler. */
static json_t *do_child(const json_t *command)
{
	unsigned seconds = (unsigned)number(command, "seconds");
	char text[16];
	pid_t child = 0;
	int status = 0;

	snprintf(text, sizeof(text), "%u", seconds);
	if (number(command, "spawned")) {
		char *arguments[] = {(char[]){"sleep"}, text, NULL};

		status = posix_spawnp(&child, *arguments, NULL, NULL, arguments, environ);
	} else if (!(child = fork())) {
		exit((int)sleep(seconds));
	}
	if (status || child < 0 || (!seconds && waitpid(child, &status, 0) < 0))
		errx(2, "cannot run a child");
	return json_pack("{si si}", "pid", child, "status", status);
}

static json_t *dispatch(const json_t *command)
{
	static const struct {
		const char *name;
		json_t *(*run)(const json_t *command);
	} commands[] = {
		{"init", do_init},
		{"name", do_name},
		{"all_reduce", do_all_reduce},
		{"finalize", do_finalize},
		{"devices", do_devices},
		{"listen", do_listen},
		{"connect", do_connect},
		{"accept", do_accept},
		{"stream", do_stream},
		{"limit", do_limit},
		{"status", do_status},
		{"retry", do_retry},
		{"audit", do_audit},
		{"pause", do_pause},
		{"polling", do_polling},
		{"close", do_close},
		{"deregister", do_deregister},
		{"forget", do_forget},
		{"heap", do_heap},
		{"child", do_child},
		{"gap", do_gap},
		{"think", do_think},
		{"exit", do_exit},
	};
	const char *name = json_string_value(json_object_get(command, "do"));

	for (size_t i = 0; name && i < sizeof(commands) / sizeof(commands[0]); i++)
		if (!strcmp(name, commands[i].name))
			return commands[i].run(command);
	errx(2, "unknown command");
}

/* The driver awaits each reply, so stdio never holds a second command that poll() would miss. */
static bool obey(void)
{
	char line[4096];

	if (!fgets(line, sizeof(line), stdin))
		return false;

	json_t *command = json_loads(line, 0, NULL);
	json_t *reply = dispatch(command);

	json_dumpf(reply, stdout, JSON_COMPACT);
	putchar('\n');
	fflush(stdout);
	json_decref(reply);
	json_decref(command);
	return true;
}

int main(int argc, char **argv)
{
	struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
	struct timespec nap = {0};
	char error[512];

	if (argc != 3)
		errx(2, "usage: rank PLUGIN ABI");
	if (!client_load(&plugin, argv[1], (int)strtol(argv[2], NULL, 10), error, sizeof(error)))
		errx(2, "%s", error);

	/* Unlike NCCL it naps when nothing moves, so that many ranks can share a core. */
	for (;;) {
		bool moved = ppoll(&input, 1, polling ? &nap : NULL, NULL) > 0;

		if (moved && !obey())
			return EXIT_SUCCESS;
		for (struct end *end = ends; polling && end < ends + end_count; end++)
			moved |= advance(end);
		nap.tv_nsec = moved ? 0 : nap.tv_nsec * 3 / 2 + NAP_FIRST_NS;
		if (nap.tv_nsec > NAP_LONGEST_NS)
			nap.tv_nsec = NAP_LONGEST_NS;
	}
}
