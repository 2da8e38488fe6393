/* One end of a connection: a reliable queue pair, from its creation to its destruction. */
#include <errno.h>

#include "plugin/transport/verbs/iface.h"
#include "plugin/util/clock.h"
#include "plugin/util/inlining.h"
#include "plugin/util/random.h"

enum {
	PSN_MASK = 0xffffff,
	RNR_PAUSE = 8,	       /* 0.16 ms, in InfiniBand's encoding */
	RNR_RETRY_FOREVER = 7, /* a peer that is only stopped must not fail its connections */
};

static unsigned remote_rights(const struct connection *connection)
{
	if (connection->traffic == TRAFFIC_READS)
		return IBV_ACCESS_REMOTE_READ;
	return connection->inbound && connection->traffic == TRAFFIC_WRITES
		       ? IBV_ACCESS_REMOTE_WRITE
		       : 0;
}

static int create_queue_pair(struct verbs_iface *iface, struct connection *connection)
{
	bool takes_messages = connection->inbound && connection->traffic == TRAFFIC_MESSAGES;
	struct ibv_qp_init_attr wanted = {
		.send_cq = iface->cq,
		.recv_cq = iface->cq,
		.srq = takes_messages ? iface->message_srq : iface->immediate_srq,
		.cap = {.max_send_wr = send_depth(connection), .max_send_sge = 1},
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp_attr values = {.qp_state = IBV_QPS_INIT,
				     .pkey_index = iface->port.pkey_index,
				     .port_num = iface->nic->port,
				     .qp_access_flags = remote_rights(connection)};

	connection->qp = verbs.create_qp(iface->nic->domain, &wanted);
	if (!connection->qp)
		return errno;
	return verbs.modify_qp(connection->qp, &values,
			       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				       IBV_QP_ACCESS_FLAGS);
}

int connection_open(struct verbs_iface *iface, const struct connection *wanted,
		    struct connection **opened)
{
	struct connection *connection = pool_get(&iface->connections);

	if (!connection)
		return ENOMEM;
	*connection = *wanted;
	connection->since = clock_precise();
	/* Packets for an earlier queue pair of the same number then fall out of sequence. */
	connection->first_psn = random_id() & PSN_MASK;
	list_init(&connection->ops);
	list_init(&connection->link);

	int error = create_queue_pair(iface, connection);

	if (error)
		connection_close(iface, connection);
	else
		*opened = connection;
	return error;
}

int connection_join(struct verbs_iface *iface, struct connection *connection,
		    const struct port_address *to, uint32_t queue_pair, uint32_t psn)
{
	struct ibv_qp_attr values = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = path_mtu(iface, to),
		.dest_qp_num = queue_pair,
		.rq_psn = psn & PSN_MASK,
		.sq_psn = connection->first_psn,
		.ah_attr = port_route(iface->base.nic, &iface->port, to, iface->base.traffic_class),
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = RNR_PAUSE,
		.timeout = iface->nic->timeout,
		.retry_cnt = iface->nic->retry_count,
		.rnr_retry = RNR_RETRY_FOREVER,
	};
	int error = verbs.modify_qp(connection->qp, &values,
				    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
					    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
					    IBV_QP_MIN_RNR_TIMER);

	/* An inbound one sends nothing, but would raise an event at its first packet in RTR. */
	values.qp_state = IBV_QPS_RTS;
	if (!error)
		error = verbs.modify_qp(connection->qp, &values,
					IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
						IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
						IBV_QP_MAX_QP_RD_ATOMIC);
	connection->ready = !error;
	return error;
}

void connection_finish_oldest(struct verbs_iface *iface, struct connection *connection, bool ok)
{
	struct iface_op *op = owner_of(connection->ops.next, struct iface_op, link);

	list_remove(&op->link);
	connection->posted -= op->kind;
	iface->writes_posted -= connection->traffic == TRAFFIC_WRITES ? op->kind : 0;
	if (connection->posted)
		connection->since = clock_coarse();
	else
		list_remove(&connection->link);
	if (connection->traffic == TRAFFIC_WRITES)
		iface->base.handlers->write_done(iface->base.owner, op, ok);
	else if (connection->traffic == TRAFFIC_READS)
		iface->base.handlers->read_done(iface->base.owner, op, ok);
	else
		buffer_give_back(iface, op);
}

/* The pointer by which its users find it. Inbound writes have none: their target lists them. */
static struct connection **place_of(struct verbs_iface *iface, const struct connection *connection)
{
	struct remote *remote = connection->remote;

	if (connection->traffic == TRAFFIC_READS)
		return &iface->reads;
	if (connection->traffic == TRAFFIC_MESSAGES)
		return connection->inbound ? &remote->messages_in : &remote->messages_out;
	return connection->inbound ? NULL : &remote->lanes[connection->lane];
}

static void detach(struct verbs_iface *iface, struct connection *connection)
{
	struct connection **place = place_of(iface, connection);

	if (place && *place == connection)
		*place = NULL;
	list_remove(&connection->link);
}

/* Once ibv_destroy_qp() has returned, the NIC neither reads nor writes for that queue pair. */
OFF_DATA_PATH void connection_close(struct verbs_iface *iface, struct connection *connection)
{
	detach(iface, connection);
	if (connection->qp)
		verbs.destroy_qp(connection->qp);
	while (connection->posted)
		connection_finish_oldest(iface, connection, false);
	pool_put(&iface->connections, connection);
}

/* To destroy it at once would discard its unread completions, and their receives with them. */
void connection_retire(struct verbs_iface *iface, struct connection *connection)
{
	struct ibv_qp_attr values = {.qp_state = IBV_QPS_ERR};

	detach(iface, connection);
	verbs.modify_qp(connection->qp, &values, IBV_QP_STATE);
	connection->since = clock_precise();
	list_append(&iface->retired, &connection->link);
}
