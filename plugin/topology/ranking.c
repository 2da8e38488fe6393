#include "plugin/topology/ranking.h"

#include <stdlib.h>

#include "order.h"
#include "plugin/transport/ip/identity.h"
#include "plugin/util/name_filter.h"
#include "plugin/util/settings.h"

/* A NIC that is this many times slower than the fastest is there for management. */
enum { SLOW_FACTOR = 4 };

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_sibling(item, list, of) \
	for (const struct nic *item = (list)->nics; item < (list)->nics + (list)->count; item++) \
		if (item->provider == (of))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Plain loopback has no identity, and neither has any NIC if the kernel would not tell. */
static enum outlet outlet_of(const struct nic *nic)
{
	if (!nic->ip)
		return nic->loopback ? OUTLET_NONE : OUTLET_UNKNOWN;
	return nic->ip->host_address ? OUTLET_DEVICE : nic->ip->wire.outlet;
}

static const char *filter_of(const struct nic *nic)
{
	return getenv(nic->provider->filter_variable);
}

static bool is_named_by_filter(const struct nic *nic)
{
	return name_filter_names(filter_of(nic), nic->name, 0);
}

/* A spare port has no address, and a bridge without containers no carrier. Neither is a fault. */
static const char *why_no_candidate(const struct nic *nic)
{
	const struct ip_identity *ip = nic->ip;

	if (!name_filter_passes(filter_of(nic), nic->name))
		return "NCCL_SOCKET_IFNAME leaves it out";
	if (!ip)
		return nic->loopback ? "loopback is used only where there is nothing else" : NULL;
	if (!ip->found.running &&
	    (!ip->found.enabled || !ip->had_address || outlet_of(nic) < OUTLET_VIRTUAL))
		return "its link is down";
	return ip->had_address ? NULL : "it has no usable IP address";
}

static bool is_alias(const struct nic *nic)
{
	return strchr(nic->name, ':');
}

static bool is_upper(const struct nic *nic)
{
	return nic->ip->found.lower && !interface_is(&nic->ip->found, "veth");
}

/* Between two names for one wire: positive if the first is the better. */
static int compare_names(const struct nic *a, const struct nic *b)
{
	return ORDER(a->ip->found.running, b->ip->found.running)
		       ?: ORDER(is_named_by_filter(a), is_named_by_filter(b))
		       ?: ORDER(a->ip->found.has_gateway, b->ip->found.has_gateway)
		       ?: ORDER(is_alias(b), is_alias(a))
		       ?: ORDER(is_upper(b), is_upper(a))
		       ?: ORDER(b, a);
}

static bool has_better_name(const struct nic_list *list, const struct nic *nic)
{
	for_each_sibling (other, list, nic->provider) {
		if (nic->ip && other->ip && other->ip->wire.id == nic->ip->wire.id &&
		    !why_no_candidate(other) && compare_names(other, nic) > 0)
			return true;
	}
	return false;
}

static bool is_candidate(const struct nic_list *list, const struct nic *nic)
{
	return !why_no_candidate(nic) && !has_better_name(list, nic);
}

/* 0 if unknown. A bridge or a tunnel may claim any speed. */
static uint32_t wire_mbps(const struct nic *nic, bool with_shaper)
{
	const struct ip_identity *ip = nic->ip;

	if (!ip || ip->wire.outlet < OUTLET_VIRTUAL || !ip->found.running)
		return 0;
	if (with_shaper && ip->found.shaped_mbps)
		return MIN(ip->found.shaped_mbps, ip->known_mbps ?: UINT32_MAX);
	return ip->known_mbps;
}

/*
 * A veth's nominal speed says nothing against hardware. A shaper may as well be there to give a
 * rail its share, so it tells only against the interface of the default route.
 */
static bool is_slow(const struct nic_list *list, const struct nic *nic)
{
	bool with_shaper = nic->ip && nic->ip->found.has_default_route;
	uint64_t mbps = wire_mbps(nic, with_shaper);

	if (!mbps || is_named_by_filter(nic))
		return false;
	for_each_sibling (other, list, nic->provider) {
		if (outlet_of(other) >= outlet_of(nic) &&
		    wire_mbps(other, with_shaper) >= SLOW_FACTOR * mbps &&
		    is_candidate(list, other))
			return true;
	}
	return false;
}

/* Positive if the first has the better claim to a place. */
static int compare_claims(const struct nic *a, const struct nic *b)
{
	return ORDER(outlet_of(a), outlet_of(b))
		       ?: ORDER(!a->down, !b->down)
		       ?: ORDER(wire_mbps(a, false), wire_mbps(b, false))
		       ?: ORDER(a->ip && a->ip->found.has_gateway, b->ip && b->ip->found.has_gateway);
}

/* Keeps the best claims, in their order. */
static void offer(struct ranking *best, const struct nic *nic)
{
	unsigned place = best->count;

	best->count = MIN(best->count + 1, DEVICE_RAILS_MAX);
	for (; place && compare_claims(nic, best->nics[place - 1]) > 0; place--) {
		if (place < DEVICE_RAILS_MAX)
			best->nics[place] = best->nics[place - 1];
	}
	if (place < DEVICE_RAILS_MAX)
		best->nics[place] = nic;
}

/* Rails in the same position are paired first, so a carrier and its speed must not move one. */
static int compare_positions(const void *left, const void *right)
{
	const struct nic *a = *(const struct nic *const *)left,
			 *b = *(const struct nic *const *)right;

	return ORDER(outlet_of(b), outlet_of(a)) ?: ORDER(a, b);
}

static struct ranking best_candidates(const struct nic_list *list, const struct provider *provider)
{
	struct ranking best = {0};

	for_each_sibling (nic, list, provider) {
		if (is_candidate(list, nic) && (settings.standby || !is_slow(list, nic)))
			offer(&best, nic);
	}
	qsort(best.nics, best.count, sizeof(best.nics) / DEVICE_RAILS_MAX, compare_positions);
	return best;
}

static void add_loopback(struct ranking *ranking, const struct nic_list *list,
			 const struct provider *provider)
{
	for_each_sibling (nic, list, provider) {
		if (nic->loopback && name_filter_passes(filter_of(nic), nic->name)) {
			ranking->nics[ranking->count++] = nic;
			return;
		}
	}
}

static bool any_is_up(const struct ranking *ranking)
{
	for (unsigned i = 0; i < ranking->count; i++) {
		if (!ranking->nics[i]->down)
			return true;
	}
	return false;
}

/* A bridge loses its carrier when its last container stops, and that is no rail going down. */
static void overlook_local_links(const struct ranking *ranking)
{
	for (unsigned i = 1; i < ranking->count; i++) {
		const struct nic *nic = ranking->nics[i];

		if (nic->ip && !nic->down && outlet_of(nic) == OUTLET_NONE &&
		    outlet_of(ranking->nics[0]) != OUTLET_NONE)
			nic->ip->followed = false;
	}
}

struct ranking ranking_choose(const struct nic_list *list, const struct provider *provider)
{
	struct ranking best = best_candidates(list, provider), chosen = {0};

	/* With no link at all, the ranks of this host can still reach each other. */
	if (!any_is_up(&best)) {
		best.count = MIN(best.count, DEVICE_RAILS_MAX - 1);
		add_loopback(&best, list, provider);
	}
	for (unsigned i = 0; i < best.count; i++) {
		if (!is_slow(list, best.nics[i]))
			chosen.nics[chosen.count++] = best.nics[i];
	}
	chosen.own_count = chosen.count;
	for (unsigned i = 0; i < best.count; i++) {
		if (is_slow(list, best.nics[i]))
			chosen.nics[chosen.count++] = best.nics[i];
	}
	overlook_local_links(&chosen);
	return chosen;
}

const char *ranking_why_not(const struct nic_list *list, const struct nic *nic)
{
	if (why_no_candidate(nic))
		return why_no_candidate(nic);
	if (has_better_name(list, nic))
		return "it shares its wire with another interface, which stands for both";
	if (!settings.standby && is_slow(list, nic))
		return "it is far slower than the other NICs, and RAILSCOPE_STANDBY is off";
	return "there are too many candidates; name the rails in RAILSCOPE_RAILS";
}
