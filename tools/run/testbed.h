/*
 * Two pretend hosts joined by shaped rails: network namespaces, veth pairs and tbf. The namespaces
 * have no names, and so vanish with the command, however it ends. A user who is not root gets them
 * inside a user namespace, where the system allows that.
 */
#pragma once

#include "common/text.h"
#include "vocabulary.h"

enum { TESTBED_HOSTS = 2, TESTBED_RAILS_MAX = 8, TESTBED_MTU = 9000 };

/* clang-format off */
#define RAIL_FAULTS(X) \
	X(FAULT_DROP,      "drop")      /* every packet vanishes on arrival; the links stay up */ \
	X(FAULT_ONE_WAY,   "one-way")   /* the same, but only from host 0 to host 1 */ \
	X(FAULT_LINK_DOWN, "link-down") /* host 0's link goes down, and host 1's loses its carrier */

VOCABULARY(rail_fault, RAIL_FAULTS, RAIL_FAULT_COUNT)
/* clang-format on */

struct speeds {
	unsigned count;
	int mbps[TESTBED_RAILS_MAX];
};

struct testbed {
	int hosts[TESTBED_HOSTS]; /* descriptors of the namespaces */
};

/* The interface's name, which is the same on both hosts. */
struct text testbed_rail_name(unsigned rail);

/* All of these explain a failure on stderr. Create it before starting any thread. */
bool testbed_create(struct testbed *testbed, const struct speeds *speeds);
bool testbed_shape(const struct testbed *testbed, const struct speeds *speeds);
bool testbed_cut(const struct testbed *testbed, unsigned rail, enum rail_fault fault);
bool testbed_heal(const struct testbed *testbed, unsigned rail, enum rail_fault fault);
void testbed_destroy(struct testbed *testbed);

/* Moves the calling process, a child, to that host, and drops settings that pick other rails. */
bool testbed_enter(const struct testbed *testbed, int host);
