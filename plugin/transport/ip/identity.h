/*
 * An IP rail is a name. The interface of that name may go and come back, with another index or
 * another address, and the NIC follows it.
 */
#pragma once

#include <pthread.h>

#include "plugin/transport/ip/wires.h"
#include "plugin/transport/nic.h"

struct ip_identity {
	/* As they were at `init`. */
	struct interface found;
	struct wire wire;
	bool had_address;
	bool host_address; /* on loopback or a dummy, for NICs that have no address of their own */
	uint8_t prefix_length;
	uint32_t known_mbps; /* 0 if the interface does not tell */

	/* The catalog sets these, before any other thread can see the NIC. */
	bool followed;
	bool subnet_explained; /* a warning has given the remedy for its detours */

	/* The timer's own. */
	bool running;
	bool addressed;

	/* The timer writes the address and the workers read it. Its family never changes. */
	pthread_mutex_t lock;
	struct address address;
};

struct address ip_address(const struct nic *nic);

/*
 * The address that an interface, or the alias that `name` may be, has in this family: `wanted` if
 * it still has that, or else its first. NULL for none.
 */
const struct interface_address *ip_choose_address(const struct survey *survey, unsigned index,
						  const char *name, int family,
						  const struct address *wanted);

/*
 * For the timer alone. These keep `down`, `interface`, `link_losses` and `address_changes` true.
 * The first two take one of the kernel's events, and return whether it calls for a survey.
 */
bool ip_follow_link(struct nic *nic, const struct interface *interface);
bool ip_follow_address(struct nic *nic, const struct interface_address *address, bool added);
void ip_follow_survey(struct nic *nic, const struct survey *survey);
