/*
 * A packet costs both ends more than a stripe does: a work request and a completion on RDMA, and a
 * system call on TCP. So an ack is delayed where another message to the same peer is likely to
 * follow soon. Each time that a delay expires, the next N acks are sent at once; N doubles, up to
 * 256.
 */
#include "plugin/protocol/protocol.h"

/* An ack waits for no stripe that is expected later than this after its own. */
#define BATCH_LONGEST (400 * NS_PER_US)
#define GAP_LONGEST   (500 * NS_PER_US)
/* For the caller to answer an eager message. */
#define ANSWER_WITHIN (50 * NS_PER_US)
/* For the stripes of a size, or the size of a stripe. */
#define PART_DELAY (2 * NS_PER_MS)

/* The next stripe is given this many of the usual gaps. */
enum { GAPS_AWAITED = 3, GAP_MEMORY = 8, PENALTY_MOST = 256, RECEIVES_AHEAD_LEAST = 4 };
enum { BATCH_ACKS_MOST = 16 };

/* The expired delay may be what held the sender up. Returns whether this ack must go at once. */
static bool serves_penalty(struct ack_batch *batch, bool expired)
{
	if (batch->waiting && expired) {
		batch->prompt = batch->penalty = MIN(2 * batch->penalty + 1, PENALTY_MOST);
		batch->waiting = 0;
	}
	if (!batch->prompt)
		return false;
	batch->prompt--;
	return true;
}

/* Counts one more of this connection's acks into the batch. Its sender keeps half its window. */
static bool window_allows_wait(struct conn *conn, const struct ack_batch *batch)
{
	struct receiver *receiver = &conn->receiver;

	if (receiver->ack_batch != batch->number) {
		receiver->ack_batch = batch->number;
		receiver->acks_waiting = 0;
	}
	return ++receiver->acks_waiting < conn->unfinished / 2;
}

/* While stripes come in quick succession, and half the receives are still posted. */
static bool stripe_ack_may_wait(struct conn *conn)
{
	struct ack_batch *batch = &conn->peer->acks;
	int64_t now = worker_clock_precise(conn->worker);
	bool prompt = serves_penalty(batch, now > batch->next_by);

	if (!batch->waiting) {
		batch->first_at = now;
		batch->number++;
	}
	batch->gap += (MIN(now - batch->arrived_at, GAP_LONGEST) - batch->gap) / GAP_MEMORY;
	batch->arrived_at = now;
	batch->next_by = now + GAPS_AWAITED * batch->gap;
	if (prompt)
		return false;
	if (batch->waiting + 1 < BATCH_ACKS_MOST && window_allows_wait(conn, batch) &&
	    now + batch->gap <= batch->first_at + BATCH_LONGEST)
		return channel_can_wait(&conn->peer->channel);
	if (batch->waiting)
		batch->penalty = 0;
	return false;
}

static void tell_ack(struct peer *peer, enum control_type type, uint32_t subject, int64_t until)
{
	channel_add_delayed(peer, type, subject, sizeof(struct control), until);
}

/* One ack of a send is of no use to its sender without the others, so it waits for them. */
static void ack_part(struct peer *peer, enum control_type type, uint32_t subject)
{
	const struct channel *channel = &peer->channel;

	tell_ack(peer, type, subject,
		 channel->unsent ? channel->delay_until : clock_precise() + PART_DELAY);
}

void ack_size(struct conn *conn, bool stripes_follow)
{
	if (stripes_follow)
		ack_part(conn->peer, CONTROL_ACK_MESSAGE, conn->peer_reference);
	else
		tell_ack(conn->peer, CONTROL_ACK_MESSAGE, conn->peer_reference, 0);
}

void ack_stripe(struct conn *conn, uint32_t immediate, bool size_follows)
{
	struct peer *peer = conn->peer;

	if (size_follows) {
		ack_part(peer, CONTROL_ACK_STRIPE, immediate);
		return;
	}

	bool waits = stripe_ack_may_wait(conn);

	peer->acks.waiting = waits ? peer->acks.waiting + 1 : 0;
	peer->acks.awaits_answer = false;
	tell_ack(peer, CONTROL_ACK_STRIPE, immediate, waits ? peer->acks.next_by : 0);
}

/* A caller that has sent since the last message came is likely to send again in answer to this. */
static bool eager_ack_may_wait(struct peer *peer)
{
	bool answers = peer->worker->sent_eager, expired = peer->channel.delay_expired;

	if (peer->acks.waiting && !expired)
		peer->acks.penalty = 0;
	peer->worker->sent_eager = peer->channel.delay_expired = false;
	return !serves_penalty(&peer->acks, expired) && answers && channel_can_wait(&peer->channel);
}

void ack_eager(struct conn *conn)
{
	struct peer *peer = conn->peer;
	bool waits = conn->worker->caps->byte_stream && eager_ack_may_wait(peer);

	peer->acks.waiting = peer->acks.awaits_answer = waits;
	if (waits)
		peer->acks.next_by = clock_precise() + ANSWER_WITHIN;
	tell_ack(peer, CONTROL_ACK_MESSAGE, conn->peer_reference, waits ? peer->acks.next_by : 0);
}

/* In a ring the answer goes to another peer, and the ack leaves just after it. */
void acks_follow_answer(struct worker *worker)
{
	worker->sent_eager = true;
	list_for_each (peer, &worker->sending, struct peer, channel.sending) {
		if (peer->acks.awaits_answer)
			channel_end_delay(peer);
		peer->acks.awaits_answer = false;
	}
}

int64_t ack_expected_by(const struct conn *conn)
{
	const struct peer *peer = conn->peer;
	bool unhurried = conn->unfinished >= RECEIVES_AHEAD_LEAST || peer->acks.awaits_answer;

	return unhurried && channel_can_wait(&peer->channel) ? peer->acks.next_by : 0;
}
