/* The warning about a rail whose traffic leaves by another interface. */
#include <net/if.h>

#include "plugin/health/health.h"
#include "plugin/telemetry/observe.h"
#include "plugin/topology/subnet.h"
#include "plugin/transport/ip/identity.h"

/* Its detours are then tried only while the peer is silent, and there is nothing to mend. */
static bool has_direct_route(const struct peer *peer, const struct rail *rail)
{
	for_each_path (path, peer) {
		if (path->rail == rail && path->probe.route.kind == ROUTE_DIRECT)
			return true;
	}
	return false;
}

/*
 * An interface that was only found, with no hardware, no gateway and no subnet in common with the
 * peer, was never meant to lead there. The default route has merely taken its probes.
 */
static bool is_bystander(const struct path *path)
{
	const struct ip_identity *ip = path->rail->spec->nic->ip;
	const struct worker *worker = path->rail->worker;

	return worker->device->guessed && ip && ip->wire.outlet != OUTLET_DEVICE &&
	       !ip->found.has_gateway &&
	       !address_shares_prefix(&worker->self.rails[path->rail->index].address,
				      &path->peer->rails[path->remote].address, ip->prefix_length);
}

void report_detour(struct path *path)
{
	struct rail *rail = path->rail;
	const struct nic *nic = rail->spec->nic;
	struct path_note note = path_describe(path);
	char other[IF_NAMESIZE] = "another", address[sizeof(nic->address)];
	struct line who = {0}, remedy = {0};

	if (path->probe.route.kind != ROUTE_DETOUR || rail->warned_of_detour ||
	    (nic->ip && nic->ip->subnet_explained) || is_bystander(path) ||
	    has_direct_route(path->peer, rail))
		return;
	rail->warned_of_detour = true;
	if_indextoname(path->probe.route.interface, other);
	address_describe(&rail->worker->self.rails[rail->index].address, address, sizeof(address));
	line_add_identity(&who, &path->peer->identity);
	subnet_add_remedy(&remedy, nic->name, address);
	log_warn("wrong_interface: traffic from rail %s (%s) to %s of %s leaves by %s instead. %s "
		 "RAILSCOPE_MATCH_INTERFACE=off uses the path as it is.",
		 note.rail, address, note.peer_rail, who.s, other, remedy.s);
}
