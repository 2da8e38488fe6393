#include "plugin/protocol/protocol.h"

static bool open_target(struct rail *rail, struct address *address)
{
	return rail->iface &&
	       !rail->worker->transport->address(rail->iface, ENDPOINT_TARGET, address);
}

static struct own_target *own_target(struct peer *peer, struct rail *rail)
{
	return peer->worker->caps->revokes_by_peer ? &peer->own_targets[rail->index]
						   : &rail->target;
}

/*
 * Where the target will not open, the address is empty, and senders pass that rail by. All hear the
 * same for a whole epoch, so such an epoch can end without anything being closed.
 */
static void announce(struct peer *peer, struct rail *rail)
{
	struct own_target *target = own_target(peer, rail);

	if (!target->address.size && !target->missing)
		target->missing = !open_target(rail, &target->address);

	struct control_epoch *epoch = channel_tell_address(peer, CONTROL_EPOCH, target->epoch,
							   sizeof(*epoch), &target->address);

	epoch->control.detail = rail->index;
	epoch->requested = peer->revokes_granted >> rail->index & 1;
	epoch->reserved = 0;
	peer->revokes_granted &= ~(1U << rail->index);
}

static void tell_new_keys(struct conn *conn, const struct rail *rail)
{
	conn->receiver.keys_known = 0;
	list_for_each (buffer, &conn->receiver.buffers, struct recv_buffer, link) {
		if (!buffer->registration)
			continue;

		struct control_rekey *rekey = channel_add(conn->peer, CONTROL_REKEY,
							  conn->peer_reference, sizeof(*rekey));

		rekey->control.detail = rail->index;
		rekey->key = region_key(buffer->registration->region, rail->index);
		rekey->recv_id = pool_tag(buffer)->index;
	}
}

void revoke_tell_keys(struct peer *peer, const struct rail *rail)
{
	list_for_each (conn, &peer->conns, struct conn, peer_link) {
		if (conn->direction == DIRECTION_RECV)
			tell_new_keys(conn, rail);
	}
}

static void announce_epoch(struct peer *peer, struct rail *rail)
{
	if (peer->worker->caps->keys_end_with_target)
		revoke_tell_keys(peer, rail);
	announce(peer, rail);
}

void revoke_announce_epochs(struct worker *worker)
{
	if (!worker->epochs_untold)
		return;
	list_for_each (peer, &worker->peers, struct peer, link) {
		/* One with no connections is told when it next has one. */
		peer->knows_targets = peer->knows_targets && peer_has_conns(peer);
		for_each_rail (rail, worker) {
			if (peer->knows_targets && own_target(peer, rail)->untold)
				announce_epoch(peer, rail);
			peer->own_targets[rail->index].untold = false;
		}
		peer->epoch_mark = peer->channel.next;
	}
	for_each_rail (rail, worker)
		rail->target.untold = false;
	worker->epochs_untold = false;
	worker->old_targets_known = true;
}

void revoke_announce_targets(struct peer *peer)
{
	revoke_announce_epochs(peer->worker);
	if (peer->knows_targets)
		return;
	peer->knows_targets = true;
	for_each_rail (rail, peer->worker)
		announce(peer, rail);
}

static void want_settling(struct peer *peer)
{
	list_join(&peer->worker->revoking, &peer->revoking);
	peer->worker->renewals_due = true;
}

void revoke_rail(struct peer *peer, struct rail *rail)
{
	if (!peer->worker->caps->revokes_by_peer) {
		rail_renew(rail, ENDPOINT_TARGET);
		return;
	}
	peer->revokes_due |= 1U << rail->index;
	want_settling(peer);
}

void revoke_all_rails(struct peer *peer)
{
	for_each_rail (rail, peer->worker) {
		if (!own_target(peer, rail)->untold)
			revoke_rail(peer, rail);
	}
}

void revoke_disconnect(struct path *path)
{
	path->disconnect_due = true;
	want_settling(path->peer);
}

bool revoke_take_request(struct peer *peer, const struct control *control)
{
	if (control->detail >= peer->worker->rail_count)
		return false;

	struct rail *rail = &peer->worker->rails[control->detail];

	/* Otherwise that epoch is over already, and word of it is on its way. */
	if (control->subject == own_target(peer, rail)->epoch) {
		revoke_rail(peer, rail);
		peer->revokes_granted |= 1U << rail->index;
	}
	return true;
}

static void begin_epoch(struct rail *rail, struct own_target *target)
{
	target->epoch++;
	target->address.size = 0;
	target->untold = rail->worker->epochs_untold = true;
}

static void renew(struct rail *rail, enum endpoint role)
{
	rail->worker->transport->renew(rail->iface, role);
	rail->used[role].first = rail->used[role].last = 0;
	if (role == ENDPOINT_TARGET) {
		begin_epoch(rail, &rail->target);
		rail->counters->fences++;
	}
	if (role != ENDPOINT_WRITER)
		return;
	list_for_each (peer, &rail->worker->peers, struct peer, link)
		peer->writers_told &= ~(1U << rail->index);
}

static void settle_rail(struct rail *rail)
{
	while (rail->renewals) {
		enum endpoint role = (enum endpoint)__builtin_ctz(rail->renewals);

		if (rail->iface)
			renew(rail, role);
		/* What asked for it again meanwhile has been served too: the new one is unused. */
		rail->renewals &= (uint8_t) ~(1U << role);
	}
}

static void close_own_target(struct peer *peer, struct rail *rail)
{
	struct own_target *target = &peer->own_targets[rail->index];

	if (target->address.size)
		peer->worker->transport->close_target(rail->iface, &target->address);
	begin_epoch(rail, target);
}

/* One thing at a time, since the handlers that run meanwhile may ask for more. */
static void settle_peer(struct peer *peer)
{
	for_each_path (path, peer) {
		if (!path->disconnect_due)
			continue;
		peer->worker->transport->disconnect(path->rail->iface, path->written);
		path->disconnect_due = false;
		return;
	}
	if (!peer->revokes_due) {
		list_remove(&peer->revoking);
		return;
	}

	struct rail *rail = &peer->worker->rails[__builtin_ctz(peer->revokes_due)];

	close_own_target(peer, rail);
	rail->counters->fences++;
	peer->revokes_due &= ~(1U << rail->index);
}

void revoke_settle(struct worker *worker)
{
	assert_locked(worker);
	while (worker->renewals_due) {
		worker->renewals_due = false;
		for_each_rail (rail, worker)
			settle_rail(rail);
		while (!list_empty(&worker->revoking))
			settle_peer(owner_of(worker->revoking.next, struct peer, revoking));
	}
}

/* A peer that has been given up for silent is asleep, and is not waited for. */
static bool all_know_epochs(const struct worker *worker)
{
	list_for_each (peer, &worker->awake, struct peer, awake) {
		if (channel_holds(&peer->channel, peer->epoch_mark))
			return false;
	}
	return !worker->epochs_untold;
}

static void retry_target(struct rail *rail, struct own_target *target)
{
	struct address address;

	if (!target->missing || !open_target(rail, &address))
		return;
	target->missing = false;
	begin_epoch(rail, target);
	target->address = address;
}

void revoke_tidy_targets(struct worker *worker)
{
	if (worker->caps->revokes_by_peer) {
		list_for_each (peer, &worker->awake, struct peer, awake) {
			for_each_rail (rail, worker)
				retry_target(rail, own_target(peer, rail));
		}
		return;
	}

	bool forgets = worker->old_targets_known && all_know_epochs(worker);

	worker->old_targets_known &= !forgets;
	for_each_rail (rail, worker) {
		if (forgets && rail->iface)
			worker->transport->forget_targets(rail->iface);
		retry_target(rail, &rail->target);
	}
}

void revoke_release(struct peer *peer)
{
	if (!peer->worker->caps->revokes_by_peer || peer->released)
		return;
	peer->released = true;
	peer->knows_targets = false;
	for_each_path (path, peer) {
		if (path->destination)
			peer->worker->transport->forget(path->rail->iface, path->destination);
	}
	for_each_rail (rail, peer->worker)
		close_own_target(peer, rail);
}

bool revoke_request(struct peer *peer, uint8_t remote)
{
	struct target *target = &peer->targets[remote];

	if (!target->address.size)
		return false;
	target->address.size = 0;
	channel_tell(peer, CONTROL_REVOKE, target->epoch, remote);
	return true;
}

/* Writes also fail when the peer ends an epoch for reasons of its own, which is not their fault. */
static void start_afresh(struct path *path, bool requested)
{
	if (path->writes_failed && requested)
		health_epoch_refused(&path->health);
	path->writes_failed = false;
	path->target = 0;
	/* Writes that keep failing must not have the peer revoke as fast as it can. */
	path->write_backoff = (struct backoff){
		.until = path->health.refused_epochs > 1 ? path->peer->worker->now + BACKOFF_LONGEST
							 : 0};
}

bool revoke_take_epoch(struct peer *peer, const struct control *control)
{
	const struct control_epoch *epoch = (const void *)control;
	struct address address;

	if (control->detail >= peer->rail_count ||
	    !control_read_address(control, sizeof(*epoch), &address))
		return false;
	peer->targets[control->detail] = (struct target){address, control->subject, !address.size};
	peer_note_change(peer);
	for_each_rail (rail, peer->worker)
		start_afresh(peer_path(peer, rail->index, control->detail), epoch->requested);
	/* Writes may have failed because it could not resolve our writers. */
	peer->writers_told = 0;
	return true;
}
