/* One InfiniBand or RoCE device, `hca0`, behind the plugin's table of libibverbs. */
#pragma once

#include "plugin/topology/catalog.h"
#include "plugin/transport/verbs/port.h"

enum { HCA_PORTS = 2, HCA_GIDS = 8, HCA_EVENTS = 16 };

extern struct hca {
	struct ibv_device device;
	struct ibv_port_attr ports[HCA_PORTS + 1]; /* from 1; only the first starts active */
	uint16_t pkeys[2];
	int open_contexts, unacknowledged;
	char warnings[4096];
} hca;

void hca_plug_in(uint8_t link_layer);
/* From entry 0, between spaces: "-" for an empty one, or the RoCE version, '=' and an address. */
void hca_set_gids(const char *entries);
/* For the next context that asks. */
void hca_raise(enum ibv_event_type type, int port);
/* With its `provider` NULL after a failure. */
struct catalog *hca_load(void);
/* The first rail, of a load that must succeed. */
struct nic *hca_rail(void);
