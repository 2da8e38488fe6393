/* The kernel's network interfaces and their addresses, at one moment. */
#pragma once

#include <net/if.h>

#include "plugin/transport/address.h"

struct nlmsghdr;

struct interface {
	unsigned index;
	char name[IF_NAMESIZE];
	char kind[16];	     /* "veth", "bridge", "vlan" and so on; empty for hardware */
	unsigned lower;	     /* the one that it is stacked on, or a veth's other end; or 0 */
	int lower_namespace; /* -1 if that is in this network namespace */
	unsigned master;     /* its bond or bridge, or 0 */
	bool enabled;	     /* by the administrator */
	bool running;	     /* it has a carrier too */
	bool loopback;

	/* survey_add_evidence() fills in these. */
	bool has_gateway;
	bool has_default_route;
	uint32_t shaped_mbps; /* the limit of a token bucket at its root, or 0 */
};

struct interface_address {
	unsigned index;
	char label[IF_NAMESIZE]; /* of an alias, such as eth0:1; otherwise empty */
	struct address address;	 /* a socket address with port 0 */
	uint8_t prefix_length;
	bool tentative; /* no socket can be bound to it yet */
};

struct survey {
	struct interface *interfaces;
	unsigned interface_count;
	/* Those that can mean something to another host. */
	struct interface_address *addresses;
	unsigned address_count;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_interface(item, survey) \
	for (struct interface *item = (survey)->interfaces, \
			      *item##_end = item ? item + (survey)->interface_count : NULL; \
	     item != item##_end; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* A failure leaves it empty. */
bool survey_take(struct survey *survey);
/* Reads the routes and the queueing disciplines, as far as the kernel will tell. */
void survey_add_evidence(struct survey *survey);
void survey_free(struct survey *survey);

/* From RTM_NEWLINK or RTM_DELLINK. */
struct interface interface_parse(const struct nlmsghdr *message);
/* From RTM_NEWADDR or RTM_DELADDR. The address is empty if it is of no use. */
struct interface_address interface_address_parse(const struct nlmsghdr *message);

/* Each gives 0 if there is none. The name may be an altname. */
unsigned interface_index_of(const char *name);
unsigned interface_master_of(unsigned index);

static inline struct interface *survey_find(const struct survey *survey, unsigned index)
{
	for_each_interface (interface, survey) {
		if (interface->index == index)
			return interface;
	}
	return NULL;
}

static inline bool interface_is(const struct interface *interface, const char *kind)
{
	return strcmp(interface->kind, kind) == 0;
}
