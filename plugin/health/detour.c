/* The warning about a rail whose traffic leaves by another interface. */
#include <net/if.h>

#include "plugin/health/health.h"
#include "plugin/telemetry/observe.h"

/* Its detours are then tried only while the peer is silent, and there is nothing to mend. */
static bool has_direct_route(const struct peer *peer, const struct rail *rail)
{
	for_each_path (path, peer) {
		if (path->rail == rail && path->probe.route.kind == ROUTE_DIRECT)
			return true;
	}
	return false;
}

void report_detour(struct path *path)
{
	struct rail *rail = path->rail;
	const struct nic *nic = rail->spec->nic;
	struct path_note note = path_describe(path);
	char other[IF_NAMESIZE] = "another";
	struct line who = {0};

	if (path->probe.route.kind != ROUTE_DETOUR || rail->warned_of_detour ||
	    has_direct_route(path->peer, rail))
		return;
	rail->warned_of_detour = true;
	if_indextoname(path->probe.route.interface, other);
	line_add_identity(&who, &path->peer->identity);
	log_warn(
		"wrong_interface: traffic from rail %s (%s) to %s of %s leaves by %s instead. Give "
		"each NIC a subnet of its own, or a source rule: ip rule add from %s table N; ip "
		"route add SUBNET dev %s table N. RAILSCOPE_MATCH_INTERFACE=off uses the path as "
		"it is.",
		note.rail, nic->address, note.peer_rail, who.s, other, nic->address, nic->name);
}
