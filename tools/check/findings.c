/* From what was probed and measured to who is at fault. One cause should make one finding. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tools/check/cluster.h"
#include "tools/check/profile.h"
#include "tools/report.h"

struct inquiry {
	const struct cluster *cluster;
	json_t *findings; /* by kind, rail and message, so that nodes with the same one share it */
};

static json_t *find(const struct inquiry *inquiry, const struct member *member, const char *kind,
		    const char *rail, struct text message)
{
	struct text key = text_format("%s %s %s", kind, rail ? rail : "", message.s);
	json_t *finding = json_object_get(inquiry->findings, key.s);

	if (!finding) {
		finding = json_pack("{ss sb s[] ss? ss}", "kind", kind, "problem", true, "nodes",
				    "rail", rail, "message", message.s);
		json_object_set_new(inquiry->findings, key.s, finding);
	}
	json_array_append_new(json_object_get(finding, "nodes"), json_integer(member->rank));
	return finding;
}

static void find_absent(const struct inquiry *inquiry)
{
	for (int rank = 0; rank < inquiry->cluster->size; rank++) {
		const struct member *member = &inquiry->cluster->members[rank];
		const char *kind = presence_name(member->presence);

		if (member->presence == NODE_MISSING)
			find(inquiry, member, kind, NULL,
			     text_format("never arrived: not started, or cannot reach rank 0"));
		else if (member->presence == NODE_LOST)
			find(inquiry, member, kind, NULL,
			     text_format("arrived, and then went away or stopped answering"));
		else if (member->presence == NODE_BROKEN)
			find(inquiry, member, kind, NULL,
			     text_format("the plugin did not start: %s", member->profile.error));
		else if (*member->trouble)
			find(inquiry, member, "error", NULL, text_format("%s", member->trouble));
	}
}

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

static bool is_idle_bridge(const struct cluster *cluster, const struct member *member,
			   unsigned rail)
{
	return member->profile.rails[rail].is_bridge &&
	       !summarise_rail(cluster, member, rail).working;
}

static int real_rails(const struct cluster *cluster, const struct member *member)
{
	int count = 0;

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++)
		count += !is_idle_bridge(cluster, member, rail);
	return count;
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

	return rail ? text_format("a link of %s", text_bit_rate(rail->link_mbps * 125e3).s)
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

static void find_odd_nodes(const struct inquiry *inquiry)
{
	json_t *names = cluster_rail_names(inquiry->cluster);
	const char *name;
	json_t *unused;

	find_odd(inquiry, "version", version_of, NULL);
	find_odd(inquiry, "rail_count", rail_count_of, NULL);
	json_object_foreach(names, name, unused)
	{
		find_odd(inquiry, "mtu", mtu_of, name);
		find_odd(inquiry, "speed", link_of, name);
	}
	json_decref(names);
}

static const struct symptom {
	const char *kind;
	const char *meaning;
} symptoms[PROBE_RESULT_COUNT] = {
	[PROBE_OK] = {"no_path", "probes pass, and a transfer does not"},
	[PROBE_TIMEOUT] = {"no_path", "nothing answers; look at the cable, the switch port and "
				      "the firewall"},
	[PROBE_UNREACHABLE] = {"no_path", "there is no route, or the connection is refused"},
	[PROBE_WRONG_SERVICE] = {"no_path", "something else answers at the peer's address"},
	[PROBE_WRONG_INTERFACE] = {"misrouting",
				   "its traffic leaves by another interface; give it a subnet of "
				   "its own, or a rule 'ip rule add from ADDRESS table N'"},
	[PROBE_VERSION_MISMATCH] = {"version", "the plugins' wire versions differ; install one "
					       "release everywhere"},
	[PROBE_SIZE_LIMITED] = {"mtu", "small packets pass and full-size ones are lost; compare "
				       "the MTU of both ends and of the switches"},
};

static struct text describe(const char *what, enum probe_result result)
{
	return text_format("%s (%s): %s", what, route_failure_name(result),
			   symptoms[result].meaning);
}

static bool is_dead(const struct rail_summary *summary)
{
	return summary->failing && !summary->working;
}

static int live_rails(const struct cluster *cluster, const struct member *member)
{
	int count = 0;

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++)
		count += summarise_rail(cluster, member, rail).working > 0;
	return count;
}

static void find_dead_rails(const struct inquiry *inquiry, const struct member *member)
{
	const struct cluster *cluster = inquiry->cluster;

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++) {
		struct rail_summary summary = summarise_rail(cluster, member, rail);
		const char *name = member->profile.rails[rail].name;

		if (!is_dead(&summary))
			continue;
		if (summary.failure == PROBE_VERSION_MISMATCH) {
			find(inquiry, member, "version", NULL,
			     describe("reaches no node", summary.failure));
			return;
		}
		if (is_idle_bridge(cluster, member, rail))
			json_object_set_new(find(inquiry, member, "unused", name,
						 text_format("a bridge that leads to no node")),
					    "problem", json_false());
		else
			find(inquiry, member, symptoms[summary.failure].kind, name,
			     describe("reaches no node", summary.failure));
	}
}

/* Whether the rail's failure toward this neighbour follows from what is wrong with the neighbour.
 */
static bool lacks_counterpart(const struct cluster *cluster, int place, int hop, unsigned rail)
{
	const struct member *member = cluster->ring[place];
	const struct member *peer = neighbour(cluster, place, hop);
	int twin = rail_named(peer, member->profile.rails[rail].name);
	int failing = 0;

	if (twin >= 0)
		return !summarise_rail(cluster, peer, (unsigned)twin).working;
	/* Without names to go by, as many may fail as the neighbour has fewer that live. */
	for (unsigned i = 0; i < member->profile.rail_count; i++)
		failing += route_fails(route_at(member, hop, i)) &&
			   summarise_rail(cluster, member, i).working;
	return failing <= real_rails(cluster, member) - live_rails(cluster, peer);
}

static void find_broken_pairs(const struct inquiry *inquiry, int place, int hop)
{
	const struct cluster *cluster = inquiry->cluster;
	const struct member *member = cluster->ring[place];
	const struct member *peer = neighbour(cluster, place, hop);
	struct text what = text_format("does not reach %s", rank_title(peer->rank, peer->host).s);

	if (member->presence != NODE_PRESENT || peer->presence != NODE_PRESENT)
		return;
	for (unsigned rail = 0; rail < member->profile.rail_count; rail++) {
		const struct route *route = route_at(member, hop, rail);
		const char *name = member->profile.rails[rail].name;

		if (route->result == PROBE_NONE && !*member->trouble && !*peer->trouble)
			find(inquiry, member, "error", name,
			     text_format("%s: the plugin told of no probe", what.s));
		else if (route_fails(route) && summarise_rail(cluster, member, rail).working &&
			 !lacks_counterpart(cluster, place, hop, rail))
			find(inquiry, member, symptoms[route->result].kind, name,
			     describe(what.s, route->result));
	}
}

struct slowness {
	int measured;
	int slow;
	double best;
};

static void weigh(struct slowness *slowness, const struct cluster *cluster, int place, int hop,
		  unsigned rail)
{
	double rate = route_at(cluster->ring[place], hop, rail)->bytes_per_second;

	slowness->measured += rate > 0;
	if (route_is_slow(cluster, place, hop, rail)) {
		slowness->slow++;
		slowness->best = fmax(slowness->best, rate);
	}
}

/* The best of its slow rates if most of a rail's routes in that direction are slow, or else 0. */
static double slow_rate(const struct cluster *cluster, int place, unsigned rail,
			enum direction direction)
{
	struct slowness slowness = {0};

	for (int hop = 0; hop < cluster->hop_count; hop++) {
		int from = (place + cluster->ring_size - cluster->hops[hop]) % cluster->ring_size;
		const struct member *sender = cluster->ring[from];

		if (direction == DIRECTION_SEND)
			weigh(&slowness, cluster, place, hop, rail);
		for (unsigned i = 0; direction == DIRECTION_RECV && i < sender->profile.rail_count;
		     i++)
			if (route_at(sender, hop, i)->peer_rail == (int)rail)
				weigh(&slowness, cluster, from, hop, i);
	}
	return 2 * slowness.slow > slowness.measured ? slowness.best : 0;
}

static void find_slow(const struct inquiry *inquiry, int place, unsigned rail)
{
	const struct cluster *cluster = inquiry->cluster;
	const struct member *member = cluster->ring[place];
	const char *name = member->profile.rails[rail].name;
	struct text usual = text_bit_rate(member->usual_rates[rail]);
	double sends = slow_rate(cluster, place, rail, DIRECTION_SEND);
	double receives = slow_rate(cluster, place, rail, DIRECTION_RECV);

	if (sends > 0 || receives > 0)
		find(inquiry, member, "speed", name,
		     text_format("%s at %s; %s is usual", sends > 0 ? "sends" : "receives",
				 text_bit_rate(sends > 0 ? sends : receives).s, usual.s));
	for (int hop = 0; sends == 0 && hop < cluster->hop_count; hop++) {
		const struct route *route = route_at(member, hop, rail);
		const struct member *peer = neighbour(cluster, place, hop);
		int other = place_after(cluster, place, hop);

		/* A rail that sends slowly is slow to acknowledge, too. */
		if (route_is_slow(cluster, place, hop, rail) &&
		    slow_rate(cluster, other, (unsigned)route->peer_rail, DIRECTION_RECV) == 0 &&
		    slow_rate(cluster, other, (unsigned)route->peer_rail, DIRECTION_SEND) == 0)
			find(inquiry, member, "speed", name,
			     text_format("sends to %s at %s; %s is usual",
					 rank_title(peer->rank, peer->host).s,
					 text_bit_rate(route->bytes_per_second).s, usual.s));
	}
}

json_t *cluster_findings(const struct cluster *cluster)
{
	struct inquiry inquiry = {cluster, json_object()};
	json_t *list = json_array();
	const char *key;
	json_t *finding;

	find_absent(&inquiry);
	find_odd_nodes(&inquiry);
	for (int place = 0; place < cluster->ring_size; place++)
		find_dead_rails(&inquiry, cluster->ring[place]);
	for (int place = 0; place < cluster->ring_size; place++) {
		for (int hop = 0; hop < cluster->hop_count; hop++)
			find_broken_pairs(&inquiry, place, hop);
		for (unsigned rail = 0; rail < cluster->ring[place]->profile.rail_count; rail++)
			find_slow(&inquiry, place, rail);
	}
	json_object_foreach(inquiry.findings, key, finding) json_array_append(list, finding);
	json_decref(inquiry.findings);
	return list;
}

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

json_t *cluster_common_rails(const struct cluster *cluster)
{
	enum { DEVICE_NAMES_MAX = 8 }; /* as many as RAILSCOPE_RAILS joins */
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

	for (unsigned i = 0; i < profile->rail_count; i++) {
		const struct rail_profile *rail = &profile->rails[i];

		if (!works_everywhere(cluster, rail->name))
			continue;
		joined = last && last->device == rail->device ? joined % DEVICE_NAMES_MAX + 1 : 1;
		if (last)
			line[length++] = joined > 1 ? ',' : ';';
		length += sprintf(line + length, "%s", rail_setting_name(rail->name).s);
		last = rail;
	}
	return last ? json_string(line) : json_null();
}
