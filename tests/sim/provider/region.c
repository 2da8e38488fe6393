/* Registered memory. */
#include <fcntl.h>

#include "tests/sim/gpu.h"
#include "tests/sim/provider/parts.h"

/* From libfabric 1.20's headers. The plugin has its own copy, which this one checks. */
#define FLAG_DMABUF (UINT64_C(1) << 40)

struct dmabuf {
	int fd;
	uint64_t offset;
	size_t size;
	char *base;
};

static bool has_mode(const struct domain *domain, int mode)
{
	return domain->mr_mode & mode;
}

static bool allows(const struct region *region, const struct endpoint *user, size_t offset,
		   size_t size, uint64_t access)
{
	return region->enabled && (!region->endpoint || region->endpoint == user) &&
	       region->access & access && offset <= region->size && size <= region->size - offset;
}

char *region_reach(const struct domain *domain, const struct endpoint *target,
		   const struct transfer *transfer)
{
	uint64_t access = transfer->kind == TRANSFER_READ ? FI_REMOTE_READ : FI_REMOTE_WRITE;

	list_for_each (region, &domain->regions, struct region, link) {
		size_t offset = transfer->address -
				(has_mode(domain, FI_MR_VIRT_ADDR) ? (uintptr_t)region->base : 0);

		if (region->fid.key == transfer->key &&
		    allows(region, target, offset, transfer->size, access))
			return gpu_reach(region->base + offset);
	}
	return NULL;
}

/* The search takes too long for the centre of a crowd, which would be charged for it. */
static bool is_open(const struct domain *domain, const struct region *wanted)
{
	list_for_each (region, &domain->regions, struct region, link) {
		if (region == wanted)
			return true;
	}
	return false;
}

void region_check_local(const struct endpoint *endpoint, const void *descriptor, const void *bytes,
			size_t size, uint64_t access)
{
	const struct domain *domain = endpoint->domain;
	const struct region *region = descriptor;

	if (!descriptor && !has_mode(domain, FI_MR_LOCAL) && !gpu_holds(bytes))
		return;
	require(region && (scenario.form == FORM_CROWD || is_open(domain, region)) &&
			allows(region, endpoint, (uintptr_t)bytes - (uintptr_t)region->base, size,
			       access),
		INVARIANT_API, "%s: a buffer does not match its descriptor", domain->adapter->name);
}

static int close_region(struct fid *fid)
{
	SERIALIZE();
	struct region *region = (struct region *)fid;

	if (region->endpoint)
		region->endpoint->bound_regions--;
	list_remove(&region->link);
	free(region);
	return 0;
}

/* A key is soon used again, so that a stale one is likely to name something. */
static void enable(struct region *region)
{
	const struct list *regions = &region->domain->regions;
	uint64_t key = 1;

	/* Regions are enabled in the order of the list, so the last such has the highest key. */
	for (const struct list *at = regions->previous; at != regions && key == 1;
	     at = at->previous) {
		const struct region *other = owner_of(at, struct region, link);

		key += other->enabled ? other->fid.key : 0;
	}
	if (has_mode(region->domain, FI_MR_PROV_KEY))
		region->fid.key = key + draw_below(2);
	region->enabled = true;
}

static int bind_region(struct fid *fid, struct fid *bound, UNUSED uint64_t flags)
{
	SERIALIZE();
	struct region *region = (struct region *)fid;
	struct endpoint *endpoint = (struct endpoint *)bound;

	require(!region->enabled && !region->endpoint && endpoint->enabled &&
			endpoint->domain == region->domain,
		INVARIANT_API, "memory is bound once, to an enabled endpoint of its domain");
	if (call_fails(region->domain->adapter, "fi_mr_bind"))
		return -FI_ENOMEM;
	region->endpoint = endpoint;
	endpoint->bound_regions++;
	return 0;
}

static int control_region(struct fid *fid, int command, UNUSED void *argument)
{
	SERIALIZE();
	struct region *region = (struct region *)fid;

	require(command == FI_ENABLE && region->endpoint, INVARIANT_API,
		"memory is enabled before it is bound");
	if (call_fails(region->domain->adapter, "fi_mr_enable"))
		return -FI_ENOSPC;
	enable(region);
	return 0;
}

static struct iovec range_of(const struct domain *domain, const struct fi_mr_attr *attributes,
			     uint64_t flags)
{
	const struct dmabuf *dmabuf = (const void *)attributes->mr_iov;

	require(attributes->iov_count == 1 && !(flags & ~FLAG_DMABUF), INVARIANT_API,
		"a registration with unknown flags or several ranges");
	if (!flags)
		return *attributes->mr_iov;
	require(domain->api >= FI_VERSION(1, 20), INVARIANT_API, "a dmabuf needs API 1.20");
	require(fcntl(dmabuf->fd, F_GETFD) >= 0, INVARIANT_API, "a dmabuf's descriptor is closed");
	return (struct iovec){dmabuf->base + dmabuf->offset, dmabuf->size};
}

static void check_range(const struct domain *domain, const struct fi_mr_attr *attributes,
			struct iovec range)
{
	require(range.iov_len, INVARIANT_API, "a registration of no bytes");
	if (gpu_holds(range.iov_base) && !domain->kind->direct)
		require(has_mode(domain, FI_MR_HMEM) && attributes->iface == FI_HMEM_CUDA &&
				attributes->device.cuda == (int)domain->adapter->host,
			INVARIANT_API, "GPU memory needs FI_HMEM, FI_HMEM_CUDA and its own GPU");
	else
		require(attributes->iface == FI_HMEM_SYSTEM, INVARIANT_API,
			"memory is registered as a GPU's without need");
}

int region_open(struct fid *fid, const struct fi_mr_attr *attributes, uint64_t flags,
		struct fid_mr **opened)
{
	SERIALIZE();
	static struct fi_ops ops = {
		.close = close_region, .bind = bind_region, .control = control_region};
	struct domain *domain = (struct domain *)fid;
	struct iovec range = range_of(domain, attributes, flags);

	check_range(domain, attributes, range);
	if (call_fails(domain->adapter, "fi_mr_regattr"))
		return one_in(2) ? -FI_ENOMEM : -FI_ENOKEY;

	struct region *region =
		NEW(struct region, .fid.fid.ops = &ops, .domain = domain, .base = range.iov_base,
		    .size = range.iov_len, .access = attributes->access);

	region->fid.mem_desc = region;
	region->fid.key =
		has_mode(domain, FI_MR_PROV_KEY) ? FI_KEY_NOTAVAIL : attributes->requested_key;
	if (!has_mode(domain, FI_MR_ENDPOINT))
		enable(region);
	list_append(&domain->regions, &region->link);
	*opened = &region->fid;
	return 0;
}
