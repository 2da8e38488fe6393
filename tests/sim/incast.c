#include "tests/sim/incast.h"

#include <inttypes.h>

#include "tests/sim/audit.h"
#include "tests/sim/caller/plain.h"
#include "tests/sim/network.h"
#include "tests/sim/run.h"

#define POLL_INTERVAL	NS_PER_MS
#define WARM_UP		NS_PER_S
#define SWAMPED_FOR	(14 * NS_PER_S)
#define LOCKOUT_LONGEST (10 * NS_PER_S)
#define DRAINS_WITHIN	(30 * NS_PER_S)

enum { RECEIVER = 0, SENDERS = HOSTS_MAX - 1 };
/* Slow rails keep the queues deep with few bytes to copy. */
enum { MBPS_LEAST = 20, MBPS_MOST = 80, MESSAGE_BYTES = 128 * KIB, WINDOW = 4 };

static struct plain_end senders[SENDERS], receivers[SENDERS];

static bool poll_once(void)
{
	bool busy = false;

	for (unsigned i = 0; i < SENDERS; i++) {
		busy |= plain_step(&senders[i]);
		busy |= plain_step(&receivers[i]);
		require(!senders[i].error && !receivers[i].error, INVARIANT_ERROR,
			"the connection from h%u got an error", senders[i].host);
	}
	world_pass(POLL_INTERVAL);
	return busy;
}

static void poll_for(int64_t time)
{
	for (int64_t began = world.now; world.now - began < time;)
		poll_once();
}

static void open_end(struct plain_end *end, unsigned host, unsigned number)
{
	*end = (struct plain_end){hosts[host].ranks[0].context, host, .sends = host != RECEIVER,
				  .limit = UINT32_MAX};
	for (unsigned n = 0; n < WINDOW; n++)
		plain_add_buffer(end, (struct buffer){.capacity = MESSAGE_BYTES,
						      .size = MESSAGE_BYTES,
						      .message = number * WINDOW + n});
}

static void connect_all(void)
{
	program_set_needed_variables(false);
	for (unsigned host = 0; host < scenario.hosts; host++)
		require(!program_init(&hosts[host].ranks[0].context, 0), INVARIANT_ERROR,
			"init failed");
	for (unsigned i = 0; i < SENDERS; i++) {
		open_end(&senders[i], 1 + i, i);
		open_end(&receivers[i], RECEIVER, i);
		plain_listen(&receivers[i], &senders[i]);
	}
}

static void narrow_receiver(void)
{
	int64_t mbps = draw_scale(MBPS_LEAST, MBPS_MOST);
	int64_t depth = draw_scale(2 * NS_PER_MS, 100 * NS_PER_MS);

	tell("the receiver's rails run at %" PRId64 " Mbit/s, behind queues of %.3f s", mbps,
	     to_seconds(depth));
	for (unsigned rail = 0; rail < network.rails[RECEIVER]; rail++) {
		network.adapters[RECEIVER][rail].mbps = mbps;
		network.adapters[RECEIVER][rail].queue_depth = depth;
	}
}

static void lock_one_out(void)
{
	struct adapter *adapter = &network.adapters[1 + draw_below(SENDERS)][draw_below(2)];
	int64_t lasts = draw_between(NS_PER_S, LOCKOUT_LONGEST);

	tell("%s is locked out for %.3f s", adapter->name, to_seconds(lasts));
	adapter->locked_out_until = world.now + lasts;
}

static void drain(void)
{
	for (unsigned i = 0; i < SENDERS; i++)
		senders[i].limit = receivers[i].limit = MAX(senders[i].posted, receivers[i].posted);
	for (int64_t began = world.now; poll_once();)
		require(world.now - began < DRAINS_WITHIN, INVARIANT_PROGRESS,
			"the incast does not drain");
}

static void close_all(void)
{
	for (unsigned i = 0; i < SENDERS; i++) {
		plain_close(&senders[i]);
		plain_close(&receivers[i]);
	}
	for (struct host *host = hosts; host < hosts + scenario.hosts; host++) {
		PLUGIN.finalize(host->ranks[0].context);
		host->ranks[0].finalized = true;
	}
}

void incast_run(uint64_t seed)
{
	run_begin(seed, FORM_INCAST);
	narrow_receiver();
	connect_all();
	poll_for(WARM_UP);
	lock_one_out();
	poll_for(SWAMPED_FOR);
	drain();
	audit_blame();
	close_all();
	run_end();
}
