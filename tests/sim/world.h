/* Virtual time and chance. All that happens in a run follows from its seed. */
#ifndef RAILSCOPE_SIM_WORLD_H
#define RAILSCOPE_SIM_WORLD_H

#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"

extern struct world {
	uint64_t seed;
	int64_t began;
	int64_t now;
	int64_t rang_at; /* of the alarm that is being served */
	uint64_t digest; /* of all that has happened, to compare a run with its replay */
} world;

void world_begin(uint64_t seed);

/* Something that is to happen. All zero but `ring` while it is not set. */
struct alarm {
	void (*ring)(struct alarm *alarm);
	int64_t at;
	uint64_t order; /* among those of the same time */
	unsigned place; /* in the queue, from 1 */
};

void alarm_set(struct alarm *alarm, int64_t delay);
/* The same, unless it is set for sooner. */
void alarm_hasten(struct alarm *alarm, int64_t delay);
void alarm_cancel(struct alarm *alarm);
/* Moves the clock to the next alarm and rings it. Returns false if none is set. */
bool alarms_ring_next(void);

/* Rings all the alarms of the time to come, for a caller that has no alarm of its own. */
void world_pass(int64_t duration);

uint64_t draw(void);
unsigned draw_below(size_t limit);
/* Both ends are included. */
int64_t draw_between(int64_t least, int64_t most);
/* The same, but each order of magnitude is as likely as any other. `least` is above 0. */
int64_t draw_scale(int64_t least, int64_t most);
/* Never, for 0. */
bool one_in(unsigned odds);

#endif
