#include <err.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "common/options.h"
#include "tools/bench/sweep.h"
#include "tools/bench/turns.h"
#include "tools/report.h"
#include "tools/run/channel.h"
#include "tools/run/rank.h"

#define TURN_TIME (5 * NS_PER_MS)

enum { SAMPLES_MAX = 1 << 18 };
/* A turn holds at least two windows, which at about this speed may take longer than TURN_TIME. */
enum { BYTES_PER_NS = 4 };

enum work { WORK_NONE, WORK_PING_PONG, WORK_STREAM, WORK_VERIFY };

/* What the leader asks of the follower. Its peer may be another host, so it has no padding. */
struct order {
	uint64_t work;
	uint64_t size;
	uint64_t count;
};

struct leader {
	const struct trial *trial;
	void *driver;
	uint64_t wrong;
	double samples[SAMPLES_MAX]; /* the latest batch's round trips */
};

static void require_peer(bool there)
{
	if (!there)
		errx(EXIT_PROBLEM, "the other rank has gone");
}

void trial_swap(const struct trial *trial, const void *mine, void *theirs, size_t size)
{
	require_peer(channel_swap(trial->channel, mine, theirs, size));
}

/* The follower answers an order before it starts, so that its waking up is not timed. */
static void give(const struct trial *trial, struct order order)
{
	char ready;

	require_peer(channel_send(trial->channel, &order, sizeof(order)) &&
		     channel_receive(trial->channel, &ready, sizeof(ready)));
}

static bool fits(const struct trial *trial, size_t size)
{
	struct layout layout = trial_layout(trial, size);

	return layout.slots * layout.slot_bytes <= trial_buffer_bytes(trial);
}

static void follow(const struct trial *trial, void *self)
{
	const struct driver *driver = trial->subject->driver;
	struct order order;

	do {
		require_peer(channel_receive(trial->channel, &order, sizeof(order)) &&
			     channel_send(trial->channel, "", 1));
		if (order.size > trial_window_bytes(trial) / (size_t)trial->sweep->window ||
		    (order.work != WORK_NONE && !fits(trial, order.size)))
			errx(EXIT_CANNOT_RUN, "the other rank was started with other options");
		if (order.work == WORK_PING_PONG)
			driver->echo(self, order.size, order.count);
		else if (order.work != WORK_NONE)
			driver->stream(self, order.size, order.count, order.work == WORK_VERIFY);
	} while (order.work != WORK_NONE);
}

/* Returns the time that the batch took. */
static int64_t run_batch(struct leader *leader, struct order order)
{
	const struct driver *driver = leader->trial->subject->driver;

	give(leader->trial, order);

	int64_t start = monotonic_now();
	int64_t last = start;

	if (order.work != WORK_PING_PONG) {
		leader->wrong += driver->stream(leader->driver, order.size, order.count,
						order.work == WORK_VERIFY);
		return monotonic_now() - start;
	}
	for (uint64_t i = 0; i < order.count; i++) {
		driver->round_trip(leader->driver, order.size, order.count - i);

		int64_t now = monotonic_now();

		leader->samples[i % SAMPLES_MAX] = (double)(now - last);
		last = now;
	}
	return last - start;
}

/* Each connection of a stream takes the same number of whole groups. */
static void set_count(const struct trial *trial, struct order *order, uint64_t count)
{
	struct layout layout = trial_layout(trial, order->size);
	uint64_t unit = order->work == WORK_STREAM ? layout.connections * layout.group : 1;

	order->count = roundup(count, unit);
}

/* Batches grow until one lasts long enough. Those before it are its warm-up. */
static int64_t run_long_enough(struct leader *leader, struct order *order, int64_t enough)
{
	const struct sweep *sweep = leader->trial->sweep;
	int64_t time = run_batch(leader, *order);

	if (sweep->iterations) {
		set_count(leader->trial, order, (uint64_t)sweep->iterations);
		return run_batch(leader, *order);
	}
	do {
		double growth = fmin(fmax(1.2 * (double)enough / (double)time, 1), 20);

		set_count(leader->trial, order, (uint64_t)ceil((double)order->count * growth));
		time = run_batch(leader, *order);
	} while (time < enough);
	return time;
}

/* It must not depend on the subject. */
static unsigned count_turns(const struct trial *trial, uint64_t size)
{
	const struct sweep *sweep = trial->sweep;
	int64_t in_flight = trial_layout(trial, size).slots * (int64_t)size;
	int64_t shortest = MAX(TURN_TIME, 2 * in_flight / BYTES_PER_NS);

	if (trial->turns < 0 || sweep->iterations)
		return 1;
	return (unsigned)MIN(MAX(sweep->time / shortest, 1), TURNS_MAX);
}

static void take_turns(struct leader *leader, struct order order, struct figures *figures)
{
	const struct trial *trial = leader->trial;

	for (unsigned turn = 0; turn < figures->turns; turn++) {
		turn_await(trial->turns);

		int64_t time =
			turn ? run_batch(leader, order)
			     : run_long_enough(leader, &order, trial->sweep->time / figures->turns);
		size_t samples = MIN(order.count, SAMPLES_MAX);

		if (order.work == WORK_STREAM) {
			figures->by_turn[READING_MESSAGES_PER_SECOND][turn] =
				(double)order.count / to_seconds(time);
			continue;
		}
		figures->by_turn[READING_LATENCY_NS][turn] =
			quantile(leader->samples, samples, 0.5) / 2;
		figures->by_turn[READING_LATENCY_P99_NS][turn] =
			quantile(leader->samples, samples, 0.99) / 2;
	}
}

static void measure(struct leader *leader, uint64_t size, struct figures *figures)
{
	const struct trial *trial = leader->trial;
	uint64_t slots = trial_layout(trial, size).slots;

	figures->turns = count_turns(trial, size);
	for (int reading = 0; reading < READING_COUNT; reading++)
		for (unsigned turn = 0; turn < figures->turns; turn++)
			figures->by_turn[reading][turn] = NAN;
	leader->wrong = 0;
	turn_await(trial->turns);
	run_batch(leader, (struct order){WORK_VERIFY, size, slots});
	if (!trial->sweep->skips_latency)
		take_turns(leader, (struct order){WORK_PING_PONG, size, 4}, figures);
	if (!trial->sweep->skips_stream)
		take_turns(leader, (struct order){WORK_STREAM, size, 2 * slots}, figures);
	figures->wrong = leader->wrong;
}

static void lead(const struct trial *trial, void *driver)
{
	static struct leader leader;

	leader.trial = trial;
	leader.driver = driver;
	for (unsigned i = 0; i < trial->sweep->size_count; i++)
		measure(&leader, trial->sweep->sizes[i], &trial->outcome->by_size[i]);
	turns_leave(trial->turns);
	give(trial, (struct order){.work = WORK_NONE});
}

static void pin(int cpu)
{
	cpu_set_t set;

	if (cpu < 0)
		return;
	CPU_ZERO(&set);
	CPU_SET((size_t)cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(EXIT_CANNOT_RUN, "cannot run on CPU %d; pick others with --cpus", cpu);
}

int trial_run(void *context)
{
	const struct trial *trial = context;
	const struct subject *subject = trial->subject;
	struct text description;

	pin(trial->sweep->cpus[!trial->leads]);
	rank_label("bench", !trial->leads);
	if (!trial->sweep->eager)
		setenv("RAILSCOPE_EAGER", "off", 1);
	if (subject->setting) {
		size_t length = strcspn(subject->setting, "=");

		setenv(text_safe(subject->setting, length).s, subject->setting + length + 1, 1);
	}

	void *driver = subject->driver->open(trial, &description);

	if (trial->leads) {
		trial->outcome->description = description;
		lead(trial, driver);
	} else {
		follow(trial, driver);
	}
	subject->driver->close(driver);
	return EXIT_FINE;
}
