#include "tools/check/node.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "common/options.h"
#include "plugin/nics/span.h"
#include "plugin/util/numbers.h"
#include "tools/check/gpu_trials.h"
#include "tools/check/paths.h"
#include "tools/check/profile.h"
#include "tools/run/channel.h"
#include "tools/run/flow.h"

#define CHECK_COMM UINT64_C(0xc4ec)

enum { MEASURE_WINDOW = 8 };

struct node {
	const struct node_setup *setup;
	struct profile profile;
	struct rank rank;
	struct gpu_pairing gpu_pairing;
	struct text nic_names[NODE_RAILS_MAX];
	struct nic_span nics[NODE_RAILS_MAX];
	struct link in[BATCH_DEVICES_MAX];
	struct link out[TARGETS_MAX];
};

/* The plugin's words about a failure are better than an error code. Its timer thread logs too. */
static _Thread_local char last_warning[ERROR_BYTES];
static _Thread_local bool shows_warnings;

static void keep_warning(const char *warning)
{
	snprintf(last_warning, sizeof(last_warning), "%.255s", warning);
	if (shows_warnings)
		warnx("%s", warning);
}

static void explain(const struct node *node, char error[ERROR_BYTES])
{
	snprintf(error, ERROR_BYTES, "%.255s", node->rank.error.s);
	if (*last_warning)
		memcpy(error, last_warning, ERROR_BYTES);
}

static void close_links(struct node *node)
{
	for (unsigned i = 0; i < BATCH_DEVICES_MAX; i++)
		link_close(&node->in[i]);
	for (unsigned i = 0; i < TARGETS_MAX; i++)
		link_close(&node->out[i]);
}

static bool start_plugin(struct node *node)
{
	node->rank = (struct rank){.patience.limit = node->setup->patience};
	return rank_start(&node->rank, node->setup->plugin, 0, CHECK_COMM);
}

/* Listening opens a device's rails, and a rail that cannot be opened should show at once. */
static bool open_every_device(struct node *node)
{
	int devices = 0;
	bool ok = rank_check(&node->rank, "devices", client_devices(&node->rank.client, &devices));

	for (node->rank.device = 0; ok && node->rank.device < devices; node->rank.device++) {
		ok = link_listen(node->in, &node->rank);
		link_close(node->in);
	}
	return ok;
}

static void watch_nics(struct node *node)
{
	for (unsigned i = 0; i < node->profile.rail_count; i++) {
		node->nic_names[i] = rail_setting_name(node->profile.rails[i].name);
		node->nics[i].rail = node->nic_names[i].s;
	}
	nic_spans_begin(node->nics, node->profile.rail_count);
}

static void conclude(struct node *node, struct rail_record *records)
{
	records_read(records, &node->profile, node->setup->scratch);
	nic_spans_end(node->nics, node->profile.rail_count);
	for (unsigned i = 0; i < node->profile.rail_count; i++)
		records[i].change = node->nics[i].change;
}

static void introduce(struct node *node)
{
	rank_label("check", node->setup->rank);
	/* The paths of a connection are published once it counts as stuck. */
	setenv("RAILSCOPE_STUCK_AFTER", "100ms", 1);
	rank_divert_warnings(keep_warning);
	shows_warnings = true; /* of mistyped settings, say */
	if (!start_plugin(node) || !open_every_device(node))
		explain(node, node->profile.error);
	shows_warnings = false;
	profile_read(&node->profile, node->setup->scratch);
	if (!*node->profile.error && !node->profile.rail_count)
		strcpy(node->profile.error, "the plugin wrote no state file that could be read");
	if (!*node->profile.error)
		gpu_survey(&node->gpu_pairing, &node->profile, &node->rank);
	watch_nics(node);
}

/* NCCL's ABI cannot close a connection that is half made, except with its communicator. */
static bool forget_connections(struct node *node)
{
	struct client old = node->rank.client;
	bool half_made = node->out[0].rank && !node->out[0].conn;

	close_links(node);
	if (!half_made)
		return true;
	if (!rank_check(&node->rank, "the plugin's init",
			client_init(&node->rank.client, CHECK_COMM, rank_log))) {
		node->rank.client = old;
		return false;
	}
	client_finalize(&old);
	return true;
}

static bool listen_anew(struct node *node, const struct order *order, struct reply *reply)
{
	if (!forget_connections(node))
		return false;
	for (unsigned i = 0; i < order->device_count; i++) {
		node->rank.device = order->devices[i];
		if (!link_listen(&node->in[i], &node->rank))
			return false;
		memcpy(reply->handles[i], node->in[i].handle, sizeof(reply->handles[i]));
	}
	return true;
}

static void connect_to(struct node *node, const struct order *order, unsigned target)
{
	node->rank.device = order->targets[target].device;
	link_connect(&node->out[target], &node->rank, order->targets[target].handle);
}

static unsigned working_paths(const struct reply *reply)
{
	unsigned count = 0;

	for (unsigned i = 0; i < reply->path_count; i++)
		count += reply->paths[i].result == PROBE_OK;
	return count;
}

/*
 * Nobody accepts, so the connections keep waiting, and the survey keeps describing their paths. As
 * long as more rails come to answer, the nodes are merely slow, and the rest get their time anew.
 */
static bool probe(struct node *node, const struct order *order, struct reply *reply)
{
	int64_t since = state_now();
	int64_t deadline = monotonic_now() + order->time;
	int64_t last_deadline = deadline + node->setup->patience;
	bool refused[TARGETS_MAX] = {0};
	unsigned most_working = 0;
	bool ok = true;

	for (unsigned i = 0; i < order->target_count; i++)
		connect_to(node, order, i);
	while (order->target_count &&
	       !paths_read(reply, node->setup->scratch, &node->profile, order, since)) {
		int64_t now = monotonic_now();

		if (working_paths(reply) > most_working || (ok && !reply->path_count)) {
			most_working = working_paths(reply);
			deadline = now + order->time;
		}
		if (now > deadline || now > last_deadline)
			break;
		for (unsigned i = 0; i < order->target_count; i++) {
			refused[i] = refused[i] || !link_try(&node->out[i]);
			ok &= !refused[i];
		}
		nap(20 * NS_PER_MS);
	}
	return ok;
}

static bool isolate_rails(struct node *node)
{
	char rails[NODE_RAILS_MAX * RAIL_NAME_BYTES] = "";
	int length = 0;

	close_links(node);
	rank_finish(&node->rank);
	for (unsigned i = 0; i < node->profile.rail_count; i++)
		length += sprintf(rails + length, "%s%s", i ? ";" : "",
				  rail_setting_name(node->profile.rails[i].name).s);
	setenv("RAILSCOPE_RAILS", rails, 1);
	setenv("RAILSCOPE_STANDBY", "off", 1); /* or one rail might be measured for another */
	return start_plugin(node);
}

/* From when a flow could begin to its latest message. */
struct meter {
	int64_t start;
	int64_t time;
	uint64_t messages;
};

static void meter_note(struct meter *meter, const struct link *link, uint64_t messages)
{
	if (link->buffer && !meter->start)
		meter->start = monotonic_now();
	if (messages > meter->messages) {
		meter->time = monotonic_now() - meter->start;
		meter->messages = messages;
	}
}

static bool connect_and_step(struct flow *flow)
{
	struct link *link = flow->link;

	if (link->buffer)
		return flow_step(flow);
	if (!link_try(link))
		return false;
	if (link->conn)
		return link_allocate(link, flow_slot_bytes(flow->size) * flow->window);
	return rank_wait(link->rank, "a connection");
}

/* A flow that fails is given up, and the node's other one, with another neighbour, goes on. */
static bool advance(struct flow *flow)
{
	if (flow_is_done(flow) || connect_and_step(flow))
		return true;
	flow->count = flow->completed;
	return false;
}

static struct flow flow_over(struct link *link, uint32_t size)
{
	return (struct flow){
		.link = link,
		.size = size,
		.window = MEASURE_WINDOW,
		.count = link->rank && size ? FLOW_ENDLESS : 0,
	};
}

/* On a link so slow that messages are far apart, the window outlasts a longer nap. */
static void rest_if_idle(const struct patience *patience)
{
	int64_t idle =
		patience->naps && patience->idle_since ? monotonic_now() - patience->idle_since : 0;

	if (idle > NS_PER_MS)
		nap(MIN(idle, 4 * NS_PER_MS));
}

/* A node sends to one neighbour while it receives from another, as in a ring. */
static bool measure(struct node *node, const struct order *order, struct reply *reply)
{
	if (order->target_count)
		connect_to(node, order, 0);

	struct flow in = flow_over(&node->in[0], order->receive_bytes);
	struct flow out = flow_over(&node->out[0], order->send_bytes);
	struct meter received = {0};
	struct meter sent = {0};
	bool received_all = true;
	bool sent_all = true;

	/* Small messages mean a link that is slow enough to be kept full without spinning. */
	node->rank.patience.naps =
		in.size <= MEASURE_BYTES_LEAST && out.size <= MEASURE_BYTES_LEAST;
	patience_renew(&node->rank.patience);
	while (!flow_is_done(&in) || !flow_is_done(&out)) {
		received_all &= advance(&in);
		sent_all &= advance(&out);
		meter_note(&received, in.link, in.delivered);
		meter_note(&sent, out.link, out.completed);
		if (sent.time >= order->time)
			flow_end(&out);
		rest_if_idle(&node->rank.patience);
	}
	if (received_all && !in.wrong && received.time)
		reply->received_bytes_per_second =
			(uint64_t)((double)(received.messages * in.size) /
				   to_seconds(received.time));
	return received_all && sent_all;
}

static bool obey(struct node *node, const struct order *order, struct reply *reply)
{
	if (order->target_count > TARGETS_MAX || order->device_count > BATCH_DEVICES_MAX ||
	    order->send_bytes > MEASURE_BYTES_MOST || order->receive_bytes > MEASURE_BYTES_MOST ||
	    *node->profile.error)
		return rank_fail(&node->rank, "rank 0 gave an order that cannot be followed");
	switch (order->kind) {
	case ORDER_LISTEN:
		return listen_anew(node, order, reply);
	case ORDER_PROBE:
		return probe(node, order, reply);
	case ORDER_MEASURE:
		return measure(node, order, reply);
	case ORDER_TRY_GPUS:
		close_links(node);
		gpu_trials_run(&reply->gpu_trials, &node->gpu_pairing, &node->profile, &node->rank,
			       order);
		return true;
	case ORDER_CONCLUDE:
		conclude(node, reply->records);
		return true;
	default:
		if (!isolate_rails(node))
			explain(node, node->profile.error);
		return !*node->profile.error;
	}
}

int node_run(void *context)
{
	static struct node node;
	static struct reply reply;
	struct order order = {0};

	node.setup = context;
	introduce(&node);

	int channel = node.setup->channel;
	bool heard = channel_send(channel, &node.profile, sizeof(node.profile));

	while (heard && channel_receive(channel, &order, sizeof(order)) &&
	       order.kind != ORDER_EXIT) {
		reply = (struct reply){0};
		*last_warning = '\0';
		if (!obey(&node, &order, &reply))
			explain(&node, reply.error);
		heard = channel_send(channel, &reply, reply_bytes(order.kind));
	}
	if (order.kind != ORDER_EXIT)
		errx(EXIT_CANNOT_RUN, "rank 0 has gone, or has given up on this node");
	close_links(&node);
	if (!*node.profile.error)
		rank_finish(&node.rank);
	*node.setup->outcome = order.outcome;
	return EXIT_FINE;
}
