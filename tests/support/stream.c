#include "tests/support/stream.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "nanoseconds.h"
#include "tests/support/gpu_buffer.h"
#include "tests/support/pattern.h"

/* Poison that follows each buffer, and keeps the next one aligned as NCCL's are. */
enum { GUARD_BYTES = 128 };

static size_t stride(const struct stream *stream)
{
	return (stream->shape.room + 2 * GUARD_BYTES - 1) / GUARD_BYTES * GUARD_BYTES;
}

static size_t all_buffers(const struct stream *stream)
{
	return stream->shape.window * stride(stream);
}

static char *buffer_of(const struct stream *stream, uint64_t message)
{
	return stream->buffers + message % stream->shape.window * stride(stream);
}

static size_t size_of(const struct stream *stream, uint64_t message)
{
	return stream->shape.sizes[message % stream->shape.size_count];
}

static void report(struct stream *stream, uint64_t message, const char *what, size_t number)
{
	if (!stream->corruption[0])
		snprintf(stream->corruption, sizeof(stream->corruption),
			 "message %" PRIu64 " of %zu bytes: %s %zu", message,
			 size_of(stream, message), what, number);
}

static void expect_poison(struct stream *stream, uint64_t message, size_t from)
{
	if (!poison_intact(buffer_of(stream, message) + from, stride(stream) - from))
		report(stream, message, "its buffer has a stray write at or after byte", from);
}

void stream_audit(struct stream *stream)
{
	uint64_t first = stream->abandoned ? stream->done : stream->posted + stream->retrying;

	for (uint64_t message = first; message < stream->done + stream->shape.window; message++)
		expect_poison(stream, message, 0);
}

enum nccl_result stream_abandon(struct stream *stream)
{
	enum nccl_result result = NCCL_OK;

	if (!stream->buffers || stream->abandoned)
		return NCCL_OK;
	stream_audit(stream);
	if (stream->memory)
		result = client_deregister(stream->client, stream->conn, stream->memory);
	stream->memory = NULL;
	stream->abandoned = true;
	poison_fill(stream->buffers, all_buffers(stream));
	return result;
}

void stream_free_buffers(struct stream *stream)
{
	if (stream->shape.on_gpu)
		gpu_buffer_free(stream->registered, stream->buffers, all_buffers(stream));
	else
		free(stream->buffers);
}

void stream_start(struct stream *stream, const struct stream_shape *shape)
{
	if (stream->posted != stream->done)
		errx(2, "the connection's last stream has not finished");
	if (stream_abandon(stream))
		errx(1, "deregMr failed");
	stream_free_buffers(stream);

	stream->shape = *shape;
	stream->abandoned = stream->retrying = false;
	if (shape->on_gpu)
		stream->registered = gpu_buffer_allocate(all_buffers(stream), &stream->buffers);
	else
		stream->registered = stream->buffers =
			aligned_alloc(GUARD_BYTES, all_buffers(stream));
	if (!stream->buffers)
		err(2, "buffers");
	poison_fill(stream->buffers, all_buffers(stream));
	stream->result = client_register(
		stream->client, stream->conn, stream->registered, all_buffers(stream),
		shape->on_gpu ? NCCL_MEMORY_CUDA : NCCL_MEMORY_HOST, &stream->memory);
}

static bool is_thinking(struct stream *stream)
{
	if (!stream->think_ns || stream->posted % stream->step_messages) {
		stream->thought_until = 0;
		return false;
	}
	if (!stream->thought_until)
		stream->thought_until = clock_ns(CLOCK_MONOTONIC) + stream->think_ns;
	return clock_ns(CLOCK_MONOTONIC) < stream->thought_until;
}

static bool may_post(struct stream *stream)
{
	return stream->posted < stream->limit &&
	       stream->posted < stream->done + stream->shape.window &&
	       (!stream->after || stream->posted <= stream->after->done) && !is_thinking(stream);
}

static bool post_next(struct stream *stream)
{
	uint64_t message = stream->posted;
	void *buffer = stream->registered + (buffer_of(stream, message) - stream->buffers);
	void **request = &stream->requests[message % stream->shape.window];

	if (!stream->retrying) {
		expect_poison(stream, message, 0);
		if (stream->sending)
			pattern_fill(buffer_of(stream, message), size_of(stream, message), message);
	}

	*request = NULL;
	if (stream->sending)
		stream->result =
			client_isend(stream->client, stream->conn, buffer, size_of(stream, message),
				     stream->shape.tag, stream->memory, request);
	else
		stream->result =
			client_irecv(stream->client, stream->conn, 1, &buffer, &stream->shape.room,
				     &stream->shape.tag, &stream->memory, request);
	stream->retrying = stream->result || !*request;
	stream->posted += !stream->retrying;
	return !stream->retrying;
}

static void verify(struct stream *stream, uint64_t message, size_t reported_size)
{
	size_t size = size_of(stream, message);
	size_t matching = pattern_matching(buffer_of(stream, message), size, message);

	if (reported_size != size)
		report(stream, message, "test() reports", reported_size);
	if (matching != size)
		report(stream, message, "wrong from byte", matching);
	expect_poison(stream, message, size);
}

static void note_gap(struct stream *stream)
{
	int64_t now = clock_ns(CLOCK_MONOTONIC);

	if (stream->done_at_ns && now - stream->done_at_ns > stream->longest_gap_ns)
		stream->longest_gap_ns = now - stream->done_at_ns;
	stream->done_at_ns = now;
}

static bool finish_oldest(struct stream *stream)
{
	uint64_t message = stream->done;
	int done = 0;
	int size = -1;

	stream->result = client_test(
		stream->client, stream->requests[message % stream->shape.window], &done, &size);
	if (stream->result || !done)
		return false;

	note_gap(stream);
	verify(stream, message, (size_t)size);
	poison_fill(buffer_of(stream, message), size_of(stream, message));
	stream->bytes += (size_t)size;
	stream->done++;
	return true;
}

bool stream_advance(struct stream *stream)
{
	uint64_t before = stream->posted + stream->done;

	if (!stream->buffers || stream->abandoned)
		return false;
	while (!stream->result && may_post(stream) && post_next(stream))
		;
	while (!stream->result && stream->done < stream->posted && finish_oldest(stream))
		;
	return stream->posted + stream->done != before;
}
