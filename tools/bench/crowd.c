/* One trial of `railscope bench scale`. The client listens and receives; its servers connect. */
#include <err.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/options.h"
#include "tools/bench/scale.h"
#include "tools/report.h"
#include "tools/run/allocate.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"
#include "tools/run/proxy.h"

enum { TESTS_PER_BATCH = 100, BATCHES = 1001, PATTERN_TOTAL_STEPS = 1024 };

struct party {
	const struct crowd *crowd;
	enum crowd_work work;
	struct crowd_figures *figures;
	int (*channels)[2]; /* by server: the client's end, and its own */
	int number;	    /* 0 for the client */
	struct rank rank;
	struct link *links;
	size_t link_count;
};

static void require(const struct party *party, bool ok)
{
	if (!ok)
		errx(EXIT_PROBLEM, "%s",
		     *party->rank.error.s ? party->rank.error.s : "a rank has gone");
}

static void join(struct party *party, int peers)
{
	party->link_count = (size_t)peers * (size_t)party->crowd->connections;
	party->links = must_allocate(party->link_count, sizeof(struct link));
	party->rank.patience = (struct patience){60 * NS_PER_S, .naps = party->work == WORK_IDLE};
	setenv("RAILSCOPE_RAILS", party->crowd->rails, 1);
	rank_label("bench", party->number);
	if (!rank_start(&party->rank, party->crowd->plugin, 0, 0x5ca1e))
		errx(EXIT_CANNOT_RUN, "%s", party->rank.error.s);
}

static int leave(struct party *party)
{
	for (size_t i = 0; i < party->link_count; i++)
		link_close(&party->links[i]);
	free(party->links);
	rank_finish(&party->rank);
	return EXIT_FINE;
}

static void meet(const struct party *party, int channel)
{
	require(party, channel_swap(channel, "", &(char){0}, 1));
}

/* A plugin with smaller groups takes more steps for the same messages. */
static void run_steps(struct party *party, struct proxy_channel *channels,
		      const struct proxy_shape *shape, uint64_t steps)
{
	for (size_t i = 0; i < party->link_count; i++)
		proxy_allow(&channels[i], shape, steps * PROXY_GROUP_MAX / shape->group);
	require(party, proxy_run(channels, party->link_count, shape));
}

/* Returns the rate of the second of two runs. */
static double run_pattern(struct party *party)
{
	uint64_t steps = PATTERN_TOTAL_STEPS / (uint64_t)party->crowd->connections + PATTERN_STEPS;
	struct proxy_channel *channels = must_allocate(party->link_count, sizeof(*channels));
	struct proxy_shape shape = {PATTERN_BYTES, PATTERN_BYTES, PATTERN_STEPS,
				    .group = PROXY_GROUP_MAX};

	require(party, rank_read_properties(&party->rank));
	while (shape.group > 1 && (int)shape.group > party->rank.properties.max_recvs)
		shape.group /= 2;
	for (size_t i = 0; i < party->link_count; i++) {
		channels[i].link = &party->links[i];
		require(party, link_allocate(&party->links[i], proxy_buffer_bytes(&shape)));
	}
	run_steps(party, channels, &shape, PATTERN_STEPS);

	int64_t start = monotonic_now();

	run_steps(party, channels, &shape, steps);
	free(channels);
	return (double)(party->link_count * steps * PROXY_GROUP_MAX) /
	       to_seconds(monotonic_now() - start);
}

/* It has all the handles before it starts, so that only connect and accept are timed. */
static int serve(void *context)
{
	struct party *party = context;
	int channel = party->channels[party->number - 1][1];
	char handle[NCCL_HANDLE_BYTES];

	join(party, 1);
	for (size_t i = 0; i < party->link_count; i++) {
		require(party, channel_receive(channel, handle, sizeof(handle)));
		link_connect(&party->links[i], &party->rank, handle);
	}
	for (size_t i = 0; i < party->link_count; i++)
		require(party, links_establish(&party->links[i], 1));
	if (party->work == WORK_PATTERN)
		run_pattern(party);
	meet(party, channel);
	return leave(party);
}

/* One peer after another, because all of them share this host's CPUs. */
static void accept_from(struct party *party, int peer)
{
	size_t count = (size_t)party->crowd->connections;
	struct link *links = party->links + (size_t)peer * count;
	double *times = must_allocate(count, sizeof(*times));

	for (size_t i = 0; i < count; i++)
		require(party, link_listen(&links[i], &party->rank) &&
				       channel_send(party->channels[peer][0], links[i].handle,
						    NCCL_HANDLE_BYTES));
	for (size_t i = 0; i < count; i++) {
		int64_t start = monotonic_now();

		require(party, links_establish(&links[i], 1));
		times[i] = (double)(monotonic_now() - start);
	}
	party->figures->further_connection_ns = quantile(times + 1, count - 1, 0.5);
	free(times);
}

/* The receive is never answered, and ends with its connection. */
static double time_empty_test(struct party *party)
{
	static double batches[BATCHES];
	struct link *link = party->links;
	void *request;
	size_t size;

	require(party, link_allocate(link, PATTERN_BYTES) &&
			       link_post_now(link, 0, PATTERN_BYTES, &request));
	for (int batch = 0; batch < BATCHES; batch++) {
		int64_t start = monotonic_now();

		for (int i = 0; i < TESTS_PER_BATCH; i++)
			require(party, link_test(link, &request, &size) && request);
		batches[batch] = (double)(monotonic_now() - start) / TESTS_PER_BATCH;
	}
	return quantile(batches, BATCHES, 0.5);
}

/* This thread sleeps, so all that the process uses meanwhile is the plugin's. */
static double idle_cpu_share(int64_t time)
{
	nap(time / 2); /* for the last paths to be probed */

	int64_t start = monotonic_now();
	int64_t used = clock_ns(CLOCK_PROCESS_CPUTIME_ID);

	nap(time);
	return (double)(clock_ns(CLOCK_PROCESS_CPUTIME_ID) - used) /
	       (double)(monotonic_now() - start);
}

static int measure(void *context)
{
	struct party *party = context;

	join(party, party->crowd->peers);
	for (int peer = 0; peer < party->crowd->peers; peer++)
		accept_from(party, peer);
	if (party->work == WORK_EMPTY_TEST)
		party->figures->empty_test_ns = time_empty_test(party);
	else if (party->work == WORK_IDLE)
		party->figures->idle_cpu_share = idle_cpu_share(party->crowd->time);
	else if (party->work == WORK_PATTERN)
		party->figures->pattern_messages_per_second = run_pattern(party);
	for (int peer = 0; peer < party->crowd->peers; peer++)
		meet(party, party->channels[peer][0]);
	return leave(party);
}

int crowd_run(const struct crowd *crowd, enum crowd_work work, struct crowd_figures *figures)
{
	size_t peers = (size_t)crowd->peers;
	struct child *children = must_allocate(peers + 1, sizeof(*children));
	struct party party = {crowd, work, figures,
			      .channels = must_allocate(peers, sizeof(int[2]))};
	int status = EXIT_CANNOT_RUN;
	size_t made = 0;

	while (made < peers && channel_pair(party.channels[made]))
		made++;
	for (; made == peers && party.number <= crowd->peers; party.number++)
		child_start(&children[party.number], text_format("rank %d", party.number).s,
			    party.number ? serve : measure, &party);
	if (made == peers)
		status = children_wait(children, peers + 1);
	while (made--) {
		close(party.channels[made][0]);
		close(party.channels[made][1]);
	}
	free(party.channels);
	free(children);
	return status;
}
