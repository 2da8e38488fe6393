/* Endpoints, and the calls that post to them. */
#include "tests/sim/faults.h"
#include "tests/sim/gpu.h"
#include "tests/sim/provider/parts.h"

/* One for each of an iface's roles, and one more while a target is being replaced. */
enum { ENDPOINTS_PER_DOMAIN = 6 };
/* A sender whose writes keep failing has the target revoked 20 times a second. */
enum { ENDPOINTS_AT_FIRST = 32, ENDPOINTS_PER_SECOND = 25 };

struct receive {
	struct list link;
	void *bytes;
	size_t room;
	void *context;
};

static struct endpoint **port_at(struct place place)
{
	static struct endpoint *ports[HOSTS_MAX * RAILS_MAX][UINT16_MAX + 1];

	return &ports[adapter_index(place.adapter)][place.port];
}

struct endpoint *endpoint_at(struct place place)
{
	return place.adapter->dead ? NULL : *port_at(place);
}

bool provider_listens_at(struct adapter *adapter, uint16_t port)
{
	return endpoint_at((struct place){adapter, port});
}

static void announce_write(struct endpoint *endpoint, const struct transfer *write, void *context)
{
	ledger_find(write->to)->written_at[endpoint->place.adapter->rail] = world.now;
	queue_add(endpoint->queue,
		  (struct fi_cq_err_entry){.op_context = context,
					   .flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
					   .data = write->data});
}

static void fill_receive(struct endpoint *endpoint, const struct transfer *message,
			 const struct receive *receive)
{
	require(message->size <= receive->room, INVARIANT_API, "a message of %zu bytes is cut off",
		message->size);
	memcpy(receive->bytes, message->bytes, message->size);
	queue_add(endpoint->queue, (struct fi_cq_err_entry){.op_context = receive->context,
							    .flags = FI_MSG | FI_RECV,
							    .len = message->size});
}

static void match_receives(struct endpoint *endpoint)
{
	struct receive *receive = list_first(&endpoint->receives, struct receive, link);
	struct transfer *transfer = list_first(&endpoint->unexpected, struct transfer, link);

	if (!receive || !transfer)
		return;
	if (transfer->kind == TRANSFER_WRITE)
		announce_write(endpoint, transfer, receive->context);
	else
		fill_receive(endpoint, transfer, receive);
	list_remove(&receive->link);
	free(receive);
	transfer_free(transfer);
}

void endpoint_receive(struct endpoint *endpoint, struct transfer *transfer)
{
	if (transfer->kind == TRANSFER_WRITE && !(endpoint->domain->mode & FI_RX_CQ_DATA)) {
		announce_write(endpoint, transfer, NULL);
		transfer_free(transfer);
		return;
	}
	list_remove(&transfer->link);
	list_append(&endpoint->unexpected, &transfer->link);
	match_receives(endpoint);
}

static ssize_t refusal(const struct endpoint *endpoint, const char *call)
{
	require(endpoint->enabled, INVARIANT_API, "%s before fi_enable", call);
	if (call_fails(endpoint->place.adapter, call))
		return -FI_EIO;
	return one_in(scenario.again_odds) ? -FI_EAGAIN : 0;
}

static ssize_t post_receive(struct fid_ep *fid, void *bytes, size_t room, void *descriptor,
			    UNUSED fi_addr_t from, void *context)
{
	SERIALIZE();
	struct endpoint *endpoint = (struct endpoint *)fid;
	ssize_t error = refusal(endpoint, "fi_recv");

	region_check_local(endpoint, descriptor, bytes, room, FI_RECV);
	endpoint->place.adapter->in_service = true;
	if (error)
		return error;
	list_append(&endpoint->receives,
		    &NEW(struct receive, .bytes = bytes, .room = room, .context = context)->link);
	match_receives(endpoint);
	return 0;
}

/* With no context it is an injection, which is copied at once and has no completion. */
static ssize_t transmit(struct endpoint *endpoint, fi_addr_t to, struct transfer wanted,
			void *context)
{
	static const char *const calls[] = {"fi_send", "fi_writedata", "fi_read"};
	const struct personality *kind = endpoint->domain->kind;

	require(to < endpoint->vector->count, INVARIANT_API, "a post to an unresolved address");
	require(wanted.size <= (wanted.kind == TRANSFER_MESSAGE ? kind->largest_send
								: kind->largest_write),
		INVARIANT_API, "%s of %zu bytes", calls[wanted.kind], wanted.size);

	struct place place = endpoint->vector->places[to];
	ssize_t error = refusal(endpoint, calls[wanted.kind]);
	struct flow *flow = error ? NULL : flow_for_post(endpoint, place);

	if (!flow)
		return error ? error : -FI_EAGAIN;

	struct transfer *transfer = memcpy(heap_take(sizeof(wanted)), &wanted, sizeof(wanted));

	endpoint->place.adapter->messages_sent += wanted.kind == TRANSFER_MESSAGE;
	transfer->reach = transfer->size;
	transfer->posted_at = world.now;
	if (context)
		post_begin(endpoint, place.adapter, transfer, context);
	else
		transfer_keep_copy(transfer);
	flow_add(flow, transfer);
	return 0;
}

static ssize_t post_send(struct fid_ep *fid, const void *bytes, size_t size, void *descriptor,
			 fi_addr_t to, void *context)
{
	SERIALIZE();
	struct endpoint *endpoint = (struct endpoint *)fid;

	region_check_local(endpoint, descriptor, bytes, size, FI_SEND);
	return transmit(endpoint, to, (struct transfer){.bytes = bytes, .size = size}, context);
}

static ssize_t post_injection(struct fid_ep *fid, const void *bytes, size_t size, fi_addr_t to)
{
	SERIALIZE();
	require(size <= scenario.kind->inject_bytes, INVARIANT_API, "an injection of %zu bytes",
		size);
	return transmit((struct endpoint *)fid, to, (struct transfer){.bytes = bytes, .size = size},
			NULL);
}

static ssize_t post_write(struct fid_ep *fid, const void *bytes, size_t size, void *descriptor,
			  uint64_t data, fi_addr_t to, uint64_t address, uint64_t key,
			  void *context)
{
	SERIALIZE();
	struct endpoint *endpoint = (struct endpoint *)fid;
	struct transfer write = {.bytes = gpu_reach(bytes),
				 .size = size,
				 .kind = TRANSFER_WRITE,
				 .address = address,
				 .key = key,
				 .data = (uint32_t)data};

	region_check_local(endpoint, descriptor, bytes, size, FI_WRITE);
	return transmit(endpoint, to, write, context);
}

/* Only its effect on a GPU matters, so it fetches nothing. */
static ssize_t post_read(struct fid_ep *fid, void *bytes, size_t size, void *descriptor,
			 fi_addr_t from, uint64_t address, uint64_t key, void *context)
{
	SERIALIZE();
	struct endpoint *endpoint = (struct endpoint *)fid;
	struct transfer read = {.bytes = bytes,
				.size = size,
				.kind = TRANSFER_READ,
				.address = address,
				.key = key};

	region_check_local(endpoint, descriptor, bytes, size, FI_READ);
	return transmit(endpoint, from, read, context);
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
	SERIALIZE();
	const struct place *place = &((struct endpoint *)fid)->place;
	struct sockaddr_in address = adapter_address(place->adapter, place->port);

	if (call_fails(place->adapter, "fi_getname"))
		return -FI_EIO;
	*size = scenario.kind->address_bytes;
	memcpy(memset(name, 0, *size), &address, MIN(*size, sizeof(address)));
	return 0;
}

static int bind_endpoint(struct fid *fid, struct fid *bound, UNUSED uint64_t flags)
{
	SERIALIZE();
	struct endpoint *endpoint = (struct endpoint *)fid;

	if (bound->fclass == FI_CLASS_CQ)
		endpoint->queue = (struct queue *)bound;
	else
		endpoint->vector = (struct vector *)bound;
	return call_fails(endpoint->place.adapter, "fi_ep_bind") ? -FI_EINVAL : 0;
}

static int control_endpoint(struct fid *fid, int command, UNUSED void *argument)
{
	SERIALIZE();
	struct endpoint *endpoint = (struct endpoint *)fid;

	require(command == FI_ENABLE && endpoint->queue && endpoint->vector, INVARIANT_API,
		"an endpoint is enabled before it has a queue and a vector");
	require(endpoint->domain->kind == scenario.kind, INVARIANT_API, "%s is used in place of %s",
		endpoint->domain->kind->name, scenario.kind->name);
	endpoint->enabled = !call_fails(endpoint->place.adapter, "fi_enable");
	return endpoint->enabled ? 0 : -FI_ENOMEM;
}

static void cancel(struct endpoint *endpoint, void *context)
{
	if (endpoint->enabled && !scenario.silent_cancel)
		queue_add(endpoint->queue,
			  (struct fi_cq_err_entry){.op_context = context, .err = FI_ECANCELED});
}

static int close_endpoint(struct fid *fid)
{
	SERIALIZE();
	struct endpoint *endpoint = (struct endpoint *)fid;

	tell_detail("%s:%u closes", endpoint->place.adapter->name, endpoint->place.port);
	require(!endpoint->bound_regions, INVARIANT_API,
		"an endpoint with memory bound to it does not close: FI_EBUSY");
	cancel(endpoint, NULL);
	list_for_each (post, &endpoint->posts, struct post, link)
		post_cancel(post);
	list_for_each (message, &endpoint->unexpected, struct transfer, link)
		transfer_free(message);
	list_for_each (receive, &endpoint->receives, struct receive, link) {
		cancel(endpoint, receive->context);
		free(receive);
	}
	list_remove(&endpoint->link);
	*port_at(endpoint->place) = NULL;
	flows_note_close(endpoint);
	free(endpoint);
	return 0;
}

static void check_endpoint_count(const struct domain *domain)
{
	unsigned count = 0;

	list_for_each (endpoint, &domain->endpoints, struct endpoint, link)
		count++;
	require(count <= ENDPOINTS_PER_DOMAIN, INVARIANT_LEAK, "%s has %u endpoints",
		domain->adapter->name, count);
}

/* Each costs a real provider memory for good, so a fault that lasts must not have them churn. */
static void check_endpoint_churn(struct domain *domain)
{
	int64_t since = faults_settled_at(), seconds = (world.now - since) / NS_PER_S;

	if (!faults_left_black_hole() || world.now < since)
		return;
	if (domain->counted_since != since)
		domain->endpoints_opened = 0;
	domain->counted_since = since;
	require(++domain->endpoints_opened <= ENDPOINTS_AT_FIRST + ENDPOINTS_PER_SECOND * seconds,
		INVARIANT_LEAK, "%s has opened %u endpoints in %.1f s", domain->adapter->name,
		domain->endpoints_opened, to_seconds(world.now - since));
}

/* efa-direct takes less in a message than in a write, and tells so by an option of libfabric 2. */
static int get_option(struct fid *fid, int level, int option, void *value, size_t *size)
{
	SERIALIZE();
	enum { MAX_MSG_SIZE = 12 };

	if (call_fails(((struct endpoint *)fid)->place.adapter, "fi_getopt"))
		return -FI_EIO;
	if (level != FI_OPT_ENDPOINT || option != MAX_MSG_SIZE || !scenario.kind->direct)
		return -FI_ENOPROTOOPT;
	memcpy(value, &scenario.kind->largest_send, *size = sizeof(size_t));
	return 0;
}

/* No cxi endpoint opens with a DSCP value. */
static void check_traffic_class(uint32_t given)
{
	bool classed = scenario.traffic_class >= 0 && scenario.kind->family != FAMILY_CXI;

	require(given == (classed ? FI_TC_DSCP | (uint32_t)scenario.traffic_class >> 2
				  : FI_TC_UNSPEC),
		INVARIANT_API, "an endpoint has traffic class %#x", given);
}

int endpoint_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **opened,
		  UNUSED void *context)
{
	SERIALIZE();
	static struct fi_ops ops = {
		.close = close_endpoint, .bind = bind_endpoint, .control = control_endpoint};
	static struct fi_ops_ep options = {.getopt = get_option};
	static struct fi_ops_cm naming = {.getname = get_name};
	static struct fi_ops_msg messages = {
		.recv = post_receive, .send = post_send, .inject = post_injection};
	static struct fi_ops_rma memory = {.read = post_read, .writedata = post_write};
	struct domain *domain = (struct domain *)fid;

	check_traffic_class(info->tx_attr->tclass);
	if (call_fails(domain->adapter, "fi_endpoint"))
		return -FI_EMFILE;

	struct endpoint *endpoint =
		NEW(struct endpoint,
		    .fid = {.fid.ops = &ops,
			    .ops = &options,
			    .cm = &naming,
			    .msg = &messages,
			    .rma = &memory},
		    .domain = domain, .place = {domain->adapter, ++domain->adapter->ports_used});

	list_init(&endpoint->receives);
	list_init(&endpoint->unexpected);
	list_init(&endpoint->posts);
	list_init(&endpoint->flows);
	list_init(&endpoint->callers);
	*port_at(endpoint->place) = endpoint;
	list_append(&domain->endpoints, &endpoint->link);
	check_endpoint_count(domain);
	check_endpoint_churn(domain);
	*opened = &endpoint->fid;
	return 0;
}
