#include "plugin/topology/subnet.h"

#include <netinet/in.h>

#include "plugin/topology/route.h"
#include "plugin/transport/ip/identity.h"
#include "plugin/util/parse.h"
#include "plugin/util/settings.h"
#include "plugin/util/sysfs.h"

enum { NAMES_SHOWN = 16, PREFIX_LONGEST = 30, RP_FILTER_STRICT = 1 };

static uint32_t number_of(const struct nic *nic)
{
	return ntohl(((const struct sockaddr_in *)nic->ip->address.bytes)->sin_addr.s_addr);
}

static uint32_t mask_of(const struct nic *nic)
{
	return ~(UINT32_MAX >> nic->ip->prefix_length);
}

static bool has_subnet(const struct nic *nic)
{
	const struct ip_identity *ip = nic->ip;

	return ip && !nic->down && ip->wire.outlet >= OUTLET_VIRTUAL &&
	       address_ip_family(&ip->address) == AF_INET && ip->prefix_length <= PREFIX_LONGEST;
}

static bool in_one_subnet(const struct nic *a, const struct nic *b)
{
	return a->provider == b->provider && has_subnet(a) && has_subnet(b) &&
	       a->ip->prefix_length == b->ip->prefix_length &&
	       address_shares_prefix(&a->ip->address, &b->ip->address, a->ip->prefix_length);
}

static bool are_rivals(const struct nic *a, const struct nic *b)
{
	return in_one_subnet(a, b) && a->ip->wire.id != b->ip->wire.id;
}

static bool is_own_number(const struct catalog *catalog, uint32_t number)
{
	for_each_nic (nic, catalog) {
		if (has_subnet(nic) && number_of(nic) == number)
			return true;
	}
	return false;
}

/* Asks for the route to some other host of its subnet. Nothing is sent. */
static struct route route_to_neighbour(const struct catalog *catalog, const struct nic *nic)
{
	struct address neighbour = nic->ip->address;
	uint32_t number = (number_of(nic) & mask_of(nic)) + 1;

	while (is_own_number(catalog, number))
		number++;
	((struct sockaddr_in *)neighbour.bytes)->sin_addr.s_addr = htonl(number);
	return route_lookup(nic, &nic->ip->address, &neighbour);
}

/* Of these settings, the kernel takes the greater of the interface's and that for all. */
static int setting_of(const struct nic *nic, const char *name)
{
	int own = 0, all = 0;

	integer_parse(sysfs_read("/proc/sys/net/ipv4/conf/%s/%s", nic->ip->found.name, name).text,
		      0, UINT8_MAX, &own);
	integer_parse(sysfs_read("/proc/sys/net/ipv4/conf/all/%s", name).text, 0, UINT8_MAX, &all);
	return MAX(own, all);
}

/* With source rules, either filter keeps a NIC from answering for another's address too. */
static bool answers_for_others(const struct nic *nic)
{
	int ignore = setting_of(nic, "arp_ignore");

	return ignore != 1 && ignore != 2 && ignore != 8 && !setting_of(nic, "arp_filter") &&
	       setting_of(nic, "rp_filter") != RP_FILTER_STRICT;
}

/* Adds what would go wrong for this rail, if anything. */
static bool add_fault(struct line *line, const struct catalog *catalog, const struct nic *rail)
{
	for_each_nic (other, catalog) {
		if (!are_rivals(rail, other))
			continue;

		struct route route = route_to_neighbour(catalog, rail);

		if (route.kind == ROUTE_DETOUR && route.interface == other->interface)
			line_add(line, "traffic from rail %s (%s) leaves by %s instead", rail->name,
				 rail->address, other->name);
		if (line->length)
			return true;
	}
	for_each_nic (other, catalog) {
		if (!are_rivals(rail, other) || !answers_for_others(other))
			continue;
		line_add(line, "traffic to rail %s (%s) may arrive by %s, which answers ARP for it",
			 rail->name, rail->address, other->name);
		return true;
	}
	return false;
}

void subnet_add_remedy(struct line *line, const char *interface, const char *address)
{
	line_add(
		line,
		"Give each NIC a subnet of its own. Or, on every host, give each a source rule "
		"(ip rule add from %s table N; ip route add SUBNET dev %s table N), and set sysctl "
		"net.ipv4.conf.all.arp_ignore=1 net.ipv4.conf.all.arp_announce=2.",
		address, interface);
}

static void warn(const struct catalog *catalog, const struct nic *rail, const struct line *fault)
{
	struct line names = {0}, remedy = {0};
	unsigned shown = 0;

	for_each_nic (nic, catalog) {
		if (!in_one_subnet(rail, nic))
			continue;
		nic->ip->subnet_explained = true;
		if (shown++ < NAMES_SHOWN)
			line_add(&names, "%s%s", names.length ? ", " : "", nic->name);
	}
	subnet_add_remedy(&remedy, rail->ip->found.name, rail->address);
	log_warn("wrong_interface: %s. These NICs are in one subnet: %s. %s "
		 "RAILSCOPE_MATCH_INTERFACE=off uses them as they are.",
		 fault->s, names.s, remedy.s);
}

void subnets_warn(const struct catalog *catalog)
{
	for_each_nic (nic, catalog) {
		struct line fault = {0};

		if (settings.match_interface != MATCH_OFF && nic->ip && nic->ip->followed &&
		    !nic->ip->subnet_explained && add_fault(&fault, catalog, nic))
			warn(catalog, nic, &fault);
	}
}
