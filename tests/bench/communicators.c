/*
 * Times what Python is too slow to time, for tests/bench/sharing.py. Each figure is one line.
 *
 * communicators PLUGIN join COUNT
 *	Two processes make COUNT communicators in turn. Prints the nanoseconds that each took from
 *	init to a connection in each direction.
 * communicators PLUGIN threads|processes BYTES MILLISECONDS
 *	Two drivers each make a communicator, and drive both ends of a connection in it, so each
 *	needs one core either way. Prints the messages per second of each.
 */
#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "nanoseconds.h"
#include "tools/client.h"

enum { WINDOW = 8, PATIENCE_S = 120 };

#define WARM_UP_NS (300 * NS_PER_MS)

#define CHECK(call) check(call, #call)

struct driver {
	uint64_t comm_id;
	int channel; /* to the other driver */
};

struct end {
	void *conn;
	char *buffers;
	void *memory;
	void *requests[WINDOW];
	uint64_t posted;
	uint64_t done;
};

static struct client plugin;
static size_t message_bytes;
static int64_t duration_ns;

static void check(enum nccl_result result, const char *call)
{
	if (result)
		errx(1, "%s: %s", call, client_result_name(result));
}

static void discard_log(int level, unsigned long subsystems, const char *file, int line,
			const char *format, ...)
{
	(void)level, (void)subsystems, (void)file, (void)line, (void)format;
}

/* It spins, since waking from a sleep would take longer than what is measured. */
static void swap(int channel, void *data, size_t size)
{
	ssize_t received;

	if (send(channel, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		err(1, "the other driver has gone");
	while ((received = recv(channel, data, size, MSG_DONTWAIT)) < 0)
		sched_yield();
	if (received != (ssize_t)size)
		errx(1, "the other driver has gone");
}

static void meet(int channel)
{
	swap(channel, &(char){0}, 1);
}

/* Connects to the other driver and accepts from it; with no channel, to and from itself. */
static void establish(const struct client *comm, int channel, struct end *tx, struct end *rx)
{
	char handle[NCCL_HANDLE_BYTES];
	void *listener;

	CHECK(client_listen(comm, 0, handle, &listener));
	if (channel >= 0)
		swap(channel, handle, sizeof(handle));
	while (!tx->conn || !rx->conn) {
		if (!tx->conn)
			CHECK(client_connect(comm, 0, handle, &tx->conn));
		if (!rx->conn)
			CHECK(client_accept(comm, listener, &rx->conn));
		sched_yield();
	}
	CHECK(client_close_listen(comm, listener));
}

static void join(const struct driver *driver, long count, bool prints)
{
	for (long id = 1; id <= count; id++) {
		struct client comm = plugin;
		struct end tx = {0}, rx = {0};

		meet(driver->channel);

		int64_t start = clock_ns(CLOCK_MONOTONIC);

		CHECK(client_init(&comm, (uint64_t)id, discard_log));
		establish(&comm, driver->channel, &tx, &rx);
		if (prints)
			printf("%lld\n", (long long)(clock_ns(CLOCK_MONOTONIC) - start));
	}
	meet(driver->channel);
}

static void advance(const struct client *comm, struct end *end, bool sends)
{
	int done = 1, tag = 0, size;

	while (end->posted < end->done + WINDOW) {
		void *buffer = end->buffers + end->posted % WINDOW * message_bytes;
		void **request = &end->requests[end->posted % WINDOW];

		*request = NULL;
		if (sends)
			CHECK(client_isend(comm, end->conn, buffer, message_bytes, tag, end->memory,
					   request));
		else
			CHECK(client_irecv(comm, end->conn, 1, &buffer, &message_bytes, &tag,
					   &end->memory, request));
		if (!*request)
			break;
		end->posted++;
	}
	while (done && end->done < end->posted) {
		CHECK(client_test(comm, end->requests[end->done % WINDOW], &done, &size));
		end->done += !!done;
	}
}

static double stream_for(const struct client *comm, struct end *tx, struct end *rx, int64_t ns)
{
	int64_t start = clock_ns(CLOCK_MONOTONIC), elapsed;
	uint64_t before = rx->done;

	do {
		advance(comm, rx, false);
		advance(comm, tx, true);
		elapsed = clock_ns(CLOCK_MONOTONIC) - start;
	} while (elapsed < ns);
	return (double)(rx->done - before) * 1e9 / (double)elapsed;
}

static void allocate_buffers(const struct client *comm, struct end *end)
{
	end->buffers = malloc(WINDOW * message_bytes);
	if (!end->buffers)
		err(1, "buffers");
	memset(end->buffers, 1, WINDOW * message_bytes);
	CHECK(client_register(comm, end->conn, end->buffers, WINDOW * message_bytes,
			      NCCL_MEMORY_HOST, &end->memory));
}

static void free_buffers(const struct client *comm, struct end *end)
{
	CHECK(client_deregister(comm, end->conn, end->memory));
	free(end->buffers);
}

static void *drive(void *context)
{
	struct driver *driver = context;
	struct client comm = plugin;
	struct end tx = {0}, rx = {0};

	CHECK(client_init(&comm, driver->comm_id, discard_log));
	establish(&comm, -1, &tx, &rx);
	allocate_buffers(&comm, &tx);
	allocate_buffers(&comm, &rx);
	meet(driver->channel);
	stream_for(&comm, &tx, &rx, WARM_UP_NS);
	printf("%.1f\n", stream_for(&comm, &tx, &rx, duration_ns));
	meet(driver->channel);
	free_buffers(&comm, &tx);
	free_buffers(&comm, &rx);
	return NULL;
}

static void load(const char *path)
{
	char error[512];

	alarm(PATIENCE_S + (unsigned)(duration_ns / NS_PER_S));
	if (!client_load(&plugin, path, 0, error, sizeof(error)))
		errx(2, "%s", error);
}

static int run_threads(const char *path, struct driver *drivers)
{
	pthread_t thread;

	load(path);
	if (pthread_create(&thread, NULL, drive, &drivers[1]))
		errx(1, "cannot start a thread");
	drive(&drivers[0]);
	return pthread_join(thread, NULL);
}

/* With `comms` they join so many communicators, and otherwise they stream. */
static int run_processes(const char *path, struct driver *drivers, long comms)
{
	pid_t child = fork();
	int status = 0;

	if (child < 0)
		err(1, "fork");
	close(drivers[!!child].channel);
	load(path);
	if (comms)
		join(&drivers[!child], comms, child);
	else
		drive(&drivers[!child]);
	return child && (waitpid(child, &status, 0) < 0 || status);
}

static long positive(const char *text)
{
	long value = strtol(text, NULL, 10);

	if (value <= 0)
		errx(2, "'%s' is not a positive number", text);
	return value;
}

int main(int argc, char **argv)
{
	int channel[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, channel))
		err(1, "socketpair");

	struct driver drivers[] = {{1, channel[0]}, {2, channel[1]}};

	if (argc == 4 && !strcmp(argv[2], "join"))
		return run_processes(argv[1], drivers, positive(argv[3]));
	if (argc != 5 || (strcmp(argv[2], "threads") != 0 && strcmp(argv[2], "processes") != 0))
		errx(2, "usage: communicators PLUGIN {join COUNT | threads|processes BYTES MS}");
	message_bytes = (size_t)positive(argv[3]);
	duration_ns = positive(argv[4]) * NS_PER_MS;
	if (!strcmp(argv[2], "threads"))
		return run_threads(argv[1], drivers);
	return run_processes(argv[1], drivers, 0);
}
