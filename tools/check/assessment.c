#include "tools/check/assessment.h"

#include <math.h>
#include <stdlib.h>

#include "tools/report.h"
#include "tools/run/allocate.h"

/* Of the fastest rail's rate, as in the plugin's own choice. */
#define MANAGEMENT_FRACTION 0.25

/* Each maps a text to a number, over all the rails of all nodes. */
struct census {
	json_t *subnets;
	json_t *addresses;
	json_t *names;
	json_t *live_names;
	json_t *best_rates; /* by name */
	double best_rate;
};

static double number_for(const json_t *map, const char *key)
{
	return json_number_value(json_object_get(map, key));
}

static void count(json_t *map, const char *key)
{
	if (*key)
		json_object_set_new(map, key, json_real(number_for(map, key) + 1));
}

static void enter(struct census *census, const struct member *member, int rail)
{
	const struct rail_profile *profile = &member->profile.rails[rail];
	double rate = member->facts[rail].summary.best_bytes_per_second;

	count(census->subnets, profile->subnet);
	count(census->addresses, profile->address);
	count(census->names, profile->name);
	if (rail_is_live(member, rail))
		count(census->live_names, profile->name);
	if (rate > number_for(census->best_rates, profile->name))
		json_object_set_new(census->best_rates, profile->name, json_real(rate));
	census->best_rate = fmax(census->best_rate, rate);
}

static bool is_link_local(const char *address)
{
	return !strncmp(address, "169.254.", strlen("169.254."));
}

/* A rail that was named is meant to work. So is one whose like works on another node. */
static const char *why_dead_end(const struct cluster *cluster, const struct census *census,
				const struct member *member, int rail)
{
	const struct rail_profile *profile = &member->profile.rails[rail];
	bool is_hardware = profile->attachment == ATTACHED_BY_BUS;

	if (rail_is_live(member, rail) || member->profile.rails_are_named)
		return NULL;
	if (profile->attachment == ATTACHED_AS_BRIDGE)
		return "a bridge that leads to no node";
	if (number_for(census->live_names, profile->name) > 0)
		return NULL;
	if (profile->attachment == ATTACHED_BY_USB)
		return "a USB interface that leads to no node, as a BMC's does";
	if (number_for(census->addresses, profile->address) > 1 &&
	    (!is_hardware || is_link_local(profile->address)))
		return "has one address on several nodes and leads to none, as a BMC's interface "
		       "does";
	/* Of two nodes, the other may as well be the one that lacks a rail. */
	if (cluster->ring_size > 2 && live_rails(member) && *profile->subnet &&
	    number_for(census->subnets, profile->subnet) == 1 &&
	    number_for(census->names, profile->name) == 1)
		return "leads to no node, and no other node has its name or its subnet";
	return NULL;
}

static bool is_management(const struct cluster *cluster, const struct census *census,
			  const struct member *member, int rail)
{
	double best = number_for(census->best_rates, rail_name(member, rail));

	return !member->profile.rails_are_named && best > 0 &&
	       number_for(census->names, rail_name(member, rail)) == cluster->ring_size &&
	       best < census->best_rate *
			       fmin(cluster->standards.slow_fraction, MANAGEMENT_FRACTION);
}

static struct text class_of(const struct member *member, int rail)
{
	return member->facts[rail].is_management
		       ? text_format("named %s", rail_name(member, rail))
		       : text_format("at %u", member->profile.rails[rail].link_mbps);
}

/* Of two middle values the higher counts, or one slow rail of two would set its own standard. */
static double upper_median(const json_t *list)
{
	size_t size = json_array_size(list);
	double *rates = must_allocate(size, sizeof(*rates));

	for (size_t i = 0; i < size; i++)
		rates[i] = json_number_value(json_array_get(list, i));
	quantile(rates, size, 1);

	double median = rates[size / 2];

	free(rates);
	return median;
}

static void find_usual_rates(const struct cluster *cluster)
{
	json_t *rates = json_object(), *medians = json_object(), *list;
	const char *class;

	for_each_member (member, cluster) {
		for_each_rail (rail, member) {
			struct text key = class_of(member, rail);
			double rate = member->facts[rail].summary.bytes_per_second;

			if (isnan(rate))
				continue;
			if (!json_object_get(rates, key.s))
				json_object_set_new(rates, key.s, json_array());
			json_array_append_new(json_object_get(rates, key.s), json_real(rate));
		}
	}
	json_object_foreach (rates, class, list)
		json_object_set_new(medians, class, json_real(upper_median(list)));
	for_each_member (member, cluster)
		for_each_rail (rail, member)
			member->facts[rail].usual_rate =
				number_for(medians, class_of(member, rail).s);
	json_decref(rates);
	json_decref(medians);
}

void cluster_assess(struct cluster *cluster)
{
	struct census census = {json_object(), json_object(), json_object(),
				json_object(), json_object(), 0};

	for_each_member (member, cluster) {
		for_each_rail (rail, member) {
			member->facts[rail].summary = summarise_rail(cluster, member, rail);
			enter(&census, member, rail);
		}
	}
	for_each_member (member, cluster) {
		for_each_rail (rail, member) {
			struct rail_facts *facts = &member->facts[rail];

			facts->subnet_size =
				(int)number_for(census.subnets, member->profile.rails[rail].subnet);
			facts->dead_end = why_dead_end(cluster, &census, member, rail);
			facts->is_management = is_management(cluster, &census, member, rail);
		}
	}
	find_usual_rates(cluster);
	json_decref(census.subnets);
	json_decref(census.addresses);
	json_decref(census.names);
	json_decref(census.live_names);
	json_decref(census.best_rates);
}

int real_rails(const struct member *member)
{
	int total = 0;

	for_each_rail (rail, member)
		total += !member->facts[rail].dead_end;
	return total;
}

int live_rails(const struct member *member)
{
	int total = 0;

	for_each_rail (rail, member)
		total += rail_is_live(member, rail);
	return total;
}

/* No more is expected of a route than of its slower end. */
bool route_is_slow(const struct cluster *cluster, const struct member *member, int hop, int rail)
{
	const struct route *route = route_at(member, hop, rail);

	return route->bytes_per_second > 0 &&
	       route->bytes_per_second <
		       cluster->standards.slow_fraction * fmin(member->facts[rail].usual_rate,
							       neighbour(cluster, member, hop)
								       ->facts[route->peer_rail]
								       .usual_rate);
}
