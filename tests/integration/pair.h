/* Connections between communicators of this process, and requests on them. */
#ifndef RAILSCOPE_TESTS_PAIR_H
#define RAILSCOPE_TESTS_PAIR_H

#include "tests/integration/rig.h"
#include "tests/support/stream.h"

struct listener {
	const struct client *comm;
	void *listener;
	unsigned char handle[NCCL_HANDLE_BYTES];
};

struct listener listener_open(const struct client *comm, int device);
void listener_close(struct listener *listener);

/* One end of a connection, and registered memory in which its requests lie at offsets. */
struct end {
	const struct client *comm;
	void *conn;
	char *arena;
	size_t arena_size;
	void *memory;
};

/* Replaces the arena, which starts as ARENA_BYTES of zeros. */
void end_map(struct end *end, size_t size);
void end_deregister(struct end *end);

enum { ARENA_BYTES = 64 * MiB };

struct link {
	struct end tx;
	struct end rx;
};

/* Connects with a fresh copy of the handle, and accepts. */
struct link link_through(const struct client *sender, int device, const struct listener *listener);
/* Listens too, and closes the listener straight after the accept, as NCCL does. */
struct link link_open(const struct client *sender, const struct client *receiver);
void link_close(struct link *link);

/* Two communicators and a connection between them: what most tests need. */
extern struct client sender, receiver;

struct link pair_open(int abi);
void pair_end(struct link *link);
/* Also fails the test if there was a warning that it did not expect. */
void pair_close(struct link *link);

/* One call of isend, which may give no request. */
void *try_send(const struct end *tx, size_t offset, size_t size, int tag);
/* Fills the buffer with the message's pattern, and retries until there is a request. */
void *post_send(const struct end *tx, size_t offset, size_t size, int tag, uint64_t message);
/* Posts `count` poisoned buffers that follow one another; `tags` may be NULL for zeros. */
void *post_group(const struct end *rx, size_t offset, size_t room, int count, const int *tags);
void *post_recv(const struct end *rx, size_t offset, size_t room);

/* One call of test. */
bool is_done(const struct end *end, void *request, int *sizes);
/* Polls one request, and nothing else; returns its first size. */
size_t await(const struct end *end, void *request);
enum nccl_result await_error(const struct end *end, void *request);
/* Polls both, and returns the first size that the receive reports. */
size_t await_both(const struct link *link, void *send, void *receive);

/* The buffer holds the message, and poison for the rest of its room. */
void expect_message(const struct end *rx, size_t offset, size_t size, size_t room,
		    uint64_t message);

/* Moves and verifies one message. */
void move_one(const struct link *link, size_t size);

struct stream stream_open(const struct end *end, bool sending, const struct stream_shape *shape);
/* Advances the stream toward its limit, and tells whether it is there. */
bool stream_finished(struct stream *stream);
void streams_run(struct stream *tx, struct stream *rx, uint64_t count);
void stream_close(struct stream *stream);
/* Moves and verifies `count` messages. */
void move_many(const struct link *link, const struct stream_shape *shape, uint64_t count);

/* Eager and written messages in turn, some of them in several stripes. */
extern const struct stream_shape mixed_traffic;

#endif
