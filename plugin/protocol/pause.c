/*
 * An abort closes one connection after another, and each close would renew endpoints that other
 * communicators are using. So the first renewal also pauses the writes of the communicator's other
 * connections. Nothing of theirs is then on its way, and they can close with no renewal.
 */
#include "plugin/protocol/protocol.h"

/* From the latest close, and from the first. The abort may be of a few connections only. */
#define PAUSE_LASTS   (20 * NS_PER_MS)
#define PAUSE_LONGEST NS_PER_S

static void set_paused(struct conn *conn, bool paused)
{
	conn->paused = paused;
	if (conn->direction == DIRECTION_RECV)
		channel_tell(conn->peer, CONTROL_PAUSE, conn->peer_reference, paused);
	else if (!paused)
		writes_unpark(conn->peer);
}

void pause_extend(struct binding *binding)
{
	int64_t now = binding->worker->now;

	if (!binding->resume_at)
		binding->paused_at = now;
	binding->resume_at = MIN(now + PAUSE_LASTS, binding->paused_at + PAUSE_LONGEST);
	binding->worker->pauses = true;
}

void pause_siblings(const struct conn *closing)
{
	if (closing->worker->binding_count == 1)
		return;
	list_for_each (conn, &closing->binding->conns, struct conn, binding_link) {
		if (closing->worker->caps->revokes_by_peer && conn->peer != closing->peer)
			continue;
		if (conn != closing && conn->stage == STAGE_CONNECTED &&
		    conn->direction == closing->direction && conn->unfinished && !conn->paused)
			set_paused(conn, true);
	}
	pause_extend(closing->binding);
}

static void resume(struct binding *binding)
{
	binding->resume_at = 0;
	list_for_each (conn, &binding->conns, struct conn, binding_link) {
		if (conn->paused && conn->stage == STAGE_CONNECTED)
			set_paused(conn, false);
	}
}

void pauses_expire(struct worker *worker)
{
	worker->pauses = false;
	list_for_each (binding, &worker->bindings, struct binding, link) {
		if (binding->resume_at && worker->now >= binding->resume_at)
			resume(binding);
		worker->pauses |= binding->resume_at != 0;
	}
}

void pause_take(struct conn *conn, const struct control *control)
{
	conn->sender.paused_by_peer = control->detail;
	if (!control->detail)
		writes_unpark(conn->peer);
}
