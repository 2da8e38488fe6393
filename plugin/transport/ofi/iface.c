/* Opening and closing a lane. */
#include <pthread.h>
#include <stdlib.h>

#include "plugin/transport/ofi/efa.h"
#include "plugin/transport/ofi/lane_parts.h"
#include "plugin/transport/ofi/later_api.h"
#include "plugin/transport/ofi/memlock.h"
#include "plugin/transport/ofi/shortage.h"
#include "plugin/transport/ofi/verbs.h"

enum { RECEIVE_BLOCKS = 2, CATCHERS = 256, COMPLETIONS = 4096 };
/* For messages, the writer and the target. The other two open only after trouble. */
enum { USUAL_ENDPOINTS = 3 };

/*
 * Within one process, `shm` endpoints point into each other's memory, which a close unmaps. So
 * such lanes are parked, and never read again, until the last of them can close with the rest.
 */
static struct {
	pthread_mutex_t lock;
	unsigned open;
	struct list parked;
} local_lanes = {PTHREAD_MUTEX_INITIALIZER, 0, {&local_lanes.parked, &local_lanes.parked}};

const char *lane_error_text(int error)
{
	return fi_strerror(-error);
}

void lane_explain_error(struct line *line, const struct nic *nic, int error)
{
	size_t needed = USUAL_ENDPOINTS * verbs_endpoint_bytes(nic);

	line_add(line, "%s.", lane_error_text(error));
	if (shortage_explain_error(line, error))
		return;
	if (error == -FI_ENOMEM && nic_is_efa(nic))
		line_add(line, " " EFA_QUEUE_PAIR_LIMIT);
	if (error == -FI_ENOMEM && needed)
		line_add(line, " A rail needs %zu bytes of locked memory in each communicator.",
			 needed);
	if (error == -FI_ENOMEM && nic->provider->kind == PROVIDER_RDMA)
		memlock_explain(line);
	else if (error == -FI_EINVAL && needed)
		line_add(line, " If the NIC's completion queues are small and the program starts "
			       "libfabric before NCCL does, set FI_UNIVERSE_SIZE=64.");
	else
		line_add(line, " Check the NIC, and the limits on open files and locked memory "
			       "(ulimit -n, ulimit -l).");
}

/* RxM pins its buffers as it connects, and a failure then looks like a peer that never answers. */
static int set_memory_aside(struct lane *lane)
{
	size_t needed = USUAL_ENDPOINTS * verbs_endpoint_bytes(lane->nic);

	if (needed && !memlock_take(MEMLOCK_SET_ASIDE, needed))
		return -FI_ENOMEM;
	lane->set_aside = needed;
	return 0;
}

static int find_message_limit(struct lane *lane)
{
	size_t limit = 0, size = sizeof(limit);
	int error = fi_getopt(&lane->endpoints[ENDPOINT_MESSAGES].parts.ep->fid, FI_OPT_ENDPOINT,
			      OPTION_MAX_MESSAGE_SIZE, &limit, &size);

	/* One that knows the option may take less in a message than in a write. */
	if (error && error != -FI_ENOPROTOOPT && error != -FI_ENOSYS)
		return error;
	if (error)
		limit = lane->info->ep_attr->max_msg_size;
	lane->message_limit = MIN(limit, MESSAGE_BYTES_MAX);
	return limit < MESSAGE_BYTES_ASSURED ? -FI_EMSGSIZE : 0;
}

size_t lane_message_limit(const struct lane *lane)
{
	return lane->message_limit;
}

static int add_catchers(struct lane *lane)
{
	lane->catcher_memory = calloc(CATCHERS, sizeof(*lane->catcher_memory));
	if (!lane->catcher_memory)
		return -FI_ENOMEM;
	for (struct lane_op *op = lane->catcher_memory; op < lane->catcher_memory + CATCHERS;
	     op++) {
		op->kind = OP_CATCH;
		list_append(&lane->catchers, &op->link);
	}
	return 0;
}

static int add_buffers(struct lane *lane)
{
	int error = 0;

	for (int i = 0; i < RECEIVE_BLOCKS && !error; i++)
		error = lane_add_buffers(lane, &lane->unposted, OP_RECEIVE);
	if (error)
		return error;
	lane->scrap = owner_of(lane->unposted.next, struct buffer, op.link);
	list_remove(&lane->scrap->op.link);
	return lane->info->mode & FI_RX_CQ_DATA ? add_catchers(lane) : 0;
}

/* A later failure to open the other two would leave probes passing and no write moving. */
static int open_endpoints(struct lane *lane)
{
	int error = lane_need_endpoint(lane, ENDPOINT_MESSAGES);

	if (error || !lane->nic->quirks.endpoints_are_scarce)
		return error;
	error = lane_need_endpoint(lane, ENDPOINT_WRITER);
	return error ? error : lane_need_endpoint(lane, ENDPOINT_TARGET);
}

static int open_queues(struct lane *lane)
{
	const struct quirks *quirks = &lane->nic->quirks;
	struct fi_cq_attr completions = {.format = FI_CQ_FORMAT_DATA,
					 .size = MAX(quirks->completions, COMPLETIONS)};
	int error = fi_cq_open(lane->domain, &completions, &lane->completions, NULL);

	if (error || !quirks->aborts_without_event_queue)
		return error;
	return fi_eq_open(lane->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_NONE},
			  &lane->events, NULL);
}

static int open_parts(struct lane *lane, int traffic_class)
{
	struct fi_info *info = lane->info = fi_dupinfo(lane->nic->info);

	if (!info)
		return -FI_ENOMEM;
	if (traffic_class >= 0 && !lane->nic->quirks.refuses_traffic_class)
		info->tx_attr->tclass = fi_tc_dscp_set((uint8_t)traffic_class >> 2);

	int error = fi_fabric(info->fabric_attr, &lane->fabric, NULL);

	if (!error)
		error = set_memory_aside(lane);
	if (!error)
		error = dialler_open(lane->nic, &lane->dialler);
	if (!error)
		error = fi_domain(lane->fabric, info, &lane->domain, NULL);
	if (!error)
		error = open_queues(lane);
	if (!error)
		error = vector_open(lane, &lane->addresses);
	if (!error)
		error = open_endpoints(lane);
	if (!error)
		error = find_message_limit(lane);
	return error ? error : add_buffers(lane);
}

int lane_open(const struct nic *nic, int traffic_class, const struct lane_handlers *handlers,
	      void *owner, struct rail_counters *counters, struct lane **opened)
{
	struct lane *lane = malloc(sizeof(*lane));

	if (!lane)
		return -FI_ENOMEM;
	*lane = (struct lane){
		.nic = nic,
		.handlers = handlers,
		.owner = owner,
		.counters = counters,
		.inject_bytes = nic->info->tx_attr->inject_size,
	};
	retired_init(&lane->retired, &nic->quirks);
	list_init(&lane->unposted);
	list_init(&lane->catchers);
	list_init(&lane->idle);
	list_init(&lane->blocks);
	for (int role = 0; role < ENDPOINT_COUNT; role++) {
		list_init(&lane->endpoints[role].pending);
		list_init(&lane->endpoints[role].bound);
	}

	if (nic->provider->kind == PROVIDER_LOCAL) {
		pthread_mutex_lock(&local_lanes.lock);
		local_lanes.open++;
		pthread_mutex_unlock(&local_lanes.lock);
	}

	int error = open_parts(lane, traffic_class);

	if (error) {
		lane_close(lane);
		return error;
	}
	lane_post_receives(lane);
	*opened = lane;
	return 0;
}

#define CLOSE_IF_OPEN(object) ((object) ? fi_close(&(object)->fid) : 0)

static void close_parts(struct lane *lane)
{
	lane_close_endpoints(lane);
	retired_destroy(&lane->retired);
	sockets_forget(&lane->sockets);
	lane_free_buffers(lane);
	dialler_close(lane->dialler);
	memlock_return(MEMLOCK_SET_ASIDE, lane->set_aside);
	CLOSE_IF_OPEN(lane->addresses);
	CLOSE_IF_OPEN(lane->completions);
	CLOSE_IF_OPEN(lane->domain);
	CLOSE_IF_OPEN(lane->events);
	CLOSE_IF_OPEN(lane->fabric);
	if (lane->info)
		fi_freeinfo(lane->info);
	free(lane->catcher_memory);
	free(lane);
}

void lane_close(struct lane *lane)
{
	if (lane->nic->provider->kind != PROVIDER_LOCAL) {
		close_parts(lane);
		return;
	}
	pthread_mutex_lock(&local_lanes.lock);
	list_append(&local_lanes.parked, &lane->parked);
	if (!--local_lanes.open) {
		list_for_each (other, &local_lanes.parked, struct lane, parked)
			close_parts(other);
		list_init(&local_lanes.parked);
	}
	pthread_mutex_unlock(&local_lanes.lock);
}

void lane_seal(const struct lane *lane)
{
	sockets_seal(&lane->sockets);
}

void lane_abandon(const struct lane *lane)
{
	if (lane->nic->provider->kind != PROVIDER_LOCAL)
		return;
	lane_unlink_files(lane);
	pthread_mutex_lock(&local_lanes.lock);
	list_for_each (other, &local_lanes.parked, struct lane, parked)
		lane_unlink_files(other);
	pthread_mutex_unlock(&local_lanes.lock);
}

void lanes_disown(void)
{
	local_lanes.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	local_lanes.open = 0;
	list_init(&local_lanes.parked);
	memlock_disown();
	retired_disown();
}
