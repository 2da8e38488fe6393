/*
 * The reliable, ordered stream of records between two stations. Records are packed into packets,
 * which travel on one path at a time, the control path, and are kept until they are acknowledged.
 *
 * There is no retransmission timer. When acknowledgements are late the paths get probed, and a
 * reply carries one too: if that leaves out a packet sent well before the probe, the packet is
 * lost or stuck, and the stream moves to the path that answered.
 */
#pragma once

#include "plugin/rail/station.h"

enum { PACKET_BYTES = MESSAGE_BYTES_ASSURED };

struct stream {
	struct list packets;   /* not yet acknowledged, oldest first */
	struct packet *unsent; /* the first of them that is still to be posted */
	struct path *control;  /* NULL while there is no usable path */
	uint32_t next;
	uint32_t acked;	       /* the oldest of `packets` */
	uint32_t precious_end; /* packets before this hold what a caller was told is done */
	bool precious;
	int64_t progress_at; /* when the oldest began its wait */
	int64_t wait_until;  /* `unsent` is in no hurry before then; each new record clears it */
	struct list sending;
	struct backoff backoff;

	uint32_t expected;
	uint32_t unacknowledged; /* packets received since the peer was last told */
	bool ack_now;
	struct path *arrival; /* of the latest packet */
	struct list early;    /* packets that overtook `expected` */
	struct list owing;
};

void stream_pool_init(struct pool *pool);
void stream_init(struct stream *stream);

/*
 * Returns room for a record of `size` bytes, with its header filled in. It leaves with the next
 * station_transmit(). If memory runs out, the peer's fate says so and the record goes nowhere.
 */
void *stream_add(struct peer *peer, enum record_type type, uint32_t subject, size_t size);
/* Asks for the last record to be acknowledged at once. Returns a mark for stream_delivered(). */
uint32_t stream_hurry(struct peer *peer);

static inline bool stream_delivered(const struct stream *stream, uint32_t mark)
{
	return !serial_before(stream->acked, mark);
}

/* The opposite, for a mark of any age: only one that is still in the stream is pending. */
static inline bool stream_holds(const struct stream *stream, uint32_t mark)
{
	return mark - stream->acked - 1 < stream->next - stream->acked;
}

static inline bool stream_busy(const struct stream *stream)
{
	return !list_empty(&stream->packets);
}

/* Whether nothing urgent is queued, so that `wait_until` may be set after the next record. */
static inline bool stream_can_wait(const struct stream *stream)
{
	return !stream->unsent || stream->wait_until;
}

/* Sends all that is unacknowledged again, on this path. */
void stream_move(struct peer *peer, struct path *path);
void stream_transmit(struct peer *peer);
bool stream_post_ack(struct path *path);
/* Ends the delay of every acknowledgement that has found nothing to ride on. */
void streams_release_acks(struct station *station);

/* Each returns false for a message that makes no sense. */
bool stream_take_ack(struct peer *peer, uint32_t ack);
bool stream_take_packet(struct path *path, const struct header *header, size_t size);
