/*
 * Plays a large job into the real tracepoint provider, for traces of a chosen size:
 *
 *   trace-writer PROVIDER RANKS CONNECTIONS EVENTS
 *
 * The ranks form a ring, with eight to a host. They connect, move messages until about EVENTS
 * events are written, and then all wait for the rank in the middle, which sends nothing.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/text.h"
#include "plugin/util/parse.h"
#include "tracer.h"

#define QUOTE(name)   #name
#define NAME_OF(name) QUOTE(name)

enum { COMM = 0xc0ffee, MESSAGE_BYTES = 1 << 20, RANKS_PER_HOST = 8, MESSAGES_PER_PROBE = 100 };

static const struct tracer *tracer;
static struct trace_source *sources;
static int ranks;
static int written;

static const struct trace_source *source_at(int conn, uint8_t direction)
{
	return &sources[(conn + (direction == DIRECTION_RECV)) % ranks];
}

static uint64_t id_of(int conn)
{
	return UINT64_C(0x9e3779b97f4a7c15) * (uint64_t)(conn + 1);
}

static void write_event(int conn, struct event event)
{
	event.comm = COMM;
	event.conn = id_of(conn);
	event.peer = source_at(conn, !event.direction)->self;
	event.duration = 20 * NS_PER_US;
	tracer->event(source_at(conn, event.direction), &event);
	written++;
}

static void pass_stages(int conn, uint8_t direction, uint8_t from, uint8_t first, uint8_t last)
{
	for (uint8_t to = first; to <= last; from = to++)
		write_event(conn, (struct event){.kind = EVENT_CONN_STAGE,
						 .direction = direction,
						 .from = from,
						 .to = to});
}

static void connect_ends(int conn)
{
	pass_stages(conn, DIRECTION_SEND, STAGE_NONE, STAGE_CREATE, STAGE_CONN_RESP_PENDING);
	pass_stages(conn, DIRECTION_RECV, STAGE_NONE, STAGE_RECV_CONN, STAGE_CONNECTED);
	pass_stages(conn, DIRECTION_SEND, STAGE_CONN_RESP_PENDING, STAGE_CONNECTED,
		    STAGE_CONNECTED);
}

static void probe(int conn)
{
	write_event(conn,
		    (struct event){.kind = EVENT_PROBE_RESULT,
				   .path = {"eth0", "eth0", .state = PATH_UP, .result = PROBE_OK},
				   .attempt = 1});
}

static void move_message(int conn, uint32_t number)
{
	static const struct request_event steps[] = {
		{.direction = DIRECTION_RECV, .stage = REQUEST_POSTED, .rail = ""},
		{.direction = DIRECTION_RECV, .stage = REQUEST_ADVERTISED, .rail = ""},
		{.direction = DIRECTION_SEND, .stage = REQUEST_POSTED, .rail = ""},
		{.direction = DIRECTION_SEND, .stage = REQUEST_STRIPE_SENT, .rail = "eth0"},
		{.direction = DIRECTION_RECV, .stage = REQUEST_STRIPE_LANDED, .rail = "eth0"},
		{.direction = DIRECTION_RECV, .stage = REQUEST_DONE, .rail = ""},
		{.direction = DIRECTION_SEND, .stage = REQUEST_DONE, .rail = ""},
	};

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++, written++) {
		struct request_event step = steps[i];

		step.comm = COMM;
		step.conn = id_of(conn);
		step.bytes = MESSAGE_BYTES;
		step.request = step.buffer = number;
		tracer->request(source_at(conn, step.direction), &step);
	}
}

static void hang(void)
{
	for (int conn = 0; conn < ranks; conn++) {
		const struct trace_source *waiter = source_at(conn, DIRECTION_RECV);

		probe(conn);
		if (waiter->self.rank != ranks / 2)
			tracer->waiting(waiter,
					&(struct wait){
						.comm = COMM,
						.conn = id_of(conn),
						.peer = source_at(conn, DIRECTION_SEND)->self,
						.age = 60 * NS_PER_S,
						.connections = 1,
						.direction = DIRECTION_RECV,
						.stage = STAGE_CONNECTED,
						.reason = WAIT_PEER_NOT_SENDING,
					});
	}
}

static void name_ranks(void)
{
	sources = calloc((size_t)ranks, sizeof(*sources));
	if (!sources)
		err(1, "calloc");
	for (int rank = 0; rank < ranks; rank++) {
		sources[rank] = (struct trace_source){
			{.process = id_of(-2 - rank), .rank = rank, .pid = 1000 + (uint32_t)rank},
			"bench"};
		snprintf(sources[rank].self.host, HOST_NAME_BYTES, "node%d", rank / RANKS_PER_HOST);
	}
}

int main(int argc, char **argv)
{
	int connections;
	int events;

	if (argc != 5 || !integer_parse(argv[2], 2, 1 << 20, &ranks) ||
	    !integer_parse(argv[3], ranks, 1 << 24, &connections) ||
	    !integer_parse(argv[4], 0, 1 << 30, &events))
		errx(2, "usage: trace-writer PROVIDER RANKS CONNECTIONS EVENTS");

	void *provider = dlopen(argv[1], RTLD_NOW);

	tracer = provider ? dlsym(provider, NAME_OF(TRACER_SYMBOL)) : NULL;
	if (!tracer)
		errx(1, "%s", dlerror());
	name_ranks();
	for (int conn = 0; conn < connections; conn++)
		connect_ends(conn);
	for (int message = 0; written < events; message++) {
		move_message(message % connections, (uint32_t)(message / connections));
		if (message % MESSAGES_PER_PROBE == 0)
			probe(message % connections);
	}
	hang();
	return 0;
}
