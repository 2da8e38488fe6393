#include "tools/bench/mishap.h"

#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/options.h"
#include "tools/run/allocate.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"
#include "tools/run/flow.h"
#include "tools/run/testbed.h"

enum { MESSAGE_BYTES = 1 << 20, WINDOW = 8, MESSAGES_BEFORE_KILL = 64, RAIL_MBPS = 1000 };

/* Both ranks of a trial. Each uses the channel's end and the host of its direction's number. */
struct duo {
	const char *plugin;
	const struct testbed *testbed; /* NULL on loopback */
	const char *rails;
	enum direction direction, survivor;
	int channel[2];
	double *seconds; /* shared */
	struct rank rank;
	struct link link;
};

static void require(const struct duo *duo, bool ok)
{
	if (!ok)
		errx(EXIT_PROBLEM, "%s",
		     *duo->rank.error.s ? duo->rank.error.s : "a rank has gone");
}

static void swap(const struct duo *duo, const void *mine, void *theirs, size_t size)
{
	require(duo, channel_swap(duo->channel[duo->direction], mine, theirs, size));
}

/* The plugin's warnings are about what the trial does on purpose. */
static void ignore_warning(const char *warning)
{
	(void)warning;
}

/* Returns how long it took, from when both ranks had started the plugin until both were done. */
static int64_t join(struct duo *duo)
{
	char handle[NCCL_HANDLE_BYTES] = {0};

	close(duo->channel[!duo->direction]);
	if (duo->testbed && !testbed_enter(duo->testbed, (int)duo->direction))
		exit(EXIT_CANNOT_RUN);
	setenv("RAILSCOPE_RAILS", duo->rails, 1);
	rank_label("bench", (int)duo->direction);
	duo->rank.patience = (struct patience){60 * NS_PER_S, .naps = true};
	if (!rank_start(&duo->rank, duo->plugin, 0, 0x5ca1e))
		errx(EXIT_CANNOT_RUN, "%s", duo->rank.error.s);
	require(duo, duo->direction == DIRECTION_SEND || link_listen(&duo->link, &duo->rank));
	rank_divert_warnings(ignore_warning);
	swap(duo, duo->link.handle, handle, sizeof(handle));

	int64_t start = monotonic_now();

	if (duo->direction == DIRECTION_SEND)
		link_connect(&duo->link, &duo->rank, handle);
	require(duo, links_establish(&duo->link, 1));
	swap(duo, "", &(char){0}, 1);
	return monotonic_now() - start;
}

static int leave(struct duo *duo)
{
	link_close(&duo->link);
	rank_finish(&duo->rank);
	return EXIT_FINE;
}

static int time_connect(void *context)
{
	struct duo *duo = context;
	int64_t time = join(duo);

	if (duo->direction == DIRECTION_SEND)
		*duo->seconds = to_seconds(time);
	return leave(duo);
}

/* The survivor does the killing, and so knows the moment. */
static int stream_until_death(void *context)
{
	struct duo *duo = context;
	struct flow flow = {&duo->link, MESSAGE_BYTES, WINDOW, .count = FLOW_ENDLESS};
	pid_t victim;

	join(duo);
	swap(duo, &(pid_t){getpid()}, &victim, sizeof(victim));
	require(duo, link_allocate(&duo->link, WINDOW * flow_slot_bytes(MESSAGE_BYTES)));
	while (duo->direction != duo->survivor || flow.completed < MESSAGES_BEFORE_KILL)
		require(duo, flow_step(&flow));

	int64_t start = monotonic_now();

	kill(victim, SIGKILL);
	while (flow_step(&flow))
		continue;
	*duo->seconds = to_seconds(monotonic_now() - start);
	require(duo, strstr(duo->rank.error.s, client_result_name(NCCL_REMOTE_ERROR)));
	return leave(duo);
}

/* The other rank may be killed, so only the survivor's status counts. */
static int run_duo(struct duo *duo, int (*body)(void *))
{
	struct child children[2];

	if (!channel_pair(duo->channel))
		return EXIT_CANNOT_RUN;
	for (int i = 0; i < 2; i++) {
		duo->direction = (enum direction)i;
		child_start(&children[i], text_format("rank %d", i).s, body, duo);
	}
	close(duo->channel[0]);
	close(duo->channel[1]);

	int status = children_wait(&children[duo->survivor], 1);

	child_stop(&children[!duo->survivor], SIGKILL);
	return status;
}

/* A process of its own, because making a testbed can move it into a user namespace. */
static int run_on_testbed(void *context)
{
	static const struct speeds speeds = {4, {RAIL_MBPS, RAIL_MBPS, RAIL_MBPS, RAIL_MBPS}};
	struct testbed testbed;
	struct duo duo = *(struct duo *)context;
	struct text rails =
		text_format("%s,%s,%s,%s", testbed_rail_name(0).s, testbed_rail_name(1).s,
			    testbed_rail_name(2).s, testbed_rail_name(3).s);

	duo.testbed = &testbed;
	duo.rails = rails.s;
	if (!testbed_create(&testbed, &speeds) || !testbed_cut(&testbed, 0, FAULT_DROP))
		return EXIT_CANNOT_RUN;
	return run_duo(&duo, time_connect);
}

static int run_on_loopback(void *duo)
{
	return run_duo(duo, stream_until_death);
}

static int run_trial(struct duo duo, int (*body)(void *), double *seconds)
{
	struct child trial;

	duo.seconds = shared_alloc(sizeof(*duo.seconds));
	child_start(&trial, "trial", body, &duo);

	int status = children_wait(&trial, 1);

	*seconds = *duo.seconds;
	shared_free(duo.seconds, sizeof(*duo.seconds));
	return status;
}

int mishap_dead_rail(const char *plugin, double *seconds)
{
	return run_trial((struct duo){plugin, .survivor = DIRECTION_SEND}, run_on_testbed, seconds);
}

int mishap_killed_peer(const char *plugin, const char *rails, enum direction survivor,
		       double *seconds)
{
	return run_trial((struct duo){plugin, .rails = rails, .survivor = survivor},
			 run_on_loopback, seconds);
}
