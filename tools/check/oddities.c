/* Nodes that are set up otherwise than most: in version, rails, MTU or link speed. */
#include "tools/check/inquiry.h"

/* A property that should be the same everywhere. Its text is empty where it does not apply. */
struct trait {
	struct text text;
	double amount; /* more is no fault of this node's */
};

typedef struct trait trait_reader(const struct member *member, int rail);

struct norm {
	struct trait trait;
	const struct member *example;
	int count;
	int voters;
};

static struct trait version_of(const struct member *member, int rail)
{
	const struct profile *profile = &member->profile;

	(void)rail;
	return (struct trait){.text = text_format("Railscope %s on libfabric %s (%s)",
						  profile->version,
						  text_libfabric(profile->libfabric_version).s,
						  profile->provider)};
}

static struct trait rail_count_of(const struct member *member, int rail)
{
	int count = real_rails(member);

	(void)rail;
	return (struct trait){text_format("%d rail%s", count, count == 1 ? "" : "s"), count};
}

static struct trait mtu_of(const struct member *member, int rail)
{
	if (rail < 0 || member->facts[rail].dead_end || !member->profile.rails[rail].mtu)
		return (struct trait){0};
	return (struct trait){.text = text_format("MTU %u", member->profile.rails[rail].mtu)};
}

static struct trait link_of(const struct member *member, int rail)
{
	if (rail < 0 || member->facts[rail].dead_end || member->profile.rails[rail].link_is_down)
		return (struct trait){0};

	double rate = member->profile.rails[rail].link_mbps * 125e3;

	return (struct trait){text_format("a link of %s", text_bit_rate(rate).s), rate};
}

static int index_of(const struct member *member, const char *name)
{
	return name ? rail_named(&member->profile, name) : -1;
}

/* The most frequent value, and of equally frequent ones the highest. */
static struct norm find_norm(const struct cluster *cluster, trait_reader *read, const char *name)
{
	json_t *votes = json_object();
	struct norm norm = {0};

	for_each_member (member, cluster) {
		struct trait trait = read(member, index_of(member, name));
		int count = (int)json_integer_value(json_object_get(votes, trait.text.s)) + 1;
		bool is_higher = trait.amount == norm.trait.amount
					 ? strverscmp(trait.text.s, norm.trait.text.s) > 0
					 : trait.amount > norm.trait.amount;

		if (!*trait.text.s)
			continue;
		json_object_set_new(votes, trait.text.s, json_integer(count));
		if (count > norm.count || (count == norm.count && is_higher))
			norm = (struct norm){trait, member, count, norm.voters};
		norm.voters++;
	}
	json_decref(votes);
	return norm;
}

/*
 * One name may be on another network at each host. What counts then is
 * the rails that it reaches.
 */
static bool suits_its_network(const struct cluster *cluster, const struct member *member, int rail,
			      trait_reader *read)
{
	for_each_hop (hop, cluster) {
		const struct route *route = route_at(member, hop, rail);
		const struct member *peer = neighbour(cluster, member, hop);

		if (route_works(route) &&
		    strcmp(read(member, rail).text.s, read(peer, route->peer_rail).text.s) != 0)
			return false;
	}
	return rail_is_live(member, rail);
}

static struct text what_it_lacks(const struct member *member, const struct member *example)
{
	struct text names = {""};

	for_each_rail (rail, example)
		if (!example->facts[rail].dead_end && counterpart(example, rail, member) < 0)
			names = text_format("%.200s%s%s", names.s, *names.s ? ", " : "",
					    rail_name(example, rail));
	if (!*names.s || real_rails(member) > real_rails(example))
		return (struct text){""};
	return text_format(". It lacks %s: switched off, without an address or a link, or gone; "
			   "`railscope info` there says which",
			   names.s);
}

struct oddity {
	const char *kind;
	const char *brief;
	trait_reader *read;
};

static void find_odd(struct findings *findings, struct oddity oddity, const char *name)
{
	const struct cluster *cluster = findings->cluster;
	struct norm norm = find_norm(cluster, oddity.read, name);

	for_each_member (member, cluster) {
		int rail = index_of(member, name);
		struct trait trait = oddity.read(member, rail);

		if (!*trait.text.s || !strcmp(trait.text.s, norm.trait.text.s) ||
		    (rail >= 0 && suits_its_network(cluster, member, rail, oddity.read)))
			continue;
		FIND(findings, oddity.kind, SEVERITY_DEGRADED, end_at(member, rail),
		     end_at(norm.example, index_of(norm.example, name)),
		     .blames = 2 * norm.count > norm.voters && trait.amount <= norm.trait.amount,
		     .brief = oddity.brief,
		     .message = text_format("has %s; %d other%s %s%s", trait.text.s, norm.count,
					    norm.count == 1 ? " has" : "s have", norm.trait.text.s,
					    oddity.read == rail_count_of
						    ? what_it_lacks(member, norm.example).s
						    : ""));
	}
}

void find_odd_nodes(struct findings *findings)
{
	json_t *names = cluster_rail_names(findings->cluster);
	const char *name;
	json_t *unused;

	find_odd(findings, (struct oddity){"version", "has other versions", version_of}, NULL);
	find_odd(findings, (struct oddity){"rail_count", "has too few rails", rail_count_of}, NULL);
	json_object_foreach (names, name, unused) {
		find_odd(findings, (struct oddity){"mtu", "has another MTU", mtu_of}, name);
		find_odd(findings, (struct oddity){"speed", "has a slower link", link_of}, name);
	}
	json_decref(names);
}
