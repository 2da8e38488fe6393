#include "plugin/health/health.h"

enum { NOBODY = -1 };

static unsigned uses_of_local(const struct rail_graph *graph, unsigned local)
{
	return (unsigned)__builtin_popcount(graph->edges[local]);
}

static unsigned uses_of_remote(const struct rail_graph *graph, unsigned remote)
{
	unsigned uses = 0;

	for (unsigned local = 0; local < graph->local_count; local++)
		uses += has_edge(graph, local, remote);
	return uses;
}

/* Finds a rail a match, by giving others other matches if need be. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each rail at most */
static bool augment(const struct rail_graph *open, unsigned local, int holder[], uint32_t *tried)
{
	for (unsigned remote = 0; remote < open->remote_count; remote++) {
		if (!has_edge(open, local, remote) || *tried >> remote & 1)
			continue;
		*tried |= 1U << remote;
		if (holder[remote] == NOBODY ||
		    augment(open, (unsigned)holder[remote], holder, tried)) {
			holder[remote] = (int)local;
			return true;
		}
	}
	return false;
}

/*
 * A maximum matching among the rails not yet in use. Where any pairing would do, like positions
 * pair up: both ends then choose alike, and in a rail-optimised network stay within one switch.
 */
static void match(const struct rail_graph *open, struct rail_graph *chosen)
{
	struct rail_graph free = *open;
	int holder[DEVICE_RAILS_MAX];
	uint32_t taken = 0;

	for (unsigned local = 0; local < open->local_count; local++)
		taken |= chosen->edges[local];
	for (unsigned i = 0; i < DEVICE_RAILS_MAX; i++) {
		free.edges[i] = chosen->edges[i] ? 0 : free.edges[i] & ~taken;
		holder[i] = has_edge(&free, i, i) ? (int)i : NOBODY;
	}
	for (unsigned local = 0; local < DEVICE_RAILS_MAX; local++) {
		if (!has_edge(&free, local, local))
			augment(&free, local, holder, &(uint32_t){0});
	}
	for (unsigned remote = 0; remote < open->remote_count; remote++) {
		if (holder[remote] != NOBODY)
			chosen->edges[holder[remote]] |= 1U << remote;
	}
}

/* Gives one rail that is left over a share of the least used rail that it reaches. */
static bool share_one(const struct rail_graph *open, struct rail_graph *chosen)
{
	unsigned fewest = UINT32_MAX, best_local = 0, best_remote = 0;

	for (unsigned local = 0; local < open->local_count; local++) {
		for (unsigned remote = 0; remote < open->remote_count; remote++) {
			unsigned here = uses_of_local(chosen, local);
			unsigned there = uses_of_remote(chosen, remote);

			if (!has_edge(open, local, remote) || (here && there) ||
			    here + there >= fewest)
				continue;
			fewest = here + there;
			best_local = local;
			best_remote = remote;
		}
	}
	if (fewest != UINT32_MAX)
		chosen->edges[best_local] |= 1U << best_remote;
	return fewest != UINT32_MAX;
}

void matching_choose(const struct rail_graph *open, struct rail_graph *chosen)
{
	match(open, chosen);
	while (share_one(open, chosen))
		continue;
}
