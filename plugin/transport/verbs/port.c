/* A port's state, and the way from it to another. */
#include "plugin/transport/verbs/port.h"

#include "plugin/transport/ib_settings.h"
#include "plugin/transport/verbs/gid.h"
#include "plugin/transport/verbs/nics.h"

enum { SERVICE_LEVEL_MASK = 15, HOP_LIMIT = 255 };

struct port_state port_state(const struct nic *nic)
{
	struct verbs_nic *own = verbs_nic(nic);

	pthread_mutex_lock(&own->lock);

	struct port_state state = own->state;

	pthread_mutex_unlock(&own->lock);
	return state;
}

static uint8_t setting_or_class(int setting, int traffic_class)
{
	if (setting != IB_UNSET)
		return (uint8_t)setting;
	return traffic_class < 0 ? 0 : (uint8_t)traffic_class;
}

/* The rest of the prefix holds the routable LID, which differs within a subnet. */
static uint16_t subnet_of(const union ibv_gid *gid)
{
	return (uint16_t)be64toh(gid->global.subnet_prefix);
}

struct ibv_ah_attr port_route(const struct nic *nic, const struct port_state *from,
			      const struct port_address *to, int traffic_class)
{
	bool roce = from->address.link_layer == IBV_LINK_LAYER_ETHERNET;
	bool routed = !roce && subnet_of(&from->address.gid) != subnet_of(&to->gid);
	struct ibv_ah_attr route = {
		.sl = setting_or_class(ib_settings.service_level, traffic_class) &
		      SERVICE_LEVEL_MASK,
		.is_global = roce || routed || from->needs_global_route,
		.port_num = verbs_nic(nic)->port,
	};

	if (route.is_global)
		route.grh = (struct ibv_global_route){
			.dgid = to->gid, .sgid_index = from->gid_index, .hop_limit = HOP_LIMIT};
	if (roce)
		route.grh.traffic_class =
			setting_or_class(ib_settings.traffic_class, traffic_class);
	else
		route.dlid =
			routed && gid_routable_lid(&to->gid) ? gid_routable_lid(&to->gid) : to->lid;
	return route;
}

/* Two limited members of one partition cannot talk either. */
static bool share_partition(uint16_t a, uint16_t b)
{
	return !((a ^ b) & ~PKEY_FULL_MEMBER) && (a | b) & PKEY_FULL_MEMBER;
}

enum probe_result verbs_mismatch(const struct nic *nic, const struct address *address)
{
	struct port_address own = port_state(nic).address, other;

	memcpy(&other, address->bytes, sizeof(other));
	if (own.link_layer != other.link_layer)
		return PROBE_LINK_LAYER_MISMATCH;
	if (!port_has_address(&own))
		return PROBE_NONE;
	if (!share_partition(own.pkey, other.pkey))
		return PROBE_PARTITION_MISMATCH;
	if (own.link_layer == IBV_LINK_LAYER_INFINIBAND)
		return PROBE_NONE;
	if (gid_is_ipv4(&own.gid) != gid_is_ipv4(&other.gid))
		return PROBE_GID_FAMILY_MISMATCH;
	if (own.roce_version && other.roce_version && own.roce_version != other.roce_version)
		return PROBE_ROCE_VERSION_MISMATCH;
	return PROBE_NONE;
}
