/*
 * What moves a connection's messages. A function with `take` in its name handles a message from the
 * peer, and returns false if that makes no sense. Each leaves its marks for runtime/progress.c.
 * The files, from the top down:
 */
#pragma once

#include "plugin/core/request.h"
#include "plugin/protocol/channel.h"

/* close.c ends a connection's work. On return no memory that it has let go of is touched again. */

/* Frees it. `told` is the reason that the peer gets. */
void conn_close(struct conn *conn, enum failure told);
/* Fails the connection if a request still uses the memory. */
void conn_deregister(struct registration *registration);
void conns_cancel_failed(struct worker *worker);
/* For a connection of the peer's that has no end here. */
void close_tell(struct peer *peer, uint32_t reference, uint64_t id, enum direction theirs,
		enum failure told);

/* pause.c keeps an abort of many connections from renewing endpoints once for each. */

/* This connection's cancellation renews the endpoints of its direction. */
void pause_siblings(const struct conn *closing);
void pause_extend(struct binding *binding);
void pauses_expire(struct worker *worker);
void pause_take(struct conn *conn, const struct control *control);

/* deadline.c ends the waits that cannot end by themselves. A peer that is late is waited for. */

void deadlines_check(struct peer *peer);
/* The other end has timed out. If this one has waited long too, it fails for that cause. */
void deadline_follow_peer(struct conn *conn);
/* The other end is no more. That fails this one now, or as soon as it has work that needs it. */
void conn_lose_peer(struct conn *conn, enum failure reason);

/*
 * send.c matches sends with receive buffers: within each tag, the nth send fills the nth buffer.
 * Both ends work that out alike, so an eager message need not wait for its CTS.
 */

struct send {
	const void *data;
	size_t size;
	int32_t tag;
	struct registration *registration;
};

/* NCCL's isend. Leaves *request alone if the send must be tried again. */
enum nccl_result send_post(struct conn *conn, const struct send *send, struct request **request);
/* Returns whether that takes a renewal of endpoints. So does receiver_cancel(). */
bool sender_cancel(struct conn *conn);
bool send_take_keys(struct conn *conn, const struct control *control);
bool send_take_cts(struct conn *conn, const struct control *control);
bool send_take_rekey(struct conn *conn, const struct control *control);
bool send_take_ack(struct conn *conn);

/* receive.c posts buffers, and sees them filled by eager messages or by stripes. */

struct receive {
	int count;
	void *const *data;
	const size_t *sizes;
	const int *tags;
	void *const *registrations;
};

/* NCCL's irecv. Leaves *request alone if the receive must be tried again. */
enum nccl_result receive_post(struct conn *conn, const struct receive *receive,
			      struct request **request);
bool receiver_cancel(struct conn *conn);
bool receive_take_eager(struct conn *conn, const struct control *control, struct rail *rail);
bool receive_take_size(struct conn *conn, const struct control *control);
bool receive_take_stripe(struct rail *rail, uint32_t immediate);

/* ack.c acks what has arrived, and decides how long an ack may wait to share a packet. */

/* Before the stripe may finish its receive. */
void ack_stripe(struct conn *conn, uint32_t immediate, bool size_follows);
void ack_eager(struct conn *conn);
/* The caller has sent an eager message. */
void acks_follow_answer(struct worker *worker);
void ack_size(struct conn *conn, bool stripes_follow);
/* Until when a CTS may wait for the next ack; 0 if it may not. */
int64_t ack_expected_by(const struct conn *conn);

/*
 * flush.c is NCCL's iflush. A NIC may report a write to GPU memory before a kernel can see it. A
 * read by the same NIC cannot pass that write on the bus, so each rail that has written there since
 * its last flush reads a byte back.
 */

/* Leaves *request alone where there is nothing to wait for. */
enum nccl_result flush_post(struct conn *conn, int count, void *const *data, const int *sizes,
			    void *const *registrations, struct request **request);
void flushes_cancel(struct conn *conn);
/* Posts the reads that are still to be, and gives up on those that a dead rail holds. */
void flushes_progress(struct worker *worker);
void flush_read_done(struct rail *rail, struct iface_op *op, bool ok);

/*
 * write.c makes writes reliable. Each stripe arrives exactly once: the receiver acks every one, and
 * acks them all before it announces a rail's next epoch. So a stripe is sent again only when its
 * epoch has ended without it, and then it can never arrive.
 */

/* Writes the request's data to its CTS, adds a part to it for each stripe, and sets `sized`. */
void write_start(struct request *request);
/* Has writes_post() called, if there is anything to post. */
void writes_want_post(struct peer *peer);
void writes_post(struct peer *peer);
/* Has it called again for the next few peers whose posts were refused. */
void writes_retry(struct worker *worker);
/* Puts back in line the stripes of connections that were paused. */
void writes_unpark(struct peer *peer);
/* Returns whether the transport holds any, so that writers must be renewed. */
bool writes_cancel(struct conn *conn);
void write_done(struct rail *rail, struct iface_op *op, bool ok);
/* Needs a precise clock. An ack that is not `fresh` may be from before the path died. */
void write_take_ack(struct peer *peer, uint32_t immediate, bool fresh);
/* Queues again the stripes that a target which is gone did not get. */
void writes_recover(struct peer *peer);
/* Sets out to have this path's stripes sent again. */
void writes_abandon(struct path *path);
/* Marks for renewal the writers that have drained. */
void writers_check_drained(struct worker *worker);
/*
 * Stops waiting for the local completions of stripes that have been acked. A dead rail may owe
 * them, and no path is judged once its peer has finished and gone.
 */
void writes_reclaim_acked(struct peer *peer);

/* schedule.c says how a message is cut into stripes, and which path takes the next one. */

/* For stripe_unit(). */
uint8_t schedule_shift(const struct peer *peer, uint32_t size);
/*
 * The path that would finish a stripe first, or NULL if it had better wait. Sets *retry where no
 * event will tell when the wait is over.
 */
struct path *schedule_path(struct peer *peer, const struct stripe *stripe, bool *retry);
/* Call it before a path's stripes in flight change. */
void schedule_charge(struct path *path);

/*
 * revoke.c keeps the epochs. A write that is stuck on a dead rail can arrive whenever the rail
 * heals, and only closing the endpoint that it aims at will stop it. Each such revocation begins a
 * new epoch of that rail's target, at a new address, which all who write to it are told. Where the
 * transport revokes by peer, that is one peer.
 */

/* Renews the endpoints that are marked for it. This runs the transport's handlers. */
void revoke_settle(struct worker *worker);
/* Marks the target that this peer writes to on one rail, or on all. */
void revoke_rail(struct peer *peer, struct rail *rail);
void revoke_all_rails(struct peer *peer);
/* Marks a path to have its posted stripes cancelled, where the transport revokes by peer. */
void revoke_disconnect(struct path *path);
/* Frees what the transport holds for a peer that has left. This runs handlers. */
void revoke_release(struct peer *peer);
bool revoke_take_request(struct peer *peer, const struct control *control);
/* Tells it this rail's present keys for the buffers that are posted. */
void revoke_tell_keys(struct peer *peer, const struct rail *rail);
/* Tells one peer of all targets, unless it knows them. */
void revoke_announce_targets(struct peer *peer);
/*
 * Tells all peers of the targets that are new. That waits for a poll, so that an abort, which
 * abandons one receive after another, need not revoke once for each.
 */
void revoke_announce_epochs(struct worker *worker);
/* Frees old addresses that no peer aims at any more, and retries targets that would not open. */
void revoke_tidy_targets(struct worker *worker);

/* The sender's side. It writes no more to that rail until the next epoch. False if it had asked. */
bool revoke_request(struct peer *peer, uint8_t remote);
bool revoke_take_epoch(struct peer *peer, const struct control *control);

/* addresses.c tells peers of addresses other than targets. */

/* Moves a rail to the new address of its NIC. This runs the transport's handlers. */
void addresses_follow_nic(struct rail *rail);
/* For a rail that has opened late. Its regions and its target follow by themselves. */
void addresses_tell_rail(struct rail *rail);
bool addresses_take_rail(struct peer *peer, const struct control *control);
bool addresses_take_writer(struct peer *peer, const struct control *control);
/* Where a target takes writes only from writers that it knows, tells the peer of this rail's. */
bool addresses_writer_is_known(struct peer *peer, struct rail *rail);
