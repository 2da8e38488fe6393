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

void cluster_form_ring(struct cluster *cluster, int neighbours)
{
	for (int rank = 0; rank < cluster->size; rank++)
		if (cluster->members[rank].presence == NODE_PRESENT)
			cluster->ring[cluster->ring_size++] = &cluster->members[rank];
	choose_hops(cluster, neighbours);
	for (int place = 0; place < cluster->ring_size; place++) {
		struct member *member = cluster->ring[place];
		size_t count = (size_t)cluster->hop_count * member->profile.rail_count;

		member->routes = must_allocate(count, sizeof(struct route));
		for (size_t i = 0; i < count; i++)
			member->routes[i] =
				(struct route){.peer_rail = -1, .bytes_per_second = NAN};
	}
}

void cluster_free(struct cluster *cluster)
{
	for (int rank = 0; rank < cluster->size; rank++)
		free(cluster->members[rank].routes);
	free(cluster->members);
	free(cluster->ring);
}

int rail_named(const struct member *member, const char *name)
{
	for (unsigned rail = 0; rail < member->profile.rail_count; rail++)
		if (!strncmp(member->profile.rails[rail].name, name, RAIL_NAME_BYTES))
			return (int)rail;
	return -1;
}

json_t *cluster_rail_names(const struct cluster *cluster)
{
	json_t *names = json_object();

	for (int place = 0; place < cluster->ring_size; place++) {
		const struct profile *profile = &cluster->ring[place]->profile;

		for (unsigned rail = 0; rail < profile->rail_count; rail++)
			json_object_set_new(names, profile->rails[rail].name, json_null());
	}
	return names;
}

struct rail_summary summarise_rail(const struct cluster *cluster, const struct member *member,
				   unsigned rail)
{
	struct rail_summary summary = {0};
	int votes[PROBE_RESULT_COUNT] = {0};
	double rates[NEIGHBOURS_MAX];
	size_t measured = 0;

	for (int hop = 0; hop < cluster->hop_count; hop++) {
		const struct route *route = route_at(member, hop, rail);

		summary.working += route_works(route);
		summary.failing += route_fails(route);
		if (route_fails(route) && ++votes[route->result] > votes[summary.failure])
			summary.failure = route->result;
		if (route->bytes_per_second > 0)
			rates[measured++] = route->bytes_per_second;
	}
	summary.bytes_per_second = quantile(rates, measured, 0.5);
	return summary;
}

bool is_idle_bridge(const struct cluster *cluster, const struct member *member, unsigned rail)
{
	return member->profile.rails[rail].is_bridge &&
	       !summarise_rail(cluster, member, rail).working;
}

int real_rails(const struct cluster *cluster, const struct member *member)
{
	int count = 0;

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++)
		count += !is_idle_bridge(cluster, member, rail);
	return count;
}

int live_rails(const struct cluster *cluster, const struct member *member)
{
	int count = 0;

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++)
		count += summarise_rail(cluster, member, rail).working > 0;
	return count;
}

static double usual_rate(const struct cluster *cluster, uint32_t link_mbps)
{
	double *rates = must_allocate((size_t)cluster->ring_size * NODE_RAILS_MAX, sizeof(double));
	size_t count = 0;

	for (int place = 0; place < cluster->ring_size; place++) {
		const struct member *member = cluster->ring[place];

		for (unsigned rail = 0; rail < member->profile.rail_count; rail++) {
			if (member->profile.rails[rail].link_mbps != link_mbps)
				continue;
			rates[count] = summarise_rail(cluster, member, rail).bytes_per_second;
			if (!isnan(rates[count]))
				count++;
		}
	}

	double median = quantile(rates, count, 0.5);

	free(rates);
	return median;
}

void cluster_find_usual_rates(struct cluster *cluster)
{
	json_t *known = json_object(); /* by link speed */

	for (int place = 0; place < cluster->ring_size; place++) {
		struct member *member = cluster->ring[place];

		for (unsigned rail = 0; rail < member->profile.rail_count; rail++) {
			uint32_t link_mbps = member->profile.rails[rail].link_mbps;
			struct text key = text_format("%u", link_mbps);

			if (!json_object_get(known, key.s))
				json_object_set_new(known, key.s,
						    report_number(usual_rate(cluster, link_mbps)));
			member->usual_rates[rail] =
				json_number_value(json_object_get(known, key.s));
		}
	}
	json_decref(known);
}

/* No more is expected of a route than of its slower end. */
bool route_is_slow(const struct cluster *cluster, int place, int hop, unsigned rail)
{
	const struct member *member = cluster->ring[place];
	const struct route *route = route_at(member, hop, rail);

	return route->bytes_per_second > 0 &&
	       route->bytes_per_second <
		       cluster->slow_fraction *
			       fmin(member->usual_rates[rail],
				    neighbour(cluster, place, hop)->usual_rates[route->peer_rail]);
}
