#include "tests/sim/personality.h"

#include <rdma/fabric.h>

#include "plugin/util/numbers.h"

#define MR_BY_PROVIDER (FI_MR_ALLOCATED | FI_MR_PROV_KEY)

const struct personality personalities[PERSONALITY_COUNT] = {
	{
		.name = "tcp",
		.provider = "tcp",
		.family = FAMILY_TCP,
		.address_format = FI_SOCKADDR_IN,
		.address_bytes = 16,
		.oldest_library = FI_VERSION(1, 17),
		.data_bytes = 8,
		.inject_bytes = 128,
		.largest_send = SIZE_MAX,
		.largest_write = SIZE_MAX,
		.orders_sends = true,
		.orders_writes = true,
		.dials = true,
	},
	/*
	 * The device as it is. A target must have the writer's address in its vector, and with
	 * FI_RX_CQ_DATA each write uses up a posted receive. tests/production has the real
	 * provider.
	 */
	{
		.name = "efa-direct",
		.provider = "efa",
		.family = FAMILY_EFA,
		.address_format = FI_ADDR_EFA,
		.address_bytes = 32,
		.mode = FI_CONTEXT2,
		.mr_mode = MR_BY_PROVIDER | FI_MR_VIRT_ADDR | FI_MR_LOCAL,
		.oldest_library = FI_VERSION(2, 1),
		.data_bytes = 4,
		.inject_bytes = 32,
		.largest_send = 8928,
		.largest_write = GIB,
		.direct = true,
	},
	{
		.name = "cxi",
		.provider = "cxi",
		.family = FAMILY_CXI,
		.address_format = FI_ADDR_CXI,
		.address_bytes = 8,
		.mr_mode = MR_BY_PROVIDER | FI_MR_ENDPOINT,
		.oldest_library = FI_VERSION(2, 5),
		.data_bytes = 8,
		.inject_bytes = 192,
		.largest_send = UINT32_MAX,
		.largest_write = UINT32_MAX,
		.orders_sends = true,
		.orders_writes = true,
	},
};
