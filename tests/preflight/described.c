#include "tests/preflight/described.h"

#include <math.h>
#include <stdlib.h>

#include "tools/check/groups.h"
#include "tools/check/report.h"
#include "tools/run/allocate.h"

enum { NODES_MAX = 1024, NEIGHBOURS = 8 };

struct cluster cluster;

static struct wire wires[NODES_MAX][NODE_RAILS_MAX];
static bool slow_standby_works[NODES_MAX];
static struct verdict latest;
static char *text;

struct wire *wire_at(int rank, int rail)
{
	return &wires[rank][rail];
}

struct wire *add_rail(int rank, const char *name, int segment)
{
	struct profile *profile = &cluster.members[rank].profile;
	struct wire *wire = wire_at(rank, (int)profile->rail_count);
	struct rail_profile *rail = &profile->rails[profile->rail_count++];

	*rail = (struct rail_profile){.link_mbps = 100000, .mtu = 9000};
	snprintf(rail->name, sizeof(rail->name), "%.23s", name);
	snprintf(rail->subnet, sizeof(rail->subnet), "10.%d.0.0/16", segment);
	snprintf(rail->address, sizeof(rail->address), "10.%d.%d.%d", segment, rank / 200,
		 rank % 200 + 1);
	*wire = (struct wire){segment, 100 * GBIT, 100 * GBIT, .profile = rail};
	return wire;
}

void describe(int nodes, int rails)
{
	struct arrival *arrivals = must_allocate((size_t)nodes, sizeof(*arrivals));

	for (int rank = 0; rank < nodes; rank++)
		snprintf(arrivals[rank].host, sizeof(arrivals[rank].host), "n%02d", rank + 1);
	cluster.standards.slow_fraction = SLOW_PERCENT_DEFAULT / 100.0;
	cluster_init(&cluster, arrivals, nodes);
	free(arrivals);
	for (int rank = 0; rank < nodes; rank++)
		for (int rail = 0; rail < rails; rail++)
			add_rail(rank, text_format("rail%d", rail).s, rail);
}

void unplug(int rank, int rail)
{
	wire_at(rank, rail)->is_silent = true;
	wire_at(rank, rail)->profile->link_is_down = true;
}

static void add_standby(struct profile *profile, const char *name, int device)
{
	struct standby_profile *standby = &profile->standbys[profile->standby_count++];

	snprintf(standby->name, sizeof(standby->name), "%.23s", name);
	standby->device = (uint32_t)device;
}

void give_each_rail_a_device(void)
{
	for (int rank = 0; rank < cluster.size; rank++) {
		struct member *member = &cluster.members[rank];

		for_each_rail (rail, member) {
			int next = (rail + 1) % (int)member->profile.rail_count;

			member->profile.rails[rail].device = (uint32_t)rail;
			add_standby(&member->profile, text_format("rail%d", next).s, rail);
		}
	}
}

void add_slow_standby(int rank, const char *name, bool works)
{
	add_standby(&cluster.members[rank].profile, name, 0);
	slow_standby_works[rank] = works;
}

static const struct route failed = {PROBE_TIMEOUT, .peer_rail = -1, .bytes_per_second = NAN};

static struct route route_between(const struct member *member, int rail, const struct member *peer)
{
	const struct wire *ours = wire_at(member->rank, rail);

	for_each_rail (other, peer) {
		const struct wire *theirs = wire_at(peer->rank, other);

		if (ours->segment == theirs->segment && !ours->is_silent && !theirs->is_silent)
			return (struct route){
				PROBE_OK, true, other, 1000, fmin(ours->sends, theirs->receives),
				1};
	}
	return failed;
}

static struct route standby_route_between(const struct member *member, int standby,
					  const struct member *peer)
{
	int lent = rail_named(&member->profile, member->profile.standbys[standby].name);

	if (lent >= 0)
		return route_between(member, lent, peer);
	if (slow_standby_works[member->rank] && slow_standby_works[peer->rank])
		return (struct route){PROBE_OK, true, -1, 1000, NAN, 0};
	return failed;
}

void examine(void)
{
	cluster_form_ring(&cluster, NEIGHBOURS);
	for_each_member (member, &cluster) {
		for_each_hop (hop, &cluster) {
			const struct member *peer = neighbour(&cluster, member, hop);

			for_each_rail (rail, member)
				*route_at(member, hop, rail) = route_between(member, rail, peer);
			for_each_standby (standby, member)
				*standby_route_at(member, hop, standby) =
					standby_route_between(member, standby, peer);
		}
	}
}

void cut_between(int rank, int other, int rail)
{
	for_each_hop (hop, &cluster) {
		if (neighbour(&cluster, &cluster.members[rank], hop)->rank != other)
			continue;
		*route_at(&cluster.members[rank], hop, rail) = failed;
		*route_at(&cluster.members[other], hop_back(&cluster, hop), rail) = failed;
	}
}

const struct verdict *judge(enum severity fail_on)
{
	if (!cluster.ring_size)
		examine();
	verdict_free(&latest);
	latest = verdict_reach(&cluster, fail_on, &(struct hostlist){0});
	return &latest;
}

static FILE *open_text(void)
{
	static size_t size;

	free(text);
	return open_memstream(&text, &size);
}

static void print_group(FILE *out, const json_t *group)
{
	const json_t *nodes = json_object_get(group, "nodes");
	const char *rail = json_string_value(json_object_get(group, "rail"));

	fprintf(out, "%s %s", json_string_value(json_object_get(group, "severity")),
		json_string_value(json_object_get(group, "kind")));
	if (json_array_size(nodes) == (size_t)cluster.size)
		fputs(" all", out);
	else
		for (size_t i = 0; i < json_array_size(nodes); i++)
			fprintf(out, "%c%s", i ? ',' : ' ',
				cluster.members[json_integer_value(json_array_get(nodes, i))].host);
	fprintf(out, "%s%s", rail ? " " : "", rail ?: "");
}

const char *findings_of(const struct verdict *verdict)
{
	json_t *groups = findings_grouped(&verdict->findings, true);
	FILE *out = open_text();

	for (size_t i = 0; i < json_array_size(groups); i++) {
		fputs(i ? "; " : "", out);
		print_group(out, json_array_get(groups, i));
	}
	fclose(out);
	json_decref(groups);
	return text;
}

const char *report_of(const struct verdict *verdict, bool full)
{
	FILE *out = open_text();

	report_as_text(out, verdict, full);
	fclose(out);
	return text;
}
