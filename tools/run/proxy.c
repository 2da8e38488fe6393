#include "tools/run/proxy.h"

struct group {
	void *data[PROXY_GROUP_MAX];
	void *memory[PROXY_GROUP_MAX];
	size_t capacities[PROXY_GROUP_MAX];
	int tags[PROXY_GROUP_MAX];
};

static struct group group_of(const struct link *link, const struct proxy_shape *shape,
			     uint64_t step)
{
	struct group group;

	for (unsigned i = 0; i < shape->group; i++) {
		group.data[i] = link->buffer + proxy_offset(shape, step * shape->group + i);
		group.memory[i] = link->memory;
		group.capacities[i] = shape->slot_bytes;
		group.tags[i] = (int)i;
	}
	return group;
}

/* Each stage returns false after an error, and otherwise advances its count or leaves it. */

static bool post_send(struct proxy_channel *channel, const struct proxy_shape *shape)
{
	const struct link *link = channel->link;
	void **request =
		&channel->requests[channel->posted % ((uint64_t)shape->steps * shape->group)];
	enum nccl_result result =
		client_isend(&link->rank->client, link->conn,
			     link->buffer + proxy_offset(shape, channel->posted), shape->size,
			     (int)(channel->posted % shape->group), link->memory, request);

	channel->posted += *request != NULL;
	return rank_check(link->rank, "isend", result);
}

static bool post_receive(struct proxy_channel *channel, const struct proxy_shape *shape)
{
	const struct link *link = channel->link;
	struct group group = group_of(link, shape, channel->posted);
	void **request = &channel->requests[channel->posted % shape->steps];
	enum nccl_result result =
		client_irecv(&link->rank->client, link->conn, (int)shape->group, group.data,
			     group.capacities, group.tags, group.memory, request);

	channel->posted += *request != NULL;
	return rank_check(link->rank, "irecv", result);
}

/* Counts the request, and forgets it, if it is done. */
static bool test(struct rank *rank, void **request, uint64_t *count, int *sizes)
{
	int done = 1;

	if (*request &&
	    !rank_check(rank, "test", client_test(&rank->client, *request, &done, sizes)))
		return false;
	if (done) {
		*request = NULL;
		++*count;
		patience_renew(&rank->patience);
	}
	return true;
}

static bool test_receive(struct proxy_channel *channel, const struct proxy_shape *shape)
{
	const struct link *link = channel->link;
	uint64_t step = channel->received;
	void **request = &channel->requests[step % shape->steps];
	int sizes[PROXY_GROUP_MAX] = {0};

	if (!test(link->rank, request, &channel->received, sizes))
		return false;
	if (channel->received == step)
		return true;
	for (unsigned i = 0; i < shape->group; i++)
		channel->wrong += (size_t)sizes[i] != shape->size;
	if (!shape->flushes)
		return true;

	struct group group = group_of(link, shape, step);

	return rank_check(link->rank, "iflush",
			  client_iflush(&link->rank->client, link->conn, (int)shape->group,
					group.data, sizes, group.memory, request));
}

static bool visit_sender(struct proxy_channel *channel, const struct proxy_shape *shape)
{
	uint64_t window = (uint64_t)shape->steps * shape->group, posted = channel->posted;
	int size;

	if (posted < channel->allowed && posted - channel->completed < window &&
	    !post_send(channel, shape))
		return false;
	return channel->posted != posted || channel->completed == posted ||
	       test(channel->link->rank, &channel->requests[channel->completed % window],
		    &channel->completed, &size);
}

static bool visit_receiver(struct proxy_channel *channel, const struct proxy_shape *shape)
{
	uint64_t posted = channel->posted, received = channel->received, flushed = channel->flushed;

	if (posted < channel->allowed && posted - channel->completed < shape->steps &&
	    !post_receive(channel, shape))
		return false;
	if (channel->posted != posted)
		return true;
	if (received < posted && !test_receive(channel, shape))
		return false;
	if (channel->received != received)
		return true;
	if (flushed < received &&
	    !test(channel->link->rank, &channel->requests[flushed % shape->steps],
		  &channel->flushed, NULL))
		return false;
	/* The GPU is taken to consume at once what the last visit has shown it. */
	if (channel->flushed == flushed)
		channel->completed = flushed;
	return true;
}

bool proxy_visit(struct proxy_channel *channel, const struct proxy_shape *shape)
{
	return (channel->link->direction == DIRECTION_SEND ? visit_sender : visit_receiver)(channel,
											    shape);
}

bool proxy_run(struct proxy_channel *channels, size_t count, const struct proxy_shape *shape)
{
	struct rank *rank = channels->link->rank;
	size_t finished;

	patience_renew(&rank->patience);
	do {
		finished = 0;
		for (size_t i = 0; i < count; i++) {
			if (!proxy_visit(&channels[i], shape))
				return false;
			finished += channels[i].completed == channels[i].allowed;
		}
	} while (finished < count && rank_wait(rank, "a message"));
	return finished == count;
}
