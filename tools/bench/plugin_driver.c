/*
 * Moves the benchmark's messages through an NCCL network plugin, as NCCL's proxy thread would. The
 * streams go from the follower to the leader. One more connection carries the leader's pings.
 */
#include <err.h>

#include "common/options.h"
#include "tools/bench/sweep.h"
#include "tools/run/arena.h"
#include "tools/run/flow.h"
#include "tools/run/proxy.h"

struct pair {
	const struct trial *trial;
	struct rank rank;
	struct arena stream_memory, ping_memory;
	unsigned link_count;
	struct link links[CONNECTIONS_MAX + 1]; /* the last is for the pings */
	struct proxy_shape shape;
	struct proxy_channel channels[CONNECTIONS_MAX];
	struct proxy_channel *in, *out; /* of a ping-pong that is under way */
};

static void require(const struct pair *pair, bool ok)
{
	if (!ok)
		errx(EXIT_PROBLEM, "%s", pair->rank.error.s);
}

static struct link *ping_link(struct pair *pair)
{
	return &pair->links[pair->link_count - 1];
}

static void connect_link(struct pair *pair, struct link *link, bool receives)
{
	char handle[NCCL_HANDLE_BYTES];

	if (receives)
		require(pair, link_listen(link, &pair->rank));
	trial_swap(pair->trial, link->handle, handle, sizeof(handle));
	if (!receives)
		link_connect(link, &pair->rank, handle);
}

static void start(struct pair *pair)
{
	const struct trial *trial = pair->trial;
	const struct sweep *sweep = trial->sweep;
	struct rank *rank = &pair->rank;

	*rank = (struct rank){.device = sweep->device, .patience.limit = sweep->timeout};
	if (!rank_start(rank, trial->subject->plugin, sweep->abi, 0xbe9c4))
		errx(EXIT_CANNOT_RUN, "%s", rank->error.s);
	require(pair, rank_read_properties(rank));
	if (!arena_open(&pair->stream_memory, rank, trial_buffer_bytes(trial), sweep->on_gpu) ||
	    !arena_open(&pair->ping_memory, rank, trial_window_bytes(trial), sweep->on_gpu))
		errx(EXIT_CANNOT_RUN, "%s", rank->error.s);
}

static void *open_pair(const struct trial *trial, struct text *description)
{
	static struct pair pair;
	const struct client *client = &pair.rank.client;

	pair.trial = trial;
	pair.link_count = (unsigned)trial->sweep->connections + 1;
	start(&pair);
	*description = text_format("%s, ABI v%d, device %d (%s)", client->name, client->abi,
				   pair.rank.device, pair.rank.properties.name);
	for (struct link *link = pair.links; link <= ping_link(&pair); link++)
		connect_link(&pair, link, trial->leads != (link == ping_link(&pair)));
	require(&pair, links_establish(pair.links, pair.link_count));
	for (struct link *link = pair.links; link < ping_link(&pair); link++)
		require(&pair, arena_lend(&pair.stream_memory, link));
	require(&pair, arena_lend(&pair.ping_memory, ping_link(&pair)));
	return &pair;
}

static void set_shape(struct pair *pair, size_t size, unsigned group)
{
	pair->shape = (struct proxy_shape){
		.size = size,
		.slot_bytes = flow_slot_bytes(size),
		.steps = (unsigned)pair->trial->sweep->window,
		.group = (int)group <= pair->rank.properties.max_recvs ? group : 1,
		.flushes = arena_needs_flush(&pair->stream_memory, &pair->rank),
	};
}

/* All its receives are allowed at once, so they are posted whole steps ahead of the sends. */
static void begin_ping_pong(struct pair *pair, size_t size, uint64_t count)
{
	bool leads = pair->trial->leads;

	set_shape(pair, size, 1);
	pair->in = &pair->channels[0];
	pair->out = &pair->channels[1];
	*pair->in = (struct proxy_channel){leads ? pair->links : ping_link(pair), .allowed = count};
	*pair->out = (struct proxy_channel){.link = leads ? ping_link(pair) : pair->links};
}

static void visit(struct pair *pair, struct proxy_channel *channel)
{
	require(pair, proxy_visit(channel, &pair->shape));
}

/* As in a ring, the GPU forwards a message before it frees that message's slot. */
static void send_one(struct pair *pair)
{
	while (pair->trial->sweep->as_in_ring && pair->in->completed < pair->in->flushed)
		visit(pair, pair->in);
	for (unsigned i = 0; pair->trial->sweep->as_in_ring && i < 2; i++)
		visit(pair, pair->in);
	pair->out->allowed++;
	visit(pair, pair->out);
}

static void await_one(struct pair *pair)
{
	const uint64_t *arrived = pair->shape.flushes ? &pair->in->flushed : &pair->in->received;
	uint64_t before = *arrived;

	for (visit(pair, pair->in); *arrived == before; visit(pair, pair->in)) {
		visit(pair, pair->out);
		require(pair, rank_wait(&pair->rank, "a message"));
	}
}

static void end_ping_pong(struct pair *pair)
{
	require(pair, proxy_run(pair->channels, 2, &pair->shape));
	if (pair->in->wrong)
		errx(EXIT_PROBLEM, "a message of %zu bytes arrived with another size",
		     pair->shape.size);
	pair->in = pair->out = NULL;
}

static void round_trip(void *self, size_t size, uint64_t left)
{
	struct pair *pair = self;

	if (!pair->in)
		begin_ping_pong(pair, size, left);
	send_one(pair);
	await_one(pair);
	if (left == 1)
		end_ping_pong(pair);
}

static void echo(void *self, size_t size, uint64_t count)
{
	begin_ping_pong(self, size, count);
	while (count--) {
		await_one(self);
		send_one(self);
	}
	end_ping_pong(self);
}

static uint64_t stream(void *self, size_t size, uint64_t count, bool verify)
{
	struct pair *pair = self;
	const struct arena *memory = &pair->stream_memory;
	struct layout layout = trial_layout(pair->trial, size);
	uint64_t wrong = 0;

	set_shape(pair, size, layout.group);
	layout.slots = layout.connections * pair->shape.steps * pair->shape.group;
	if (verify && !pair->trial->leads) {
		layout_fill(&layout, memory->view);
		require(pair, arena_store(memory, &pair->rank));
	}
	for (unsigned i = 0; i < layout.connections; i++) {
		pair->links[i].buffer = memory->base + i * proxy_buffer_bytes(&pair->shape);
		pair->channels[i] = (struct proxy_channel){.link = &pair->links[i]};
		proxy_allow(&pair->channels[i], &pair->shape,
			    count / layout.connections / pair->shape.group);
	}
	require(pair, proxy_run(pair->channels, layout.connections, &pair->shape));
	for (unsigned i = 0; i < layout.connections; i++)
		wrong += pair->channels[i].wrong;
	if (!verify || !pair->trial->leads || wrong)
		return wrong;
	require(pair, arena_load(memory, &pair->rank));
	return layout_count_wrong(&layout, memory->view);
}

static void close_pair(void *self)
{
	struct pair *pair = self;

	for (unsigned i = 0; i < pair->link_count; i++)
		link_close(&pair->links[i]);
	arena_close(&pair->stream_memory);
	arena_close(&pair->ping_memory);
	rank_finish(&pair->rank);
}

const struct driver plugin_driver = {open_pair, round_trip, echo, stream, close_pair};
