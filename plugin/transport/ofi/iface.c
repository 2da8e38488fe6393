/* The back end's table of operations, and the life of an iface. */
#include <pthread.h>
#include <stdlib.h>

#include "plugin/transport/ip/identity.h"
#include "plugin/transport/memlock.h"
#include "plugin/transport/ofi/iface.h"
#include "plugin/transport/ofi/provider.h"
#include "plugin/transport/shortage.h"
#include "plugin/util/clock.h"

enum { RECEIVE_BLOCKS = 2, EMPTY_RECEIVES = 256, COMPLETIONS = 4096, DRAIN_POLLS_MAX = 10000 };

/*
 * Within one process, `shm` endpoints point into each other's memory, which a close unmaps. So
 * such ifaces are parked, and never read again, until the last of them can close with the rest.
 */
static struct {
	pthread_mutex_t lock;
	unsigned open;
	struct list parked;
} local_ifaces = {PTHREAD_MUTEX_INITIALIZER, 0, {&local_ifaces.parked, &local_ifaces.parked}};

static const char *ofi_error_text(int error)
{
	return fi_strerror(-error);
}

static void ofi_explain_error(struct line *line, const struct nic *nic, int error)
{
	line_add(line, "%s.", ofi_error_text(error));
	if (shortage_explain(line))
		return;
	if (error == -FI_ENOMEM && nic_is_efa(nic))
		line_add(line, " " EFA_QUEUE_PAIR_LIMIT);
	if (error == -FI_ENOMEM && nic->provider->kind == PROVIDER_RDMA)
		memlock_explain(line);
	else
		line_add(line, " Check the NIC, and the limits on open files and locked memory "
			       "(ulimit -n, ulimit -l).");
}

static int find_message_limit(struct ofi_iface *iface)
{
	size_t limit = 0, size = sizeof(limit);
	int error = fi_getopt(&iface->endpoints[ENDPOINT_PRIMARY].parts.ep->fid, FI_OPT_ENDPOINT,
			      OPTION_MAX_MESSAGE_SIZE, &limit, &size);

	/* One that knows the option may take less in a message than in a write. */
	if (error && error != -FI_ENOPROTOOPT && error != -FI_ENOSYS)
		return error;
	if (error)
		limit = iface->info->ep_attr->max_msg_size;
	iface->base.message_limit = MIN(limit, MESSAGE_BYTES_MAX);
	return limit < MESSAGE_BYTES_ASSURED ? -FI_EMSGSIZE : 0;
}

static int add_empty_receives(struct ofi_iface *iface)
{
	iface->empty_receive_memory = calloc(EMPTY_RECEIVES, sizeof(*iface->empty_receive_memory));
	if (!iface->empty_receive_memory)
		return -FI_ENOMEM;
	for (struct iface_op *op = iface->empty_receive_memory;
	     op < iface->empty_receive_memory + EMPTY_RECEIVES; op++) {
		op->kind = OP_EMPTY_RECEIVE;
		list_append(&iface->empty_receives, &op->link);
	}
	return 0;
}

static int add_buffers(struct ofi_iface *iface)
{
	int error = 0;

	for (int i = 0; i < RECEIVE_BLOCKS && !error; i++)
		error = ofi_add_buffers(iface, &iface->unposted, OP_RECEIVE);
	if (error)
		return error;
	iface->scrap = owner_of(iface->unposted.next, struct buffer, op.link);
	list_remove(&iface->scrap->op.link);
	return iface->info->mode & FI_RX_CQ_DATA ? add_empty_receives(iface) : 0;
}

/* A later failure to open the other two would leave probes passing and no write moving. */
static int open_endpoints(struct ofi_iface *iface)
{
	int error = ofi_need_endpoint(iface, ENDPOINT_PRIMARY);

	if (error || !iface->quirks->endpoints_are_scarce)
		return error;
	error = ofi_need_endpoint(iface, ENDPOINT_WRITER);
	return error ? error : ofi_need_endpoint(iface, ENDPOINT_TARGET);
}

static int open_queues(struct ofi_iface *iface)
{
	const struct quirks *quirks = iface->quirks;
	struct fi_cq_attr completions = {.format = FI_CQ_FORMAT_DATA,
					 .size = MAX(quirks->completions, COMPLETIONS)};
	int error = fi_cq_open(iface->domain, &completions, &iface->completions, NULL);

	if (error || !quirks->aborts_without_event_queue)
		return error;
	return fi_eq_open(iface->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE},
			  &iface->events, NULL);
}

/* For the endpoints that open from now on. */
static void take_address(struct ofi_iface *iface)
{
	if (iface->base.nic->ip)
		memcpy(iface->info->src_addr, ip_address(iface->base.nic).bytes,
		       iface->info->src_addrlen);
}

static int open_parts(struct ofi_iface *iface, int traffic_class)
{
	struct fi_info *info = iface->info = fi_dupinfo(ofi_nic(iface->base.nic)->info);

	if (!info)
		return -FI_ENOMEM;
	take_address(iface);
	if (traffic_class >= 0 && !iface->quirks->refuses_traffic_class)
		info->tx_attr->tclass = fi_tc_dscp_set((uint8_t)traffic_class >> 2);

	int error = fi_fabric(info->fabric_attr, &iface->fabric, NULL);

	if (!error)
		error = fi_domain(iface->fabric, info, &iface->domain, NULL);
	if (!error)
		error = open_queues(iface);
	if (!error)
		error = vector_open(iface, &iface->addresses);
	if (!error)
		error = open_endpoints(iface);
	if (!error)
		error = find_message_limit(iface);
	return error ? error : add_buffers(iface);
}

#define CLOSE_IF_OPEN(object) ((object) ? fi_close(&(object)->fid) : 0)

static void close_parts(struct ofi_iface *iface)
{
	ofi_close_endpoints(iface);
	presence_expire(iface, NEVER);
	retired_destroy(&iface->retired);
	sockets_forget(&iface->sockets);
	ofi_free_buffers(iface);
	CLOSE_IF_OPEN(iface->addresses);
	CLOSE_IF_OPEN(iface->completions);
	CLOSE_IF_OPEN(iface->domain);
	CLOSE_IF_OPEN(iface->events);
	CLOSE_IF_OPEN(iface->fabric);
	if (iface->info)
		fi_freeinfo(iface->info);
	free(iface->empty_receive_memory);
	free(iface);
}

static void ofi_close(struct iface *base)
{
	struct ofi_iface *iface = ofi_iface(base);

	if (iface->base.nic->provider->kind != PROVIDER_LOCAL) {
		close_parts(iface);
		return;
	}
	pthread_mutex_lock(&local_ifaces.lock);
	list_append(&local_ifaces.parked, &iface->parked);
	if (!--local_ifaces.open) {
		list_for_each (other, &local_ifaces.parked, struct ofi_iface, parked)
			close_parts(other);
		list_init(&local_ifaces.parked);
	}
	pthread_mutex_unlock(&local_ifaces.lock);
}

static int ofi_open(const struct iface *wanted, struct iface **opened)
{
	const struct nic *nic = wanted->nic;
	struct ofi_iface *iface = malloc(sizeof(*iface));

	if (!iface)
		return -FI_ENOMEM;
	*iface = (struct ofi_iface){
		.base = *wanted,
		.quirks = &ofi_nic(nic)->quirks,
		.inject_bytes = ofi_nic(nic)->info->tx_attr->inject_size,
	};
	list_init(&iface->presences);
	retired_init(&iface->retired, iface->quirks);
	list_init(&iface->unposted);
	list_init(&iface->receiving);
	list_init(&iface->empty_receives);
	list_init(&iface->idle);
	list_init(&iface->blocks);
	for (int role = 0; role < ENDPOINT_COUNT; role++) {
		list_init(&iface->endpoints[role].pending);
		list_init(&iface->endpoints[role].bound);
	}

	if (nic->provider->kind == PROVIDER_LOCAL) {
		pthread_mutex_lock(&local_ifaces.lock);
		local_ifaces.open++;
		pthread_mutex_unlock(&local_ifaces.lock);
	}

	int error = open_parts(iface, wanted->traffic_class);

	if (error) {
		ofi_close(&iface->base);
		return error;
	}
	ofi_post_receives(iface);
	*opened = &iface->base;
	return 0;
}

/* The queue is shared with endpoints that stay busy, hence the bound: far beyond what it holds. */
static void drain(struct ofi_iface *iface)
{
	iface->renewing = true;
	for (int polls = 0; polls < DRAIN_POLLS_MAX && ofi_poll(&iface->base); polls++)
		continue;
	iface->renewing = false;
}

static void renew_endpoint(struct ofi_iface *iface, enum endpoint role)
{
	if (!iface->endpoints[role].parts.ep)
		return;
	ofi_retire_endpoint(iface, role);
	drain(iface);
	/* A provider may drop a closed endpoint's operations without a word. */
	list_for_each (op, &iface->endpoints[role].pending, struct iface_op, link)
		ofi_finish(iface, op, false);
	/* Before another process takes its place on the NIC. */
	if (role == ENDPOINT_WRITER && iface->quirks->endpoints_are_scarce)
		ofi_need_endpoint(iface, role);
}

/* Every socket is bound to the NIC's old address. The next primary opens when it is asked for. */
static void move_to_new_address(struct ofi_iface *iface)
{
	take_address(iface);
	presence_expire(iface, NEVER);
	for (enum endpoint role = 0; role < ENDPOINT_COUNT; role++)
		renew_endpoint(iface, role);
	list_for_each (op, &iface->receiving, struct iface_op, link)
		ofi_finish(iface, op, false);
}

static void ofi_renew(struct iface *base, enum endpoint role)
{
	if (role == ENDPOINT_PRIMARY)
		move_to_new_address(ofi_iface(base));
	else
		renew_endpoint(ofi_iface(base), role);
}

static void forget_targets(struct iface *base)
{
	retired_clear(&ofi_iface(base)->retired);
}

static int register_memory(struct iface *base, const struct memory_range *range,
			   struct iface_memory *memory)
{
	enum endpoint role = ofi_endpoint_for(ofi_iface(base), range);
	int error = role == ENDPOINT_COUNT ? 0 : ofi_need_endpoint(ofi_iface(base), role);

	return error ? error : ofi_register(ofi_iface(base), range, memory);
}

static void tend_descriptors(struct iface *base)
{
	sockets_set_options(&ofi_iface(base)->sockets);
}

static void abandon(struct iface *base)
{
	if (base->nic->provider->kind != PROVIDER_LOCAL)
		return;
	ofi_unlink_files(ofi_iface(base));
	pthread_mutex_lock(&local_ifaces.lock);
	list_for_each (other, &local_ifaces.parked, struct ofi_iface, parked)
		ofi_unlink_files(other);
	pthread_mutex_unlock(&local_ifaces.lock);
}

static void after_fork(bool in_child)
{
	sockets_after_fork(in_child);
	if (!in_child)
		return;
	local_ifaces.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	local_ifaces.open = 0;
	list_init(&local_ifaces.parked);
	retired_disown();
}

const struct transport ofi_transport = {
	.open = ofi_open,
	.close = ofi_close,
	.address = ofi_address,
	.resolve = ofi_resolve,
	.presence = ofi_presence,
	.register_memory = register_memory,
	.deregister_memory = ofi_deregister,
	.send = ofi_send,
	.write = ofi_write,
	.read_back = ofi_read_back,
	.poll = ofi_poll,
	.poll_events = ofi_poll_events,
	.renew = ofi_renew,
	.forget_targets = forget_targets,
	.tend_descriptors = tend_descriptors,
	.abandon = abandon,
	.before_fork = sockets_before_fork,
	.after_fork = after_fork,
	.error_text = ofi_error_text,
	.explain_error = ofi_explain_error,
};
