#include "tests/sim/caller/plain.h"

#include <string.h>

#include "tests/sim/gpu.h"

void plain_add_buffer(struct plain_end *end, struct buffer wanted)
{
	wanted.host = end->host;
	wanted.receives = !end->sends;
	end->last = end->buffers[end->buffer_count++] = ledger_add(wanted);
	end->first = end->buffers[0];
}

void plain_listen(struct plain_end *receiver, struct plain_end *sender)
{
	receiver->error = PLUGIN.listen(receiver->context, (int)receiver->host, sender->handle,
					&receiver->listener);
}

static enum nccl_result shake_hands(struct plain_end *end)
{
	void *offload = NULL;
	enum nccl_result error = end->sends ? PLUGIN.connect(end->context, (int)end->host,
							     end->handle, &end->conn, &offload)
					    : PLUGIN.accept(end->listener, &end->conn, &offload);

	end->calls++;
	if (error || !end->conn)
		return error;
	return PLUGIN.register_memory(
		end->conn, gpu_address(end->first),
		(size_t)(end->last->bytes - end->first->bytes) + end->last->capacity,
		end->first->on_gpu ? NCCL_MEMORY_CUDA : NCCL_MEMORY_HOST, &end->memory);
}

static bool post_next(struct plain_end *end)
{
	unsigned place = end->posted % end->buffer_count;
	struct buffer *buffer = end->buffers[place];
	void *data = gpu_address(buffer), **request = &end->requests[place];
	size_t size = buffer->size;
	int tag = 0;

	buffer_lend(buffer);
	*request = NULL;
	end->error = end->sends
			     ? PLUGIN.isend(end->conn, data, size, tag, end->memory, NULL, request)
			     : PLUGIN.irecv(end->conn, 1, &data, &buffer->capacity, &tag,
					    &end->memory, NULL, request);
	end->calls++;
	end->posted += !end->error && *request;
	return !end->error && *request;
}

static bool finish_oldest(struct plain_end *end)
{
	unsigned place = end->done % end->buffer_count;
	struct buffer *buffer = end->buffers[place];
	int done = 0, size = -1;

	end->error = PLUGIN.test(end->requests[place], &done, &size);
	end->calls++;
	if (end->error || !done)
		return false;
	require(end->deceived ? (size_t)size <= buffer->capacity : (size_t)size == buffer->size,
		INVARIANT_DELIVERY, "test says that message %u has %d bytes", buffer->message,
		size);
	if (!end->sends && end->deceived)
		buffer_verify_bounds(buffer, (size_t)size);
	else if (!end->sends)
		buffer_verify(buffer);
	buffer_take_back(buffer, BUFFER_COMPLETED);
	/* So that its next message is not the same. */
	buffer->message += PLAIN_BUFFERS_MAX * UINT16_MAX;
	end->done++;
	return true;
}

bool plain_step(struct plain_end *end)
{
	if (!end->error && !end->conn)
		end->error = shake_hands(end);
	if (end->error || !end->conn)
		return !end->error;
	while (end->posted < MIN(end->limit, end->done + end->buffer_count) && post_next(end))
		continue;
	while (!end->error && end->done < end->posted && finish_oldest(end))
		continue;
	return !end->error && end->done < end->limit;
}

void plain_close(struct plain_end *end)
{
	require(!PLUGIN.deregister_memory(end->conn, end->memory) &&
			!(end->sends ? PLUGIN.close_send : PLUGIN.close_recv)(end->conn) &&
			!PLUGIN.close_listen(end->listener),
		INVARIANT_ERROR, "a close failed");
	for (unsigned i = 0; i < end->buffer_count; i++)
		buffer_take_back(end->buffers[i], BUFFER_DEREGISTERED);
	end->conn = end->listener = end->memory = NULL;
	/* So that it makes no further call. */
	end->error = NCCL_INVALID_USAGE;
}
