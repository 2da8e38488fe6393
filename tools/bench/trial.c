#include <err.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "tools/bench/sweep.h"
#include "tools/commands.h"
#include "tools/report.h"
#include "tools/run/channel.h"
#include "tools/run/flow.h"

enum { SAMPLES_MAX = 1 << 18 };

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

size_t trial_buffer_bytes(const struct trial *trial)
{
	const struct sweep *sweep = trial->sweep;
	uint64_t largest = 0;

	for (unsigned i = 0; i < sweep->size_count; i++)
		if (sweep->sizes[i] > largest)
			largest = sweep->sizes[i];
	return flow_slot_bytes(largest) * (size_t)sweep->window;
}

/* The follower answers an order before it starts, so that its waking up is not timed. */
static void give(const struct trial *trial, struct order order)
{
	char ready;

	require_peer(channel_send(trial->channel, &order, sizeof(order)) &&
		     channel_receive(trial->channel, &ready, sizeof(ready)));
}

static void follow(const struct trial *trial, void *self)
{
	const struct driver *driver = trial->subject->driver;
	struct order order;

	do {
		require_peer(channel_receive(trial->channel, &order, sizeof(order)) &&
			     channel_send(trial->channel, "", 1));
		if (order.size > trial_buffer_bytes(trial) / (size_t)trial->sweep->window)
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
		driver->round_trip(leader->driver, order.size);

		int64_t now = monotonic_now();

		leader->samples[i % SAMPLES_MAX] = (double)(now - last);
		last = now;
	}
	return last - start;
}

/* Batches grow until one lasts long enough. Those before it are its warm-up. */
static int64_t run_long_enough(struct leader *leader, struct order *order)
{
	const struct sweep *sweep = leader->trial->sweep;
	int64_t time = run_batch(leader, *order);

	if (sweep->iterations) {
		order->count = (uint64_t)sweep->iterations;
		return run_batch(leader, *order);
	}
	do {
		double growth = fmin(fmax(1.2 * (double)sweep->time / (double)time, 1), 20);

		order->count = (uint64_t)ceil((double)order->count * growth);
		time = run_batch(leader, *order);
	} while (time < sweep->time);
	return time;
}

static struct figures measure(struct leader *leader, uint64_t size)
{
	const struct sweep *sweep = leader->trial->sweep;
	uint64_t window = (uint64_t)sweep->window;
	struct figures figures = {NAN, NAN, NAN, 0};

	leader->wrong = 0;
	run_batch(leader, (struct order){WORK_VERIFY, size, window});
	if (!sweep->skips_latency) {
		struct order order = {WORK_PING_PONG, size, 4};

		run_long_enough(leader, &order);

		size_t count = order.count < SAMPLES_MAX ? order.count : SAMPLES_MAX;

		figures.latency_ns = quantile(leader->samples, count, 0.5) / 2;
		figures.latency_p99_ns = quantile(leader->samples, count, 0.99) / 2;
	}
	if (!sweep->skips_stream) {
		struct order order = {WORK_STREAM, size, 2 * window};
		int64_t time = run_long_enough(leader, &order);

		figures.messages_per_second = (double)order.count / to_seconds(time);
	}
	figures.wrong = leader->wrong;
	return figures;
}

static void lead(const struct trial *trial, void *driver)
{
	static struct leader leader;

	leader.trial = trial;
	leader.driver = driver;
	for (unsigned i = 0; i < trial->sweep->size_count; i++)
		trial->outcome->by_size[i] = measure(&leader, trial->sweep->sizes[i]);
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
