#include "tests/sim/world.h"

#include <assert.h>

/*
 * The plugin remembers times from one run to the next, so the clock never goes back. Each run
 * begins on a whole period, long after the last, and so goes the same wherever it is in a series.
 */
#define RUN_PERIOD (600 * NS_PER_S)

enum { ALARMS_MAX = 1 << 16 };

struct world world;

static struct alarm *queue[ALARMS_MAX]; /* a binary heap */
static unsigned queued;
static uint64_t alarms_set;
static uint64_t dice;

void world_begin(uint64_t seed)
{
	int64_t start = (world.now / RUN_PERIOD + 2) * RUN_PERIOD;

	assert(!queued);
	world = (struct world){.seed = seed, .began = start, .now = start, .rang_at = start};
	dice = scramble(seed);
}

static bool is_sooner(const struct alarm *a, const struct alarm *b)
{
	return a->at != b->at ? a->at < b->at : a->order < b->order;
}

static void put(struct alarm *alarm, unsigned place)
{
	queue[place] = alarm;
	alarm->place = place;
}

/* Fills a hole in the heap with this alarm, and restores the order. */
static void settle(struct alarm *alarm, unsigned hole)
{
	for (; hole > 1 && is_sooner(alarm, queue[hole / 2]); hole /= 2)
		put(queue[hole / 2], hole);
	for (unsigned child; (child = 2 * hole) <= queued; hole = child) {
		child += child < queued && is_sooner(queue[child + 1], queue[child]);
		if (!is_sooner(queue[child], alarm))
			break;
		put(queue[child], hole);
	}
	put(alarm, hole);
}

void alarm_set(struct alarm *alarm, int64_t delay)
{
	assert(queued + 1 < ALARMS_MAX);
	alarm->at = world.now + MAX(delay, 0);
	alarm->order = alarms_set++;
	settle(alarm, alarm->place ? alarm->place : ++queued);
}

void alarm_hasten(struct alarm *alarm, int64_t delay)
{
	if (!alarm->place || world.now + delay < alarm->at)
		alarm_set(alarm, delay);
}

void alarm_cancel(struct alarm *alarm)
{
	if (!alarm->place)
		return;

	struct alarm *last = queue[queued--];

	if (last != alarm)
		settle(last, alarm->place);
	alarm->place = 0;
}

bool alarms_ring_next(void)
{
	if (!queued)
		return false;

	struct alarm *alarm = queue[1];

	alarm_cancel(alarm);
	world.rang_at = world.now = MAX(world.now, alarm->at);
	world.digest = scramble(world.digest + (uint64_t)(world.now - world.began)) ^ dice;
	alarm->ring(alarm);
	return true;
}

void world_pass(int64_t duration)
{
	int64_t end = world.now + duration;

	while (queued && queue[1]->at <= end)
		alarms_ring_next();
	world.rang_at = world.now = MAX(world.now, end);
}

uint64_t draw(void)
{
	return scramble(dice += UINT64_C(0x9e3779b97f4a7c15));
}

unsigned draw_below(size_t limit)
{
	return (unsigned)((draw() >> 32) * limit >> 32);
}

int64_t draw_between(int64_t least, int64_t most)
{
	return least + (int64_t)(draw() % (uint64_t)(most - least + 1));
}

int64_t draw_scale(int64_t least, int64_t most)
{
	unsigned doublings = 63U - (unsigned)__builtin_clzll((uint64_t)(most / least));
	int64_t from = least << draw_below(MAX(doublings, 1));

	return draw_between(from, 4 * from > most ? most : 2 * from);
}

bool one_in(unsigned odds)
{
	return odds && draw_below(odds) == 0;
}
