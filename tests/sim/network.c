#include "tests/sim/network.h"

#include <stdio.h>
#include <string.h>

#include "tests/sim/report.h"

#define STRAGGLER_DELAY (4 * NS_PER_MS)

enum { SMALL_MTU = 1000, SLOWEST_MBPS = 100, FASTEST_MBPS = 100000 };
enum { WRITE_DROP_ODDS = 4, MESSAGE_DROP_ODDS = 16 };

struct network network;

static bool is_drawn(void)
{
	return scenario.form == FORM_RANDOM;
}

static void draw_adapters(unsigned host, unsigned lifeline, int64_t usual_mbps)
{
	for (unsigned rail = 0; rail < network.rails[host]; rail++) {
		struct adapter *adapter = &network.adapters[host][rail];

		*adapter = (struct adapter){
			.host = host,
			.rail = rail,
			.lifeline = rail == lifeline,
			.mbps = is_drawn() && one_in(6) ? draw_scale(SLOWEST_MBPS, FASTEST_MBPS)
							: usual_mbps,
		};
		snprintf(adapter->name, sizeof(adapter->name), "h%ur%u", host % 10, rail % 10);
		tell("%s: %d Mbit/s%s", adapter->name, (int)adapter->mbps,
		     adapter->lifeline ? ", lifeline" : "");
	}
}

void network_draw(void)
{
	unsigned usual_rails = one_in(8) ? 1 : 2 + draw_below(RAILS_MAX - 1);
	unsigned fewest = RAILS_MAX;
	int64_t usual_mbps = is_drawn() ? draw_scale(SLOWEST_MBPS, FASTEST_MBPS) : FASTEST_MBPS;

	network = (struct network){0};
	for (unsigned host = 0; host < scenario.hosts; host++) {
		network.rails[host] = one_in(6) ? 1 + draw_below(RAILS_MAX) : usual_rails;
		network.rails[host] = is_drawn() ? network.rails[host] : 2;
		fewest = MIN(fewest, network.rails[host]);
	}

	unsigned shared = draw_below(fewest);

	for (unsigned host = 0; host < scenario.hosts; host++) {
		bool any_will_do = scenario.topology == TOPOLOGY_FLAT;

		draw_adapters(host, any_will_do ? draw_below(network.rails[host]) : shared,
			      usual_mbps);
	}
}

/* 10.RAIL.0.HOST, which names nothing outside this process. */
struct sockaddr_in adapter_address(const struct adapter *adapter, uint16_t port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = port,
		.sin_addr.s_addr = htonl(10U << 24 | adapter->rail << 16 | adapter->host),
	};
}

struct adapter *adapter_at(const void *address)
{
	struct sockaddr_in ip = {0};

	/* The shortest kind of address has just these bytes. */
	memcpy(&ip, address, offsetof(struct sockaddr_in, sin_zero));

	uint32_t number = ntohl(ip.sin_addr.s_addr);
	unsigned host = number & UINT8_MAX, rail = number >> 16 & UINT8_MAX;

	if (ip.sin_family == AF_INET && host < scenario.hosts && rail < network.rails[host])
		return &network.adapters[host][rail];
	require(scenario.form == FORM_FORGED, INVARIANT_API,
		"an address that no endpoint ever had");
	return &network.adapters[scenario.hosts - 1][0];
}

unsigned adapter_index(const struct adapter *adapter)
{
	return adapter->host * RAILS_MAX + adapter->rail;
}

const struct adapter *network_route(const struct adapter *from, const struct adapter *to)
{
	const struct adapter *way = from;

	if (from->rail != to->rail && scenario.topology == TOPOLOGY_UNROUTED)
		return NULL;
	if (scenario.topology == TOPOLOGY_DETOURED)
		way = to->rail < network.rails[from->host] ? from - from->rail + to->rail : NULL;
	return way && !way->defects[DEFECT_LINK_DOWN] ? way : NULL;
}

bool network_passes(const struct adapter *from, const struct adapter *to, size_t bytes)
{
	const struct adapter *way = network_route(from, to);

	if (!way || (way->rail != to->rail && scenario.topology != TOPOLOGY_FLAT))
		return false;
	if (bytes > SMALL_MTU &&
	    (way->defects[DEFECT_SMALL_MTU_OUT] || to->defects[DEFECT_SMALL_MTU_IN]))
		return false;
	return !way->defects[DEFECT_DROP_OUT] && !to->defects[DEFECT_DROP_IN] &&
	       !to->defects[DEFECT_LINK_DOWN];
}

int64_t network_occupy(struct adapter *from, struct adapter *to, size_t bytes)
{
	struct adapter *both[] = {from, to};

	for (unsigned i = 0; i < COUNT_OF(both); i++)
		both[i]->busy_until = MAX(both[i]->busy_until, world.now) +
				      (int64_t)bytes * 8 * NS_PER_US / both[i]->mbps;
	return MAX(from->busy_until, to->busy_until) - world.now;
}

int64_t network_delay(void)
{
	return draw_between(scenario.latency, 2 * scenario.latency) +
	       (one_in(scenario.straggler_odds) ? draw_scale(NS_PER_US, STRAGGLER_DELAY) : 0);
}

int64_t network_queueing(const struct adapter *to)
{
	return MIN(MAX(to->busy_until - world.now, 0), to->queue_depth);
}

bool network_overflows(const struct adapter *from, const struct adapter *to, bool write)
{
	if (!to->queue_depth)
		return false;
	if (write && world.now < from->locked_out_until)
		return true;
	return network_queueing(to) == to->queue_depth &&
	       one_in(write ? WRITE_DROP_ODDS : MESSAGE_DROP_ODDS);
}
