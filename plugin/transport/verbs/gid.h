/* Which entry of a port's GID table to use, as NCCL chooses it. */
#pragma once

#include "plugin/transport/verbs/library.h"

/* An address handle has 8 bits for the index. */
enum { GIDS_MAX = 256, NO_GID = -1 };

struct gid_table {
	int count;
	struct gid_entry {
		union ibv_gid gid;    /* zero where the entry is empty */
		uint8_t roce_version; /* 0 if unknown */
	} entries[GIDS_MAX];
};

bool gid_is_empty(const union ibv_gid *gid);
bool gid_is_ipv4(const union ibv_gid *gid);
/* On InfiniBand: the LID by which other subnets reach the port, or 0. */
uint16_t gid_routable_lid(const union ibv_gid *gid);

/* Each returns an index, or NO_GID. */
int gid_choose_for_roce(const struct gid_table *table);
int gid_find(const struct gid_table *table, const union ibv_gid *gid, uint8_t roce_version);
int gid_choose_for_infiniband(const struct gid_table *table);
