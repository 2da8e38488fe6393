/* The transport on libibverbs: opening and closing an iface, and cancelling what it holds. */
#include "plugin/transport/verbs/iface.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "plugin/util/clock.h"

/*
 * The NIC takes seconds to resend a lost packet, and half a minute to give up. So a connection
 * whose messages are stuck is closed long before, and the control channel sends them again on a new
 * one.
 */
#define MESSAGES_STUCK_AFTER (100 * NS_PER_MS)
#define RETIRED_KEPT	     (100 * NS_PER_MS)

static int open_shared_queue(struct verbs_iface *iface, uint32_t depth, struct ibv_srq **queue)
{
	struct ibv_srq_init_attr wanted = {.attr = {.max_wr = depth, .max_sge = 1}};

	*queue = verbs.create_srq(iface->nic->domain, &wanted);
	return *queue ? 0 : errno;
}

static int open_queues(struct verbs_iface *iface)
{
	iface->cq = verbs.create_cq(iface->nic->context, COMPLETIONS_MAX, NULL, NULL, 0);
	if (!iface->cq)
		return errno;

	int error = open_shared_queue(iface, MESSAGE_RECEIVES, &iface->message_srq);

	error = error ?: open_shared_queue(iface, IMMEDIATE_RECEIVES, &iface->immediate_srq);
	for (uint32_t i = 0; !error && i < MESSAGE_RECEIVES; i++)
		error = post_message_receive(iface, i);
	iface->immediates_taken = IMMEDIATE_RECEIVES;
	error = error ?: post_immediate_receives(iface);
	return error ?: datagrams_open(iface);
}

static void drop_handles(struct verbs_iface *iface)
{
	for (uint32_t i = 0; i < iface->remotes.count; i++) {
		struct remote *remote = pool_at(&iface->remotes, i);

		if (remote)
			remote_drop_handle(remote);
	}
}

static void leave_to_pool(void *remote)
{
	(void)remote;
}

static void close_queues(struct verbs_iface *iface)
{
	for (uint32_t i = 0; i < iface->connections.count; i++) {
		const struct connection *connection = pool_at(&iface->connections, i);

		if (connection)
			verbs.destroy_qp(connection->qp);
	}
	if (iface->datagrams.qp)
		verbs.destroy_qp(iface->datagrams.qp);
	if (iface->message_srq)
		verbs.destroy_srq(iface->message_srq);
	if (iface->immediate_srq)
		verbs.destroy_srq(iface->immediate_srq);
	if (iface->cq)
		verbs.destroy_cq(iface->cq);
}

static void verbs_close(struct iface *base)
{
	struct verbs_iface *iface = verbs_iface(base);

	completions_await_sends(iface);
	close_queues(iface);
	drop_handles(iface);
	resolutions_collect(iface, true);
	buffers_close(iface);
	tdestroy(iface->targets_by_id, free);
	tdestroy(iface->remotes_by_address, leave_to_pool);
	pool_destroy(&iface->connections);
	pool_destroy(&iface->remotes);
	free(iface);
}

static int verbs_open(const struct iface *wanted, struct iface **opened)
{
	struct verbs_iface *iface = calloc(1, sizeof(*iface));

	if (!iface)
		return -ENOMEM;
	iface->base = *wanted;
	iface->base.message_limit = MESSAGE_BYTES_ASSURED;
	iface->nic = verbs_nic(wanted->nic);
	iface->port = port_state(wanted->nic);
	list_init(&iface->spare_buffers);
	list_init(&iface->busy);
	list_init(&iface->retired);
	list_init(&iface->resolutions);
	pool_init(&iface->connections, sizeof(struct connection), UINT32_MAX);
	pool_init(&iface->remotes,
		  sizeof(struct remote) + iface->nic->queue_pairs_per_path * sizeof(void *),
		  UINT32_MAX);

	int error = buffers_open(iface) ?: open_queues(iface);

	if (error)
		verbs_close(&iface->base);
	else
		*opened = &iface->base;
	return -error;
}

static int verbs_address(struct iface *base, enum endpoint role, struct address *address)
{
	struct verbs_iface *iface = verbs_iface(base);
	struct verbs_address own = own_address(iface, 0);
	int error = role == ENDPOINT_TARGET ? target_open(iface, &own.target) : 0;

	if (error)
		return -error;
	*address = (struct address){.size = sizeof(own)};
	memcpy(address->bytes, &own, sizeof(own));
	return 0;
}

/* A NIC drops what is sent to a queue pair that is gone, and says nothing. */
static enum presence verbs_presence(struct iface *base, destination to,
				    const struct address *address)
{
	(void)base, (void)to, (void)address;
	return PRESENCE_UNKNOWN;
}

static bool has_overdue(const struct list *connections, int64_t since)
{
	list_for_each (connection, connections, struct connection, link) {
		if (connection->since < since)
			return true;
	}
	return false;
}

static void close_overdue(struct verbs_iface *iface, struct list *connections, int64_t since)
{
	if (!has_overdue(connections, since))
		return;
	/* What it waits for may only be unread, behind a burst of dials. */
	completions_drain(iface);
	list_for_each (connection, connections, struct connection, link) {
		if (connection->since < since)
			connection_close(iface, connection);
	}
}

static void verbs_poll_events(struct iface *base)
{
	struct verbs_iface *iface = verbs_iface(base);
	int64_t now = clock_coarse();

	resolutions_collect(iface, false);
	if (iface->datagrams.broken)
		datagrams_restart(iface);
	close_overdue(iface, &iface->busy, now - MESSAGES_STUCK_AFTER);
	close_overdue(iface, &iface->retired, now - RETIRED_KEPT);
}

/* The second drain takes what a NIC still delivers, before its immediate could mean another. */
static void verbs_close_target(struct iface *base, const struct address *address)
{
	struct verbs_iface *iface = verbs_iface(base);
	uint32_t id = ((const struct verbs_address *)address->bytes)->target;

	target_close(iface, target_find(iface, id));
	completions_drain(iface);
	list_for_each (connection, &iface->retired, struct connection, link) {
		if (connection->target == id)
			connection_close(iface, connection);
	}
	completions_drain(iface);
}

static void verbs_disconnect(struct iface *base, destination to)
{
	struct verbs_iface *iface = verbs_iface(base);
	struct remote *remote = remote_at(iface, to);

	completions_drain(iface);
	for (unsigned lane = 0; lane < iface->nic->queue_pairs_per_path; lane++) {
		if (remote->lanes[lane])
			connection_close(iface, remote->lanes[lane]);
	}
}

static void verbs_forget(struct iface *base, destination to)
{
	struct verbs_iface *iface = verbs_iface(base);
	struct remote *remote = remote_at(iface, to);

	if (remote->messages_out)
		connection_close(iface, remote->messages_out);
	if (remote->messages_in)
		connection_retire(iface, remote->messages_in);
	for (unsigned lane = 0; lane < iface->nic->queue_pairs_per_path; lane++) {
		if (remote->lanes[lane] && !remote->lanes[lane]->posted)
			connection_close(iface, remote->lanes[lane]);
	}
}

/* Every queue pair and address handle has the old address built in. */
static void adopt_address(struct verbs_iface *iface)
{
	iface->port = port_state(iface->base.nic);
	datagrams_restart(iface);
	drop_handles(iface);
	for (uint32_t i = 0; i < iface->connections.count; i++) {
		struct connection *connection = pool_at(&iface->connections, i);

		if (connection && connection->inbound)
			connection_retire(iface, connection);
		else if (connection)
			connection_close(iface, connection);
	}
}

/* Datagrams never stall, and a connection for messages replaces itself when it does. */
static void verbs_renew(struct iface *base, enum endpoint role)
{
	struct verbs_iface *iface = verbs_iface(base);

	if (role == ENDPOINT_PRIMARY)
		adopt_address(iface);
	else if (role == ENDPOINT_WRITER && iface->reads)
		connection_close(iface, iface->reads);
}

static void verbs_abandon(struct iface *base)
{
	completions_await_sends(verbs_iface(base));
}

const struct transport verbs_transport = {
	.open = verbs_open,
	.close = verbs_close,
	.address = verbs_address,
	.resolve = verbs_resolve,
	.reroute = verbs_reroute,
	.presence = verbs_presence,
	.register_memory = verbs_register,
	.deregister_memory = verbs_deregister,
	.send = verbs_send,
	.write = verbs_write,
	.read_back = verbs_read_back,
	.poll = verbs_poll,
	.poll_events = verbs_poll_events,
	.renew = verbs_renew,
	.close_target = verbs_close_target,
	.disconnect = verbs_disconnect,
	.forget = verbs_forget,
	.abandon = verbs_abandon,
	.error_text = verbs_error_text,
	.explain_error = verbs_explain_error,
};
