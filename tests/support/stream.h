/*
 * A run of verified messages over one connection. A buffer is poisoned as soon as its request
 * completes: a late read then sends poison, and a late write spoils it.
 */
#pragma once

#include "tools/client.h"

enum { STREAM_WINDOW_MAX = 256, STREAM_SIZES_MAX = 32 };

struct stream_shape {
	size_t sizes[STREAM_SIZES_MAX]; /* message n has sizes[n % size_count] */
	size_t size_count;
	size_t room; /* of each buffer */
	size_t window;
	int tag;
	bool on_gpu; /* the stand-in's */
};

struct stream {
	const struct client *client;
	void *conn;
	bool sending;

	struct stream_shape shape;
	char *buffers;
	char *registered; /* the same, or on a GPU their device address */
	void *memory;
	void *requests[STREAM_WINDOW_MAX];
	/* The next message is in its buffer, but the plugin gave no request for it. */
	bool retrying;
	bool abandoned; /* deregistered: every buffer is poisoned, pending or not */

	/* Messages are numbered through the connection's life, across its streams. */
	uint64_t posted;
	uint64_t done;
	uint64_t limit;
	uint64_t bytes;
	int64_t done_at_ns;
	int64_t longest_gap_ns;	    /* between two completions, for benchmarks */
	const struct stream *after; /* message n waits until that stream has finished n */
	int64_t think_ns;	    /* and then this long, if n is a multiple of the next */
	uint64_t step_messages;
	int64_t thought_until; /* 0 until it begins to think */

	enum nccl_result result;
	char corruption[160]; /* the first that was seen */
};

/* The last stream's messages must all be done. */
void stream_start(struct stream *stream, const struct stream_shape *shape);
/* Posts and tests what it can; returns whether anything moved. */
bool stream_advance(struct stream *stream);
/* Looks for late writes to the buffers that have no request pending. */
void stream_audit(struct stream *stream);
/* Deregisters, as NCCL does on abort, but keeps the buffers for stream_audit(). */
enum nccl_result stream_abandon(struct stream *stream);
void stream_free_buffers(struct stream *stream);
