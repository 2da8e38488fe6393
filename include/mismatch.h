/* The probe results that say why two NICs cannot talk, in an operator's words. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "events.h"

/* The cause and the remedy, with no full stop. NULL for any other stored number. */
static inline const char *mismatch_advice(unsigned result)
{
	switch (result) {
	case PROBE_LINK_LAYER_MISMATCH:
		return "one port is InfiniBand and the other RoCE. Name ports of one kind on every "
		       "host in NCCL_IB_HCA or RAILSCOPE_RAILS; 'ibv_devinfo' shows each "
		       "link_layer";
	case PROBE_PARTITION_MISMATCH:
		return "the ports are in different partitions. Set NCCL_IB_PKEY on every host to "
		       "the index of one P_Key, from /sys/class/infiniband/*/ports/*/pkeys";
	case PROBE_GID_FAMILY_MISMATCH:
		return "one port uses an IPv4 GID and the other an IPv6 one. Give every port an "
		       "address of the family in NCCL_IB_ADDR_FAMILY, and unset or correct "
		       "NCCL_IB_GID_INDEX";
	case PROBE_ROCE_VERSION_MISMATCH:
		return "one port uses RoCE v1 and the other v2. Set one NCCL_IB_ROCE_VERSION_NUM "
		       "on every host, and unset or correct NCCL_IB_GID_INDEX";
	case PROBE_IP_FAMILY_MISMATCH:
		return "one end uses IPv4 and the other IPv6. Set one NCCL_SOCKET_FAMILY on every "
		       "host, and give every rail an address of that family";
	case PROBE_PROVIDER_MISMATCH:
		return "the two ends use different providers. Compare 'railscope info' on both "
		       "hosts, and set one RAILSCOPE_PROVIDER on all";
	default:
		return NULL;
	}
}

/* Only then does a mismatch explain a silence: a rail that fits its peer could have got through. */
static inline bool all_mismatch(const struct path_note *paths, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		if (!mismatch_advice(paths[i].result))
			return false;
	return count > 0;
}
