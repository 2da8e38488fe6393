/* The value for RAILSCOPE_RAILS that a check suggests. */
#include <math.h>
#include <stdio.h>

#include "plugin/topology/topology.h"
#include "tools/check/cluster.h"
#include "tools/check/profile.h"

/* Of the fastest rail's rate, as in the plugin's own choice. */
#define MANAGEMENT_FRACTION 0.25

/* A node that reaches nobody is left out of "everywhere": no choice of rails would help it. */
static bool works_everywhere(const struct cluster *cluster, const char *name)
{
	for (int place = 0; place < cluster->ring_size; place++) {
		const struct member *member = cluster->ring[place];
		int rail = rail_named(member, name);

		if (member->presence != NODE_PRESENT || !live_rails(cluster, member))
			continue;
		if (rail < 0 || !summarise_rail(cluster, member, (unsigned)rail).working)
			return false;
		for (int hop = 0; hop < cluster->hop_count; hop++)
			if (route_fails(route_at(member, hop, (unsigned)rail)) &&
			    neighbour(cluster, place, hop)->presence == NODE_PRESENT &&
			    live_rails(cluster, neighbour(cluster, place, hop)))
				return false;
	}
	return true;
}

/* The best that the rail of this name does on any node. NAN if it was never measured. */
static double best_rate(const struct cluster *cluster, const char *name)
{
	double best = NAN;

	for (int place = 0; place < cluster->ring_size; place++) {
		const struct member *member = cluster->ring[place];
		int rail = rail_named(member, name);

		if (rail >= 0)
			best = fmax(
				best,
				summarise_rail(cluster, member, (unsigned)rail).bytes_per_second);
	}
	return best;
}

/* A rail that is slower than this on every node is not there for training traffic. */
static double least_rate(const struct cluster *cluster, const struct profile *profile)
{
	double fastest = NAN;

	for (unsigned i = 0; i < profile->rail_count; i++)
		if (works_everywhere(cluster, profile->rails[i].name))
			fastest = fmax(fastest, best_rate(cluster, profile->rails[i].name));
	return fastest * fmin(cluster->slow_fraction, MANAGEMENT_FRACTION);
}

json_t *cluster_common_rails(const struct cluster *cluster)
{
	char line[NODE_RAILS_MAX * RAIL_NAME_BYTES + 1];
	const struct rail_profile *last = NULL;
	int length = 0;
	int joined = 0;
	int place = 0;

	while (place < cluster->ring_size && !live_rails(cluster, cluster->ring[place]))
		place++;
	if (place == cluster->ring_size)
		return json_null();

	const struct profile *profile = &cluster->ring[place]->profile;
	double least = least_rate(cluster, profile);

	for (unsigned i = 0; i < profile->rail_count; i++) {
		const struct rail_profile *rail = &profile->rails[i];

		if (!works_everywhere(cluster, rail->name) ||
		    best_rate(cluster, rail->name) < least)
			continue;
		joined = last && last->device == rail->device ? joined % GROUP_RAILS_MAX + 1 : 1;
		if (last)
			line[length++] = joined > 1 ? ',' : ';';
		length += sprintf(line + length, "%s", rail_setting_name(rail->name).s);
		last = rail;
	}
	return last ? json_string(line) : json_null();
}
