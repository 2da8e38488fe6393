/* Fabrics, domains, address vectors and registered memory. */
#include "tests/sim/provider/parts.h"

/* Each host has one communicator, and so one domain on each NIC. */
static struct domain *domains[HOSTS_MAX * RAILS_MAX];

struct domain *domain_of(const struct adapter *adapter)
{
	return domains[adapter_index(adapter)];
}

static struct region *find_region(const struct domain *domain, uint64_t key)
{
	list_for_each (region, &domain->regions, struct region, link) {
		if (region->fid.key == key)
			return region;
	}
	return NULL;
}

static bool region_allows(const struct region *region, size_t offset, size_t size, uint64_t access)
{
	return region->access & access && offset <= region->size && size <= region->size - offset;
}

char *domain_find_target(const struct domain *domain, uint64_t key, uint64_t address, size_t size)
{
	const struct region *region = domain ? find_region(domain, key) : NULL;

	if (!region)
		return NULL;

	size_t offset = address - (scenario.rdma_memory ? (uintptr_t)region->base : 0);

	return region_allows(region, offset, size, FI_REMOTE_WRITE) ? region->base + offset : NULL;
}

void domain_check_local(const struct domain *domain, const void *descriptor, const void *bytes,
			size_t size, uint64_t access)
{
	const struct region *region = descriptor;

	require(!scenario.rdma_memory ||
			(region && region->domain == domain &&
			 region_allows(region, (uintptr_t)bytes - (uintptr_t)region->base, size,
				       access)),
		INVARIANT_API, "%s: a buffer does not match its descriptor", domain->adapter->name);
}

static int close_region(struct fid *fid)
{
	struct region *region = (struct region *)fid;

	list_remove(&region->link);
	free(region);
	return 0;
}

/* A key is soon used again, so that a stale one is likely to name something. */
static uint64_t own_key(const struct domain *domain)
{
	uint64_t key = 1;

	list_for_each (region, &domain->regions, struct region, link)
		key = MAX(key, region->fid.key + 1);
	return key;
}

static int open_region(struct fid *fid, const void *base, size_t size, uint64_t access,
		       UNUSED uint64_t offset, uint64_t key, UNUSED uint64_t flags,
		       struct fid_mr **opened, UNUSED void *context)
{
	static struct fi_ops ops = {.close = close_region};
	struct domain *domain = (struct domain *)fid;

	if (call_fails(domain->adapter, "fi_mr_reg"))
		return one_in(2) ? -FI_ENOMEM : -FI_ENOKEY;

	struct region *region = NEW(struct region, .fid.fid.ops = &ops, .domain = domain,
				    .base = (char *)base, .size = size, .access = access);

	region->fid.mem_desc = region;
	region->fid.key = scenario.rdma_memory ? own_key(domain) : key;
	list_append(&domain->regions, &region->link);
	*opened = &region->fid;
	return 0;
}

static int insert_address(struct fid_av *fid, const void *address, size_t count,
			  fi_addr_t *resolved, UNUSED uint64_t flags, UNUSED void *context)
{
	struct vector *vector = (struct vector *)fid;
	struct place *places = NULL;

	require(count == 1, INVARIANT_API, "the simulation inserts one address at a time");
	if (call_fails(vector->domain->adapter, "fi_av_insert"))
		return 0;
	places = heap_take((vector->count + 1) * sizeof(*places));
	if (vector->count)
		memcpy(places, vector->places, vector->count * sizeof(*places));
	free(vector->places);
	vector->places = places;
	places[vector->count] = (struct place){adapter_at(address),
					       ((const struct sockaddr_in *)address)->sin_port};
	*resolved = vector->count++;
	return 1;
}

static int close_vector(struct fid *fid)
{
	struct vector *vector = (struct vector *)fid;

	require(list_empty(&vector->domain->endpoints), INVARIANT_API,
		"an address vector is closed before its endpoints");
	vector->domain->queues_and_vectors--;
	free(vector->places);
	free(vector);
	return 0;
}

static int open_vector(struct fid_domain *fid, UNUSED struct fi_av_attr *attributes,
		       struct fid_av **opened, UNUSED void *context)
{
	static struct fi_ops ops = {.close = close_vector};
	static struct fi_ops_av calls = {.insert = insert_address};
	struct domain *domain = (struct domain *)fid;

	if (call_fails(domain->adapter, "fi_av_open"))
		return -FI_ENOMEM;
	domain->queues_and_vectors++;
	*opened = &NEW(struct vector, .fid = {{FI_CLASS_AV, NULL, &ops}, &calls}, .domain = domain)
			   ->fid;
	return 0;
}

static int close_domain(struct fid *fid)
{
	struct domain *domain = (struct domain *)fid;

	require(list_empty(&domain->endpoints) && list_empty(&domain->regions) &&
			!domain->queues_and_vectors,
		INVARIANT_LEAK, "%s: the domain is closed with objects open",
		domain->adapter->name);
	domains[adapter_index(domain->adapter)] = NULL;
	free(domain);
	return 0;
}

static int open_domain(UNUSED struct fid_fabric *fabric, struct fi_info *info,
		       struct fid_domain **opened, UNUSED void *context)
{
	static struct fi_ops ops = {.close = close_domain};
	static struct fi_ops_domain calls = {
		.av_open = open_vector, .cq_open = queue_open, .endpoint = endpoint_open};
	static struct fi_ops_mr memory = {.reg = open_region};
	struct adapter *adapter = adapter_named(info->domain_attr->name);

	require(!domain_of(adapter), INVARIANT_LEAK, "%s has a second domain", adapter->name);
	if (call_fails(adapter, "fi_domain"))
		return -FI_ENODEV;

	struct domain *domain =
		NEW(struct domain, .fid = {{.ops = &ops}, &calls, &memory}, .adapter = adapter);

	list_init(&domain->endpoints);
	list_init(&domain->regions);
	domains[adapter_index(adapter)] = domain;
	*opened = &domain->fid;
	return 0;
}

static int close_fabric(struct fid *fid)
{
	free(fid);
	return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, UNUSED void *context)
{
	static struct fi_ops ops = {.close = close_fabric};
	static struct fi_ops_fabric calls = {.domain = open_domain};

	if (call_fails(adapter_named(attr->name), "fi_fabric"))
		return -FI_ENOMEM;
	*fabric = NEW(struct fid_fabric, .fid.ops = &ops, .ops = &calls);
	return 0;
}
