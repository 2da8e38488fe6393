/* Where the kernel keeps what goes into each counter of the vocabulary. */
#pragma once

#include "nic_counters.h"

enum source_home {
	HOME_PORT,   /* a file in an RDMA port's counters/, which are InfiniBand's PortCounters */
	HOME_DRIVER, /* one in its hw_counters/ */
	HOME_INTERFACE, /* one in a network interface's directory */
	HOME_ETHTOOL,	/* one of that interface's statistics, as `ethtool -S` lists them */
	HOME_AER,	/* the total at the end of a file of the PCI function */
};

/* A counter is the sum of those of its sources that the NIC has. */
struct nic_source {
	enum nic_counter counter;
	enum source_home home;
	const char *name;
	unsigned bits; /* those of HOME_PORT stop at their maximum, and the others wrap */
};

enum { NIC_SOURCES_MAX = 64 };

extern const struct nic_source nic_sources[];
extern const unsigned nic_source_count;

/* What the sources of one NIC held. */
struct source_values {
	uint64_t found; /* a bit for each that could be read */
	uint64_t values[NIC_SOURCES_MAX];
};

static inline void source_set(struct source_values *values, unsigned source, uint64_t value)
{
	values->found |= UINT64_C(1) << source;
	values->values[source] = value;
}
