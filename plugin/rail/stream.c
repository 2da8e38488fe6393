#include "plugin/rail/stream.h"

#include "plugin/rail/peer.h"

enum { WINDOW_PACKETS = 64, PACKETS_PER_ACK = 16 };

/* Just short of the wrap, so that every job and test crosses it, and not only the longest. */
#define FIRST_SEQUENCE (UINT32_MAX - 31)

struct packet {
	struct list link;
	struct rail *rail; /* that last carried it; NULL while it can still grow */
	uint32_t size;
	uint32_t payload_bytes; /* of its eager messages */
	uint32_t payload_messages;
	struct header header;
	uint8_t records[PACKET_BYTES - sizeof(struct header)];
};

void stream_pool_init(struct pool *pool)
{
	pool_init(pool, sizeof(struct packet), UINT32_MAX);
}

void stream_init(struct stream *stream)
{
	stream->next = stream->acked = stream->expected = FIRST_SEQUENCE;
	list_init(&stream->packets);
	list_init(&stream->sending);
	list_init(&stream->early);
	list_init(&stream->owing);
}

static void want_transmit(struct peer *peer)
{
	list_join(&peer->station->sending, &peer->stream.sending);
	peer->station->lively = true;
}

static struct packet *last_packet(const struct stream *stream)
{
	return stream_busy(stream) ? owner_of(stream->packets.previous, struct packet, link) : NULL;
}

static struct packet *add_packet(struct peer *peer)
{
	struct stream *stream = &peer->stream;
	struct packet *packet = pool_get(&peer->station->packets);

	if (!packet)
		return NULL;
	packet->rail = NULL;
	packet->size = sizeof(struct header);
	packet->payload_bytes = packet->payload_messages = 0;
	packet->header = wire_header(MESSAGE_RECORDS, peer->station->self.station, peer->id);
	packet->header.sequence = stream->next++;
	if (!stream_busy(stream)) {
		stream->progress_at = peer->station->now;
		peer_alert(peer);
	}
	list_append(&stream->packets, &packet->link);
	if (!stream->unsent)
		stream->unsent = packet;
	want_transmit(peer);
	return packet;
}

/* A stream with a hole would mislead the peer, so nothing follows a record that was lost. */
static void *add_to_nowhere(struct peer *peer)
{
	static _Thread_local _Alignas(RECORD_ALIGNMENT) uint8_t nowhere[PACKET_BYTES];

	peer->fate = FAILURE_RESOURCES;
	return nowhere;
}

/* Whether the peer needs it to finish a transfer of which our own half may be done already. */
static bool is_precious(enum record_type type)
{
	return type == RECORD_EAGER || type == RECORD_SIZE || type == RECORD_LANDED;
}

void *stream_add(struct peer *peer, enum record_type type, uint32_t subject, size_t size)
{
	struct stream *stream = &peer->stream;
	struct packet *packet = last_packet(stream);
	uint32_t padded = (uint32_t)roundup(size, RECORD_ALIGNMENT);

	if (peer->fate == FAILURE_RESOURCES)
		return add_to_nowhere(peer);
	if (!stream_busy(stream) || packet->rail || packet->size + padded > PACKET_BYTES)
		packet = add_packet(peer);
	if (!packet)
		return add_to_nowhere(peer);

	uint8_t *room = packet->records + (packet->size - sizeof(struct header));

	memset(room + padded - RECORD_ALIGNMENT, 0, RECORD_ALIGNMENT);
	*(struct record *)room = (struct record){(uint8_t)type, 0, (uint16_t)size, subject};
	packet->size += padded;
	stream->wait_until = 0;
	if (type == RECORD_EAGER) {
		packet->payload_bytes += (uint32_t)(size - sizeof(struct eager_record));
		packet->payload_messages++;
	}
	if (is_precious(type)) {
		stream->precious = true;
		stream->precious_end = stream->next;
	}
	return room;
}

uint32_t stream_hurry(struct peer *peer)
{
	struct packet *packet = last_packet(&peer->stream);

	if (packet)
		packet->header.flags |= FLAG_ACK_NOW;
	return peer->stream.next;
}

void stream_move(struct peer *peer, struct path *path)
{
	struct stream *stream = &peer->stream;

	stream->control = path;
	stream->wait_until = 0;
	stream->unsent = list_first(&stream->packets, struct packet, link);
	stream->progress_at = peer->station->now;
	stream->backoff = (struct backoff){0};
	if (stream->unsent)
		want_transmit(peer);
}

static void note_ack_sent(struct stream *stream)
{
	stream->unacknowledged = 0;
	stream->ack_now = false;
	list_remove(&stream->owing);
}

bool stream_post_ack(struct path *path)
{
	struct peer *peer = path->peer;
	struct header ack = wire_header(MESSAGE_ACK, peer->station->self.station, peer->id);

	return path_send(path, path->endpoint, &ack, sizeof(ack));
}

static bool post_packet(struct stream *stream, struct packet *packet)
{
	struct path *path = stream->control;
	bool posted = path_send(path, path->endpoint, &packet->header, packet->size);

	rail_keep_hot(path->rail);
	backoff_note(&stream->backoff, posted);
	if (!posted)
		return false;
	if (packet->rail) {
		packet->rail->counters->resent_bytes += packet->payload_bytes;
	} else {
		path->rail->counters->sent_bytes += packet->payload_bytes;
		path->rail->counters->sent_messages += packet->payload_messages;
	}
	packet->rail = path->rail;
	note_ack_sent(stream);
	return true;
}

static bool may_post(const struct peer *peer)
{
	const struct stream *stream = &peer->stream;

	return stream->unsent && stream->control && !list_empty(&peer->awake) &&
	       stream->unsent->header.sequence - stream->acked < WINDOW_PACKETS;
}

void stream_transmit(struct peer *peer)
{
	struct stream *stream = &peer->stream;

	if (stream->wait_until && !stream->ack_now && clock_precise() < stream->wait_until)
		return;
	stream->wait_until = 0;
	while (may_post(peer) && !backoff_holds(&stream->backoff) &&
	       post_packet(stream, stream->unsent))
		stream->unsent = list_next(&stream->packets, stream->unsent, struct packet, link);

	/* One that is refused is not tried again: the peer will probe, and the reply has it. */
	if (stream->ack_now) {
		stream_post_ack(stream->arrival);
		note_ack_sent(stream);
	}
	if (!may_post(peer))
		list_remove(&stream->sending);
}

void streams_release_acks(struct station *station)
{
	list_for_each (peer, &station->owing, struct peer, stream.owing) {
		peer->stream.ack_now = true;
		want_transmit(peer);
	}
}

bool stream_take_ack(struct peer *peer, uint32_t ack)
{
	struct stream *stream = &peer->stream;
	bool awaited = false;

	if (!serial_before(stream->acked, ack))
		return true;
	if (serial_before(stream->next, ack))
		return false;
	for (; stream->acked != ack; stream->acked++) {
		struct packet *packet = owner_of(stream->packets.next, struct packet, link);

		if (packet == stream->unsent)
			stream->unsent = list_next(&stream->packets, packet, struct packet, link);
		awaited |= packet->header.flags & FLAG_ACK_NOW;
		list_remove(&packet->link);
		pool_put(&peer->station->packets, packet);
	}
	stream->progress_at = peer->station->now;
	stream->precious = stream->precious && !stream_delivered(stream, stream->precious_end);
	if (stream->unsent)
		want_transmit(peer);
	if (awaited)
		peer->station->handlers->advanced(peer);
	return true;
}

static void deliver(struct peer *peer, const struct header *header, size_t size, struct rail *rail)
{
	peer->stream.expected++;
	peer->stream.ack_now |= header->flags & FLAG_ACK_NOW;
	for (size_t at = sizeof(*header); at < size;) {
		const struct record *record = (const void *)((const char *)header + at);

		if (!peer->station->handlers->record(peer, record, rail))
			rail->counters->dropped_messages++;
		at += roundup((size_t)record->size, RECORD_ALIGNMENT);
	}
}

static struct packet *find_early(const struct stream *stream, uint32_t sequence)
{
	list_for_each (packet, &stream->early, struct packet, link) {
		if (packet->header.sequence == sequence)
			return packet;
	}
	return NULL;
}

/* Without memory the packet is as good as lost, and will come again. */
static void hold(struct path *path, const struct header *header, size_t size)
{
	struct peer *peer = path->peer;
	bool held = find_early(&peer->stream, header->sequence);
	struct packet *packet = held ? NULL : pool_get(&peer->station->packets);

	if (!packet)
		return;
	packet->rail = path->rail;
	packet->size = (uint32_t)size;
	packet->header = *header;
	memcpy(packet->records, header + 1, size - sizeof(*header));
	list_append(&peer->stream.early, &packet->link);
}

static void deliver_held(struct peer *peer)
{
	for (struct packet *packet; (packet = find_early(&peer->stream, peer->stream.expected));) {
		deliver(peer, &packet->header, packet->size, packet->rail);
		list_remove(&packet->link);
		pool_put(&peer->station->packets, packet);
	}
}

bool stream_take_packet(struct path *path, const struct header *header, size_t size)
{
	struct peer *peer = path->peer;
	struct stream *stream = &peer->stream;
	int32_t ahead = (int32_t)(header->sequence - stream->expected);

	if (size > PACKET_BYTES || ahead >= WINDOW_PACKETS ||
	    !records_well_formed(header + 1, size - sizeof(*header)) ||
	    !stream_take_ack(peer, header->ack))
		return false;

	if (ahead > 0) {
		hold(path, header, size);
	} else if (ahead == 0) {
		deliver(peer, header, size, path->rail);
		deliver_held(peer);
	}
	rail_keep_hot(path->rail);
	stream->arrival = path;
	stream->ack_now |= ahead < 0 || ++stream->unacknowledged >= PACKETS_PER_ACK;
	list_join(&peer->station->owing, &stream->owing);
	peer->station->lively = true;
	if (stream->ack_now)
		want_transmit(peer);
	return true;
}
