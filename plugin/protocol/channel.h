/*
 * The control channel: reliable, ordered control messages between two workers. They are packed into
 * packets, which travel on one path at a time and are kept until they are acknowledged.
 *
 * There is no retransmission timer. When acknowledgements are late the paths get probed, and a
 * reply carries one too: if that leaves out a packet sent well before the probe, the packet is
 * lost or stuck, and the channel moves to the path that answered.
 */
#pragma once

#include "plugin/core/peer.h"

/*
 * Returns room for a message of `size` bytes, with its header filled in. It leaves with the first
 * transmit from `until` on, and so does all that is queued before it: see channel_can_wait(). If
 * memory runs out, the peer's fate says so and the message goes nowhere.
 */
void *channel_add_delayed(struct peer *peer, enum control_type type, uint32_t subject, size_t size,
			  int64_t until);

/* The same, for the next transmit. */
static inline void *channel_add(struct peer *peer, enum control_type type, uint32_t subject,
				size_t size)
{
	return channel_add_delayed(peer, type, subject, size, 0);
}

/* The same, for a layout that an address follows. */
void *channel_tell_address(struct peer *peer, enum control_type type, uint32_t subject,
			   size_t layout_size, const struct address *address);

/* The same, for a header alone. */
static inline void channel_tell(struct peer *peer, enum control_type type, uint32_t subject,
				uint8_t detail)
{
	struct control *control = channel_add(peer, type, subject, sizeof(*control));

	control->detail = detail;
}

/* Asks for the last message to be acknowledged at once. Returns a mark for channel_holds(). */
uint32_t channel_hurry(struct peer *peer);

/* Whether the peer has yet to acknowledge all that came before this mark, which may be old. */
static inline bool channel_holds(const struct channel *channel, uint32_t mark)
{
	return mark - channel->acked - 1 < channel->next - channel->acked;
}

/* Whether nothing urgent is queued, so that the next message may be delayed. */
static inline bool channel_can_wait(const struct channel *channel)
{
	return !channel->unsent || channel->delay_until;
}

static inline void channel_end_delay(struct peer *peer)
{
	peer->channel.delay_until = peer->worker->transmit_at = 0;
}

/* Posts the packets that are due, as of the worker's clock. */
void channels_transmit(struct worker *worker);
/* Ends the delay of every acknowledgement that has found nothing to ride on. */
void channels_release_acks(struct worker *worker);

/* After the peer's paths have changed. */
void channel_choose_path(struct peer *peer);
/* A probe that was sent at `stamp` has passed on this path. */
void channel_note_pass(struct path *path, int64_t stamp);

enum ack_news { ACK_NONSENSE, ACK_ROUTINE, ACK_AWAITED };

/* Takes the channel's numbers from any message of the peer's. */
enum ack_news channel_take_header(struct peer *peer, const struct header *header);
bool channel_packet_is_valid(const struct peer *peer, const struct header *header, size_t size);
/* Returns whether it is the next in order, which the caller must then deliver. */
bool channel_take_packet(struct path *path, const struct header *header, size_t size);
/* One that came early and is now the next, or NULL. The caller delivers and frees it. */
struct packet *channel_take_early(struct peer *peer);
