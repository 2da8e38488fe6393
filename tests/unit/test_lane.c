/* A lane on loopback, with so few ports that a closed endpoint's is soon given out again. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/topology/catalog.h"
#include "plugin/transport/ofi/iface.h"
#include "plugin/util/settings.h"
#include "tests/support/suite.h"

enum { PORTS = 12, OPENINGS = 200 };

/* Below the kernel's own range, and apart from that of another run. */
static void narrow_ports(void)
{
	int low = 20000 + getpid() % 1000 * PORTS;
	char first[8], last[8];

	snprintf(first, sizeof(first), "%d", low);
	snprintf(last, sizeof(last), "%d", low + PORTS - 1);
	setenv("FI_NET_PORT_LOW_RANGE", first, 1);
	setenv("FI_NET_PORT_HIGH_RANGE", last, 1);
	setenv("FI_TCP_PORT_LOW_RANGE", first, 1);
	setenv("FI_TCP_PORT_HIGH_RANGE", last, 1);
}

static in_port_t port_of(struct lane *lane, enum endpoint role)
{
	struct address address;

	ck_assert_int_eq(lane_address(lane, role, &address), 0);
	return ((const struct sockaddr_in *)address.bytes)->sin_port;
}

static bool scout_ever_gets(struct lane *lane, in_port_t port)
{
	for (int i = 0; i < OPENINGS; i++) {
		lane_renew(lane, ENDPOINT_SCOUT);
		if (port_of(lane, ENDPOINT_SCOUT) == port)
			return true;
	}
	return false;
}

static void ignore_error(void *owner, const struct lane_error *error)
{
	(void)owner, (void)error;
}

TEST(no_endpoint_gets_a_fenced_address_until_that_is_forgotten)
{
	static const struct lane_handlers handlers = {.failed = ignore_error};
	static struct rail_counters counters;
	static struct catalog catalog;
	struct lane *lane;

	narrow_ports();
	setenv("RAILSCOPE_RAILS", "lo", 1);
	settings_load();
	ck_assert(catalog_load(&catalog));
	ck_assert_int_eq(
		lane_open(catalog.devices[0].rails[0].nic, -1, &handlers, NULL, &counters, &lane),
		0);

	in_port_t fenced = port_of(lane, ENDPOINT_TARGET);

	for (int i = 0; i < PORTS / 2; i++) {
		lane_renew(lane, ENDPOINT_TARGET);
		ck_assert_uint_ne(port_of(lane, ENDPOINT_TARGET), fenced);
	}
	ck_assert(!scout_ever_gets(lane, fenced));
	lane_forget_targets(lane);
	ck_assert(scout_ever_gets(lane, fenced));
	lane_close(lane);
	catalog_free(&catalog);
}
