/* The options of endpoints, and what EFA needs of them under NCCL. */
#include "tests/sim/gpu.h"
#include "tests/sim/provider/parts.h"

/* From libfabric 2's headers. The plugin has its own copy, which this one checks. */
enum {
	CUDA_API_PERMITTED = 10,
	SHARED_MEMORY_PERMITTED,
	MAX_MSG_SIZE,
	EFA_EMULATED_WRITE = -(0xefa << 16) + 2,
	EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES = EFA_EMULATED_WRITE + 4,
};

static int get_option(struct fid *fid, int level, int option, void *value, size_t *size)
{
	const struct personality *kind = ((struct endpoint *)fid)->domain->kind;

	if (call_fails(((struct endpoint *)fid)->place.adapter, "fi_getopt"))
		return -FI_EIO;
	if (level != FI_OPT_ENDPOINT || kind->family != FAMILY_EFA)
		return -FI_ENOPROTOOPT;
	if (option == MAX_MSG_SIZE && *size >= sizeof(size_t) &&
	    scenario.library >= FI_VERSION(2, 0))
		memcpy(value, &kind->largest_send, *size = sizeof(size_t));
	else if (option == EFA_EMULATED_WRITE && *size >= sizeof(bool))
		memcpy(value, &(bool){scenario.emulates_writes}, *size = sizeof(bool));
	else
		return -FI_ENOPROTOOPT;
	return 0;
}

static int set_option(struct fid *fid, int level, int option, const void *value, size_t size)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	if (call_fails(endpoint->place.adapter, "fi_setopt"))
		return -FI_EIO;
	if (level != FI_OPT_ENDPOINT || endpoint->domain->kind->family != FAMILY_EFA)
		return -FI_ENOPROTOOPT;
	require(size == sizeof(bool) && !endpoint->enabled, INVARIANT_API,
		"EFA's options are bools, which are set before fi_enable");

	bool on = *(const bool *)value;

	if (option == CUDA_API_PERMITTED)
		endpoint->forgoes_cuda = !on;
	else if (option == SHARED_MEMORY_PERMITTED)
		endpoint->forgoes_shm = !on;
	else if (option != EFA_WRITE_IN_ORDER_ALIGNED_128_BYTES)
		return -FI_ENOPROTOOPT;
	else if (on && !scenario.writes_in_order)
		return -FI_EOPNOTSUPP;
	else
		endpoint->writes_in_order = on;
	return 0;
}

struct fi_ops_ep endpoint_options = {.getopt = get_option, .setopt = set_option};

void options_check_write(const struct endpoint *endpoint, const void *bytes)
{
	const struct personality *kind = endpoint->domain->kind;
	bool classed = scenario.traffic_class >= 0;

	require(endpoint->traffic_class ==
			(classed ? FI_TC_DSCP | (uint32_t)scenario.traffic_class >> 2
				 : FI_TC_UNSPEC),
		INVARIANT_API, "a write has traffic class %#x", endpoint->traffic_class);
	if (kind->family != FAMILY_EFA)
		return;
	require(endpoint->writes_in_order || !scenario.allows_ll128, INVARIANT_API,
		"NCCL may use LL128, and EFA was not asked to write 128 bytes in order");
	require(kind->direct || !gpu_holds(bytes) ||
			(endpoint->forgoes_cuda && endpoint->forgoes_shm),
		INVARIANT_API, "EFA may call CUDA, which can deadlock under NCCL");
}
