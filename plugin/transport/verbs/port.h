/* A port of an InfiniBand or RoCE NIC, which all the process's workers share. */
#pragma once

#include <pthread.h>

#include "plugin/transport/nic.h"
#include "plugin/transport/verbs/library.h"
#include "plugin/util/log.h"

enum { PKEY_FULL_MEMBER = 0x8000 };

/* What a peer must know to reach a port. It travels in handles, so what varies most comes last. */
struct port_address {
	uint8_t link_layer;   /* IBV_LINK_LAYER_INFINIBAND or IBV_LINK_LAYER_ETHERNET */
	uint8_t roce_version; /* 1 or 2; 0 on InfiniBand */
	uint8_t mtu;	      /* enum ibv_mtu */
	uint8_t reserved;
	uint16_t pkey;
	uint16_t lid;
	union ibv_gid gid;
};

/* The bytes of a `struct address` on this back end. */
struct verbs_address {
	struct port_address port;
	uint32_t queue_pair; /* the iface's datagram queue pair */
	uint32_t target;     /* 0 in an iface's own address */
};

/* A port as the kernel last described it. */
struct port_state {
	struct port_address address;
	uint8_t gid_index;
	uint16_t pkey_index;
	bool active;
	bool needs_global_route; /* within its own subnet too, as a virtual function may */
};

/* False for a port that has been down from the start, which tells only its link layer. */
static inline bool port_has_address(const struct port_address *address)
{
	return address->mtu;
}

struct verbs_nic {
	struct ibv_context *context;
	struct ibv_pd *domain;
	uint8_t port;
	struct ibv_device_attr limits;

	/* NCCL's settings, as they apply to this port. */
	bool relaxed_ordering;
	bool adaptive_routing;
	uint32_t adaptive_routing_threshold; /* bytes */
	uint8_t timeout;		     /* as struct ibv_qp_attr has these two */
	uint8_t retry_count;
	uint8_t queue_pairs_per_path; /* at least 1 */

	pthread_mutex_t lock; /* of `state`, which the timer's thread changes */
	struct port_state state;

	pid_t opener;
	struct line unfit; /* the text of the NIC's */
	/* The timer's thread alone uses the rest. */
	bool unusable; /* at the last query it was active, but lacked a GID or partition key */
	unsigned polls_until_query; /* 0 for never */
	bool failed;		    /* for good */
};

static inline struct verbs_nic *verbs_nic(const struct nic *nic)
{
	return nic->back_end_data;
}

/* The NIC's `address_changes` is counted up after each change of the address or an index. */
struct port_state port_state(const struct nic *nic);

/*
 * The way from one port to another, with the service level and traffic class that the settings and
 * the communicator's class (-1 for none) call for.
 */
struct ibv_ah_attr port_route(const struct nic *nic, const struct port_state *from,
			      const struct port_address *to, int traffic_class);
