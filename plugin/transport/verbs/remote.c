/* The ifaces at other ends, and the address handles that datagrams need to reach them. */
#include <errno.h>
#include <search.h>
#include <stdlib.h>

#include "plugin/transport/verbs/iface.h"
#include "plugin/util/clock.h"
#include "plugin/util/signals.h"

#define REST_LASTS	 (100 * NS_PER_MS)
#define HANDLE_FRESH_FOR NS_PER_S

enum { RESOLUTIONS_MAX = 64 };

/*
 * On RoCE the kernel looks for the neighbour's Ethernet address inside ibv_create_ah(), and waits a
 * second for one that is dead or on another rail. A thread waits in the worker's place.
 */
struct resolution {
	struct list link;
	struct remote *remote; /* NULL once the result is no longer wanted */
	pthread_t thread;

	/* The thread's, until it has been joined. */
	struct ibv_pd *domain;
	struct ibv_ah_attr route;
	struct ibv_ah *handle;
	int error;
};

static int compare_addresses(const void *left, const void *right)
{
	return memcmp(left, right, offsetof(struct verbs_address, target));
}

struct remote *remote_find(struct verbs_iface *iface, const struct verbs_address *address)
{
	struct remote **found = tfind(address, &iface->remotes_by_address, compare_addresses);

	return found ? *found : NULL;
}

static struct remote *add_remote(struct verbs_iface *iface, const struct verbs_address *address)
{
	struct remote *remote = pool_get(&iface->remotes);

	if (!remote)
		return NULL;
	*remote = (struct remote){.address = *address, .iface = iface};
	for (unsigned lane = 0; lane < iface->nic->queue_pairs_per_path; lane++)
		remote->lanes[lane] = NULL;
	if (tsearch(remote, &iface->remotes_by_address, compare_addresses))
		return remote;
	pool_put(&iface->remotes, remote);
	return NULL;
}

destination verbs_resolve(struct iface *base, const struct address *address)
{
	struct verbs_iface *iface = verbs_iface(base);
	const struct verbs_address *wanted = (const void *)address->bytes;

	if (!nic_can_address(base->nic, address) ||
	    wanted->port.link_layer != iface->port.address.link_layer)
		return 0;

	struct remote *remote = remote_find(iface, wanted) ?: add_remote(iface, wanted);

	return remote ? destination_of(remote, wanted->target) : 0;
}

void remote_rest(struct remote *remote, const char *doing, int error)
{
	remote->rests_until = clock_precise() + REST_LASTS;
	verbs_report_call(remote->iface, remote, doing, error);
}

static void *resolve(void *argument)
{
	struct resolution *resolution = argument;

	resolution->handle = verbs.create_ah(resolution->domain, &resolution->route);
	resolution->error = errno;
	return NULL;
}

static void take_result(struct remote *remote, const struct resolution *resolution)
{
	remote->resolution = NULL;
	remote->resolved_at = clock_precise();
	if (resolution->handle) {
		remote_drop_handle(remote);
		remote->handle = resolution->handle;
	} else if (!remote->handle) {
		remote_rest(remote, "find a way", resolution->error);
	}
}

static void resolve_in_thread(struct remote *remote, const struct resolution *wanted)
{
	struct verbs_iface *iface = remote->iface;
	struct resolution *resolution =
		iface->resolution_count < RESOLUTIONS_MAX ? malloc(sizeof(*resolution)) : NULL;

	if (!resolution)
		return;
	*resolution = *wanted;

	sigset_t signals = signals_hold();
	int error = pthread_create(&resolution->thread, NULL, resolve, resolution);

	signals_resume(&signals);
	if (error) {
		free(resolution);
		remote_rest(remote, "start a thread to find a way", error);
		return;
	}
	remote->resolution = resolution;
	list_append(&iface->resolutions, &resolution->link);
	iface->resolution_count++;
}

static void collect(struct verbs_iface *iface, struct resolution *resolution, bool wait)
{
	if ((wait ? pthread_join : pthread_tryjoin_np)(resolution->thread, NULL))
		return;
	if (resolution->remote)
		take_result(resolution->remote, resolution);
	else if (resolution->handle)
		verbs.destroy_ah(resolution->handle);
	list_remove(&resolution->link);
	iface->resolution_count--;
	free(resolution);
}

void resolutions_collect(struct verbs_iface *iface, bool wait)
{
	list_for_each (resolution, &iface->resolutions, struct resolution, link)
		collect(iface, resolution, wait);
}

static void begin_resolution(struct remote *remote)
{
	struct verbs_iface *iface = remote->iface;
	struct resolution resolution = {
		.remote = remote,
		.domain = iface->nic->domain,
		.route = port_route(iface->base.nic, &iface->port, &remote->address.port,
				    iface->base.traffic_class),
	};

	if (iface->base.nic->roce) {
		resolve_in_thread(remote, &resolution);
	} else {
		resolve(&resolution);
		take_result(remote, &resolution);
	}
}

struct ibv_ah *remote_handle(struct remote *remote)
{
	if (remote->resolution)
		collect(remote->iface, remote->resolution, false);
	if (!remote->handle && !remote->resolution && clock_precise() >= remote->rests_until)
		begin_resolution(remote);
	return remote->handle;
}

/* A RoCE handle fixes the next hop's Ethernet address, and the UDP port that picks among routes. */
void verbs_reroute(struct iface *base, destination to)
{
	struct remote *remote = remote_at(verbs_iface(base), to);

	if (base->nic->roce && remote->handle && !remote->resolution &&
	    clock_precise() - remote->resolved_at > HANDLE_FRESH_FOR)
		begin_resolution(remote);
}

void remote_drop_handle(struct remote *remote)
{
	if (remote->resolution)
		remote->resolution->remote = NULL;
	if (remote->handle)
		verbs.destroy_ah(remote->handle);
	remote->resolution = NULL;
	remote->handle = NULL;
	remote->rests_until = 0;
}
