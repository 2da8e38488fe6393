/* Moves the benchmark's messages through an NCCL network plugin, over one connection each way. */
#include <err.h>

#include "common/options.h"
#include "tools/bench/sweep.h"
#include "tools/run/flow.h"

struct pair {
	const struct trial *trial;
	struct rank rank;
	struct link links[DIRECTION_COUNT];
};

static void require(const struct pair *pair, bool ok)
{
	if (!ok)
		errx(EXIT_PROBLEM, "%s", pair->rank.error.s);
}

static struct text describe(struct pair *pair)
{
	const struct client *client = &pair->rank.client;
	struct nccl_properties_v12 properties;

	require(pair, rank_check(&pair->rank, "getProperties",
				 client_properties(client, pair->rank.device, &properties)));
	return text_format("%s, ABI v%d, device %d (%s)", client->name, client->abi,
			   pair->rank.device, properties.name);
}

static void *open_pair(const struct trial *trial, struct text *description)
{
	static struct pair pair;
	const struct sweep *sweep = trial->sweep;
	struct link *in = &pair.links[DIRECTION_RECV];
	struct link *out = &pair.links[DIRECTION_SEND];
	char handle[NCCL_HANDLE_BYTES];

	pair.trial = trial;
	pair.rank = (struct rank){.device = sweep->device, .patience.limit = sweep->timeout};
	if (!rank_start(&pair.rank, trial->subject->plugin, sweep->abi, 0xbe9c4))
		errx(EXIT_CANNOT_RUN, "%s", pair.rank.error.s);
	*description = describe(&pair);
	require(&pair, link_listen(in, &pair.rank));
	trial_swap(trial, in->handle, handle, sizeof(handle));
	link_connect(out, &pair.rank, handle);
	require(&pair, links_establish(pair.links, DIRECTION_COUNT) &&
			       link_allocate(in, trial_buffer_bytes(trial)) &&
			       link_allocate(out, trial_buffer_bytes(trial)));
	return &pair;
}

static void *post_receive(struct pair *pair, size_t size)
{
	void *request;

	require(pair,
		link_post_now(&pair->links[DIRECTION_RECV], 0, flow_slot_bytes(size), &request));
	return request;
}

static void await_receive(struct pair *pair, void *request, size_t size)
{
	size_t received = 0;

	require(pair, link_await(&pair->links[DIRECTION_RECV], request, &received));
	if (received != size)
		errx(EXIT_PROBLEM, "a message of %zu bytes arrived as one of %zu", size, received);
}

static void send_one(struct pair *pair, size_t size)
{
	struct link *out = &pair->links[DIRECTION_SEND];
	void *request;

	require(pair, link_post_now(out, 0, size, &request) && link_await(out, request, &size));
}

/* The peer has yet to be provoked, so the receive cannot be done. */
static void *post_ahead(struct pair *pair, size_t size)
{
	void *request = post_receive(pair, size);

	if (pair->trial->sweep->as_in_ring)
		require(pair, link_test(&pair->links[DIRECTION_RECV], &request, &size));
	return request;
}

/* Each side posts its receive before the send that provokes the answer, as NCCL would. */
static void round_trip(void *self, size_t size)
{
	void *answer = post_ahead(self, size);

	send_one(self, size);
	await_receive(self, answer, size);
}

static void echo(void *self, size_t size, uint64_t count)
{
	void *next = post_receive(self, size);

	while (count--) {
		await_receive(self, next, size);
		if (count)
			next = post_ahead(self, size);
		send_one(self, size);
	}
}

static uint64_t stream(void *self, size_t size, uint64_t count, bool verify)
{
	struct pair *pair = self;
	struct flow flow = {
		.link = &pair->links[pair->trial->leads ? DIRECTION_RECV : DIRECTION_SEND],
		.size = size,
		.window = (unsigned)pair->trial->sweep->window,
		.count = count,
		.verifies = verify,
	};

	require(pair, flow_run(&flow));
	return flow.wrong + (pair->trial->leads ? count - flow.delivered : 0);
}

static void close_pair(void *self)
{
	struct pair *pair = self;

	link_close(&pair->links[DIRECTION_SEND]);
	link_close(&pair->links[DIRECTION_RECV]);
	rank_finish(&pair->rank);
}

const struct driver plugin_driver = {open_pair, round_trip, echo, stream, close_pair};
