/* Reading the completion queue. A failed completion has only its wr_id and its status. */
#include <endian.h>

#include "plugin/transport/verbs/iface.h"
#include "plugin/util/clock.h"
#include "plugin/util/inlining.h"

#define LAST_SENDS_WITHIN (2 * NS_PER_MS)

enum { BATCH = 16, COMPLETIONS_PER_POLL = 8 * BATCH };

static void take_datagram(struct verbs_iface *iface, uint32_t index, uint32_t size)
{
	const char *bytes = iface->buffers->datagram_receives[index] + GRH_BYTES;

	if (!dial_take_datagram(iface, bytes, size))
		iface->base.handlers->message(iface->base.owner, bytes, size);
	datagram_post_receive(iface, index);
}

OFF_DATA_PATH static void take_datagram_work(struct verbs_iface *iface,
					     const struct ibv_wc *completion, struct work_id id)
{
	if (id.generation != iface->datagrams.generation)
		return;
	if (completion->status != IBV_WC_SUCCESS) {
		if (!iface->datagrams.broken)
			verbs_report_completion(iface, NULL, completion);
		iface->datagrams.broken = true;
	} else if (id.kind == WORK_DATAGRAM_SEND) {
		iface->datagrams.completed++;
	} else {
		take_datagram(iface, id.index, completion->byte_len - GRH_BYTES);
	}
}

/* A connection that is retired hands back the receive that it was filling, which is no fault. */
static bool has_arrived(struct verbs_iface *iface, const struct ibv_wc *completion)
{
	if (completion->status != IBV_WC_SUCCESS && completion->status != IBV_WC_WR_FLUSH_ERR)
		verbs_report_completion(iface, NULL, completion);
	return completion->status == IBV_WC_SUCCESS;
}

static void take_message(struct verbs_iface *iface, const struct ibv_wc *completion, uint32_t index)
{
	if (has_arrived(iface, completion))
		iface->base.handlers->message(iface->base.owner,
					      iface->buffers->message_receives[index],
					      completion->byte_len);

	int error = post_message_receive(iface, index);

	if (error)
		verbs_report_call(iface, NULL, "post a receive for messages", error);
}

static void take_immediate(struct verbs_iface *iface, const struct ibv_wc *completion)
{
	iface->immediates_taken++;
	if (has_arrived(iface, completion) && completion->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
		iface->base.handlers->write_received(iface->base.owner,
						     be32toh(completion->imm_data));
}

/* An error ends its queue pair, and the next post dials another. */
static void take_outbound(struct verbs_iface *iface, const struct ibv_wc *completion,
			  struct work_id id)
{
	struct connection *connection = pool_at(&iface->connections, id.index);

	if (!connection || pool_tag(connection)->generation != id.generation)
		return;
	if (completion->status == IBV_WC_SUCCESS) {
		connection_finish_oldest(iface, connection, true);
		return;
	}
	verbs_report_completion(iface, connection, completion);
	connection_close(iface, connection);
}

static void take(struct verbs_iface *iface, const struct ibv_wc *completion)
{
	struct work_id id = work_id_unpack(completion->wr_id);

	if (id.kind == WORK_OUTBOUND)
		take_outbound(iface, completion, id);
	else if (id.kind == WORK_IMMEDIATE_RECEIVE)
		take_immediate(iface, completion);
	else if (id.kind == WORK_MESSAGE_RECEIVE)
		take_message(iface, completion, id.index);
	else
		take_datagram_work(iface, completion, id);
}

/* Takes the `count` that have been read, and reads on while there may be more. */
ON_DATA_PATH_APART static unsigned
take_batches(struct verbs_iface *iface, struct ibv_wc completions[BATCH], int count, unsigned most)
{
	unsigned taken = 0;

	while (count > 0) {
		for (int i = 0; i < count; i++)
			take(iface, &completions[i]);
		taken += (unsigned)count;
		count = count == BATCH && taken < most ? ibv_poll_cq(iface->cq, BATCH, completions)
						       : 0;
	}

	int error =
		iface->immediates_taken >= RECEIVES_PER_POST ? post_immediate_receives(iface) : 0;

	if (error)
		verbs_report_call(iface, NULL, "post receives for writes", error);
	return taken;
}

/* Most polls find nothing. */
static ON_POLL_PATH unsigned take_up_to(struct verbs_iface *iface, unsigned most)
{
	struct ibv_wc completions[BATCH];
	int count = ibv_poll_cq(iface->cq, BATCH, completions);

	return count > 0 ? take_batches(iface, completions, count, most) : 0;
}

unsigned verbs_poll(struct iface *base)
{
	return take_up_to(verbs_iface(base), COMPLETIONS_PER_POLL);
}

void completions_drain(struct verbs_iface *iface)
{
	take_up_to(iface, COMPLETIONS_MAX);
}

void completions_await_sends(struct verbs_iface *iface)
{
	int64_t deadline = clock_precise() + LAST_SENDS_WITHIN;
	struct ibv_wc completion;

	while ((!list_empty(&iface->busy) ||
		iface->datagrams.completed != iface->datagrams.posted) &&
	       clock_precise() < deadline) {
		if (ibv_poll_cq(iface->cq, 1, &completion) != 1 || completion.status)
			continue;

		struct work_id id = work_id_unpack(completion.wr_id);
		struct connection *connection =
			id.kind == WORK_OUTBOUND ? pool_at(&iface->connections, id.index) : NULL;

		if (id.kind == WORK_DATAGRAM_SEND ||
		    (connection && connection->traffic == TRAFFIC_MESSAGES))
			take(iface, &completion);
	}
}
