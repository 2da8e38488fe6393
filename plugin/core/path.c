#include "plugin/core/peer.h"

struct path_note path_describe(const struct path *path)
{
	const struct peer_rail *remote = &path->peer->rails[path->remote];
	struct path_note note = {.state = (uint8_t)path->state,
				 .result = (uint8_t)path->probe.result,
				 .role = (uint8_t)path->rail->role,
				 .peer_role = (uint8_t)peer_role(path->peer, path->remote),
				 .in_reserve = path->in_reserve,
				 .peer_link_down = path->peer->links_down >> path->remote & 1};

	memcpy(note.rail, path->rail->spec->label, sizeof(note.rail));
	if (*remote->name)
		memcpy(note.peer_rail, remote->name, sizeof(note.peer_rail));
	else
		address_describe(&remote->address, note.peer_rail, sizeof(note.peer_rail));
	return note;
}

void path_find_route(struct path *path)
{
	const struct rail *rail = path->rail;

	if (rail->iface)
		path->probe.route = route_lookup(rail->spec->nic,
						 &rail->worker->self.rails[rail->index].address,
						 &path->peer->rails[path->remote].address);
	else
		path->probe.route = (struct route){.kind = ROUTE_NONE};
}

void path_start_over(struct path *path)
{
	if (path->destination && path->peer->worker->transport->forget)
		path->peer->worker->transport->forget(path->rail->iface, path->destination);
	path->destination = 0;
	path->probe.due_at = path->probe.pause = 0;
	path_find_route(path);
}

void path_reroute(struct path *path)
{
	const struct transport *transport = path->peer->worker->transport;

	if (transport->reroute && path->destination)
		transport->reroute(path->rail->iface, path->destination);
}

destination path_destination(struct path *path)
{
	if (!path->destination)
		path->destination = path->peer->worker->transport->resolve(
			path->rail->iface, &path->peer->rails[path->remote].address);
	return path->destination;
}

bool path_send(struct path *path, enum endpoint role, struct header *message, size_t size)
{
	const struct channel *channel = &path->peer->channel;

	message->ack = channel->expected;
	if (message->kind != MESSAGE_PACKET)
		message->sequence = channel->next;
	return path_destination(path) &&
	       rail_send(path->rail, role, path->destination, message, size);
}

bool path_send_ack(struct path *path, enum endpoint role, uint8_t flags)
{
	const struct peer *peer = path->peer;
	struct header ack = wire_header(MESSAGE_ACK, peer->worker->self.worker, peer->id);

	ack.flags = flags;
	return path_send(path, role, &ack, sizeof(ack));
}
