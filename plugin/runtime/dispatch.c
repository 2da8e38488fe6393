/* Takes what a transport reports to the part that deals with it. */
#include "plugin/connect/connect.h"
#include "plugin/health/health.h"
#include "plugin/protocol/nic_query.h"
#include "plugin/runtime/progress.h"

/* Messages that cross a close are expected, and are dropped without being counted. */
static bool take_for_conn(struct peer *peer, const struct control *control, struct rail *rail)
{
	struct conn *conn = conn_find(peer->worker, control->subject);
	bool for_receiver = control->type == CONTROL_EAGER || control->type == CONTROL_SIZE;

	if (!conn || conn->stage > STAGE_CONNECTED)
		return true;
	if (conn->peer != peer || conn->stage != STAGE_CONNECTED ||
	    for_receiver != (conn->direction == DIRECTION_RECV))
		return false;
	switch (control->type) {
	case CONTROL_KEYS:
		return send_take_keys(conn, control);
	case CONTROL_CTS:
		return send_take_cts(conn, control);
	case CONTROL_REKEY:
		return send_take_rekey(conn, control);
	case CONTROL_PAUSE:
		pause_take(conn, control);
		return true;
	case CONTROL_ACK_MESSAGE:
		return send_take_ack(conn);
	case CONTROL_EAGER:
		return receive_take_eager(conn, control, rail);
	default:
		return receive_take_size(conn, control);
	}
}

static bool take_control(struct peer *peer, const struct control *control, struct rail *rail,
			 bool resent)
{
	switch (control->type) {
	case CONTROL_ACK_STRIPE:
		write_take_ack(peer, control->subject, !resent);
		return true;
	case CONTROL_REQUEST:
		listener_take_request(peer, control);
		return true;
	case CONTROL_RESPONSE:
		return handshake_take_response(peer, control);
	case CONTROL_CLOSE:
		handshake_take_close(peer, control);
		return true;
	case CONTROL_REVOKE:
		if (!revoke_take_request(peer, control))
			return false;
		monitor_accuse(peer, control->detail);
		return true;
	case CONTROL_EPOCH:
		if (!revoke_take_epoch(peer, control))
			return false;
		writes_recover(peer);
		return true;
	case CONTROL_WRITER:
		return addresses_take_writer(peer, control);
	case CONTROL_LINK_DOWN:
		monitor_link_lost(peer, control->detail, false);
		return true;
	case CONTROL_ADDRESS:
		return addresses_take_rail(peer, control);
	case CONTROL_NIC_QUERY:
		return nic_query_take(peer, control);
	case CONTROL_NIC_CHANGE:
		return nic_query_take_answer(peer, control);
	case CONTROL_FAREWELL:
		peer->fate = FAILURE_PEER_CLOSED;
		peer->wanted_until = peer->worker->now;
		return true;
	default:
		return take_for_conn(peer, control, rail);
	}
}

static void deliver(struct peer *peer, const struct header *header, size_t size, struct rail *rail)
{
	/* One reading times all the stripes that the packet acks. */
	if (!list_empty(&peer->flight))
		worker_clock_precise(peer->worker);
	for (size_t at = sizeof(*header); at < size;) {
		const struct control *control = (const void *)((const char *)header + at);

		if (!take_control(peer, control, rail, header->flags & FLAG_RESENT))
			rail->counters->dropped_messages++;
		at += roundup((size_t)control->size, CONTROL_ALIGNMENT);
	}
}

/* A handshake that this completes must do so before the packet's own contents are delivered. */
static bool take_channel_numbers(struct peer *peer, const struct header *header)
{
	enum ack_news news = channel_take_header(peer, header);

	if (news == ACK_AWAITED) {
		handshakes_advance(peer);
		writes_want_post(peer);
	}
	return news != ACK_NONSENSE;
}

static bool take_packet(struct path *path, const struct header *header, size_t size)
{
	struct peer *peer = path->peer;

	if (!channel_packet_is_valid(peer, header, size) || !take_channel_numbers(peer, header))
		return false;
	if (!channel_take_packet(path, header, size))
		return true;
	deliver(peer, header, size, path->rail);
	for (struct packet *early; (early = channel_take_early(peer));) {
		deliver(peer, &early->header, early->size, early->rail);
		pool_put(&peer->worker->packets, early);
	}
	return true;
}

static bool take_reply(struct path *path, const struct probe *reply, size_t size)
{
	if (!probe_take_reply(path, reply, size) ||
	    !take_channel_numbers(path->peer, &reply->header))
		return false;
	if (path->health.answered_stamp == reply->stamp)
		channel_note_pass(path, reply->stamp);
	return true;
}

static bool take_from_peer(struct rail *rail, const struct header *header, size_t size)
{
	struct peer *peer = peer_find(rail->worker, header->from);

	if (!peer || header->to != rail->worker->self.worker || header->rail >= peer->rail_count)
		return false;

	struct path *path = peer_path(peer, rail->index, header->rail);

	if (header->kind == MESSAGE_REJECT)
		return size >= sizeof(struct probe) &&
		       probe_take_reject(path, (const void *)header);
	if (header->version != wire_version)
		return false;
	if (header->kind == MESSAGE_PACKET)
		return take_packet(path, header, size);
	if (header->kind == MESSAGE_REPLY)
		return size >= sizeof(struct probe) && take_reply(path, (const void *)header, size);
	if (header->kind != MESSAGE_ACK)
		return false;
	path->probe.primary_heard |= header->flags & FLAG_PRIMARY;
	return take_channel_numbers(peer, header);
}

static bool take_message(struct rail *rail, const struct header *header, size_t size)
{
	if (size < sizeof(*header) || header->magic != WIRE_MAGIC)
		return false;
	if (header->kind != MESSAGE_PROBE)
		return take_from_peer(rail, header, size);

	struct peer *prober = size >= sizeof(struct probe)
				      ? reply_take_probe(rail, (const void *)header, size)
				      : NULL;

	return prober && take_channel_numbers(prober, header);
}

static void on_message(void *owner, const void *bytes, size_t size)
{
	struct rail *rail = owner;

	assert_locked(rail->worker);
	if (!take_message(rail, bytes, size))
		rail->counters->dropped_messages++;
}

/* While a revocation is due, stripes still arrive for the receives whose end called for it. */
static void on_write_received(void *owner, uint32_t immediate)
{
	struct rail *rail = owner;

	rail_keep_hot(rail);
	rail->received_at = rail->worker->now;
	rail->worker->lively = true;
	if (!receive_take_stripe(rail, immediate) && !(rail->renewals >> ENDPOINT_TARGET & 1) &&
	    list_empty(&rail->worker->revoking))
		rail->counters->dropped_messages++;
}

static void on_write_done(void *rail, struct iface_op *op, bool ok)
{
	rail_keep_hot(rail);
	write_done(rail, op, ok);
}

static void on_read_done(void *rail, struct iface_op *op, bool ok)
{
	flush_read_done(rail, op, ok);
}

static void on_failed(void *rail, const struct iface_error *error)
{
	report_transport_error(rail, error);
}

const struct iface_handlers dispatch = {on_message, on_write_received, on_write_done, on_read_done,
					on_failed};
