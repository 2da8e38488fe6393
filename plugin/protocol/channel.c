#include "plugin/protocol/channel.h"

#include "plugin/util/inlining.h"

/* A packet is stuck if a probe that was sent this much later is answered first. */
#define OVERTAKEN_BY (10 * NS_PER_MS)

enum { WINDOW_PACKETS = 64, PACKETS_PER_ACK = 16 };

static void join_sending(struct peer *peer)
{
	list_join(&peer->worker->sending, &peer->channel.sending);
	peer->worker->lively = true;
}

static void want_transmit(struct peer *peer)
{
	join_sending(peer);
	peer->worker->transmit_at = 0;
}

static struct packet *last_packet(const struct channel *channel)
{
	return channel_busy(channel) ? owner_of(channel->packets.previous, struct packet, link)
				     : NULL;
}

OFF_DATA_PATH static struct packet *add_packet(struct peer *peer)
{
	struct channel *channel = &peer->channel;
	struct packet *packet = pool_get(&peer->worker->packets);

	if (!packet)
		return NULL;
	packet->rail = NULL;
	packet->size = sizeof(struct header);
	packet->payload_bytes = packet->payload_messages = 0;
	packet->header = wire_header(MESSAGE_PACKET, peer->worker->self.worker, peer->id);
	packet->header.sequence = channel->next++;
	if (!channel_busy(channel)) {
		channel->acked_at = channel->moved_at = peer->worker->now;
		peer_alert(peer);
	}
	list_append(&channel->packets, &packet->link);
	if (!channel->unsent)
		channel->unsent = packet;
	join_sending(peer);
	return packet;
}

/* A channel with a hole would mislead the peer, so nothing follows a message that was lost. */
OFF_DATA_PATH static void *add_to_nowhere(struct peer *peer)
{
	static _Thread_local _Alignas(CONTROL_ALIGNMENT) uint8_t nowhere[PACKET_BYTES];

	peer->fate = FAILURE_RESOURCES;
	peer->worker->spoilt = true;
	return nowhere;
}

/* Payload goes before the acks that are owed to other peers, which hold nothing up. */
static void note_payload(struct peer *peer, struct packet *packet, size_t size)
{
	packet->payload_bytes += (uint32_t)(size - sizeof(struct control_eager));
	packet->payload_messages++;
	list_remove(&peer->channel.sending);
	list_append(peer->worker->sending.next, &peer->channel.sending);
}

void *channel_add_delayed(struct peer *peer, enum control_type type, uint32_t subject, size_t size,
			  int64_t until)
{
	struct channel *channel = &peer->channel;
	struct packet *packet = last_packet(channel);
	uint32_t padded = (uint32_t)roundup(size, CONTROL_ALIGNMENT);

	assert_locked(peer->worker);
	assert(size >= sizeof(struct control) && padded <= sizeof(packet->controls));
	if (peer->fate == FAILURE_RESOURCES)
		return add_to_nowhere(peer);
	if (!channel_busy(channel) || packet->rail || packet->size + padded > PACKET_BYTES)
		packet = add_packet(peer);
	if (!packet)
		return add_to_nowhere(peer);

	uint8_t *room = packet->controls + (packet->size - sizeof(struct header));

	memset(room + padded - CONTROL_ALIGNMENT, 0, CONTROL_ALIGNMENT);
	*(struct control *)room = (struct control){(uint8_t)type, 0, (uint16_t)size, subject};
	packet->size += padded;
	channel->delay_until = until;
	peer->worker->transmit_at = MIN(peer->worker->transmit_at, until);
	if (type == CONTROL_EAGER)
		note_payload(peer, packet, size);
	if (type == CONTROL_ACK_STRIPE || type == CONTROL_ACK_MESSAGE) {
		channel->holds_acks = true;
		channel->acks_end = channel->next;
	}
	return room;
}

void *channel_tell_address(struct peer *peer, enum control_type type, uint32_t subject,
			   size_t layout_size, const struct address *address)
{
	char *control = channel_add(peer, type, subject, layout_size + address->size);

	memcpy(control + layout_size, address->bytes, address->size);
	return control;
}

uint32_t channel_hurry(struct peer *peer)
{
	struct packet *packet = last_packet(&peer->channel);

	if (packet)
		packet->header.flags |= FLAG_ACK_NOW;
	return peer->channel.next;
}

/* Sends all that is unacknowledged again, on this path. */
static void move(struct peer *peer, struct path *path)
{
	struct channel *channel = &peer->channel;

	channel->path = path;
	channel->restart = false;
	channel->delay_until = 0;
	channel->unsent = list_first(&channel->packets, struct packet, link);
	channel->moved_at = peer->worker->now;
	channel->backoff = (struct backoff){0};
	if (channel->unsent)
		want_transmit(peer);
}

/* The first sound path, which the peer is likely to choose too: TCP's ACKs then ride for free. */
static struct path *best_path(struct peer *peer)
{
	struct path *best = NULL;
	int best_merit = 0;

	for_each_path (path, peer) {
		int merit = path_in_use(path) ? 1 + 4 * path_takes_work(path) +
							2 * !path->health.slow + !path->in_reserve
					      : 0;

		if (merit > best_merit) {
			best = path;
			best_merit = merit;
		}
	}
	return best;
}

/* Even an idle channel leaves a doubted path, or the request to revoke would be lost there. */
void channel_choose_path(struct peer *peer)
{
	struct channel *channel = &peer->channel;
	struct path *best = best_path(peer);

	if (channel->restart || !best || !channel->path || !path_in_use(channel->path) ||
	    (!path_takes_work(channel->path) && path_takes_work(best)))
		move(peer, best);
	else if (!best->health.unanswered_since)
		channel->path = best;
}

void channel_note_pass(struct path *path, int64_t stamp)
{
	const struct channel *channel = &path->peer->channel;

	if (path_in_use(path) && channel_busy(channel) && stamp - channel->moved_at > OVERTAKEN_BY)
		move(path->peer, path);
	else if (channel->path && channel->path->in_reserve && !path->in_reserve)
		peer_note_change(path->peer); /* a lender's NIC was to serve for a moment only */
}

static void note_ack_sent(struct channel *channel)
{
	channel->unacknowledged = 0;
	channel->ack_now = false;
	list_remove(&channel->owing);
}

static bool post_packet(struct channel *channel, struct packet *packet)
{
	struct path *path = channel->path;

	packet->header.flags |= packet->rail ? FLAG_RESENT : 0;

	bool posted = path_send(path, path->endpoint, &packet->header, packet->size);

	rail_keep_hot(path->rail);
	backoff_note(&channel->backoff, posted);
	if (!posted)
		return false;
	if (packet->rail) {
		packet->rail->counters->resent_bytes += packet->payload_bytes;
	} else {
		path->rail->counters->sent_bytes += packet->payload_bytes;
		path->rail->counters->sent_messages += packet->payload_messages;
	}
	packet->rail = path->rail;
	note_ack_sent(channel);
	return true;
}

static bool may_post(const struct peer *peer)
{
	const struct channel *channel = &peer->channel;

	return channel->unsent && channel->path && peer_is_awake(peer) &&
	       channel->unsent->header.sequence - channel->acked < WINDOW_PACKETS;
}

/* Returns when it has more to post. */
static int64_t transmit(struct peer *peer)
{
	struct channel *channel = &peer->channel;

	if (!channel->ack_now && peer->worker->now < channel->delay_until)
		return channel->delay_until;
	channel->delay_expired |= channel->delay_until && !channel->ack_now;
	channel->delay_until = 0;
	while (may_post(peer) && !backoff_holds(&channel->backoff) &&
	       post_packet(channel, channel->unsent))
		channel->unsent =
			list_next(&channel->packets, channel->unsent, struct packet, link);
	/* One that is refused is not tried again: the peer will probe, and the reply has it. */
	if (channel->ack_now) {
		path_send_ack(channel->arrival, channel->arrival->endpoint, 0);
		note_ack_sent(channel);
	}
	if (may_post(peer))
		return 0;
	list_remove(&channel->sending);
	return NEVER;
}

void channels_transmit(struct worker *worker)
{
	int64_t next = NEVER;

	list_for_each (peer, &worker->sending, struct peer, channel.sending) {
		int64_t due = transmit(peer);

		next = MIN(next, due);
	}
	worker->transmit_at = next;
}

void channels_release_acks(struct worker *worker)
{
	list_for_each (peer, &worker->owing, struct peer, channel.owing) {
		peer->channel.ack_now = true;
		want_transmit(peer);
	}
}

static enum ack_news take_ack(struct peer *peer, uint32_t ack)
{
	struct channel *channel = &peer->channel;
	bool awaited = false;

	if (serial_before(channel->next, ack))
		return ACK_NONSENSE;
	while (channel->acked != ack) {
		struct packet *packet = owner_of(channel->packets.next, struct packet, link);

		assert(channel_busy(channel) && packet->header.sequence == channel->acked);
		if (packet == channel->unsent)
			channel->unsent = list_next(&channel->packets, packet, struct packet, link);
		awaited |= packet->header.flags & FLAG_ACK_NOW;
		list_remove(&packet->link);
		pool_put(&peer->worker->packets, packet);
		channel->acked++;
	}
	channel->acked_at = channel->moved_at = peer->worker->now;
	channel->holds_acks = channel->holds_acks && channel_holds(channel, channel->acks_end);
	if (channel->unsent)
		want_transmit(peer);
	return awaited ? ACK_AWAITED : ACK_ROUTINE;
}

enum ack_news channel_take_header(struct peer *peer, const struct header *header)
{
	struct channel *channel = &peer->channel;

	if (!channel->behind_since && serial_before(channel->expected, header->sequence))
		channel->behind_since = peer->worker->now;
	return serial_before(channel->acked, header->ack) ? take_ack(peer, header->ack)
							  : ACK_ROUTINE;
}

bool channel_packet_is_valid(const struct peer *peer, const struct header *header, size_t size)
{
	return size <= PACKET_BYTES &&
	       (int32_t)(header->sequence - peer->channel.expected) < WINDOW_PACKETS &&
	       controls_well_formed(header + 1, size - sizeof(*header));
}

static struct packet *find_early(const struct channel *channel, uint32_t sequence)
{
	list_for_each (packet, &channel->early, struct packet, link) {
		if (packet->header.sequence == sequence)
			return packet;
	}
	return NULL;
}

/* Without memory the packet is as good as lost, and will come again. */
static void keep_early(struct path *path, const struct header *header, size_t size)
{
	struct peer *peer = path->peer;
	bool kept = find_early(&peer->channel, header->sequence);
	struct packet *packet = kept ? NULL : pool_get(&peer->worker->packets);

	if (!packet)
		return;
	packet->rail = path->rail;
	packet->size = (uint32_t)size;
	packet->header = *header;
	memcpy(packet->controls, header + 1, size - sizeof(*header));
	list_append(&peer->channel.early, &packet->link);
}

static void advance(struct peer *peer, const struct header *header)
{
	struct channel *channel = &peer->channel;

	channel->expected++;
	channel->behind_since = 0;
	channel->ack_now |= header->flags & FLAG_ACK_NOW;
	if (channel->ack_now)
		want_transmit(peer);
}

bool channel_take_packet(struct path *path, const struct header *header, size_t size)
{
	struct peer *peer = path->peer;
	struct channel *channel = &peer->channel;
	int32_t ahead = (int32_t)(header->sequence - channel->expected);

	rail_keep_hot(path->rail);
	peer->worker->lively = true;
	channel->arrival = path;
	channel->ack_now |= ahead < 0 || ++channel->unacknowledged >= PACKETS_PER_ACK;
	list_join(&peer->worker->owing, &channel->owing);
	if (ahead > 0)
		keep_early(path, header, size);
	if (!ahead)
		advance(peer, header);
	else if (channel->ack_now)
		want_transmit(peer);
	return !ahead;
}

struct packet *channel_take_early(struct peer *peer)
{
	struct packet *packet = find_early(&peer->channel, peer->channel.expected);

	if (packet) {
		list_remove(&packet->link);
		advance(peer, &packet->header);
	}
	return packet;
}
