#include "plugin/transport/verbs/query.h"

#include "plugin/transport/ib_settings.h"
#include "plugin/transport/verbs/gid.h"
#include "plugin/util/numbers.h"
#include "plugin/util/sysfs.h"

/* The call that tells this came only with rdma-core 32, and sysfs has it for every release. */
static uint8_t roce_version(const struct ibv_context *context, uint8_t port, int index)
{
	struct sysfs_value type = sysfs_read("%s/ports/%u/gid_attrs/types/%d",
					     context->device->ibdev_path, port, index);

	if (strstr(type.text, "RoCE v2"))
		return 2;
	return strstr(type.text, "RoCE v1") ? 1 : 0;
}

/* An entry that cannot be read counts as empty: it may belong to another network namespace. */
static void read_gids(struct ibv_context *context, uint8_t port, bool roce, struct gid_table *table)
{
	for (int index = 0; index < table->count; index++) {
		struct gid_entry *entry = &table->entries[index];

		if (verbs.query_gid(context, port, index, &entry->gid))
			*entry = (struct gid_entry){0};
		else if (roce && !gid_is_empty(&entry->gid))
			entry->roce_version = roce_version(context, port, index);
	}
}

static void explain_no_gid(struct line *why, bool roce, const char *device, uint8_t port)
{
	if (!roce)
		line_add(why, "the port has no GID. Check the subnet manager with `ibstat %s %u`",
			 device, port);
	else if (ib_settings.gid_index != IB_UNSET)
		line_add(why,
			 "NCCL_IB_GID_INDEX=%d names no GID of this port. Unset it to have one "
			 "chosen, or take an index that `ibv_devinfo -v -d %s` lists",
			 ib_settings.gid_index, device);
	else
		line_add(why, "the RoCE port has no GID. Its Ethernet interface must be up, have "
			      "an IP address, and be in this process's network namespace");
}

/* The kernel keeps a slot while queue pairs refer to it, so an address returns at another index. */
static int choose_for_roce(const struct gid_table *table, const struct port_address *former)
{
	int moved = ib_settings.gid_index == IB_UNSET
			    ? NO_GID
			    : gid_find(table, &former->gid, former->roce_version);

	return moved == NO_GID ? gid_choose_for_roce(table) : moved;
}

static bool find_gid(struct ibv_context *context, uint8_t port, int gids,
		     const struct port_address *former, struct port_state *state, struct line *why)
{
	bool roce = state->address.link_layer == IBV_LINK_LAYER_ETHERNET;
	struct gid_table table = {.count = MIN(gids, GIDS_MAX)};

	read_gids(context, port, roce, &table);

	int index = roce ? choose_for_roce(&table, former) : gid_choose_for_infiniband(&table);

	if (index == NO_GID) {
		explain_no_gid(why, roce, context->device->name, port);
		return false;
	}
	state->gid_index = (uint8_t)index;
	state->address.gid = table.entries[index].gid;
	state->address.roce_version = table.entries[index].roce_version;
	return true;
}

static bool find_pkey(struct ibv_context *context, uint8_t port, struct port_state *state,
		      struct line *why)
{
	__be16 pkey = 0;

	state->pkey_index = (uint16_t)ib_settings.pkey_index;
	if (!verbs.query_pkey(context, port, state->pkey_index, &pkey))
		state->address.pkey = be16toh(pkey);
	if (state->address.pkey & ~PKEY_FULL_MEMBER)
		return true;
	line_add(
		why,
		"the port has no partition key at index %u. Set NCCL_IB_PKEY to the index, and not "
		"the value, of a key in %s/ports/%u/pkeys",
		state->pkey_index, context->device->ibdev_path, port);
	return false;
}

enum port_verdict port_query(struct ibv_context *context, uint8_t port, struct port_state *state,
			     struct line *why)
{
	struct ibv_port_attr attr = {0};

	if (verbs.query_port(context, port, (struct _compat_ibv_port_attr *)&attr))
		return PORT_DOWN;

	/* Drivers older than RoCE leave the link layer unspecified. */
	bool roce = attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	struct port_address former = state->address;

	state->address.link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
	if (attr.state != IBV_PORT_ACTIVE)
		return PORT_DOWN;
	*state = (struct port_state){
		.address.link_layer = state->address.link_layer,
		.address.mtu = (uint8_t)attr.active_mtu,
		.address.lid = roce ? 0 : attr.lid,
		.needs_global_route = attr.flags & IBV_QPF_GRH_REQUIRED,
	};
	state->active = find_gid(context, port, attr.gid_tbl_len, &former, state, why) &&
			find_pkey(context, port, state, why);
	return state->active ? PORT_USABLE : PORT_UNUSABLE;
}
