/* Endpoints, and the calls that post to them. */
#include "tests/sim/provider/parts.h"

/* One for each of a lane's roles, and one more while a target is being replaced. */
enum { ENDPOINTS_PER_DOMAIN = 6 };

struct receive {
	struct list link;
	void *bytes;
	size_t room;
	void *context;
};

struct endpoint *endpoint_at(struct place place)
{
	struct domain *domain = place.adapter->dead ? NULL : domain_of(place.adapter);

	if (!domain)
		return NULL;
	list_for_each (endpoint, &domain->endpoints, struct endpoint, link) {
		if (endpoint->place.port == place.port)
			return endpoint;
	}
	return NULL;
}

static void match_receives(struct endpoint *endpoint)
{
	struct receive *receive = list_first(&endpoint->receives, struct receive, link);
	struct transfer *message = list_first(&endpoint->unexpected, struct transfer, link);

	if (!receive || !message)
		return;
	require(message->size <= receive->room, INVARIANT_API, "a message of %zu bytes is cut off",
		message->size);
	memcpy(receive->bytes, message->bytes, message->size);
	queue_add(endpoint->queue, (struct fi_cq_err_entry){.op_context = receive->context,
							    .flags = FI_MSG | FI_RECV,
							    .len = message->size});
	list_remove(&receive->link);
	free(receive);
	transfer_free(message);
}

void endpoint_receive(struct endpoint *endpoint, struct transfer *message)
{
	list_remove(&message->link);
	list_append(&endpoint->unexpected, &message->link);
	match_receives(endpoint);
}

static ssize_t refusal(const struct endpoint *endpoint, const char *call)
{
	if (call_fails(endpoint->place.adapter, call))
		return -FI_EIO;
	return one_in(scenario.again_odds) ? -FI_EAGAIN : 0;
}

static ssize_t post_receive(struct fid_ep *fid, void *bytes, size_t room, void *descriptor,
			    UNUSED fi_addr_t from, void *context)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	ssize_t error = refusal(endpoint, "fi_recv");

	domain_check_local(endpoint->domain, descriptor, bytes, room, FI_RECV);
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
	require(to < endpoint->vector->count, INVARIANT_API, "a post to an unresolved address");

	struct place place = endpoint->vector->places[to];
	ssize_t error = refusal(endpoint, wanted.writes ? "fi_writedata" : "fi_send");
	struct flow *flow = error ? NULL : flow_for_post(endpoint, place);

	if (!flow)
		return error ? error : -FI_EAGAIN;

	struct transfer *transfer = memcpy(heap_take(sizeof(wanted)), &wanted, sizeof(wanted));

	transfer->reach = transfer->size;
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
	struct endpoint *endpoint = (struct endpoint *)fid;

	domain_check_local(endpoint->domain, descriptor, bytes, size, FI_SEND);
	return transmit(endpoint, to, (struct transfer){.bytes = bytes, .size = size}, context);
}

static ssize_t post_injection(struct fid_ep *fid, const void *bytes, size_t size, fi_addr_t to)
{
	require(size <= scenario.inject_bytes, INVARIANT_API, "an injection of %zu bytes", size);
	return transmit((struct endpoint *)fid, to, (struct transfer){.bytes = bytes, .size = size},
			NULL);
}

static ssize_t post_write(struct fid_ep *fid, const void *bytes, size_t size, void *descriptor,
			  uint64_t data, fi_addr_t to, uint64_t address, uint64_t key,
			  void *context)
{
	struct endpoint *endpoint = (struct endpoint *)fid;
	struct transfer write = {.bytes = bytes,
				 .size = size,
				 .writes = true,
				 .address = address,
				 .key = key,
				 .data = (uint32_t)data};

	domain_check_local(endpoint->domain, descriptor, bytes, size, FI_WRITE);
	return transmit(endpoint, to, write, context);
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
	const struct place *place = &((struct endpoint *)fid)->place;
	struct sockaddr_in address = adapter_address(place->adapter, place->port);

	if (call_fails(place->adapter, "fi_getname"))
		return -FI_EIO;
	*size = address_bytes();
	memcpy(memset(name, 0, *size), &address, sizeof(address));
	return 0;
}

static int bind_endpoint(struct fid *fid, struct fid *bound, UNUSED uint64_t flags)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	if (bound->fclass == FI_CLASS_CQ)
		endpoint->queue = (struct queue *)bound;
	else
		endpoint->vector = (struct vector *)bound;
	return call_fails(endpoint->place.adapter, "fi_ep_bind") ? -FI_EINVAL : 0;
}

static int control_endpoint(struct fid *fid, int command, UNUSED void *argument)
{
	if (command != FI_ENABLE)
		return -FI_ENOSYS;
	return call_fails(((struct endpoint *)fid)->place.adapter, "fi_enable") ? -FI_ENOMEM : 0;
}

static int close_endpoint(struct fid *fid)
{
	struct endpoint *endpoint = (struct endpoint *)fid;

	tell_detail("%s:%u closes", endpoint->place.adapter->name, endpoint->place.port);
	if (endpoint->queue && !scenario.silent_cancel)
		queue_add(endpoint->queue, (struct fi_cq_err_entry){.err = FI_ECANCELED});
	list_for_each (post, &endpoint->posts, struct post, link)
		post_cancel(post);
	list_for_each (message, &endpoint->unexpected, struct transfer, link)
		transfer_free(message);
	list_for_each (receive, &endpoint->receives, struct receive, link)
		free(receive);
	list_remove(&endpoint->link);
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

int endpoint_open(struct fid_domain *fid, UNUSED struct fi_info *info, struct fid_ep **opened,
		  UNUSED void *context)
{
	static struct fi_ops ops = {
		.close = close_endpoint, .bind = bind_endpoint, .control = control_endpoint};
	static struct fi_ops_cm naming = {.getname = get_name};
	static struct fi_ops_msg messages = {
		.recv = post_receive, .send = post_send, .inject = post_injection};
	static struct fi_ops_rma writes = {.writedata = post_write};
	struct domain *domain = (struct domain *)fid;

	if (call_fails(domain->adapter, "fi_endpoint"))
		return -FI_EMFILE;

	struct endpoint *endpoint =
		NEW(struct endpoint,
		    .fid = {.fid.ops = &ops, .cm = &naming, .msg = &messages, .rma = &writes},
		    .domain = domain, .place = {domain->adapter, ++domain->adapter->ports_used});

	list_init(&endpoint->receives);
	list_init(&endpoint->unexpected);
	list_init(&endpoint->posts);
	list_init(&endpoint->flows);
	list_append(&domain->endpoints, &endpoint->link);
	check_endpoint_count(domain);
	*opened = &endpoint->fid;
	return 0;
}
