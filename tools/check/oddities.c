/* Nodes that are set up otherwise than most: in version, rails, MTU or link speed. */
#include <string.h>

#include "tools/check/inquiry.h"

/* A property that should be the same everywhere, as text. Empty where it does not apply. */
typedef struct text trait_reader(const struct cluster *cluster, const struct member *member,
				 const char *rail);

static struct text version_of(const struct cluster *cluster, const struct member *member,
			      const char *rail)
{
	const struct profile *profile = &member->profile;

	(void)cluster, (void)rail;
	return text_format("Railscope %s on libfabric %s (%s)", profile->version,
			   text_libfabric(profile->libfabric_version).s, profile->provider);
}

static struct text rail_count_of(const struct cluster *cluster, const struct member *member,
				 const char *rail)
{
	int count = real_rails(cluster, member);

	(void)rail;
	return text_format("%d rail%s", count, count == 1 ? "" : "s");
}

static const struct rail_profile *real_rail(const struct cluster *cluster,
					    const struct member *member, const char *name)
{
	int rail = rail_named(member, name);

	return rail < 0 || is_idle_bridge(cluster, member, (unsigned)rail)
		       ? NULL
		       : &member->profile.rails[rail];
}

static struct text mtu_of(const struct cluster *cluster, const struct member *member,
			  const char *name)
{
	const struct rail_profile *rail = real_rail(cluster, member, name);

	return rail && rail->mtu ? text_format("MTU %u", rail->mtu) : (struct text){""};
}

static struct text link_of(const struct cluster *cluster, const struct member *member,
			   const char *name)
{
	const struct rail_profile *rail = real_rail(cluster, member, name);

	return rail && !rail->link_is_down
		       ? text_format("a link of %s", text_bit_rate(rail->link_mbps * 125e3).s)
		       : (struct text){""};
}

/* The usual value is the most frequent one, and of equally frequent ones the highest. */
static void find_odd(const struct inquiry *inquiry, const char *kind, trait_reader *read,
		     const char *rail)
{
	const struct cluster *cluster = inquiry->cluster;
	json_t *votes = json_object();
	struct text usual = {""};
	json_int_t most = 0;

	for (int place = 0; place < cluster->ring_size; place++) {
		struct text value = read(cluster, cluster->ring[place], rail);
		json_int_t count = json_integer_value(json_object_get(votes, value.s)) + 1;

		json_object_set_new(votes, value.s, json_integer(count));
		if (*value.s &&
		    (count > most || (count == most && strverscmp(value.s, usual.s) > 0))) {
			usual = value;
			most = count;
		}
	}
	json_decref(votes);
	for (int place = 0; place < cluster->ring_size; place++) {
		struct text value = read(cluster, cluster->ring[place], rail);

		if (*value.s && strcmp(value.s, usual.s) != 0)
			find(inquiry, cluster->ring[place], kind, rail,
			     text_format("has %s; %d other%s %s", value.s, (int)most,
					 most == 1 ? " has" : "s have", usual.s));
	}
}

void find_odd_nodes(const struct inquiry *inquiry)
{
	json_t *names = cluster_rail_names(inquiry->cluster);
	const char *name;
	json_t *unused;

	find_odd(inquiry, "version", version_of, NULL);
	find_odd(inquiry, "rail_count", rail_count_of, NULL);
	json_object_foreach (names, name, unused) {
		find_odd(inquiry, "mtu", mtu_of, name);
		find_odd(inquiry, "speed", link_of, name);
	}
	json_decref(names);
}
