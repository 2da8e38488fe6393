/*
 * cycles PLUGIN ABI SEED: each line of standard input asks for so many cycles, and is answered with
 * the bytes that the heap then holds. An empty batch only asks for those.
 *
 * A cycle is the life of a communicator of two ranks, in a thread of its own: dlopen, init, some of
 * the way to a connection and through its traffic, an abort as NCCL makes it, finalize and dlclose.
 */
#include <err.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/util/numbers.h"
#include "tests/support/stream.h"

/* How far a cycle gets before the last few calls, whose number the seed decides. */
enum goal { GOAL_LISTENING, GOAL_REQUESTED, GOAL_HALF_CONNECTED, GOAL_TRAFFIC, GOAL_COUNT };
enum { LAST_CALLS_MAX = 24, CALLS_UNACCEPTED = 60, MESSAGES_MAX = 6 };

struct cycle {
	struct client ranks[2];
	struct stream ends[2]; /* the sender's, and the receiver's */
	void *listener;
	unsigned char handle[NCCL_HANDLE_BYTES];
};

static const struct stream_shape shape = {{8, 70000, 4096}, 3, 70000, .window = 3};

static const char *plugin;
static int abi;
static uint64_t seed, cycles;

static unsigned draw(unsigned below)
{
	return (unsigned)(scramble(++seed) % below);
}

static void expect(enum nccl_result result, const char *call)
{
	if (result)
		errx(1, "cycle %lu: %s gave %s", cycles, call, client_result_name(result));
}

static void begin(struct cycle *cycle)
{
	char error[512];

	for (int rank = 0; rank < 2; rank++) {
		if (!client_load(&cycle->ranks[rank], plugin, abi, error, sizeof(error)))
			errx(2, "%s", error);
		expect(client_init(&cycle->ranks[rank], cycles, NULL), "init");
		cycle->ends[rank] = (struct stream){
			.client = &cycle->ranks[rank], .sending = rank == 0, .limit = UINT64_MAX};
	}
	expect(client_listen(&cycle->ranks[1], 0, cycle->handle, &cycle->listener), "listen");
}

static void close_listener(struct cycle *cycle)
{
	expect(client_close_listen(&cycle->ranks[1], cycle->listener), "closeListen");
	cycle->listener = NULL;
}

/* Makes the call that NCCL would make next for this end. */
static void step(struct cycle *cycle, struct stream *end)
{
	if (end->result)
		return;
	if (end->buffers)
		stream_advance(end);
	else if (end->conn)
		stream_start(end, &shape);
	else if (end->sending)
		end->result = client_connect(end->client, 0, cycle->handle, &end->conn);
	else
		end->result = client_accept(end->client, cycle->listener, &end->conn);
	if (!end->sending && end->conn && cycle->listener)
		close_listener(cycle);
	if (end->corruption[0])
		errx(1, "cycle %lu: %s", cycles, end->corruption);
}

static void step_both(struct cycle *cycle)
{
	step(cycle, &cycle->ends[0]);
	step(cycle, &cycle->ends[1]);
}

static void advance(struct cycle *cycle, enum goal goal)
{
	struct stream *tx = &cycle->ends[0], *rx = &cycle->ends[1];
	unsigned messages = goal == GOAL_TRAFFIC ? 1 + draw(MESSAGES_MAX) : 0;

	for (int call = 0; goal == GOAL_REQUESTED && call < CALLS_UNACCEPTED; call++) {
		step(cycle, tx);
		usleep(100);
	}
	while (goal >= GOAL_HALF_CONNECTED && !tx->result && !rx->result &&
	       (!tx->conn || rx->done < messages))
		step_both(cycle);
	for (unsigned calls = draw(LAST_CALLS_MAX) >> draw(4); calls; calls--)
		step(cycle, &cycle->ends[draw(2)]);

	/* The connect timeout may be short enough for a busy machine to reach it. */
	for (struct stream *end = tx; end <= rx; end++) {
		if (end->result != NCCL_REMOTE_ERROR || (tx->conn && rx->conn))
			expect(end->result, "a call before the abort");
	}
}

/* In set-up NCCL closes nothing, and that includes the listener. */
static void abort_rank(struct cycle *cycle, unsigned rank)
{
	struct stream *end = &cycle->ends[rank];

	if (end->conn) {
		expect(stream_abandon(end), "deregMr");
		free(end->buffers);
		expect(end->sending ? client_close_send(end->client, end->conn)
				    : client_close_recv(end->client, end->conn),
		       "close");
	}
	expect(client_finalize(&cycle->ranks[rank]), "finalize");
	client_unload(&cycle->ranks[rank]);
}

static void *run_cycle(void *unused)
{
	struct cycle cycle;
	unsigned first = draw(2);

	cycles++;
	begin(&cycle);
	advance(&cycle, (enum goal)draw(GOAL_COUNT));
	abort_rank(&cycle, first);
	abort_rank(&cycle, 1 - first);
	return unused;
}

int main(int argc, char **argv)
{
	char line[32];

	if (argc != 4)
		errx(2, "usage: cycles PLUGIN ABI SEED");
	plugin = argv[1];
	abi = (int)strtol(argv[2], NULL, 10);
	seed = scramble(strtoull(argv[3], NULL, 10));

	while (fgets(line, sizeof(line), stdin)) {
		for (long count = strtol(line, NULL, 10); count > 0; count--) {
			pthread_t thread;

			if (pthread_create(&thread, NULL, run_cycle, NULL) ||
			    pthread_join(thread, NULL))
				errx(1, "cycle %lu has no thread", cycles);
		}

		struct mallinfo2 heap = mallinfo2();

		printf("%zu\n", heap.uordblks + heap.hblkhd);
		fflush(stdout);
	}
	return EXIT_SUCCESS;
}
