/* An iface on loopback, with so few ports that a closed endpoint's is soon given out again. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "plugin/topology/catalog.h"
#include "plugin/transport/transport.h"
#include "plugin/util/settings.h"
#include "tests/support/suite.h"

enum { PORTS = 12, OPENINGS = 200 };

static const struct transport *transport;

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

static in_port_t port_of(struct iface *iface, enum endpoint role)
{
	struct address address;

	ck_assert_int_eq(transport->address(iface, role, &address), 0);
	return ((const struct sockaddr_in *)address.bytes)->sin_port;
}

static bool probe_endpoint_ever_gets(struct iface *iface, in_port_t port)
{
	for (int i = 0; i < OPENINGS; i++) {
		transport->renew(iface, ENDPOINT_PROBE);
		if (port_of(iface, ENDPOINT_PROBE) == port)
			return true;
	}
	return false;
}

static void ignore_error(void *owner, const struct iface_error *error)
{
	(void)owner, (void)error;
}

TEST(no_endpoint_gets_a_revoked_address_until_that_is_forgotten)
{
	static const struct iface_handlers handlers = {.failed = ignore_error};
	static struct rail_counters counters;
	static struct catalog catalog;
	struct iface *iface;

	narrow_ports();
	setenv("RAILSCOPE_RAILS", "lo", 1);
	settings_load();
	ck_assert(catalog_load(&catalog));
	transport = transport_of(catalog.devices[0].rails[0].nic);
	ck_assert_int_eq(transport->open(&(struct iface){catalog.devices[0].rails[0].nic, &handlers,
							 NULL, &counters, .traffic_class = -1},
					 &iface),
			 0);

	in_port_t revoked = port_of(iface, ENDPOINT_TARGET);

	for (int i = 0; i < PORTS / 2; i++) {
		transport->renew(iface, ENDPOINT_TARGET);
		ck_assert_uint_ne(port_of(iface, ENDPOINT_TARGET), revoked);
	}
	ck_assert(!probe_endpoint_ever_gets(iface, revoked));
	transport->forget_targets(iface);
	ck_assert(probe_endpoint_ever_gets(iface, revoked));
	transport->close(iface);
	catalog_free(&catalog);
}
