/*
 * An iface's addresses. A destination is a place in the iface's address vector. Where an endpoint
 * must have a vector of its own, that is filled from the iface's as the endpoint needs it.
 */
#include <stdlib.h>

#include "plugin/transport/ofi/iface.h"
#include "plugin/transport/ofi/nics.h"

struct own_vector {
	struct fid_av *addresses;
	destination *places; /* its own for each of the iface's, or 0 */
	size_t room;
};

int vector_open(struct ofi_iface *iface, struct fid_av **addresses)
{
	struct fi_av_attr attributes = {.type = FI_AV_TABLE};

	return fi_av_open(iface->domain, &attributes, addresses, NULL);
}

static destination insert(struct fid_av *addresses, const void *address)
{
	fi_addr_t resolved = FI_ADDR_NOTAVAIL;

	return fi_av_insert(addresses, address, 1, &resolved, 0, NULL) == 1 ? resolved + 1 : 0;
}

destination ofi_resolve(struct iface *base, const struct address *address)
{
	struct ofi_iface *iface = ofi_iface(base);

	if (!ofi_can_address(iface->base.nic, address))
		return 0;

	destination resolved = insert(iface->addresses, address->bytes);

	iface->base.counters->errors += !resolved;
	return resolved;
}

int vector_bind(struct ofi_iface *iface, struct endpoint_parts *endpoint)
{
	if (!iface->quirks->vector_per_endpoint)
		return fi_ep_bind(endpoint->ep, &iface->addresses->fid, 0);

	struct own_vector *own = endpoint->own_vector = calloc(1, sizeof(*own));
	int error = own ? vector_open(iface, &own->addresses) : -FI_ENOMEM;

	return error ? error : fi_ep_bind(endpoint->ep, &own->addresses->fid, 0);
}

void vector_close(struct own_vector *own)
{
	if (!own)
		return;
	if (own->addresses)
		fi_close(&own->addresses->fid);
	free(own->places);
	free(own);
}

static bool make_room(struct own_vector *own, destination to)
{
	size_t room = 2 * to;
	destination *places = reallocarray(own->places, room, sizeof(*places));

	if (!places)
		return false;
	memset(places + own->room, 0, (room - own->room) * sizeof(*places));
	own->places = places;
	own->room = room;
	return true;
}

destination vector_translate(struct ofi_iface *iface, struct own_vector *own, destination to)
{
	struct address address;
	size_t size = sizeof(address.bytes);

	if (to >= own->room && !make_room(own, to))
		return 0;
	if (!own->places[to] && !fi_av_lookup(iface->addresses, to - 1, address.bytes, &size))
		own->places[to] = insert(own->addresses, address.bytes);
	iface->base.counters->errors += !own->places[to];
	return own->places[to];
}
