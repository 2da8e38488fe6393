/* Posting messages, writes, reads, and the receives that connections share. */
#include <endian.h>

#include "plugin/transport/verbs/iface.h"
#include "plugin/util/clock.h"
#include "plugin/util/inlining.h"

static bool has_room(struct verbs_iface *iface, const struct connection *connection,
		     unsigned requests)
{
	if (!connection)
		return false;

	unsigned depth = send_depth(connection);

	/* None may hold more than remains, so peers that have stopped leave some for the others. */
	if (connection->traffic == TRAFFIC_WRITES)
		depth = MIN(depth, WRITE_BUDGET - iface->writes_posted);

	bool fits = connection->posted + requests <= depth;

	iface->base.counters->backpressure += !fits;
	return fits;
}

/* An initialiser would clear 128 bytes, of which the provider reads these few. */
static void describe(struct ibv_send_wr *request, enum ibv_wr_opcode opcode, struct ibv_sge *entry)
{
	request->next = NULL;
	request->sg_list = entry;
	request->num_sge = entry != NULL;
	request->opcode = opcode;
	request->send_flags = 0;
}

static void describe_write(struct ibv_send_wr *request, enum ibv_wr_opcode opcode,
			   struct ibv_sge *entry, const struct iface_write *write)
{
	describe(request, opcode, entry);
	request->imm_data = htobe32(write->immediate);
	request->wr.rdma.remote_addr = write->address;
	request->wr.rdma.rkey = (uint32_t)write->key;
}

/* Only the last request of the chain is signalled. One that fails completes all the same. */
static inline bool post(struct verbs_iface *iface, struct connection *connection,
			struct ibv_send_wr *chain, struct iface_op *op)
{
	const struct pool_tag *tag = pool_tag(connection);
	struct ibv_send_wr *last = chain->next ?: chain, *refused;

	chain->wr_id = last->wr_id = work_id(WORK_OUTBOUND, tag->index, tag->generation);
	last->send_flags = IBV_SEND_SIGNALED;

	int error = ibv_post_send(connection->qp, chain, &refused);

	if (error)
		verbs_report_call(iface, connection->remote, "post", error);
	/* Half a chain still reads its buffer. Nothing completes it, so its sender will cancel it.
	 */
	if (error && refused == chain)
		return false;
	if (!connection->posted)
		connection->since = clock_coarse();
	op->kind = last == chain ? 1 : 2;
	connection->posted += op->kind;
	iface->writes_posted += connection->traffic == TRAFFIC_WRITES ? op->kind : 0;
	list_append(&connection->ops, &op->link);
	return true;
}

bool verbs_send(struct iface *base, enum endpoint role, destination to, const void *bytes,
		size_t size)
{
	struct verbs_iface *iface = verbs_iface(base);

	if (role == ENDPOINT_PROBE)
		return datagram_send(remote_at(iface, to), bytes, size);

	struct connection *connection = dial_messages(remote_at(iface, to));
	struct message_buffer *buffer =
		has_room(iface, connection, 1) ? buffer_take(iface, connection->posted) : NULL;

	if (!buffer)
		return false;

	struct ibv_sge entry = buffer_entry(iface, memcpy(buffer->bytes, bytes, size), size);
	struct ibv_send_wr request;

	describe(&request, IBV_WR_SEND, &entry);
	if (!post(iface, connection, &request, &buffer->op)) {
		buffer_give_back(iface, &buffer->op);
		return false;
	}
	list_join(&iface->busy, &connection->link);
	return true;
}

/*
 * Adaptive routing spreads only plain writes, whose packets may be placed in any order. An empty
 * write then carries the immediate, and completes only after all that precedes it has been placed.
 */
bool verbs_write(struct iface *base, const struct iface_write *write, struct iface_op *op)
{
	struct verbs_iface *iface = verbs_iface(base);
	struct connection *connection =
		dial_writes(remote_at(iface, write->to), (uint32_t)write->to);
	bool adaptive = iface->nic->adaptive_routing &&
			write->size > iface->nic->adaptive_routing_threshold;

	if (!has_room(iface, connection, adaptive ? 2 : 1))
		return false;

	const struct ibv_mr *region = write->memory->registration;
	struct ibv_sge entry = {(uintptr_t)write->from, (uint32_t)write->size, region->lkey};
	struct ibv_send_wr data, notice;

	describe_write(&data, adaptive ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM, &entry,
		       write);
	if (adaptive) {
		describe_write(&notice, IBV_WR_RDMA_WRITE_WITH_IMM, NULL, write);
		data.next = &notice;
	}
	return post(iface, connection, &data, op);
}

bool verbs_read_back(struct iface *base, const struct iface_memory *memory, const void *at,
		     struct iface_op *op)
{
	struct verbs_iface *iface = verbs_iface(base);
	struct connection *connection = dial_reads(iface);
	struct ibv_sge entry = buffer_entry(iface, &iface->buffers->scrap, 1);
	struct ibv_send_wr request = {.sg_list = &entry,
				      .num_sge = 1,
				      .opcode = IBV_WR_RDMA_READ,
				      .wr.rdma = {(uintptr_t)at, (uint32_t)memory->key}};

	return has_room(iface, connection, 1) && post(iface, connection, &request, op);
}

int post_message_receive(struct verbs_iface *iface, uint32_t index)
{
	struct ibv_sge entry =
		buffer_entry(iface, iface->buffers->message_receives[index], MESSAGE_BYTES_ASSURED);
	struct ibv_recv_wr *refused, request = {
					     .wr_id = work_id(WORK_MESSAGE_RECEIVE, index, 0),
					     .sg_list = &entry,
					     .num_sge = 1,
				     };

	return ibv_post_srq_recv(iface->message_srq, &request, &refused);
}

/* In whole batches, since each post rings a doorbell and the queue has plenty to spare. */
OFF_DATA_PATH int post_immediate_receives(struct verbs_iface *iface)
{
	struct ibv_recv_wr requests[RECEIVES_PER_POST], *refused;
	int error = 0;

	while (!error && iface->immediates_taken >= RECEIVES_PER_POST) {
		for (unsigned i = 0; i < RECEIVES_PER_POST; i++)
			requests[i] = (struct ibv_recv_wr){
				work_id(WORK_IMMEDIATE_RECEIVE, 0, 0),
				.next = i + 1 < RECEIVES_PER_POST ? &requests[i + 1] : NULL};
		error = ibv_post_srq_recv(iface->immediate_srq, requests, &refused);
		iface->immediates_taken -= RECEIVES_PER_POST;
	}
	return error;
}
