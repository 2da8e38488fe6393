#include "plugin/util/random.h"

#include <sys/random.h>
#include <unistd.h>

#include "plugin/util/clock.h"
#include "plugin/util/numbers.h"

uint64_t random_id(void)
{
	uint64_t id = 0;

	/* A sandbox may forbid getrandom. Ids are then merely distinct. */
	if (getrandom(&id, sizeof(id), GRND_NONBLOCK) != sizeof(id))
		id = scramble((uint64_t)clock_wall()) ^ scramble((uint64_t)gettid());
	return id ? id : 1;
}
