/* Opening and closing an iface's endpoints. */
#include <rdma/fi_cm.h>
#include <sys/mman.h>

#include "plugin/transport/ofi/descriptors.h"
#include "plugin/transport/ofi/iface.h"
#include "plugin/transport/ofi/nics.h"
#include "plugin/transport/ofi/provider.h"
#include "plugin/transport/shortage.h"
#include "plugin/util/signals.h"

enum { NAMES_TRIED = 64 };

static int name_endpoint(struct fid_ep *ep, struct address *address)
{
	struct address name = {0};
	size_t size = sizeof(name.bytes);
	int error = fi_getname(&ep->fid, name.bytes, &size);

	if (error)
		return error;
	name.size = (uint8_t)size;
	*address = name;
	return 0;
}

static int enable(struct ofi_iface *iface, struct endpoint_parts *endpoint)
{
	struct fid_ep *ep = endpoint->ep;
	int error = nic_is_efa(iface->base.nic) ? efa_set_options(iface->base.nic, ep) : 0;

	if (!error)
		error = vector_bind(iface, endpoint);
	if (!error)
		error = fi_ep_bind(ep, &iface->completions->fid, FI_TRANSMIT | FI_RECV);
	if (!error && iface->events)
		error = fi_ep_bind(ep, &iface->events->fid, 0);
	return error ? error : fi_enable(ep);
}

static void free_endpoint(struct endpoint_parts endpoint)
{
	fi_close(&endpoint.ep->fid);
	vector_close(endpoint.own_vector);
}

static int open_endpoint(struct ofi_iface *iface, enum endpoint role)
{
	struct endpoint_parts opened = {0};
	struct address name;
	int guess = iface->base.nic->interface ? descriptors_next() : -1;
	int error = fi_endpoint(iface->domain, iface->info, &opened.ep, NULL);

	if (error)
		return error;
	error = enable(iface, &opened);
	if (!error && iface->base.nic->interface && !name_endpoint(opened.ep, &name))
		sockets_guard(&iface->sockets, &name, guess);
	if (!error)
		error = ofi_bind_memory(iface, role, opened.ep);
	if (error)
		free_endpoint(opened);
	else
		iface->endpoints[role].parts = opened;
	return error;
}

/* A read of no entries only drives the provider. */
static void drive(void *iface)
{
	fi_cq_read(((struct ofi_iface *)iface)->completions, NULL, 0);
}

static void close_endpoint(struct ofi_iface *iface, struct endpoint_parts endpoint)
{
	struct address name;

	if (iface->base.nic->interface && !name_endpoint(endpoint.ep, &name))
		sockets_release(&iface->sockets, &name, drive, iface);
	free_endpoint(endpoint);
}

static bool has_retired_address(const struct ofi_iface *iface, struct fid_ep *ep)
{
	struct address name;

	return (iface->retired.count || iface->quirks->domains_share_keys) &&
	       !name_endpoint(ep, &name) && retired_holds(&iface->retired, &name);
}

/* An endpoint that is given a retired address only holds the place while the next is opened. */
static int open_elsewhere(struct ofi_iface *iface, enum endpoint role)
{
	struct endpoint_parts *opened = &iface->endpoints[role].parts, holders[RETIRED_MAX + 1];
	unsigned held = 0;
	int error;

	while (!(error = open_endpoint(iface, role)) && has_retired_address(iface, opened->ep)) {
		ofi_unbind_memory(iface, role);
		holders[held++] = *opened;
		*opened = (struct endpoint_parts){0};
		if (held == COUNT_OF(holders)) {
			error = -FI_EADDRINUSE;
			break;
		}
	}
	while (held)
		close_endpoint(iface, holders[--held]);
	return error;
}

int ofi_need_endpoint(struct ofi_iface *iface, enum endpoint role)
{
	if (iface->endpoints[role].parts.ep)
		return 0;

	/* A provider may start a thread for it. */
	sigset_t mask = signals_hold();
	int error = -FI_EBUSY;

	/* `shm` names endpoints by process id and count, and a killed process keeps its names. */
	for (int tries = 0; error == -FI_EBUSY && tries < NAMES_TRIED; tries++)
		error = open_elsewhere(iface, role);
	signals_resume(&mask);
	shortage_note_error(error);

	bool full = error == -FI_ENOMEM && nic_is_efa(iface->base.nic);

	if (error)
		ofi_report(iface,
			   (struct iface_error){"endpoint", -error, 0,
						.vendor_text = full ? EFA_QUEUE_PAIR_LIMIT : NULL});
	return error;
}

int ofi_address(struct iface *base, enum endpoint role, struct address *address)
{
	struct ofi_iface *iface = ofi_iface(base);
	int error = ofi_need_endpoint(iface, role);

	return error ? error : name_endpoint(iface->endpoints[role].parts.ep, address);
}

void ofi_retire_endpoint(struct ofi_iface *iface, enum endpoint role)
{
	struct endpoint_parts old = iface->endpoints[role].parts;

	iface->endpoints[role].parts = (struct endpoint_parts){0};
	iface->own_target = 0;
	ofi_unbind_memory(iface, role);
	/* Opened while the old one stands, the new target cannot be given the same address. */
	if (role == ENDPOINT_TARGET) {
		struct address name;

		if (!name_endpoint(old.ep, &name))
			retired_add(&iface->retired, &name);
		ofi_need_endpoint(iface, role);
	}
	/* An orderly close could queue behind a stuck message, and the peer would never see it. */
	if (role == ENDPOINT_BACKUP)
		sockets_reset_on_close(&iface->sockets, true);
	close_endpoint(iface, old);
	if (role == ENDPOINT_BACKUP)
		sockets_reset_on_close(&iface->sockets, false);
}

void ofi_close_endpoints(struct ofi_iface *iface)
{
	for (int role = 0; role < ENDPOINT_COUNT; role++) {
		if (iface->endpoints[role].parts.ep)
			close_endpoint(iface, iface->endpoints[role].parts);
	}
}

/* `shm` names an endpoint "fi_shm://FILE". */
void ofi_unlink_files(const struct ofi_iface *iface)
{
	for (int role = 0; role < ENDPOINT_COUNT; role++) {
		struct fid_ep *ep = iface->endpoints[role].parts.ep;
		struct address name = {0};

		if (ep && !name_endpoint(ep, &name) && ofi_can_address(iface->base.nic, &name))
			shm_unlink(basename((const char *)name.bytes));
	}
}
