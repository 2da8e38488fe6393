/* Asks the kernel which way a rail's packets would really go. libfabric cannot tell. */
#pragma once

#include <net/if.h>

#include "plugin/transport/nic.h"

enum route_kind {
	ROUTE_DIRECT, /* by the rail's own interface, or within this host, or unknown */
	ROUTE_DETOUR, /* by another interface */
	ROUTE_NONE,
};

struct route {
	enum route_kind kind;
	unsigned interface;	    /* of a detour */
	enum probe_result obstacle; /* why there is none */
};

struct route route_lookup(const struct nic *nic, const struct address *from,
			  const struct address *to);
