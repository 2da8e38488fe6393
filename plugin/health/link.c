#include "plugin/health/link.h"

#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

/* An event is one message of a kilobyte or two. */
enum { EVENT_BYTES_MAX = 8 * KIB, EVENTS_PER_POLL = 64 };

static struct mnl_socket *events;

void links_watch(void)
{
	if (events)
		return;
	events = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (events && mnl_socket_bind(events, RTMGRP_LINK, MNL_SOCKET_AUTOPID))
		links_unwatch();
}

void links_unwatch(void)
{
	struct mnl_socket *closing = events;

	/* In this order, for the child of a fork that comes in between. */
	events = NULL;
	if (closing)
		mnl_socket_close(closing);
}

static int take_event(const struct nlmsghdr *event, void *argument)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(event);
	struct nic_list *list = argument;

	/* A bridge sends RTM_DELLINK, in its own family, for a port that only leaves it. */
	if (link->ifi_family != AF_UNSPEC ||
	    (event->nlmsg_type == RTM_NEWLINK && link->ifi_flags & IFF_RUNNING))
		return MNL_CB_OK;
	for (struct nic *nic = list->nics; nic < list->nics + list->count; nic++) {
		if (nic->interface == (unsigned)link->ifi_index)
			nic->link_losses++;
	}
	return MNL_CB_OK;
}

void links_poll(struct nic_list *list)
{
	_Alignas(struct nlmsghdr) char buffer[EVENT_BYTES_MAX];

	nic_list_poll(list);
	for (int i = 0; events && i < EVENTS_PER_POLL; i++) {
		ssize_t size = mnl_socket_recvfrom(events, buffer, sizeof(buffer));

		if (size < 0)
			return;
		mnl_cb_run(buffer, (size_t)size, 0, 0, take_event, list);
	}
}
