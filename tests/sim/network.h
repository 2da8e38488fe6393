/* The hosts' NICs, and which of them can reach which just now. */
#ifndef RAILSCOPE_SIM_NETWORK_H
#define RAILSCOPE_SIM_NETWORK_H

#include <netinet/in.h>

#include "tests/sim/scenario.h"

enum defect {
	DEFECT_DROP_IN,
	DEFECT_DROP_OUT,
	DEFECT_LINK_DOWN,
	DEFECT_SMALL_MTU_IN,
	DEFECT_SMALL_MTU_OUT,
	DEFECT_DROP_WRITES, /* that come in, while messages of any size pass */
	DEFECT_FAILING_CALLS,
	DEFECT_FALSE_FAILURES, /* what was delivered is reported as failed */
	DEFECT_COUNT,
};

struct adapter {
	char name[8];
	unsigned host;
	unsigned rail;
	bool lifeline;			/* reaches every other host's; some runs never harm these */
	bool dead;			/* its process was killed */
	unsigned defects[DEFECT_COUNT]; /* how many faults cause each */
	bool reported_down;		/* the kernel has told of its link */
	bool in_service;		/* the plugin has opened it */
	unsigned domains;
	uint16_t ports_used;
	uint64_t messages_sent;
	int64_t mbps;
	int64_t busy_until;
	int64_t queue_depth; /* in time, of the switch port before it; 0 for one that never drops */
	int64_t locked_out_until; /* its writes find no room in such a queue */
	int64_t flushed_at;	  /* the GPU sees what it wrote until then */
	struct alarm *poller;	  /* hastened when there is a completion to read, unless NULL */
};

extern struct network {
	unsigned rails[HOSTS_MAX];
	struct adapter adapters[HOSTS_MAX][RAILS_MAX];
} network;

void network_draw(void);

struct sockaddr_in adapter_address(const struct adapter *adapter, uint16_t port);
struct adapter *adapter_at(const void *address);
/* A number for each, below HOSTS_MAX * RAILS_MAX. */
unsigned adapter_index(const struct adapter *adapter);

/* The one by which such traffic leaves, or NULL if there is no route. */
const struct adapter *network_route(const struct adapter *from, const struct adapter *to);
bool network_passes(const struct adapter *from, const struct adapter *to, size_t bytes);
/* Queues bytes on both NICs, and returns how long until they are through. */
int64_t network_occupy(struct adapter *from, struct adapter *to, size_t bytes);
int64_t network_delay(void);

/* How long a packet waits in the queue of the switch port before this NIC. */
int64_t network_queueing(const struct adapter *to);
/* Whether that queue has no room for a packet that comes now. A small one mostly fits. */
bool network_overflows(const struct adapter *from, const struct adapter *to, bool write);

#endif
