/*
 * A wire is a way out of the host, with all the interfaces that share it: VLANs and macvlans with
 * their parent, and a bond or a bridge with its ports.
 */
#pragma once

#include "plugin/transport/ip/survey.h"

/* The evidence that an interface leads to other hosts, from least to most. */
enum outlet {
	OUTLET_NONE,	/* loopback, or a bridge or a veth pair that ends within this host */
	OUTLET_UNKNOWN, /* a tunnel, say */
	OUTLET_VIRTUAL, /* it goes on in another network namespace, as a container's does */
	OUTLET_DEVICE,	/* there is hardware behind it */
};

struct wire {
	unsigned id; /* the same for all its interfaces */
	enum outlet outlet;
};

/* One for each of the survey's interfaces, for the caller to free. NULL if memory runs out. */
struct wire *wires_trace(const struct survey *survey);
