#include "tests/integration/pair.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* What NCCL may have left in *request. */
#define STALE_REQUEST ((void *)&sender)

struct client sender, receiver;

const struct stream_shape mixed_traffic = {
	.sizes = {8, 20000, 0, EAGER_BYTES, 270001, EAGER_BYTES + 1, 100},
	.size_count = 7,
	.room = 288 * (size_t)KiB,
	.window = 8,
};

struct listener listener_open(const struct client *comm, int device)
{
	struct listener listener = {.comm = comm};

	OK(client_listen(comm, device, listener.handle, &listener.listener));
	REQUIRE(listener.listener, "listen gave no listener");
	return listener;
}

void listener_close(struct listener *listener)
{
	OK(client_close_listen(listener->comm, listener->listener));
}

void end_deregister(struct end *end)
{
	if (end->memory)
		OK(client_deregister(end->comm, end->conn, end->memory));
	end->memory = NULL;
}

void end_map(struct end *end, size_t size)
{
	end_deregister(end);
	if (end->arena)
		munmap(end->arena, end->arena_size);
	end->arena = NULL;
	end->arena_size = size;
	if (!size)
		return;

	end->arena = mmap(NULL, size, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	REQUIRE(end->arena != MAP_FAILED, "no memory for an arena of %zu bytes", size);
	OK(client_register(end->comm, end->conn, end->arena, size, NCCL_MEMORY_HOST, &end->memory));
}

struct link link_through(const struct client *from, int device, const struct listener *listener)
{
	struct link link = {.tx.comm = from, .rx.comm = listener->comm};
	struct listener copy = *listener;

	UNTIL (link.tx.conn &&link.rx.conn) {
		if (!link.tx.conn)
			OK(client_connect(from, device, copy.handle, &link.tx.conn));
		if (!link.rx.conn)
			OK(client_accept(listener->comm, listener->listener, &link.rx.conn));
	}
	end_map(&link.tx, ARENA_BYTES);
	end_map(&link.rx, ARENA_BYTES);
	return link;
}

struct link link_open(const struct client *from, const struct client *to)
{
	struct listener listener = listener_open(to, 0);
	struct link link = link_through(from, 0, &listener);

	listener_close(&listener);
	return link;
}

void link_close(struct link *link)
{
	end_map(&link->tx, 0);
	end_map(&link->rx, 0);
	if (link->tx.conn)
		OK(client_close_send(link->tx.comm, link->tx.conn));
	if (link->rx.conn)
		OK(client_close_recv(link->rx.comm, link->rx.conn));
}

struct link pair_open(int abi)
{
	sender = comm_open(abi);
	receiver = comm_open(abi);
	return link_open(&sender, &receiver);
}

void pair_end(struct link *link)
{
	link_close(link);
	comm_close(&sender);
	comm_close(&receiver);
}

void pair_close(struct link *link)
{
	pair_end(link);
	NOT_WARNED();
}

void *try_send(const struct end *tx, size_t offset, size_t size, int tag)
{
	void *request = STALE_REQUEST;

	OK(client_isend(tx->comm, tx->conn, tx->arena + offset, size, tag, tx->memory, &request));
	REQUIRE(request != STALE_REQUEST, "isend did not write *request");
	return request;
}

void *post_send(const struct end *tx, size_t offset, size_t size, int tag, uint64_t message)
{
	void *request = NULL;

	pattern_fill(tx->arena + offset, size, message);
	UNTIL (request)
		request = try_send(tx, offset, size, tag);
	return request;
}

void *post_group(const struct end *rx, size_t offset, size_t room, int count, const int *tags)
{
	void *data[GROUP];
	void *memory[GROUP];
	size_t rooms[GROUP];
	int all_tags[GROUP];
	void *request = NULL;

	for (int i = 0; i < count; i++) {
		data[i] = rx->arena + offset + (size_t)i * room;
		memory[i] = rx->memory;
		rooms[i] = room;
		all_tags[i] = tags ? tags[i] : 0;
		poison_fill(data[i], room);
	}
	UNTIL (request) {
		request = STALE_REQUEST;
		OK(client_irecv(rx->comm, rx->conn, count, data, rooms, all_tags, memory,
				&request));
		REQUIRE(request != STALE_REQUEST, "irecv did not write *request");
	}
	return request;
}

void *post_recv(const struct end *rx, size_t offset, size_t room)
{
	return post_group(rx, offset, room, 1, NULL);
}

bool is_done(const struct end *end, void *request, int *sizes)
{
	int done = -1;

	OK(client_test(end->comm, request, &done, sizes));
	REQUIRE(done == 0 || done == 1, "test left %d in *done", done);
	return done;
}

size_t await(const struct end *end, void *request)
{
	int sizes[GROUP] = {-1};

	UNTIL (is_done(end, request, sizes))
		;
	return (size_t)sizes[0];
}

enum nccl_result await_error(const struct end *end, void *request)
{
	enum nccl_result result = NCCL_OK;
	int done = 0;

	UNTIL (result || done)
		result = client_test(end->comm, request, &done, NULL);
	return result;
}

size_t await_both(const struct link *link, void *send, void *receive)
{
	int sizes[GROUP] = {-1};

	/* A large message takes many polls, which must not be slowed as a long wait is. */
	UNTIL (!send && !receive) {
		for (int polls = 0; polls < 100; polls++) {
			if (send && is_done(&link->tx, send, NULL))
				send = NULL;
			if (receive && is_done(&link->rx, receive, sizes))
				receive = NULL;
		}
	}
	return (size_t)sizes[0];
}

void expect_message(const struct end *rx, size_t offset, size_t size, size_t room, uint64_t message)
{
	size_t matching = pattern_matching(rx->arena + offset, size, message);

	REQUIRE(matching == size, "message %d of %zu bytes is wrong from byte %zu", (int)message,
		size, matching);
	REQUIRE(poison_intact(rx->arena + offset + size, room - size),
		"message %d was written past its %zu bytes", (int)message, size);
}

void move_one(const struct link *link, size_t size)
{
	static uint64_t message;
	void *receive = post_recv(&link->rx, 0, size + KiB);
	void *send = post_send(&link->tx, 0, size, 0, ++message);

	ck_assert_uint_eq(await_both(link, send, receive), size);
	expect_message(&link->rx, 0, size, size + KiB, message);
}

struct stream stream_open(const struct end *end, bool sending, const struct stream_shape *shape)
{
	struct stream stream = {.client = end->comm, .conn = end->conn, .sending = sending};

	stream_start(&stream, shape);
	return stream;
}

bool stream_finished(struct stream *stream)
{
	stream_advance(stream);
	OK(stream->result);
	REQUIRE(!stream->corruption[0], "%s", stream->corruption);
	return stream->done == stream->limit;
}

void stream_close(struct stream *stream)
{
	OK(stream_abandon(stream));
	REQUIRE(!stream->corruption[0], "%s", stream->corruption);
	free(stream->buffers);
}

void streams_run(struct stream *tx, struct stream *rx, uint64_t count)
{
	tx->limit = rx->limit += count;
	while (tx->done + rx->done < tx->limit + rx->limit) {
		uint64_t before = tx->done + rx->done;

		UNTIL (tx->done + rx->done > before) {
			stream_finished(rx);
			stream_finished(tx);
		}
	}
}

void move_many(const struct link *link, const struct stream_shape *shape, uint64_t count)
{
	struct stream tx = stream_open(&link->tx, true, shape);
	struct stream rx = stream_open(&link->rx, false, shape);

	streams_run(&tx, &rx, count);
	stream_close(&tx);
	stream_close(&rx);
}
