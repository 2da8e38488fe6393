#include "plugin/transport/ip/survey.h"

#include <errno.h>
#include <linux/pkt_sched.h>
#include <netinet/in.h>
#include <stdlib.h>

#include "plugin/transport/ip/netlink.h"

/* A dump is torn if something changes meanwhile. A router's table may hold a million routes. */
enum { DUMP_TRIES = 8, ROUTES_READ_MAX = 4096, ALTNAME_BYTES = 128 };

struct interface interface_parse(const struct nlmsghdr *message)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	const struct nlattr *details = netlink_find(message, sizeof(*link), IFLA_LINKINFO);
	const struct nlattr *elsewhere = netlink_find(message, sizeof(*link), IFLA_LINK_NETNSID);
	struct interface interface = {
		.index = (unsigned)link->ifi_index,
		.lower = netlink_number(netlink_find(message, sizeof(*link), IFLA_LINK)),
		.lower_namespace = elsewhere ? (int)netlink_number(elsewhere) : -1,
		.master = netlink_number(netlink_find(message, sizeof(*link), IFLA_MASTER)),
		.enabled = link->ifi_flags & IFF_UP,
		.running = message->nlmsg_type == RTM_NEWLINK && link->ifi_flags & IFF_RUNNING,
		.loopback = link->ifi_flags & IFF_LOOPBACK,
	};

	COPY_TEXT(interface.name, netlink_text(netlink_find(message, sizeof(*link), IFLA_IFNAME)));
	COPY_TEXT(interface.kind, netlink_text(netlink_find_nested(details, IFLA_INFO_KIND)));
	return interface;
}

/* A link-local IPv6 address needs a scope, which means nothing to a peer. */
static struct address socket_address(int family, const struct nlattr *attribute)
{
	struct address address = {0};
	struct sockaddr_in *v4 = (void *)address.bytes;
	struct sockaddr_in6 *v6 = (void *)address.bytes;
	size_t size = attribute ? mnl_attr_get_payload_len(attribute) : 0;

	v4->sin_family = (sa_family_t)family;
	if (family == AF_INET && size == sizeof(v4->sin_addr)) {
		memcpy(&v4->sin_addr, mnl_attr_get_payload(attribute), size);
		address.size = ntohl(v4->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET ? 0 : sizeof(*v4);
	} else if (family == AF_INET6 && size == sizeof(v6->sin6_addr)) {
		memcpy(&v6->sin6_addr, mnl_attr_get_payload(attribute), size);
		if (!IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr) && !IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr))
			address.size = sizeof(*v6);
	}
	return address.size ? address : (struct address){0};
}

struct interface_address interface_address_parse(const struct nlmsghdr *message)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	/* On a point-to-point link, IFA_ADDRESS is the other end's. */
	const struct nlattr *own = netlink_find(message, sizeof(*header), IFA_LOCAL)
					   ?: netlink_find(message, sizeof(*header), IFA_ADDRESS);
	const char *label = netlink_text(netlink_find(message, sizeof(*header), IFA_LABEL));
	struct interface_address parsed = {.index = header->ifa_index,
					   .address = socket_address(header->ifa_family, own),
					   .prefix_length = header->ifa_prefixlen};

	if (strchr(label, ':'))
		COPY_TEXT(parsed.label, label);
	return parsed;
}

/* Doubles an array that is full. Returns NULL, and leaves it as it is, if memory runs out. */
static void *with_room(void *array, unsigned count, size_t item_size)
{
	return count & (count - 1) ? array : reallocarray(array, MAX(2 * count, 1), item_size);
}

static int take_interface(const struct nlmsghdr *message, void *argument)
{
	struct survey *survey = argument;
	struct interface *all =
		with_room(survey->interfaces, survey->interface_count, sizeof(*all));

	if (!all)
		return MNL_CB_ERROR;
	survey->interfaces = all;
	all[survey->interface_count++] = interface_parse(message);
	return MNL_CB_OK;
}

static int take_address(const struct nlmsghdr *message, void *argument)
{
	const struct ifaddrmsg *header = mnl_nlmsg_get_payload(message);
	struct interface_address parsed = interface_address_parse(message);
	struct survey *survey = argument;

	if (!parsed.address.size || header->ifa_flags & IFA_F_DADFAILED)
		return MNL_CB_OK;
	parsed.tentative = header->ifa_flags & IFA_F_TENTATIVE;

	struct interface_address *all =
		with_room(survey->addresses, survey->address_count, sizeof(*all));

	if (!all)
		return MNL_CB_ERROR;
	survey->addresses = all;
	all[survey->address_count++] = parsed;
	return MNL_CB_OK;
}

static int dump(uint16_t type, size_t header_size, mnl_cb_t take, void *argument)
{
	struct netlink_request request = {0};

	netlink_begin(&request, type, NLM_F_DUMP, header_size);
	return netlink_ask(&request, take, argument);
}

bool survey_take(struct survey *survey)
{
	int error = EINTR;

	*survey = (struct survey){0};
	for (int tries = 0; error == EINTR && tries < DUMP_TRIES; tries++) {
		error = dump(RTM_GETLINK, sizeof(struct ifinfomsg), take_interface, survey);
		if (!error)
			error = dump(RTM_GETADDR, sizeof(struct ifaddrmsg), take_address, survey);
		if (error)
			survey_free(survey);
	}
	return !error;
}

void survey_free(struct survey *survey)
{
	free(survey->interfaces);
	free(survey->addresses);
	*survey = (struct survey){0};
}

static void note_hop(const struct survey *survey, const struct rtmsg *route, unsigned index,
		     const void *attributes, size_t size)
{
	struct interface *interface = survey_find(survey, index);

	if (!interface)
		return;
	interface->has_default_route |= !route->rtm_dst_len;
	interface->has_gateway |= !route->rtm_dst_len ||
				  netlink_find_among(attributes, size, RTA_GATEWAY) ||
				  netlink_find_among(attributes, size, RTA_VIA);
}

static void note_hops(const struct survey *survey, const struct rtmsg *route,
		      const struct nlattr *hops)
{
	const struct rtnexthop *hop = mnl_attr_get_payload(hops);

	for (int left = mnl_attr_get_payload_len(hops);
	     left >= (int)sizeof(*hop) && RTNH_OK(hop, left);
	     left -= RTNH_ALIGN(hop->rtnh_len), hop = RTNH_NEXT(hop))
		note_hop(survey, route, (unsigned)hop->rtnh_ifindex, hop + 1,
			 hop->rtnh_len - sizeof(*hop));
}

struct route_reading {
	const struct survey *survey;
	unsigned count;
};

/* Source rules give each of their NICs a default route, in a table of its own. */
static int take_route(const struct nlmsghdr *message, void *argument)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(message);
	const struct nlattr *hops = netlink_find(message, sizeof(*route), RTA_MULTIPATH);
	struct route_reading *reading = argument;
	bool counts = route->rtm_type == RTN_UNICAST && route->rtm_table == RT_TABLE_MAIN;

	if (counts && hops)
		note_hops(reading->survey, route, hops);
	else if (counts)
		note_hop(reading->survey, route,
			 netlink_number(netlink_find(message, sizeof(*route), RTA_OIF)), route + 1,
			 mnl_nlmsg_get_payload_len(message) - sizeof(*route));
	return ++reading->count < ROUTES_READ_MAX ? MNL_CB_OK : MNL_CB_STOP;
}

static int take_discipline(const struct nlmsghdr *message, void *survey)
{
	const struct tcmsg *header = mnl_nlmsg_get_payload(message);
	struct interface *interface = survey_find(survey, (unsigned)header->tcm_ifindex);
	struct tc_tbf_qopt bucket;

	if (!interface || header->tcm_parent != TC_H_ROOT ||
	    strcmp(netlink_text(netlink_find(message, sizeof(*header), TCA_KIND)), "tbf") != 0)
		return MNL_CB_OK;

	const struct nlattr *options = netlink_find(message, sizeof(*header), TCA_OPTIONS);
	const struct nlattr *parameters = netlink_find_nested(options, TCA_TBF_PARMS);
	const struct nlattr *wide = netlink_find_nested(options, TCA_TBF_RATE64);

	if (!parameters || mnl_attr_get_payload_len(parameters) < sizeof(bucket))
		return MNL_CB_OK;
	memcpy(&bucket, mnl_attr_get_payload(parameters), sizeof(bucket));
	interface->shaped_mbps =
		(uint32_t)MAX((wide ? mnl_attr_get_u64(wide) : bucket.rate.rate) / 125000, 1);
	return MNL_CB_OK;
}

void survey_add_evidence(struct survey *survey)
{
	dump(RTM_GETROUTE, sizeof(struct rtmsg), take_route, &(struct route_reading){survey, 0});
	dump(RTM_GETQDISC, sizeof(struct tcmsg), take_discipline, survey);
}

static int take_one(const struct nlmsghdr *message, void *interface)
{
	*(struct interface *)interface = interface_parse(message);
	return MNL_CB_OK;
}

/* An altname may be longer than if_nametoindex() allows. */
unsigned interface_index_of(const char *name)
{
	struct netlink_request request = {0};
	struct interface found = {0};

	if (strlen(name) < IF_NAMESIZE || strlen(name) >= ALTNAME_BYTES)
		return if_nametoindex(name);
	netlink_begin(&request, RTM_GETLINK, 0, sizeof(struct ifinfomsg));
	mnl_attr_put_strz(netlink_message(&request), IFLA_ALT_IFNAME, name);
	netlink_ask(&request, take_one, &found);
	return found.index;
}

unsigned interface_master_of(unsigned index)
{
	struct netlink_request request = {0};
	struct ifinfomsg *link = netlink_begin(&request, RTM_GETLINK, 0, sizeof(*link));
	struct interface found = {0};

	link->ifi_index = (int)index;
	netlink_ask(&request, take_one, &found);
	return found.master;
}
