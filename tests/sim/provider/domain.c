/* Fabrics, domains and address vectors. */
#include "tests/sim/provider/parts.h"

/* The latest on each NIC, which has one for each worker. */
static struct domain *domains[HOSTS_MAX * RAILS_MAX];

struct domain *domain_of(const struct adapter *adapter)
{
	return domains[adapter_index(adapter)];
}

bool vector_holds(const struct vector *vector, struct place place)
{
	for (size_t i = 0; i < vector->count; i++) {
		if (vector->places[i].adapter == place.adapter &&
		    vector->places[i].port == place.port)
			return true;
	}
	return false;
}

/* It is full whenever its count is a power of two. */
static void make_room(struct vector *vector)
{
	if (vector->count & (vector->count - 1))
		return;

	struct place *places = heap_take(MAX(2 * vector->count, 1) * sizeof(*places));

	if (vector->count)
		memcpy(places, vector->places, vector->count * sizeof(*places));
	free(vector->places);
	vector->places = places;
}

static int insert_address(struct fid_av *fid, const void *address, size_t count,
			  fi_addr_t *resolved, UNUSED uint64_t flags, UNUSED void *context)
{
	SERIALIZE();
	struct vector *vector = (struct vector *)fid;

	require(count == 1, INVARIANT_API, "the simulation inserts one address at a time");
	if (call_fails(vector->domain->adapter, "fi_av_insert"))
		return 0;
	make_room(vector);
	vector->places[vector->count] = (struct place){
		adapter_at(address), ((const struct sockaddr_in *)address)->sin_port};
	*resolved = vector->count++;
	return 1;
}

static int close_vector(struct fid *fid)
{
	SERIALIZE();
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
	SERIALIZE();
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
	SERIALIZE();
	struct domain *domain = (struct domain *)fid;

	require(list_empty(&domain->endpoints) && list_empty(&domain->regions) &&
			!domain->queues_and_vectors,
		INVARIANT_LEAK, "%s: the domain is closed with objects open",
		domain->adapter->name);
	domains[adapter_index(domain->adapter)] = NULL;
	domain->adapter->domains--;
	free(domain);
	return 0;
}

static int open_domain(UNUSED struct fid_fabric *fabric, struct fi_info *info,
		       struct fid_domain **opened, UNUSED void *context)
{
	SERIALIZE();
	static struct fi_ops ops = {.close = close_domain};
	static struct fi_ops_domain calls = {
		.av_open = open_vector, .cq_open = queue_open, .endpoint = endpoint_open};
	static struct fi_ops_mr memory = {.regattr = region_open};
	const struct description *description = (const struct description *)info;
	struct adapter *adapter = description->adapter;

	require(adapter->domains < scenario.comms || scenario.form == FORM_CROWD ||
			scenario.form == FORM_THREADS,
		INVARIANT_LEAK, "%s has more domains than communicators", adapter->name);
	if (call_fails(adapter, "fi_domain"))
		return -FI_ENODEV;

	struct domain *domain =
		NEW(struct domain, .fid = {{.ops = &ops}, &calls, &memory}, .adapter = adapter,
		    .kind = description->kind, .mode = info->mode,
		    .mr_mode = description->domain.mr_mode, .api = description->fabric.api_version);

	list_init(&domain->endpoints);
	list_init(&domain->regions);
	domains[adapter_index(adapter)] = domain;
	adapter->domains++;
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
	SERIALIZE();
	static struct fi_ops ops = {.close = close_fabric};
	static struct fi_ops_fabric calls = {.domain = open_domain};

	if (call_fails(owner_of(attr, struct description, fabric)->adapter, "fi_fabric"))
		return -FI_ENOMEM;
	*fabric = NEW(struct fid_fabric, .fid.ops = &ops, .ops = &calls);
	return 0;
}
