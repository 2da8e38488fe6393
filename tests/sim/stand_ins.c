/* What takes the place of the plugin's clock and random numbers, and of the kernel. */
#include <sys/resource.h>
#include <time.h>

#include "plugin/health/link.h"
#include "plugin/topology/route.h"
#include "plugin/transport/ofi/dial.h"
#include "plugin/transport/ofi/provider.h"
#include "plugin/util/random.h"
#include "tests/sim/provider/provider.h"
#include "tests/sim/report.h"
#include "tests/sim/serial.h"

/* Time passes within a call too, so that no two readings are alike. */
#define READING_TAKES INT64_C(40)
/* A call that reads the clock this often is waiting for something, unless it serves a crowd. */
#define READINGS_MOST 50000

enum { DIALS_MAX = 4096 };

int __real_getrlimit(int resource, struct rlimit *limit);
int __wrap_getrlimit(int resource, struct rlimit *limit);

/* A seed must go alike for every user, and a limit on locked memory would keep standbys out. */
int __wrap_getrlimit(int resource, struct rlimit *limit)
{
	if (resource != RLIMIT_MEMLOCK)
		return __real_getrlimit(resource, limit);
	*limit = (struct rlimit){RLIM_INFINITY, RLIM_INFINITY};
	return 0;
}

int64_t clock_precise(void)
{
	SERIALIZE();
	require(world.now - world.rang_at < READINGS_MOST * READING_TAKES ||
			scenario.form == FORM_CROWD || scenario.form == FORM_THREADS,
		INVARIANT_PROGRESS, "a call spins instead of returning");
	return world.now += READING_TAKES;
}

int64_t clock_coarse(void)
{
	SERIALIZE();
	return world.now - world.now % scenario.coarse_tick;
}

/* A thread that waits for a lock gives the kernel a deadline by this clock. */
int64_t clock_wall(void)
{
	struct timespec now;

	if (scenario.form != FORM_THREADS)
		return world.now;
	clock_gettime(CLOCK_REALTIME, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

uint64_t random_id(void)
{
	SERIALIZE();
	return draw() | 1;
}

struct route route_lookup(const struct nic *nic, const struct address *from,
			  const struct address *to)
{
	SERIALIZE();
	if (!nic_can_address(nic, to))
		return (struct route){.kind = ROUTE_NONE};
	if (!scenario.tcp)
		return (struct route){.kind = ROUTE_DIRECT};

	const struct adapter *own = adapter_at(from->bytes);
	const struct adapter *way = network_route(own, adapter_at(to->bytes));

	return (struct route){.kind = !way ? ROUTE_NONE : way == own ? ROUTE_DIRECT : ROUTE_DETOUR};
}

/* A dial ends when its handshake would have, and is told by its place in this table. */
static struct dial {
	const struct adapter *from; /* NULL for an unused one */
	struct adapter *to;
	uint16_t port;
	int64_t ends_at;
} dials[DIALS_MAX];
static int dials_used; /* the most at once */

/* Each worker on a NIC needs only one at a time to each place. */
static void check_twins(const struct dial *dial)
{
	unsigned twins = 0;

	for (const struct dial *other = dials; other < dials + dials_used; other++)
		twins += other->from == dial->from && other->to == dial->to &&
			 other->port == dial->port;
	require(twins <= dial->from->domains, INVARIANT_LEAK, "%s has %u dials open to %s:%u",
		dial->from->name, twins, dial->to->name, dial->port);
}

int dial_begin(const void *from, const struct address *to)
{
	SERIALIZE();
	const struct sockaddr_in *address = (const void *)to->bytes;
	int dial = 0;

	while (dials[dial].from)
		require(++dial < DIALS_MAX, INVARIANT_LEAK, "too many dials are open");
	dials[dial] = (struct dial){adapter_at(from), adapter_at(address), address->sin_port,
				    world.now + 2 * network_delay()};
	if (!network_passes(dials[dial].from, dials[dial].to, 0) ||
	    !network_passes(dials[dial].to, dials[dial].from, 0) || dials[dial].from->dead)
		dials[dial].ends_at = NEVER;
	dials_used = MAX(dials_used, dial + 1);
	check_twins(&dials[dial]);
	return dial;
}

bool dial_has_ended(int dial, enum presence *answer)
{
	SERIALIZE();
	if (world.now < dials[dial].ends_at)
		return false;
	*answer = provider_listens_at(dials[dial].to, dials[dial].port) ? PRESENCE_LISTENING
									: PRESENCE_REFUSED;
	return true;
}

void dial_close(int dial)
{
	SERIALIZE();
	dials[dial].from = NULL;
}

bool interfaces_complete(struct nic_list *list, int family)
{
	(void)list, (void)family;
	return true;
}

void links_watch(void)
{
}

void links_unwatch(void)
{
}

void links_poll(struct nic_list *list)
{
	SERIALIZE();
	for (unsigned i = 0; world.now >= scenario.late_link_at && i < list->count; i++)
		list->nics[i].down = false;
	for (struct nic *nic = list->nics; scenario.tcp && nic < list->nics + list->count; nic++) {
		struct adapter *adapter = adapter_at(ofi_nic(nic)->info->src_addr);
		bool down = adapter->defects[DEFECT_LINK_DOWN];

		nic->link_losses += down && !adapter->reported_down;
		adapter->reported_down = down;
	}
}

/* Of EFA, only what changes the protocol is simulated, and abilities.c says that. */
void efa_assess(struct nic_list *list)
{
	(void)list;
}

int efa_set_options(const struct nic *nic, struct fid_ep *ep)
{
	(void)nic, (void)ep;
	return 0;
}

void libfabric_start(void)
{
}
