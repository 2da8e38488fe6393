#include "plugin/transfer/deadline.h"

#include "plugin/transfer/stripe.h"
#include "plugin/transport/ofi/shortage.h"
#include "plugin/util/settings.h"

/* A request that nobody has accepted costs the listener's caller nothing. */
static bool needs_peer(const struct conn *conn)
{
	if (conn->stage < STAGE_CONNECTED)
		return conn->stage != STAGE_RECV_CONN;
	if (conn->stage != STAGE_CONNECTED)
		return false;
	/* A send that has landed may still await its own rail's completion, but not the peer. */
	return conn->direction == DIRECTION_SEND ? conn->sender.unlanded || conn->sender.refused
						 : !list_empty(&conn->receiver.slots);
}

void conn_fail_for_peer(struct conn *conn)
{
	static const char *const explanations[FAILURE_COUNT] = {
		[FAILURE_PEER_LOST] =
			"its process is gone: killed, crashed or exited. Look at its log.",
		[FAILURE_PEER_CLOSED] =
			"it closed its end while there was work for it. Look at its log.",
		[FAILURE_REFUSED] = "its listener is closed, so the handle is out of date.",
		[FAILURE_RESOURCES] = "out of memory for messages to it.",
	};

	conn_fail(conn, conn->peer_gone, "%s", explanations[conn->peer_gone]);
}

void conn_lose_peer(struct conn *conn, enum failure reason)
{
	if (!conn->peer_gone || conn->peer_gone == FAILURE_PEER_LOST)
		conn->peer_gone = reason;
	/* The connector may have finished and left, with only its last acknowledgement lost. */
	if (conn->stage == STAGE_RESP_PENDING && reason != FAILURE_RESOURCES)
		conn_enter(conn, STAGE_CONNECTED);
	if (needs_peer(conn))
		conn_fail_for_peer(conn);
}

static void time_out(struct conn *conn, enum failure failure, const char *what, int64_t waited)
{
	struct path_note paths[DEVICE_RAILS_MAX];
	struct line evidence = {0}, advice = {0};

	line_add_paths(&evidence, paths, peer_describe_paths(conn_peer(conn), paths));
	if (!shortage_explain(&advice))
		line_add(&advice, " Check that the peer is running, and the network between the "
				  "hosts with `railscope check`.");
	conn_fail(conn, failure, "%s for %.1f s (RAILSCOPE_%s_TIMEOUT). Rails: %s.%s", what,
		  to_seconds(waited), failure == FAILURE_CONNECT_TIMEOUT ? "CONNECT" : "PEER",
		  evidence.s, advice.s);
}

/* Once the peer has our half of the handshake, it has the patience that a connected one gets. */
static void check_conn(struct conn *conn, int64_t silence, int64_t blockage)
{
	/* A whole job can be suspended, and the rank that resumes first must not blame the others.
	 */
	int64_t waited = conn_now(conn) - MAX(conn->progress_at, conn->hub->resumed_at);

	if (!needs_peer(conn))
		return;
	if (conn->stage < STAGE_CONN_RESP_PENDING || conn->stage == STAGE_SEND_RESP) {
		if (MIN(silence, waited) >= settings.connect_timeout)
			time_out(conn, FAILURE_CONNECT_TIMEOUT, "no rail has answered",
				 MIN(silence, waited));
	} else if (MIN(silence, waited) >= settings.peer_timeout) {
		time_out(conn, FAILURE_PEER_TIMEOUT, "the peer has been silent on every rail",
			 MIN(silence, waited));
	} else if (conn->direction == DIRECTION_SEND && conn->unfinished &&
		   MIN(blockage, waited) >= settings.peer_timeout + 2 * NS_PER_S) {
		/* The margin lets a silence, which is noticed later, give the better message. */
		time_out(conn, FAILURE_PEER_TIMEOUT,
			 "the peer answers, but no write has reached it", blockage);
	}
}

/* A peer that seemed lost has answered. Connections that had no work meanwhile carry on. */
static void regain_peer(struct partner *partner)
{
	list_for_each (conn, &partner->conns, struct conn, partner_link) {
		if (conn->peer_gone == FAILURE_PEER_LOST)
			conn->peer_gone = FAILURE_NONE;
	}
}

void deadlines_check(struct partner *partner)
{
	struct peer *peer = partner->peer;

	if (!peer->users || !(peer->waits || peer->fate || partner->lost))
		return;

	int64_t silence = peer_silence(peer);
	int64_t blockage = partner->backlog ? peer->station->now - partner->progress_at : 0;

	if (partner->lost && !peer->fate)
		regain_peer(partner);
	partner->lost = peer->fate == FAILURE_PEER_LOST;
	if (blockage > NS_PER_S)
		stripes_reclaim_landed(partner);
	if (!peer->fate &&
	    MAX(silence, blockage) < MIN(settings.connect_timeout, settings.peer_timeout))
		return;
	list_for_each (conn, &partner->conns, struct conn, partner_link) {
		if (peer->fate)
			conn_lose_peer(conn, peer->fate);
		else
			check_conn(conn, silence, blockage);
	}
}
