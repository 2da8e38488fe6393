/* The datagram queue pair, whose number is the iface's name. */
#include <errno.h>

#include "plugin/transport/verbs/iface.h"

/* Other programs' datagrams lack it, and the NIC drops them. The top bit would need privileges. */
enum { QUEUE_KEY = 0x52534c57 };

void datagram_post_receive(struct verbs_iface *iface, uint32_t index)
{
	struct ibv_sge entry = buffer_entry(iface, iface->buffers->datagram_receives[index],
					    sizeof(iface->buffers->datagram_receives[index]));
	struct ibv_recv_wr *refused,
		request = {
			.wr_id = work_id(WORK_DATAGRAM_RECEIVE, index, iface->datagrams.generation),
			.sg_list = &entry,
			.num_sge = 1,
		};

	if (ibv_post_recv(iface->datagrams.qp, &request, &refused))
		iface->datagrams.broken = true;
}

static int move_to(struct verbs_iface *iface, enum ibv_qp_state state, int attributes)
{
	struct ibv_qp_attr values = {.qp_state = state,
				     .pkey_index = iface->port.pkey_index,
				     .port_num = iface->nic->port,
				     .qkey = QUEUE_KEY};

	return verbs.modify_qp(iface->datagrams.qp, &values, IBV_QP_STATE | attributes);
}

static int start(struct verbs_iface *iface)
{
	int error = move_to(iface, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);

	iface->datagrams.broken = false;
	for (uint32_t i = 0; !error && i < DATAGRAM_RECEIVES; i++)
		datagram_post_receive(iface, i);
	error = error ?: move_to(iface, IBV_QPS_RTR, 0);
	return error ?: move_to(iface, IBV_QPS_RTS, IBV_QP_SQ_PSN);
}

int datagrams_open(struct verbs_iface *iface)
{
	struct ibv_qp_init_attr wanted = {
		.send_cq = iface->cq,
		.recv_cq = iface->cq,
		.cap = {DATAGRAM_SENDS, DATAGRAM_RECEIVES, .max_send_sge = 1, .max_recv_sge = 1},
		.qp_type = IBV_QPT_UD,
		.sq_sig_all = true,
	};

	iface->datagrams.qp = verbs.create_qp(iface->nic->domain, &wanted);
	return iface->datagrams.qp ? start(iface) : errno;
}

/* One failed send stops the queue pair. A reset keeps its number, and empties its queues. */
void datagrams_restart(struct verbs_iface *iface)
{
	iface->datagrams.generation++;
	iface->datagrams.completed = iface->datagrams.posted;

	int error = move_to(iface, IBV_QPS_RESET, 0) ?: start(iface);

	if (error) {
		iface->datagrams.broken = true;
		verbs_report_call(iface, NULL, "restart the queue pair for probes", error);
	}
}

bool datagram_send(struct remote *remote, const void *bytes, size_t size)
{
	struct verbs_iface *iface = remote->iface;
	char *buffer = iface->buffers->datagram_sends[iface->datagrams.posted % DATAGRAM_SENDS];
	size_t mtu_bytes = (size_t)128 << path_mtu(iface, &remote->address.port);
	struct ibv_sge entry = buffer_entry(iface, buffer, MIN(size, mtu_bytes));
	struct ibv_send_wr *refused,
		request = {
			.wr_id = work_id(WORK_DATAGRAM_SEND, 0, iface->datagrams.generation),
			.sg_list = &entry,
			.num_sge = 1,
			.opcode = IBV_WR_SEND,
			.wr.ud = {remote_handle(remote), remote->address.queue_pair, QUEUE_KEY},
		};

	if (!request.wr.ud.ah || iface->datagrams.broken ||
	    iface->datagrams.posted - iface->datagrams.completed == DATAGRAM_SENDS)
		return false;
	memcpy(buffer, bytes, entry.length);
	iface->datagrams.broken = ibv_post_send(iface->datagrams.qp, &request, &refused);
	iface->datagrams.posted += !iface->datagrams.broken;
	return !iface->datagrams.broken;
}
