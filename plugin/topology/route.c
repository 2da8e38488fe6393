#include "plugin/topology/route.h"

#include <errno.h>

#include "plugin/transport/ip/identity.h"
#include "plugin/transport/ip/netlink.h"

struct question {
	const struct address *from;
	const struct address *to;
	unsigned interface;
	uint8_t type;
	bool prefers_from; /* the kernel would choose that source by itself */
};

/* Returns its length in bits. */
static uint8_t put_address(struct netlink_request *request, uint16_t attribute,
			   const struct address *address)
{
	size_t size;
	const void *bytes = address_ip_bytes(address, &size);

	mnl_attr_put(netlink_message(request), attribute, size, bytes);
	return (uint8_t)(8 * size);
}

static int take_route(const struct nlmsghdr *reply, void *argument)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(reply);
	const struct nlattr *preferred = netlink_find(reply, sizeof(*route), RTA_PREFSRC);
	struct question *question = argument;
	size_t size;
	const void *from = address_ip_bytes(question->from, &size);

	question->type = route->rtm_type;
	question->interface = netlink_number(netlink_find(reply, sizeof(*route), RTA_OIF));
	question->prefers_from = preferred && mnl_attr_get_payload_len(preferred) == size &&
				 memcmp(mnl_attr_get_payload(preferred), from, size) == 0;
	return MNL_CB_OK;
}

/* The same as `ip route get TO`, with or without `from FROM`. Returns an errno value. */
static int ask_kernel(struct question *question, bool with_source)
{
	struct netlink_request request = {0};
	struct rtmsg *route = netlink_begin(&request, RTM_GETROUTE, 0, sizeof(*route));

	route->rtm_family = (uint8_t)address_ip_family(question->from);
	route->rtm_dst_len = put_address(&request, RTA_DST, question->to);
	if (with_source)
		route->rtm_src_len = put_address(&request, RTA_SRC, question->from);
	return netlink_ask(&request, take_route, question);
}

/* A host's address has no wire of its own, and is at home on any that has no address. */
static bool serves_that_way(const struct nic *nic, struct question question)
{
	return nic->ip && nic->ip->host_address && !ask_kernel(&question, false) &&
	       question.prefers_from;
}

struct route route_lookup(const struct nic *nic, const struct address *from,
			  const struct address *to)
{
	struct question question = {from, .to = to};
	enum probe_result mismatch = nic_mismatch(nic, to);

	if (mismatch != PROBE_NONE)
		return (struct route){.kind = ROUTE_NONE, .obstacle = mismatch};
	if (!nic->interface)
		return (struct route){.kind = ROUTE_DIRECT};

	int error = ask_kernel(&question, true);

	/* EINVAL is the answer for a black-hole route, and for loopback's address toward a host. */
	if (error == ENETUNREACH || error == EHOSTUNREACH || error == EINVAL)
		return (struct route){.kind = ROUTE_NONE, .obstacle = PROBE_UNREACHABLE};
	if (error || question.type == RTN_LOCAL || question.interface == nic->interface ||
	    serves_that_way(nic, question))
		return (struct route){.kind = ROUTE_DIRECT};
	return (struct route){.kind = ROUTE_DETOUR, .interface = question.interface};
}
