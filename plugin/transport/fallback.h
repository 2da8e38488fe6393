/*
 * Keeps a host with RDMA NICs from running over TCP, at a fraction of its speed, unasked. Likewise
 * keeps one with EFA or Slingshot off its InfiniBand ports, which may lead to no other host.
 */
#pragma once

#include "plugin/transport/nic.h"
#include "plugin/util/log.h"

/* For the best provider that has rails. If it is refused, `why_not` gets the cause and remedy. */
bool fallback_is_allowed(const struct provider *provider, uint32_t libfabric_version,
			 struct line *why_not);
