/* Rank 0 leads the nodes through the check in lockstep: one order to each, one reply from each. */
#include "tools/check/coordinator.h"

#include <math.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "plugin/util/numbers.h"
#include "tools/check/slowness.h"
#include "tools/check/wiring.h"
#include "tools/clock.h"
#include "tools/run/allocate.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"

/* Unless the plan says how long to measure: each route's time, and the most for all together. */
#define MEASURE_TIME   (200 * NS_PER_MS)
#define MEASURE_BUDGET (16 * NS_PER_S)

enum { MEASURE_PASSES = 4 };

/* What goes to, and comes from, the member at one place of the ring. */
struct exchange {
	struct order order;
	struct reply reply;
	int hops[TARGETS_MAX]; /* of the order's targets */
};

struct coordinator {
	struct cluster *cluster;
	const struct plan *plan;
	struct exchange *exchanges;
};

struct inbox {
	struct member *member;
	void *data;
	size_t filled;
};

static void lose(struct member *member)
{
	close(member->channel);
	member->channel = -1;
	member->presence = NODE_LOST;
}

/* Members that have not sent `size` bytes within `time` are lost. */
static void collect(struct inbox *inboxes, int count, size_t size, int64_t time)
{
	struct pollfd *polled = must_allocate((size_t)count, sizeof(*polled));
	int64_t deadline = monotonic_now() + time;
	int pending = 0;

	for (int i = 0; i < count; i++) {
		polled[i] = (struct pollfd){inboxes[i].member->channel, POLLIN, 0};
		pending += polled[i].fd >= 0;
	}
	while (pending && ms_until(deadline) && !interrupted()) {
		if (poll(polled, (nfds_t)count, ms_until(deadline)) <= 0)
			continue;
		for (int i = 0; i < count; i++) {
			struct inbox *inbox = &inboxes[i];

			if (polled[i].revents &&
			    (!channel_gather(polled[i].fd, inbox->data, size, &inbox->filled) ||
			     inbox->filled == size)) {
				polled[i].fd = -1;
				pending--;
			}
		}
	}
	for (int i = 0; i < count; i++) {
		if (inboxes[i].filled < size && inboxes[i].member->channel >= 0) {
			lose(inboxes[i].member);
			memset(inboxes[i].data, 0, size);
		}
	}
	free(polled);
}

#define CLEAN(array) memcpy(array, text_safe(array, sizeof(array) - 1).s, sizeof(array))

static void tame_profile(struct profile *profile)
{
	CLEAN(profile->error);
	CLEAN(profile->version);
	CLEAN(profile->provider);
	CLEAN(profile->gpu_obstacle);
	profile->rail_count = MIN(profile->rail_count, NODE_RAILS_MAX);
	profile->standby_count = MIN(profile->standby_count, NODE_STANDBYS_MAX);
	for (unsigned rail = 0; rail < profile->rail_count; rail++) {
		CLEAN(profile->rails[rail].name);
		CLEAN(profile->rails[rail].address);
		CLEAN(profile->rails[rail].subnet);
	}
	for (unsigned standby = 0; standby < profile->standby_count; standby++)
		CLEAN(profile->standbys[standby].name);
}

static void collect_profiles(struct cluster *cluster, int64_t timeout)
{
	struct inbox *inboxes = must_allocate((size_t)cluster->size, sizeof(*inboxes));

	for (int rank = 0; rank < cluster->size; rank++) {
		struct member *member = &cluster->members[rank];

		inboxes[rank] = (struct inbox){member, &member->profile, 0};
		if (member->channel >= 0)
			tcp_set_timeout(member->channel, timeout);
	}
	collect(inboxes, cluster->size, sizeof(struct profile), timeout);
	free(inboxes);
	for (int rank = 0; rank < cluster->size; rank++) {
		struct profile *profile = &cluster->members[rank].profile;

		tame_profile(profile);
		if (*profile->error)
			cluster->members[rank].presence = NODE_BROKEN;
	}
}

/* Sends the prepared orders as that kind, and waits for the replies. */
static void exchange_all(const struct coordinator *self, enum order_kind kind, int64_t time)
{
	const struct cluster *cluster = self->cluster;
	struct inbox *inboxes = must_allocate((size_t)cluster->ring_size, sizeof(*inboxes));

	for (int place = 0; place < cluster->ring_size; place++) {
		struct exchange *exchange = &self->exchanges[place];
		struct member *member = cluster->ring[place];

		exchange->order.kind = kind;
		exchange->order.time = time;
		memset(&exchange->reply, 0, reply_bytes(kind));
		inboxes[place] = (struct inbox){member, &exchange->reply, 0};
		if (member->channel >= 0 &&
		    !channel_send(member->channel, &exchange->order, sizeof(exchange->order)))
			lose(member);
	}
	collect(inboxes, cluster->ring_size, reply_bytes(kind), time + self->plan->timeout);
	free(inboxes);
	for (int place = 0; place < cluster->ring_size; place++) {
		struct reply *reply = &self->exchanges[place].reply;

		CLEAN(reply->error);
		if (!*cluster->ring[place]->trouble)
			memcpy(cluster->ring[place]->trouble, reply->error, sizeof(reply->error));
	}
}

static struct exchange *exchange_of(const struct coordinator *self, const struct member *member)
{
	return &self->exchanges[member->place];
}

static void clear_orders(const struct coordinator *self)
{
	for_each_member (member, self->cluster)
		exchange_of(self, member)->order = (struct order){0};
}

/*
 * Aims that device at a neighbour's listener, by its number in the last
 * order, if that came about.
 */
static bool add_target(const struct coordinator *self, const struct member *member, int device,
		       int hop, unsigned listener)
{
	const struct member *peer = neighbour(self->cluster, member, hop);
	const struct exchange *theirs = exchange_of(self, peer);
	struct exchange *exchange = exchange_of(self, member);
	struct target *target = &exchange->order.targets[exchange->order.target_count];

	if (peer->presence != NODE_PRESENT || *theirs->reply.error)
		return false;
	*target = (struct target){peer->profile.process, .device = device};
	memcpy(target->handle, theirs->reply.handles[listener], sizeof(target->handle));
	exchange->hops[exchange->order.target_count++] = hop;
	return true;
}

static struct route *route_for(const struct member *member, const struct path_report *path, int hop,
			       int device)
{
	int rail = rail_named(&member->profile, path->rail);

	if (path->role == ROLE_OWN)
		return rail < 0 ? NULL : route_at(member, hop, rail);
	for_each_standby (i, member) {
		const struct standby_profile *standby = &member->profile.standbys[i];

		if (standby->device == (uint32_t)device &&
		    !strncmp(standby->name, path->rail, RAIL_NAME_BYTES))
			return standby_route_at(member, hop, i);
	}
	return NULL;
}

static void record_paths(const struct coordinator *self, const struct member *member)
{
	const struct exchange *exchange = exchange_of(self, member);
	const struct reply *reply = &exchange->reply;

	for (unsigned i = 0; i < MIN(reply->path_count, COUNT_OF(reply->paths)); i++) {
		const struct path_report *path = &reply->paths[i];

		if (path->target >= exchange->order.target_count ||
		    path->result >= PROBE_RESULT_COUNT)
			continue;

		int hop = exchange->hops[path->target];
		const struct member *peer = neighbour(self->cluster, member, hop);
		struct route *route =
			route_for(member, path, hop, exchange->order.targets[path->target].device);

		if (route)
			*route = (struct route){path->result, path->in_use,
						rail_named(&peer->profile, path->peer_rail),
						path->rtt_ns, .bytes_per_second = NAN};
	}
}

/* Silence on every rail would be fatal, and a node that was only busy gets a second chance. */
static bool wants_probing(const struct member *member, unsigned device, int hop, bool again)
{
	bool is_silent = false;

	if (device >= device_count(&member->profile))
		return false;
	for_each_rail (rail, member) {
		enum probe_result result = route_at(member, hop, rail)->result;

		is_silent |= member->profile.rails[rail].device == device &&
			     (result == PROBE_TIMEOUT || result == PROBE_NONE) &&
			     !link_is_down(member, rail);
	}
	return !again || (is_silent && !*member->trouble && !device_reaches(member, device, hop));
}

/* Like devices are paired, as NCCL mostly pairs them. A node with fewer offers some again. */
static void probe_batch(const struct coordinator *self, unsigned first, unsigned count, bool again)
{
	const struct cluster *cluster = self->cluster;
	bool any = false;

	clear_orders(self);
	for_each_member (member, cluster) {
		struct order *order = &exchange_of(self, member)->order;

		for (unsigned device = first; device < first + count; device++)
			order->devices[order->device_count++] =
				(int32_t)(device % device_count(&member->profile));
	}
	exchange_all(self, ORDER_LISTEN, 0);
	for_each_member (member, cluster)
		for (unsigned i = 0; i < count; i++)
			for_each_hop (hop, cluster)
				any |= wants_probing(member, first + i, hop, again) &&
				       add_target(self, member, (int)(first + i), hop, i);
	if (!any)
		return;
	exchange_all(self, ORDER_PROBE, self->plan->probe_time);
	for_each_member (member, cluster)
		record_paths(self, member);
}

/* A batch with a dead rail takes the whole probe time, so there are as few as may be. */
static void probe_routes(const struct coordinator *self)
{
	unsigned batch = MIN(BATCH_DEVICES_MAX, TARGETS_MAX / (unsigned)self->cluster->hop_count);
	unsigned devices = 0;

	for_each_member (member, self->cluster)
		devices = MAX(devices, device_count(&member->profile));
	for (unsigned first = 0; first < devices && !interrupted(); first += batch) {
		probe_batch(self, first, MIN(batch, devices - first), false);
		probe_batch(self, first, MIN(batch, devices - first), true);
	}
}

/* Enough in flight to fill a fast link, and little enough to drain soon from a crippled one. */
static uint32_t message_bytes(uint32_t link_mbps)
{
	if (link_mbps <= 10000)
		return MEASURE_BYTES_LEAST;
	return link_mbps < 100000 ? MEASURE_BYTES_MOST / 4 : MEASURE_BYTES_MOST;
}

static bool both_are_present(const struct cluster *cluster, const struct member *member, int hop)
{
	return member->presence == NODE_PRESENT &&
	       neighbour(cluster, member, hop)->presence == NODE_PRESENT;
}

/* What looks slow gets a second chance, because other traffic or a busy CPU may be the cause. */
static bool wants_measuring(const struct cluster *cluster, const struct member *member, int hop,
			    int rail)
{
	if (rail >= (int)member->profile.rail_count || !both_are_present(cluster, member, hop))
		return false;

	const struct route *route = route_at(member, hop, rail);

	return route->result == PROBE_OK && route->peer_rail >= 0 && route->measurements < 2 &&
	       (isnan(route->bytes_per_second) || route_is_suspect(cluster, member, hop, rail) ||
		(route->bytes_per_second > 0 &&
		 route->bytes_per_second < cluster->standards.least_rate));
}

/* Has the receivers listen. Returns false if no node has anything to measure. */
static bool prepare_measurement(const struct coordinator *self, int hop, int rail)
{
	const struct cluster *cluster = self->cluster;
	bool any = false;

	clear_orders(self);
	for_each_member (member, cluster) {
		struct order *theirs = &exchange_of(self, neighbour(cluster, member, hop))->order;

		if (!wants_measuring(cluster, member, hop, rail))
			continue;
		theirs->devices[theirs->device_count++] = route_at(member, hop, rail)->peer_rail;
		any = true;
	}
	if (any)
		exchange_all(self, ORDER_LISTEN, 0);
	return any;
}

static void measure_rail(const struct coordinator *self, int hop, int rail, int64_t time)
{
	const struct cluster *cluster = self->cluster;

	if (!prepare_measurement(self, hop, rail))
		return;
	for_each_member (member, cluster) {
		struct order *theirs = &exchange_of(self, neighbour(cluster, member, hop))->order;

		if (theirs->device_count && member->presence == NODE_PRESENT &&
		    add_target(self, member, rail, hop, 0))
			theirs->receive_bytes = exchange_of(self, member)->order.send_bytes =
				message_bytes(member->profile.rails[rail].link_mbps);
	}
	exchange_all(self, ORDER_MEASURE, time);
	for_each_member (member, cluster) {
		const struct reply *theirs =
			&exchange_of(self, neighbour(cluster, member, hop))->reply;

		if (!exchange_of(self, member)->order.target_count ||
		    !both_are_present(cluster, member, hop))
			continue;

		struct route *route = route_at(member, hop, rail);

		route->measurements++;
		route->bytes_per_second =
			fmax(route->bytes_per_second, (double)theirs->received_bytes_per_second);
	}
}

static void measure_routes(const struct coordinator *self)
{
	struct cluster *cluster = self->cluster;
	int rails = 1;

	for_each_member (member, cluster)
		rails = MAX(rails, (int)member->profile.rail_count);

	int64_t time = self->plan->measure_time
			       ?: MIN(MEASURE_TIME, MEASURE_BUDGET / cluster->hop_count / rails);

	/* Second chances raise the usual rate, and so may make further routes look slow. */
	for (int pass = 0; pass < MEASURE_PASSES; pass++) {
		for (int hop = 0; hop < cluster->hop_count && !interrupted(); hop++) {
			if (isatty(STDERR_FILENO))
				fprintf(stderr, "measuring, %d of %d\r", hop + 1,
					cluster->hop_count);
			for (int rail = 0; rail < rails; rail++)
				measure_rail(self, hop, rail, time);
		}
		cluster_assess(cluster);
	}
}

/* A rail that reaches no node has its finding already, and may not even reach itself. */
static void try_gpus(const struct coordinator *self)
{
	clear_orders(self);
	for_each_member (member, self->cluster)
		for_each_rail (rail, member)
			if (summarise_rail(self->cluster, member, rail).working)
				exchange_of(self, member)->order.rails |= UINT64_C(1) << rail;
	exchange_all(self, ORDER_TRY_GPUS, self->plan->probe_time);
	for_each_member (member, self->cluster)
		member->gpu_trials = exchange_of(self, member)->reply.gpu_trials;
}

static void collect_records(const struct coordinator *self)
{
	clear_orders(self);
	exchange_all(self, ORDER_CONCLUDE, 0);
	for_each_member (member, self->cluster) {
		memcpy(member->records, exchange_of(self, member)->reply.records,
		       sizeof(member->records));
		for_each_rail (rail, member)
			nic_change_tame(&member->records[rail].change);
	}
}

static void run_trials(const struct coordinator *self)
{
	const struct plan *plan = self->plan;
	bool tries_gpus = false;

	for_each_member (member, self->cluster)
		tries_gpus |= !plan->skips_gpus && member->profile.gpu_access == GPU_ACCESS_DIRECT;
	probe_routes(self);
	clear_orders(self);
	if (tries_gpus || !plan->probes_only)
		exchange_all(self, ORDER_ISOLATE, 0);
	if (!plan->probes_only)
		measure_routes(self);
	if (tries_gpus)
		try_gpus(self);
}

void cluster_examine(struct cluster *cluster, const struct plan *plan)
{
	collect_profiles(cluster, plan->timeout);
	cluster_form_ring(cluster, plan->neighbours);

	struct coordinator self = {
		cluster, plan, must_allocate((size_t)cluster->ring_size, sizeof(struct exchange))};

	if (cluster->ring_size >= 2)
		run_trials(&self);
	collect_records(&self);
	free(self.exchanges);
}

void member_dismiss(struct member *member, struct outcome outcome)
{
	struct order order = {.kind = ORDER_EXIT, .outcome = outcome};

	if (member->channel < 0)
		return;
	channel_send(member->channel, &order, sizeof(order));
	close(member->channel);
	member->channel = -1;
}
