/* What the device and its one port say of themselves. */
#include <endian.h>

#include "tests/nic/mlx5/cq.h"
#include "tests/nic/mlx5/events.h"
#include "tests/nic/mlx5/mlx5.h"
#include "tests/nic/mlx5/qp.h"

enum { PHYSICAL_POLLING = 2 };

void mlx5_open(struct ibv_context *context)
{
	context->ops.poll_cq = completions_poll;
	context->ops.post_send = pair_post_send;
	context->ops.post_recv = pair_post_recv;
	context->ops.post_srq_recv = receives_post_shared;
	events_open(context);
}

void mlx5_close(struct ibv_context *context)
{
	events_close(context);
}

void mlx5_query_device(struct ibv_device_attr *attr)
{
	strcpy(attr->fw_ver, "28.39.1002");
	attr->max_qp = CARD_QPS;
	attr->max_qp_wr = CARD_QUEUE_DEPTH;
	attr->max_sge = attr->max_sge_rd = CARD_SGES;
	attr->max_cq = attr->max_srq = CARD_QUEUES;
	attr->max_cqe = CARD_CQ_DEPTH - 1;
	attr->max_srq_wr = CARD_QUEUE_DEPTH - 1;
	attr->max_srq_sge = 1;
	attr->max_qp_rd_atom = attr->max_qp_init_rd_atom = CARD_READS;
	attr->max_ah = INT32_MAX;
	attr->max_pkeys = PKEYS;
}

void mlx5_query_port(const struct nic *nic, struct ibv_port_attr *attr)
{
	const struct port *port = &nic->file->port;

	attr->state = port->active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
	if (!port->active)
		attr->phys_state = PHYSICAL_POLLING;
	attr->active_mtu = (enum ibv_mtu)port->mtu;
	attr->gid_tbl_len = GIDS;
	attr->pkey_tbl_len = port->roce ? 1 : PKEYS;
	attr->max_msg_sz = 1U << 30;
	attr->lid = (uint16_t)port->lid;
	attr->link_layer = port->roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND;
	attr->flags = port->roce ? IBV_QPF_GRH_REQUIRED : 0;
}

/* An empty entry reads as zeros. */
int mlx5_query_gid(const struct nic *nic, int index, union ibv_gid *gid)
{
	if (index < 0 || index >= GIDS)
		return -1;
	*gid = nic->file->port.gids[index].gid;
	return 0;
}

int mlx5_query_pkey(const struct nic *nic, int index, __be16 *pkey)
{
	if (index < 0 || index >= (nic->file->port.roce ? 1 : PKEYS))
		return -1;
	*pkey = htobe16((uint16_t)nic->file->port.pkeys[index]);
	return 0;
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int _ibv_query_gid_ex(struct ibv_context *context, uint32_t port_num, uint32_t gid_index,
		      struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	static const uint32_t types[] = {IBV_GID_TYPE_IB, IBV_GID_TYPE_ROCE_V1,
					 IBV_GID_TYPE_ROCE_V2};

	if (!is_mlx5(context))
		return EOPNOTSUPP;
	if (port_num != 1 || gid_index >= GIDS || flags || entry_size < sizeof(*entry))
		return EINVAL;

	struct gid_entry found = nic_of(context)->file->port.gids[gid_index];

	if (!found.gid.global.interface_id)
		return ENODATA;
	*entry = (struct ibv_gid_entry){found.gid, gid_index, 1, types[found.roce_version], 0};
	return 0;
}
