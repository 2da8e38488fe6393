/*
 * Streams messages from GPU memory through any plugin, for tests/production/counting.py.
 *
 *   counts PLUGIN paced|saturated GROUP MESSAGE_BYTES SLOT_BYTES MESSAGES
 *
 * One thread drives both ends, and the stand-in NIC carries out each request as it is posted. So no
 * poll is spent waiting for another process, and each run does the same work. The program prints a
 * line before and after the stream that is to be counted, and each time waits for one on stdin.
 */
#include <err.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/bench/made_up_time.h"
#include "tools/run/arena.h"
#include "tools/run/proxy.h"

enum { CONNECTIONS = 8, STEPS = 8, WARM_UP_MESSAGES = 512, TRIPS_MOST = 9 };
enum { VISIT_NS = 50, BYTES_PER_NS = 50 /* 400 Gbit/s */ };

static struct rank ranks[DIRECTION_COUNT];
static struct link links[DIRECTION_COUNT][CONNECTIONS];
static struct proxy_channel senders[CONNECTIONS], receivers[CONNECTIONS];
static struct proxy_shape shape = {.steps = STEPS};

static void require(bool ok)
{
	if (!ok)
		errx(1, "%s%s", ranks[0].error.s, ranks[1].error.s);
}

static void connect_ends(int i)
{
	struct link *in = &links[DIRECTION_RECV][i], *out = &links[DIRECTION_SEND][i];

	require(link_listen(in, &ranks[DIRECTION_RECV]));
	link_connect(out, &ranks[DIRECTION_SEND], in->handle);
	while (!in->conn || !out->conn)
		require(link_try(out) && link_try(in) && rank_wait(in->rank, "a connection"));
	senders[i].link = out;
	receivers[i] = (struct proxy_channel){in, .allowed = UINT64_MAX};
}

static void set_up(const char *plugin)
{
	static struct arena arenas[DIRECTION_COUNT];

	for (int end = 0; end < DIRECTION_COUNT; end++) {
		ranks[end].patience.limit = 60 * NS_PER_S;
		require(rank_start(&ranks[end], plugin, 0, (uint64_t)end + 1) &&
			rank_read_properties(&ranks[end]) &&
			arena_open(&arenas[end], &ranks[end], proxy_buffer_bytes(&shape), true));
	}
	shape.flushes = arena_needs_flush(arenas, ranks);
	for (int i = 0; i < CONNECTIONS; i++) {
		connect_ends(i);
		for (int end = 0; end < DIRECTION_COUNT; end++)
			require(arena_lend(&arenas[end], &links[end][i]));
	}
}

/* Railscope proves its standbys in a thread, whose requests are no message's. */
static bool is_proving(void)
{
	glob_t threads;
	bool found = false;

	if (glob("/proc/self/task/*/comm", 0, NULL, &threads))
		errx(1, "cannot list the threads");
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		FILE *file = fopen(threads.gl_pathv[i], "re");
		char name[32];

		found |= file && fgets(name, sizeof(name), file) && strstr(name, "reach");
		if (file)
			fclose(file);
	}
	globfree(&threads);
	return found;
}

/* Returns whether anything moved. */
static bool visit(struct proxy_channel *channel)
{
	uint64_t before =
		channel->posted + channel->received + channel->flushed + channel->completed;

	made_up_time_pass(VISIT_NS);
	require(proxy_visit(channel, &shape));
	if (before != channel->posted + channel->received + channel->flushed + channel->completed)
		return true;
	require(rank_wait(channel->link->rank, "a message"));
	return false;
}

static void settle(struct proxy_channel *channel)
{
	while (visit(channel))
		continue;
}

static void pass_wire_time(uint64_t messages)
{
	made_up_time_pass((int64_t)(messages * shape.size / BYTES_PER_NS));
}

/* The wire is the limit: both ends have dealt with one message before the next begins. */
static void stream_paced(uint64_t messages)
{
	for (uint64_t n = 0; n < messages; n++) {
		size_t i = n / shape.group % CONNECTIONS;

		senders[i].allowed++;
		while (senders[i].posted < senders[i].allowed && !visit(&senders[i]))
			settle(&receivers[i]);
		pass_wire_time(1);
		settle(&receivers[i]);
		settle(&senders[i]);
	}
}

/* The CPU is the limit: each end goes round its connections, and always finds work. */
static void stream_saturated(uint64_t messages)
{
	for (int i = 0; i < CONNECTIONS; i++)
		senders[i].allowed += messages / CONNECTIONS;
	for (bool busy = true; busy;) {
		busy = false;
		for (int i = 0; i < CONNECTIONS; i++) {
			uint64_t posted = senders[i].posted;

			if (senders[i].completed < senders[i].allowed)
				visit(&senders[i]);
			pass_wire_time(senders[i].posted - posted);
			busy |= senders[i].completed < senders[i].allowed;
		}
		for (int i = 0; i < CONNECTIONS; i++)
			visit(&receivers[i]);
	}
}

/* Callgrind counts only inside this function. */
__attribute__((noinline)) static void counted(void (*stream)(uint64_t), uint64_t messages)
{
	stream(messages);
}

static void let_all_finish(void)
{
	enum { ROUNDS = 4 };

	for (int i = 0; i < ROUNDS * CONNECTIONS; i++) {
		made_up_time_pass(NS_PER_MS);
		settle(&receivers[i % CONNECTIONS]);
		settle(&senders[i % CONNECTIONS]);
	}
}

/* Each proof begins in a poll, some time after the last has ended. */
static void let_proofs_finish(void)
{
	enum { QUIET_ROUNDS = 8 };

	for (int quiet = 0; quiet < QUIET_ROUNDS; quiet++) {
		let_all_finish();
		for (nap(NS_PER_MS); is_proving(); nap(NS_PER_MS)) {
			made_up_time_pass(NS_PER_MS);
			quiet = 0;
		}
	}
}

/* The ends act strictly in turn, from the sends of one group until its receive is complete. */
static int count_wire_trips(void)
{
	uint64_t received = receivers->received;
	int trips = 0;

	senders->allowed += shape.group;
	while (receivers->received == received && trips < TRIPS_MOST) {
		settle(senders);
		settle(receivers);
		trips += trips ? 2 : 1;
	}
	return trips;
}

static void report(const char *what, int value)
{
	char line[8];

	printf("%s %d\n", what, value);
	fflush(stdout);
	if (!fgets(line, sizeof(line), stdin))
		errx(1, "no answer");
}

int main(int argc, char **argv)
{
	if (argc != 7)
		errx(2, "usage: counts PLUGIN paced|saturated GROUP MESSAGE_BYTES SLOT_BYTES "
			"MESSAGES");

	void (*stream)(uint64_t) = strcmp(argv[2], "paced") == 0 ? stream_paced : stream_saturated;
	uint64_t wrong = 0;

	shape.group = (unsigned)strtoul(argv[3], NULL, 10);
	shape.size = strtoul(argv[4], NULL, 10);
	shape.slot_bytes = strtoul(argv[5], NULL, 10);
	set_up(argv[1]);
	made_up_time_begin();
	let_proofs_finish();
	stream(WARM_UP_MESSAGES);
	let_all_finish();
	report("wire_trips", count_wire_trips());
	counted(stream, strtoul(argv[6], NULL, 10));
	for (int i = 0; i < CONNECTIONS; i++)
		wrong += receivers[i].wrong;
	report("wrong", (int)wrong);
	_exit(0); /* with receives pending, and the clock still made up */
}
