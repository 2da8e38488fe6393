#include "plugin/protocol/protocol.h"

/* Its probes carry the address too, but cannot arrive if the peer's has changed as well. */
static void tell_new_address(struct peer *peer, const struct rail *rail,
			     const struct address *address)
{
	struct control *control =
		channel_tell_address(peer, CONTROL_ADDRESS, 0, sizeof(*control), address);

	control->detail = rail->index;
}

void addresses_tell_rail(struct rail *rail)
{
	struct worker *worker = rail->worker;
	const struct address *address = &worker->self.rails[rail->index].address;

	list_for_each (peer, &worker->peers, struct peer, link) {
		if (peer_has_conns(peer))
			tell_new_address(peer, rail, address);
		if (peer->own_targets[rail->index].address.size)
			revoke_rail(peer, rail);
		for (unsigned remote = 0; remote < peer->rail_count; remote++)
			path_start_over(peer_path(peer, rail->index, remote));
		if (peer_is_awake(peer))
			peer_want_check(peer);
	}
}

void addresses_follow_nic(struct rail *rail)
{
	struct worker *worker = rail->worker;

	worker->transport->renew(rail->iface, ENDPOINT_PRIMARY);
	/* Without a port or a descriptor for the new endpoint, the change is followed again. */
	if (worker->transport->address(rail->iface, ENDPOINT_PRIMARY,
				       &worker->self.rails[rail->index].address))
		rail->address_changes--;
	else
		addresses_tell_rail(rail);
}

bool addresses_take_rail(struct peer *peer, const struct control *control)
{
	struct address address;

	if (control->detail >= peer->rail_count ||
	    !control_read_address(control, sizeof(*control), &address))
		return false;
	peer_move_rail(peer, control->detail, &address);
	return true;
}

bool addresses_writer_is_known(struct peer *peer, struct rail *rail)
{
	struct address address;

	if (!peer->worker->caps->must_know_writer)
		return true;
	if (peer->writers_told >> rail->index & 1)
		return !channel_holds(&peer->channel, peer->writer_marks[rail->index]);
	if (peer->worker->transport->address(rail->iface, ENDPOINT_WRITER, &address))
		return false;
	channel_tell_address(peer, CONTROL_WRITER, 0, sizeof(struct control), &address);
	peer->writers_told |= 1U << rail->index;
	peer->writer_marks[rail->index] = channel_hurry(peer);
	return false;
}

/* An iface that cannot resolve it refuses the writes, and is told again in the next epoch. */
bool addresses_take_writer(struct peer *peer, const struct control *control)
{
	struct address address;

	if (!control_read_address(control, sizeof(*control), &address))
		return false;
	for_each_rail (rail, peer->worker) {
		if (rail->iface)
			peer->worker->transport->resolve(rail->iface, &address);
	}
	return true;
}
