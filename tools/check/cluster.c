#include "tools/check/cluster.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/report.h"
#include "tools/run/allocate.h"

void cluster_init(struct cluster *cluster, const struct arrival *arrivals, int size)
{
	cluster->size = size;
	cluster->members = must_allocate((size_t)size, sizeof(struct member));
	cluster->ring = must_allocate((size_t)size, sizeof(struct member *));
	for (int rank = 0; rank < size; rank++) {
		struct member *member = &cluster->members[rank];

		member->rank = rank;
		member->channel = arrivals[rank].channel;
		member->presence = member->channel < 0 ? NODE_MISSING : NODE_PRESENT;
		memcpy(member->host, arrivals[rank].host, sizeof(member->host));
	}
}

/*
 * All pairs, if that makes few enough neighbours. Otherwise distances that grow by a constant
 * factor from 1 to half the ring, in both directions, so that near and far switches are crossed.
 */
static void choose_hops(struct cluster *cluster, int neighbours)
{
	int size = cluster->ring_size;
	int distances = neighbours / 2;
	int farthest = (size - 1) / 2;
	int distance = 0;

	if (size - 1 <= neighbours) {
		for (cluster->hop_count = 0; cluster->hop_count < size - 1; cluster->hop_count++)
			cluster->hops[cluster->hop_count] = cluster->hop_count + 1;
		return;
	}
	cluster->hop_count = 2 * distances;
	for (int i = 0; i < distances; i++) {
		int spread = i ? (int)lround(pow(farthest, (double)i / (distances - 1))) : 1;

		distance = spread > distance ? spread : distance + 1;
		cluster->hops[i] = distance;
		cluster->hops[cluster->hop_count - 1 - i] = size - distance;
	}
}

static struct route *unprobed_routes(size_t count)
{
	struct route *routes = must_allocate(count, sizeof(*routes));

	for (size_t i = 0; i < count; i++)
		routes[i] = (struct route){.peer_rail = -1, .bytes_per_second = NAN};
	return routes;
}

void cluster_form_ring(struct cluster *cluster, int neighbours)
{
	for (int rank = 0; rank < cluster->size; rank++)
		if (cluster->members[rank].presence == NODE_PRESENT)
			cluster->ring[cluster->ring_size++] = &cluster->members[rank];
	choose_hops(cluster, neighbours);
	for (int place = 0; place < cluster->ring_size; place++) {
		struct member *member = cluster->ring[place];
		size_t hops = (size_t)cluster->hop_count;

		member->place = place;
		member->routes = unprobed_routes(hops * member->profile.rail_count);
		member->standby_routes = unprobed_routes(hops * member->profile.standby_count);
	}
}

void cluster_free(struct cluster *cluster)
{
	for (int rank = 0; rank < cluster->size; rank++) {
		free(cluster->members[rank].routes);
		free(cluster->members[rank].standby_routes);
	}
	free(cluster->members);
	free(cluster->ring);
}

json_t *cluster_rail_names(const struct cluster *cluster)
{
	json_t *names = json_object();

	for_each_member (member, cluster)
		for_each_rail (rail, member)
			json_object_set_new(names, rail_name(member, rail), json_null());
	return names;
}

static struct rail_summary summarise(const struct cluster *cluster, const struct member *member,
				     struct route *(*at)(const struct member *, int, int),
				     int index)
{
	struct rail_summary summary = {0};
	int votes[PROBE_RESULT_COUNT] = {0};
	double rates[NEIGHBOURS_MAX];
	size_t measured = 0;

	for_each_hop (hop, cluster) {
		const struct route *route = at(member, hop, index);

		summary.working += route_works(route);
		summary.failing += route_fails(route);
		if (route_fails(route) && ++votes[route->result] > votes[summary.failure])
			summary.failure = route->result;
		if (route->bytes_per_second > 0)
			rates[measured++] = route->bytes_per_second;
	}
	summary.bytes_per_second = quantile(rates, measured, 0.5);
	summary.best_bytes_per_second = quantile(rates, measured, 1);
	return summary;
}

struct rail_summary summarise_rail(const struct cluster *cluster, const struct member *member,
				   int rail)
{
	return summarise(cluster, member, route_at, rail);
}

struct rail_summary summarise_standby(const struct cluster *cluster, const struct member *member,
				      int standby)
{
	return summarise(cluster, member, standby_route_at, standby);
}
