/* What takes the place of the NIC watcher's thread: a reading takes a fixed, virtual time. */
#include "plugin/nics/watcher.h"

#include "tests/sim/serial.h"
#include "tests/sim/world.h"

#define READING_TAKES (30 * NS_PER_MS)

static uint64_t readings_by_now(void)
{
	SERIALIZE();
	return (uint64_t)(world.now / READING_TAKES);
}

int nic_watcher_tend(void)
{
	return 0;
}

int nic_watch(const char *rail, unsigned port)
{
	(void)rail, (void)port;
	return 0;
}

void nic_unwatch(int watch)
{
	(void)watch;
}

uint64_t nic_watch_refresh(int watch)
{
	(void)watch;
	return readings_by_now() + 2;
}

struct nic_status nic_watch_status(int watch)
{
	(void)watch;
	return (struct nic_status){
		.readings = readings_by_now(),
		.recent = {.span = READING_TAKES,
			   .link = {.kind = NIC_ETHERNET, .state = NIC_UP},
			   .known = 1U << NIC_LINK_DOWNS},
	};
}
