#include "tests/nic/mlx5/route.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "tests/nic/memory.h"
#include "tests/nic/mlx5/mlx5.h"

enum { FULL_MEMBER = 0x8000, SERVICE_LEVELS = 16 };

bool gid_is_ipv4(const union ibv_gid *gid)
{
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid);
}

static bool has_gid(const struct port *port, const union ibv_gid *gid, uint64_t roce_version)
{
	for (const struct gid_entry *entry = port->gids; entry < port->gids + GIDS; entry++) {
		if (entry->roce_version == roce_version && !memcmp(&entry->gid, gid, sizeof(*gid)))
			return gid->global.interface_id;
	}
	return false;
}

bool route_joins(const struct route *route, const struct nic *from, const struct nic *to)
{
	const struct port *source = &from->file->port, *target = &to->file->port;
	uint64_t version = route->source.roce_version;

	if (source->roce != target->roce)
		return false;
	if (!source->roce && (!target->lid || target->lid != route->attr.dlid))
		return false;
	return !route->attr.is_global || (has_gid(source, &route->source.gid, version) &&
					  has_gid(target, &route->attr.grh.dgid, version));
}

static struct nic *end_among(struct nic *nics, const struct route *route, const struct nic *from)
{
	while (nics && !route_joins(route, from, nics))
		nics = nics->next;
	return nics;
}

struct nic *route_end(const struct route *route, const struct nic *from)
{
	struct nic *known = end_among(nics_attached(), route, from);

	return known ? known : end_among(nics_attach_all(), route, from);
}

bool link_carries(const struct nic *from, const struct nic *to)
{
	return from->file->port.active && to->file->port.active && wire_carries(from, to);
}

bool partitions_match(const struct nic *from, uint16_t from_index, const struct nic *to,
		      uint16_t to_index)
{
	uint64_t one = from->file->port.pkeys[from_index], other = to->file->port.pkeys[to_index];

	return one % FULL_MEMBER && one % FULL_MEMBER == other % FULL_MEMBER &&
	       (one | other) & FULL_MEMBER;
}

/* On RoCE v2 the kernel asks for the neighbour's Ethernet address, and remembers the answer. */
static int resolve_neighbour(const struct route *route, const struct nic *from)
{
	if (gid_is_ipv4(&route->source.gid) != gid_is_ipv4(&route->attr.grh.dgid))
		return EINVAL;

	struct nic *to = route_end(route, from);

	if (to && (to == from || (link_carries(from, to) && link_carries(to, from))))
		to->resolved = true;
	return to && to->resolved ? 0 : ETIMEDOUT;
}

int route_make(const struct nic *from, const struct ibv_ah_attr *attr, struct route *route)
{
	const struct port *port = &from->file->port;

	if (attr->port_num != 1 || attr->sl >= SERVICE_LEVELS)
		fatal("an address has port %u and service level %u", attr->port_num, attr->sl);
	if (port->roce && !attr->is_global)
		fatal("an address on RoCE needs a global route");
	*route = (struct route){.attr = *attr};
	if (!attr->is_global)
		return attr->dlid ? 0 : EINVAL;
	if (attr->grh.sgid_index >= GIDS)
		return EINVAL;
	route->source = port->gids[attr->grh.sgid_index];
	if (!route->source.gid.global.interface_id)
		return ENODATA;
	if (route->source.roce_version == 2 && !attr->grh.hop_limit)
		fatal("an address on RoCE v2 has a hop limit of 0");
	return route->source.roce_version == 2 ? resolve_neighbour(route, from) : 0;
}

struct ibv_ah *mlx5_create_ah(struct ibv_pd *pd, const struct ibv_ah_attr *attr)
{
	struct route route;

	process_lock();

	int error = route_make(nic_of(pd->context), attr, &route);

	process_unlock();
	if (error)
		return refuse(error);

	struct route_handle *handle = allocate(sizeof(*handle));

	*handle = (struct route_handle){{.context = pd->context, .pd = pd}, route};
	++*pd_users(pd);
	return &handle->verbs;
}

int mlx5_destroy_ah(struct ibv_ah *ah)
{
	--*pd_users(ah->pd);
	free(ah);
	return 0;
}
