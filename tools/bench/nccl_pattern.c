#include <stdlib.h>

#include "tools/bench/scale.h"
#include "tools/run/allocate.h"

enum { REQUESTS_MAX = PATTERN_STEPS * PATTERN_GROUP_MAX };

/* A receiver counts groups, and a sender the messages in them. */
struct channel {
	struct link *link;
	uint64_t posted;
	uint64_t completed;
	void *requests[REQUESTS_MAX];
};

static bool post(struct channel *channel, int group, void **request)
{
	struct link *link = channel->link;
	const struct client *client = &link->rank->client;
	void *data[PATTERN_GROUP_MAX];
	void *memory[PATTERN_GROUP_MAX];
	size_t sizes[PATTERN_GROUP_MAX];
	int tags[PATTERN_GROUP_MAX];

	*request = NULL;
	if (link->direction == DIRECTION_SEND) {
		char *slot = link->buffer + channel->posted % REQUESTS_MAX * PATTERN_BYTES;
		int tag = (int)(channel->posted % (uint64_t)group);

		return rank_check(link->rank, "isend",
				  client_isend(client, link->conn, slot, PATTERN_BYTES, tag,
					       link->memory, request));
	}
	for (int i = 0; i < group; i++) {
		uint64_t message = channel->posted * (uint64_t)group + (uint64_t)i;

		data[i] = link->buffer + message % REQUESTS_MAX * PATTERN_BYTES;
		memory[i] = link->memory;
		sizes[i] = PATTERN_BYTES;
		tags[i] = i;
	}
	return rank_check(
		link->rank, "irecv",
		client_irecv(client, link->conn, group, data, sizes, tags, memory, request));
}

/* As NCCL's proxy does on its round: at most one post, and one test of the oldest request. */
static bool visit(struct channel *channel, int group, uint64_t total, uint64_t window)
{
	struct rank *rank = channel->link->rank;
	void **next = &channel->requests[channel->posted % window];
	int sizes[PATTERN_GROUP_MAX];
	int done = 0;

	if (channel->posted < total && channel->posted - channel->completed < window) {
		if (!post(channel, group, next))
			return false;
		channel->posted += *next != NULL;
	}
	if (channel->completed == channel->posted)
		return true;

	enum nccl_result result = client_test(
		&rank->client, channel->requests[channel->completed % window], &done, sizes);

	channel->completed += done != 0;
	if (done)
		patience_renew(&rank->patience);
	return rank_check(rank, "test", result);
}

static bool run_channels(struct channel *channels, size_t count, int group, uint64_t steps)
{
	uint64_t per_step = channels->link->direction == DIRECTION_SEND ? (uint64_t)group : 1;
	size_t finished;

	do {
		finished = 0;
		for (size_t i = 0; i < count; i++) {
			if (!visit(&channels[i], group, steps * per_step, PATTERN_STEPS * per_step))
				return false;
			finished += channels[i].completed == steps * per_step;
		}
	} while (finished < count && rank_wait(channels->link->rank, "a message"));
	return finished == count;
}

uint64_t pattern_run(struct link *links, size_t count, uint64_t steps)
{
	struct rank *rank = links->rank;
	struct nccl_properties_v12 properties;

	if (!rank_check(rank, "getProperties", client_properties(&rank->client, 0, &properties)))
		return 0;

	int group =
		properties.max_recvs < PATTERN_GROUP_MAX ? properties.max_recvs : PATTERN_GROUP_MAX;
	struct channel *channels = must_allocate(count, sizeof(*channels));
	bool ok = true;

	group = group < 1 ? 1 : group;
	for (size_t i = 0; ok && i < count; i++) {
		channels[i].link = &links[i];
		ok = links[i].buffer || link_allocate(&links[i], REQUESTS_MAX * PATTERN_BYTES);
	}
	/* A plugin with smaller groups takes more steps for the same messages. */
	steps = steps * PATTERN_GROUP_MAX / (uint64_t)group;
	ok = ok && run_channels(channels, count, group, steps);
	free(channels);
	return ok ? count * steps * (uint64_t)group : 0;
}
