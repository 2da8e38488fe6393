#include "tools/run/link.h"

#include <string.h>
#include <sys/mman.h>

bool link_listen(struct link *link, struct rank *rank)
{
	*link = (struct link){.rank = rank, .direction = DIRECTION_RECV, .device = rank->device};
	return rank_check(
		rank, "listen",
		client_listen(&rank->client, link->device, link->handle, &link->listener));
}

void link_connect(struct link *link, struct rank *rank, const char handle[NCCL_HANDLE_BYTES])
{
	*link = (struct link){.rank = rank, .direction = DIRECTION_SEND, .device = rank->device};
	memcpy(link->handle, handle, sizeof(link->handle));
}

static void close_listener(struct link *link)
{
	if (link->listener)
		client_close_listen(&link->rank->client, link->listener);
	link->listener = NULL;
}

bool link_try(struct link *link)
{
	const struct client *client = &link->rank->client;

	if (link->conn)
		return true;
	if (link->direction == DIRECTION_SEND)
		return rank_check(link->rank, "connect",
				  client_connect(client, link->device, link->handle, &link->conn));
	if (!rank_check(link->rank, "accept", client_accept(client, link->listener, &link->conn)))
		return false;
	if (link->conn)
		close_listener(link);
	return true;
}

bool links_establish(struct link *links, size_t count)
{
	patience_renew(&links->rank->patience);
	do {
		size_t established = 0;

		for (size_t i = 0; i < count; i++) {
			if (!link_try(&links[i]))
				return false;
			established += links[i].conn != NULL;
		}
		if (established == count)
			return true;
	} while (rank_wait(links->rank, "a connection"));
	return false;
}

void *buffer_map(size_t bytes)
{
	void *buffer = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	return buffer == MAP_FAILED ? NULL : buffer;
}

bool link_allocate(struct link *link, size_t bytes)
{
	struct rank *rank = link->rank;
	void *buffer = buffer_map(bytes);

	if (!buffer)
		return rank_fail(rank, "no memory for a buffer of %s", text_bytes(bytes).s);
	if (!rank_check(rank, "regMr",
			client_register(&rank->client, link->conn, buffer, bytes, NCCL_MEMORY_HOST,
					&link->memory))) {
		munmap(buffer, bytes);
		return false;
	}
	link->buffer = buffer;
	link->buffer_bytes = bytes;
	return true;
}

void link_close(struct link *link)
{
	if (!link->rank)
		return;

	const struct client *client = &link->rank->client;

	if (link->buffer)
		client_deregister(client, link->conn, link->memory);
	if (link->conn)
		(link->direction == DIRECTION_SEND ? client_close_send
						   : client_close_recv)(client, link->conn);
	if (link->buffer_bytes)
		munmap(link->buffer, link->buffer_bytes);
	close_listener(link);
	*link = (struct link){0};
}

bool link_post(struct link *link, size_t offset, size_t size, void **request)
{
	const struct client *client = &link->rank->client;
	void *data = link->buffer + offset;
	int tag = 0;

	*request = NULL;
	if (link->direction == DIRECTION_SEND)
		return rank_check(
			link->rank, "isend",
			client_isend(client, link->conn, data, size, tag, link->memory, request));
	return rank_check(
		link->rank, "irecv",
		client_irecv(client, link->conn, 1, &data, &size, &tag, &link->memory, request));
}

bool link_test(struct link *link, void **request, size_t *size)
{
	int done = 0;
	int sizes[1] = {0};

	if (!rank_check(link->rank, link->direction == DIRECTION_SEND ? "a send" : "a receive",
			client_test(&link->rank->client, *request, &done, sizes)))
		return false;
	if (done) {
		*request = NULL;
		*size = (size_t)sizes[0];
	}
	return true;
}

bool link_post_now(struct link *link, size_t offset, size_t size, void **request)
{
	patience_renew(&link->rank->patience);
	while (link_post(link, offset, size, request)) {
		if (*request)
			return true;
		if (!rank_wait(link->rank, "the plugin to take a request"))
			break;
	}
	return false;
}

bool link_await(struct link *link, void *request, size_t *size)
{
	patience_renew(&link->rank->patience);
	while (link_test(link, &request, size)) {
		if (!request)
			return true;
		if (!rank_wait(link->rank, "a request to complete"))
			break;
	}
	return false;
}
