#include "plugin/topology/route.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>

struct answer {
	unsigned interface;
	uint8_t type;
};

static void put_address(struct nlmsghdr *request, uint16_t attribute, const struct address *address)
{
	const struct sockaddr_in *v4 = (const void *)address->bytes;
	const struct sockaddr_in6 *v6 = (const void *)address->bytes;

	if (v4->sin_family == AF_INET)
		mnl_attr_put(request, attribute, sizeof(v4->sin_addr), &v4->sin_addr);
	else
		mnl_attr_put(request, attribute, sizeof(v6->sin6_addr), &v6->sin6_addr);
}

static int take_attribute(const struct nlattr *attribute, void *answer)
{
	if (mnl_attr_get_type(attribute) == RTA_OIF &&
	    mnl_attr_validate(attribute, MNL_TYPE_U32) == 0)
		((struct answer *)answer)->interface = mnl_attr_get_u32(attribute);
	return MNL_CB_OK;
}

static int take_route(const struct nlmsghdr *reply, void *answer)
{
	const struct rtmsg *route = mnl_nlmsg_get_payload(reply);

	((struct answer *)answer)->type = route->rtm_type;
	return mnl_attr_parse(reply, sizeof(*route), take_attribute, answer);
}

/* The same as `ip route get TO from FROM`. Returns an errno value. */
static int ask_kernel(struct mnl_socket *socket, const struct address *from,
		      const struct address *to, struct answer *answer)
{
	_Alignas(struct nlmsghdr) char buffer[2048] = {0};
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct rtmsg *route = mnl_nlmsg_put_extra_header(request, sizeof(*route));

	request->nlmsg_type = RTM_GETROUTE;
	request->nlmsg_flags = NLM_F_REQUEST;
	route->rtm_family = (uint8_t)((const struct sockaddr *)from->bytes)->sa_family;
	route->rtm_src_len = route->rtm_dst_len = route->rtm_family == AF_INET ? 32 : 128;
	put_address(request, RTA_SRC, from);
	put_address(request, RTA_DST, to);
	if (mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
		return errno;

	/* The kernel has answered by the time the request is sent. */
	ssize_t size = mnl_socket_recvfrom(socket, buffer, sizeof(buffer));

	if (size < 0 || mnl_cb_run(buffer, (size_t)size, 0, 0, take_route, answer) < 0)
		return errno;
	return 0;
}

struct route route_lookup(const struct nic *nic, const struct address *from,
			  const struct address *to)
{
	struct answer answer = {0};
	enum probe_result mismatch = nic_mismatch(nic, to);

	if (mismatch != PROBE_NONE)
		return (struct route){.kind = ROUTE_NONE, .obstacle = mismatch};

	struct mnl_socket *socket =
		nic->interface ? mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK)
			       : NULL;

	if (!socket)
		return (struct route){.kind = ROUTE_DIRECT};

	int error = ask_kernel(socket, from, to, &answer);

	mnl_socket_close(socket);
	/* EINVAL is the answer for a black-hole route, and for loopback's address toward a host. */
	if (error == ENETUNREACH || error == EHOSTUNREACH || error == EINVAL)
		return (struct route){.kind = ROUTE_NONE, .obstacle = PROBE_UNREACHABLE};
	if (error || answer.type == RTN_LOCAL || answer.interface == nic->interface)
		return (struct route){.kind = ROUTE_DIRECT};
	return (struct route){.kind = ROUTE_DETOUR, .interface = answer.interface};
}
