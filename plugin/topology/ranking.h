/* Which IP interfaces become rails when nobody has named them. Evidence decides, and no name. */
#pragma once

#include "plugin/topology/device.h"

struct ranking {
	unsigned own_count;
	unsigned count; /* the standbys follow the own rails */
	const struct nic *nics[DEVICE_RAILS_MAX];
};

/* The likeliest to reach other hosts come first. Like hosts agree, whichever links are down. */
struct ranking ranking_choose(const struct nic_list *list, const struct provider *provider);
/* For an IP interface that the ranking leaves out. */
const char *ranking_why_not(const struct nic_list *list, const struct nic *nic);
