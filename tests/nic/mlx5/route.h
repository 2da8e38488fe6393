/* Which port an address leads to, and whether a packet gets there. All need the process's lock. */
#pragma once

#include "tests/nic/mlx5/card.h"

struct route_handle {
	struct ibv_ah verbs;
	struct route route;
};

/* Returns 0, or the error with which the kernel refuses the address. */
int route_make(const struct nic *from, const struct ibv_ah_attr *attr, struct route *route);
/* Whether the route's two addresses are those that the two ports have now. */
bool route_joins(const struct route *route, const struct nic *from, const struct nic *to);
/* NULL if no port has the address now. */
struct nic *route_end(const struct route *route, const struct nic *from);
bool link_carries(const struct nic *from, const struct nic *to);
bool partitions_match(const struct nic *from, uint16_t from_index, const struct nic *to,
		      uint16_t to_index);
bool gid_is_ipv4(const union ibv_gid *gid);
