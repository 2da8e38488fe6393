/* Rank 0 leads the nodes through the check in lockstep: one order to each, one reply from each. */
#include <err.h>
#include <math.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/check/cluster.h"
#include "tools/clock.h"
#include "tools/run/allocate.h"
#include "tools/run/channel.h"
#include "tools/run/child.h"

/* What goes to, and comes from, the member at one place of the ring. */
struct exchange {
	struct order order;
	struct reply reply;
	int hops[NEIGHBOURS_MAX]; /* of the order's targets */
	int rail;		  /* from which it sends in this measurement, or NO_DEVICE */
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

		CLEAN(profile->error);
		CLEAN(profile->version);
		CLEAN(profile->provider);
		if (profile->rail_count > NODE_RAILS_MAX)
			profile->rail_count = NODE_RAILS_MAX;
		for (unsigned rail = 0; rail < profile->rail_count; rail++)
			CLEAN(profile->rails[rail].name);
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

static bool is_listening(const struct coordinator *self, int place)
{
	const struct exchange *exchange = &self->exchanges[place];

	return self->cluster->ring[place]->presence == NODE_PRESENT &&
	       exchange->order.device != NO_DEVICE && !*exchange->reply.error;
}

static void add_target(const struct coordinator *self, int place, int hop)
{
	struct exchange *exchange = &self->exchanges[place];
	int other = place_after(self->cluster, place, hop);
	struct target *target = &exchange->order.targets[exchange->order.target_count];

	if (!is_listening(self, other))
		return;
	target->process = self->cluster->ring[other]->profile.process;
	memcpy(target->handle, self->exchanges[other].reply.handle, sizeof(target->handle));
	exchange->hops[exchange->order.target_count++] = hop;
}

static int device_count(const struct member *member)
{
	uint32_t last = 0;

	for (unsigned rail = 0; rail < member->profile.rail_count; rail++)
		if (member->profile.rails[rail].device > last)
			last = member->profile.rails[rail].device;
	return last < NODE_RAILS_MAX ? (int)last + 1 : NODE_RAILS_MAX;
}

static void record_paths(const struct coordinator *self, int place)
{
	const struct exchange *exchange = &self->exchanges[place];
	const struct reply *reply = &exchange->reply;
	const struct member *member = self->cluster->ring[place];

	for (unsigned i = 0; i < reply->path_count && i < NEIGHBOURS_MAX * DEVICE_RAILS_MAX; i++) {
		const struct path_report *path = &reply->paths[i];
		int rail = rail_named(member, path->rail);

		if (rail < 0 || path->target >= exchange->order.target_count ||
		    path->result >= PROBE_RESULT_COUNT)
			continue;

		int hop = exchange->hops[path->target];

		*route_at(member, hop, (unsigned)rail) = (struct route){
			.result = path->result,
			.peer_rail =
				rail_named(neighbour(self->cluster, place, hop), path->peer_rail),
			.rtt_ns = path->rtt_ns,
			.bytes_per_second = NAN,
		};
	}
}

/* Like devices are paired, as NCCL mostly pairs them. A node with fewer offers some again. */
static void probe_device(const struct coordinator *self, int device)
{
	const struct cluster *cluster = self->cluster;

	for (int place = 0; place < cluster->ring_size; place++)
		self->exchanges[place].order =
			(struct order){.device = device % device_count(cluster->ring[place])};
	exchange_all(self, ORDER_LISTEN, 0);
	for (int place = 0; place < cluster->ring_size; place++)
		for (int hop = 0; hop < cluster->hop_count; hop++)
			if (device < device_count(cluster->ring[place]))
				add_target(self, place, hop);
	exchange_all(self, ORDER_PROBE, self->plan->probe_time);
	for (int place = 0; place < cluster->ring_size; place++)
		record_paths(self, place);
}

/* Enough in flight to fill a fast link, and little enough to drain soon from a crippled one. */
static uint32_t message_bytes(uint32_t link_mbps)
{
	if (link_mbps <= 10000)
		return MEASURE_BYTES_LEAST;
	return link_mbps < 100000 ? MEASURE_BYTES_MOST / 4 : MEASURE_BYTES_MOST;
}

static bool wants_measuring(const struct cluster *cluster, int place, int hop, unsigned rail)
{
	const struct member *member = cluster->ring[place];

	if (rail >= member->profile.rail_count || member->presence != NODE_PRESENT ||
	    neighbour(cluster, place, hop)->presence != NODE_PRESENT)
		return false;

	const struct route *route = route_at(member, hop, rail);

	return route->result == PROBE_OK && route->peer_rail >= 0 &&
	       (isnan(route->bytes_per_second) || route_is_slow(cluster, place, hop, rail));
}

/* Has the receivers listen. Returns false if no node has anything to measure. */
static bool prepare_measurement(const struct coordinator *self, int hop, unsigned rail)
{
	const struct cluster *cluster = self->cluster;
	bool any = false;

	for (int place = 0; place < cluster->ring_size; place++) {
		bool wanted = wants_measuring(cluster, place, hop, rail);

		self->exchanges[place].rail = wanted ? (int)rail : NO_DEVICE;
		self->exchanges[place_after(cluster, place, hop)].order = (struct order){
			.device = wanted ? route_at(cluster->ring[place], hop, rail)->peer_rail
					 : NO_DEVICE};
		any |= wanted;
	}
	if (any)
		exchange_all(self, ORDER_LISTEN, 0);
	return any;
}

static void measure_rail(const struct coordinator *self, int hop, unsigned rail)
{
	const struct cluster *cluster = self->cluster;

	if (!prepare_measurement(self, hop, rail))
		return;
	for (int place = 0; place < cluster->ring_size; place++) {
		struct order *order = &self->exchanges[place].order;

		if (cluster->ring[place]->presence == NODE_PRESENT)
			add_target(self, place, hop);
		if (order->target_count)
			self->exchanges[place_after(cluster, place, hop)].order.receive_bytes =
				order->send_bytes = message_bytes(
					cluster->ring[place]->profile.rails[rail].link_mbps);
	}
	for (int place = 0; place < cluster->ring_size; place++)
		self->exchanges[place].order.device = self->exchanges[place].rail;
	exchange_all(self, ORDER_MEASURE, self->plan->measure_time);
	for (int place = 0; place < cluster->ring_size; place++) {
		int other = place_after(cluster, place, hop);

		if (!self->exchanges[place].order.target_count ||
		    cluster->ring[place]->presence != NODE_PRESENT ||
		    cluster->ring[other]->presence != NODE_PRESENT)
			continue;

		struct route *route = route_at(cluster->ring[place], hop, rail);

		route->bytes_per_second =
			fmax(route->bytes_per_second,
			     (double)self->exchanges[other].reply.received_bytes_per_second);
	}
}

/* What looks slow gets a second chance, because other traffic or a busy CPU may be the cause. */
static void measure_routes(const struct coordinator *self)
{
	struct cluster *cluster = self->cluster;

	exchange_all(self, ORDER_ISOLATE, 0);
	for (int pass = 0; pass < 2; pass++) {
		for (int hop = 0; hop < cluster->hop_count && !interrupted(); hop++) {
			if (isatty(STDERR_FILENO))
				fprintf(stderr, "measuring, %d of %d\r", hop + 1,
					cluster->hop_count);
			for (unsigned rail = 0; rail < NODE_RAILS_MAX; rail++)
				measure_rail(self, hop, rail);
		}
		cluster_find_usual_rates(cluster);
	}
}

void cluster_examine(struct cluster *cluster, const struct plan *plan)
{
	collect_profiles(cluster, plan->timeout);
	cluster_form_ring(cluster, plan->neighbours);
	if (cluster->ring_size < 2)
		return;

	struct coordinator self = {
		cluster, plan, must_allocate((size_t)cluster->ring_size, sizeof(struct exchange))};
	int devices = 0;

	for (int place = 0; place < cluster->ring_size; place++)
		if (device_count(cluster->ring[place]) > devices)
			devices = device_count(cluster->ring[place]);
	for (int device = 0; device < devices; device++)
		probe_device(&self, device);
	if (plan->measure_time)
		measure_routes(&self);
	free(self.exchanges);
}

void cluster_dismiss(struct cluster *cluster, int status)
{
	struct order order = {.kind = ORDER_EXIT, .status = (uint32_t)status};

	for (int rank = 0; rank < cluster->size; rank++) {
		int channel = cluster->members[rank].channel;

		if (channel >= 0) {
			channel_send(channel, &order, sizeof(order));
			close(channel);
		}
	}
}
