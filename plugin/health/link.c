#include "plugin/health/link.h"

#include <errno.h>
#include <libmnl/libmnl.h>
#include <linux/rtnetlink.h>

#include "plugin/transport/ip/identity.h"

/* An event is one message of a kilobyte or two. */
enum { EVENT_BYTES_MAX = 8 * KIB, EVENTS_PER_POLL = 64 };

static struct mnl_socket *events;
/* Events have been missed, or one has come that does not tell enough. */
static bool survey_due;

void links_watch(void)
{
	if (events)
		return;
	events = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (events && mnl_socket_bind(events, RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
				      MNL_SOCKET_AUTOPID))
		links_unwatch();
	survey_due = true;
}

void links_unwatch(void)
{
	struct mnl_socket *closing = events;

	/* In this order, for the child of a fork that comes in between. */
	events = NULL;
	if (closing)
		mnl_socket_close(closing);
}

static bool is_followed(const struct nic *nic)
{
	return nic->ip && nic->ip->followed;
}

static void take_link(const struct nlmsghdr *event, struct nic_list *list)
{
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(event);
	struct interface interface = interface_parse(event);

	/* A bridge sends RTM_DELLINK, in its own family, for a port that only leaves it. */
	if (link->ifi_family != AF_UNSPEC)
		return;
	for (struct nic *nic = list->nics; nic < list->nics + list->count; nic++)
		survey_due |= is_followed(nic) && ip_follow_link(nic, &interface);
}

static void take_address(const struct nlmsghdr *event, struct nic_list *list)
{
	struct interface_address address = interface_address_parse(event);
	bool added = event->nlmsg_type == RTM_NEWADDR;

	for (struct nic *nic = list->nics; nic < list->nics + list->count; nic++)
		survey_due |= is_followed(nic) && ip_follow_address(nic, &address, added);
}

static int take_event(const struct nlmsghdr *event, void *list)
{
	if (event->nlmsg_type == RTM_NEWLINK || event->nlmsg_type == RTM_DELLINK)
		take_link(event, list);
	else if (event->nlmsg_type == RTM_NEWADDR || event->nlmsg_type == RTM_DELADDR)
		take_address(event, list);
	return MNL_CB_OK;
}

/* Returns whether it has read them all. */
static bool read_events(struct nic_list *list)
{
	_Alignas(struct nlmsghdr) char buffer[EVENT_BYTES_MAX];

	for (int i = 0; i < EVENTS_PER_POLL; i++) {
		ssize_t size = mnl_socket_recvfrom(events, buffer, sizeof(buffer));

		if (size >= 0)
			mnl_cb_run(buffer, (size_t)size, 0, 0, take_event, list);
		else if (errno == ENOBUFS || errno == ENOSPC)
			survey_due = true;
		else
			return true;
	}
	return false;
}

/* Returns false if it must be tried again. A host on RDMA alone is spared the survey. */
static bool follow_survey(struct nic_list *list)
{
	struct survey survey = {0};

	for (struct nic *nic = list->nics; nic < list->nics + list->count; nic++) {
		if (!is_followed(nic))
			continue;
		if (!survey.interfaces && !survey_take(&survey))
			return false;
		ip_follow_survey(nic, &survey);
	}
	survey_free(&survey);
	return true;
}

/* The survey comes last, so that no older event overrules it. */
void links_poll(struct nic_list *list)
{
	nic_list_poll(list);
	if (events && read_events(list) && survey_due)
		survey_due = !follow_survey(list);
}
