#include "mismatch.h"
#include "plugin/protocol/protocol.h"
#include "plugin/transport/shortage.h"
#include "plugin/util/settings.h"

/* A request that nobody has accepted costs the listener's caller nothing. */
static bool needs_peer(const struct conn *conn)
{
	if (conn->stage != STAGE_CONNECTED)
		return conn->stage < STAGE_CONNECTED && conn->stage != STAGE_RECV_CONN;
	/* A send that has been acked may still await its own rail's completion, but not the peer.
	 */
	if (conn->direction == DIRECTION_SEND)
		return conn->sender.unacked_parts || conn->sender.blocked.waits;
	return !list_empty(&conn->receiver.buffers);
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

/* Of the first such rail only, since the line has little room. */
static void add_mismatch(struct line *advice, const struct path_note *paths, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		const char *mismatch = mismatch_advice(paths[i].result);

		if (mismatch) {
			line_add(advice, " On %s, %s.", paths[i].rail, mismatch);
			return;
		}
	}
}

static void add_advice(struct line *advice, bool answers)
{
	if (shortage_explain(advice))
		return;
	if (answers)
		line_add(advice,
			 " Small probes pass, and larger messages do not. Check the MTU in both "
			 "directions, on the hosts and the switches, and look for a firewall.");
	else
		line_add(advice,
			 " Check that the peer is running, and the network between the hosts "
			 "with `railscope check`.");
}

static void time_out(struct conn *conn, bool connecting, int64_t waited)
{
	const struct peer *peer = conn->peer;
	bool answers = peer->replied_at && conn_now(conn) - peer->replied_at < waited / 2;
	struct path_note paths[DEVICE_RAILS_MAX];
	struct line evidence = {0}, advice = {0};
	uint8_t count = peer_describe_paths(peer, paths);

	for (unsigned i = 0; i < count; i++)
		answers |= paths[i].result == PROBE_SIZE_LIMITED;
	line_add_paths(&evidence, paths, count);
	if (connecting || all_mismatch(paths, count))
		add_mismatch(&advice, paths, count);
	if (!all_mismatch(paths, count))
		add_advice(&advice, answers);
	conn_fail(conn, connecting ? FAILURE_CONNECT_TIMEOUT : FAILURE_PEER_TIMEOUT,
		  "%s for %.1f s (RAILSCOPE_%s_TIMEOUT). Rails: %s.%s",
		  connecting ? "no rail has answered"
		  : answers  ? "the peer answers, but no message or write has got through"
			     : "the peer has been silent on every rail",
		  to_seconds(waited), connecting ? "CONNECT" : "PEER", evidence.s, advice.s);
	/* The peer's caller is not at fault, whatever the probes last showed. */
	if (!connecting)
		conn->last_wait = WAIT_PEER_SILENT;
}

/* How long nothing has passed between the two workers. */
static int64_t message_stall(const struct peer *peer)
{
	return MAX(peer_silence(peer), peer_channel_stall(peer));
}

/* Small writes pass an MTU black hole, and must not put off the deadline of a large one. */
static int64_t write_stall(const struct peer *peer)
{
	return peer->backlog ? peer->worker->now - peer->large_progress_at : 0;
}

/* Nor must its own small ones, so this is no later than the start of its oldest large write. */
static int64_t waiting_since(const struct conn *conn)
{
	int64_t since = conn->progress_at;

	if (conn->direction != DIRECTION_SEND)
		return since;
	list_for_each (request, &conn->requests, struct request, link) {
		if (request->cts && request->sizes[0] > PACKET_BYTES)
			since = MIN(since, MAX(request->started_at, conn->peer->large_progress_at));
	}
	return since;
}

/* Fails it if it has waited in vain for one `share`th of its time. */
static void check_conn(struct conn *conn, int64_t stall, int share)
{
	/* Once the peer has our half of the handshake, it has the time that a connected one gets.
	 */
	bool connecting = conn->stage < STAGE_CONN_RESP_PENDING || conn->stage == STAGE_SEND_RESP;
	int64_t timeout = connecting ? settings.connect_timeout : settings.peer_timeout;
	/* A whole job can be suspended, and the rank that resumes first must not blame the rest. */
	int64_t waited = conn_now(conn) - MAX(waiting_since(conn), conn->worker->resumed_at);

	if (conn->direction == DIRECTION_SEND && conn->unfinished)
		stall = MAX(stall, write_stall(conn->peer));
	if (needs_peer(conn) && MIN(waited, stall) >= timeout / share)
		time_out(conn, connecting, MIN(waited, stall));
}

/* A receiver cannot know of a write that never arrives, so the sender's word is its evidence. */
void deadline_follow_peer(struct conn *conn)
{
	check_conn(conn, NEVER, 2);
}

/* A peer that seemed lost has answered. Connections that had no work meanwhile carry on. */
static void regain_peer(struct peer *peer)
{
	list_for_each (conn, &peer->conns, struct conn, peer_link) {
		if (conn->peer_gone == FAILURE_PEER_LOST)
			conn->peer_gone = FAILURE_NONE;
	}
}

/* Only delivery resets these clocks, so they run whatever the probes find and the paths do. */
void deadlines_check(struct peer *peer)
{
	if (!peer_has_conns(peer) || !(peer->waits || peer->fate || peer->seemed_lost))
		return;

	int64_t stall = message_stall(peer);

	if (peer->seemed_lost && !peer->fate)
		regain_peer(peer);
	peer->seemed_lost = peer->fate == FAILURE_PEER_LOST;
	if (peer->backlog && peer->worker->now - peer->progress_at > NS_PER_S)
		writes_reclaim_acked(peer);
	if (!peer->fate &&
	    MAX(stall, write_stall(peer)) < MIN(settings.connect_timeout, settings.peer_timeout))
		return;
	list_for_each (conn, &peer->conns, struct conn, peer_link) {
		if (peer->fate)
			conn_lose_peer(conn, peer->fate);
		else
			check_conn(conn, stall, 1);
	}
}
