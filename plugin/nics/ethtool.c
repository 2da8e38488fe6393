#include "plugin/nics/ethtool.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "plugin/util/numbers.h"

/* A NIC with hundreds of queues has some thousands. */
enum { STATISTICS_MOST = 65536 };

struct driver {
	int socket;
	struct ifreq request;
};

/*
 * The kernel writes as many entries as the driver has by then, whatever room it was told of. With
 * a page behind them that cannot be written, a list that has grown only makes the call fail.
 */
struct guarded {
	void *memory; /* NULL without memory */
	size_t size;
};

static struct guarded guarded_map(size_t bytes)
{
	size_t page = (size_t)getpagesize(), room = roundup(bytes, page);
	void *memory = mmap(NULL, room + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		return (struct guarded){0};
	if (!mprotect(memory, room, PROT_READ | PROT_WRITE))
		return (struct guarded){memory, room + page};
	munmap(memory, room + page);
	return (struct guarded){0};
}

static void guarded_unmap(struct guarded guarded)
{
	if (guarded.memory)
		munmap(guarded.memory, guarded.size);
}

static bool ask(struct driver *driver, void *command)
{
	driver->request.ifr_data = command;
	return ioctl(driver->socket, SIOCETHTOOL, &driver->request) == 0;
}

static uint32_t count_statistics(struct driver *driver)
{
	struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};

	return ask(driver, &info) && info.n_stats <= STATISTICS_MOST ? info.n_stats : 0;
}

static void take_statistic(const char *name, uint64_t value, struct source_values *values)
{
	for (unsigned i = 0; i < nic_source_count; i++) {
		if (nic_sources[i].home == HOME_ETHTOOL &&
		    !strncmp(nic_sources[i].name, name, ETH_GSTRING_LEN))
			source_set(values, i, value);
	}
}

static void fetch(struct driver *driver, uint32_t count, struct ethtool_gstrings *names,
		  struct ethtool_stats *numbers, struct source_values *values)
{
	*names = (struct ethtool_gstrings){ETHTOOL_GSTRINGS, ETH_SS_STATS, count};
	*numbers = (struct ethtool_stats){ETHTOOL_GSTATS, count};
	if (!ask(driver, names) || !ask(driver, numbers) || names->len != count ||
	    numbers->n_stats != count)
		return;
	for (size_t i = 0; i < count; i++)
		take_statistic((const char *)names->data + i * ETH_GSTRING_LEN, numbers->data[i],
			       values);
}

static void read_statistics(struct driver *driver, struct source_values *values)
{
	uint32_t count = count_statistics(driver);

	if (!count)
		return;

	struct guarded names =
		guarded_map(sizeof(struct ethtool_gstrings) + count * ETH_GSTRING_LEN);
	struct guarded numbers =
		guarded_map(sizeof(struct ethtool_stats) + count * sizeof(uint64_t));

	if (names.memory && numbers.memory)
		fetch(driver, count, names.memory, numbers.memory, values);
	guarded_unmap(names);
	guarded_unmap(numbers);
}

void ethtool_read(const char *interface, uint64_t index, struct source_values *values)
{
	struct driver driver = {.socket = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};

	if (driver.socket < 0)
		return;
	snprintf(driver.request.ifr_name, IFNAMSIZ, "%s", interface);
	if (!ioctl(driver.socket, SIOCGIFINDEX, &driver.request) &&
	    (uint64_t)driver.request.ifr_ifindex == index)
		read_statistics(&driver, values);
	close(driver.socket);
}
