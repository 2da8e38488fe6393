/*
 * An application of NCCL that takes commands: a JSON object on each line of its input, and one in
 * reply. It knows nothing of the plugin, and builds against the real CUDA runtime and the stand-in.
 *
 * Communicators do not block, so that one can be aborted while it connects.
 */
#include <cuda_runtime.h>
#include <err.h>
#include <jansson.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/support/pattern.h"

enum { COMMS_MAX = 8, BUFFERS_MAX = 256, GUARD_BYTES = 64 };

/* Device memory, and what it must hold once the stream is idle. Poison follows both. */
struct buffer {
	void *device;
	void *expected;
	size_t size;
};

struct comm {
	ncclComm_t nccl;
	cudaStream_t stream;
	unsigned rank;
	unsigned size;
	struct buffer buffers[BUFFERS_MAX];
	unsigned buffer_count;
};

static struct comm comms[COMMS_MAX];

static void cuda(cudaError_t error)
{
	if (error)
		errx(EXIT_FAILURE, "CUDA: %s", cudaGetErrorString(error));
}

static void nccl(ncclResult_t result)
{
	if (result != ncclSuccess && result != ncclInProgress)
		errx(EXIT_FAILURE, "NCCL: %s", ncclGetErrorString(result));
}

static size_t number(const json_t *object, const char *key)
{
	if (!json_is_integer(json_object_get(object, key)))
		errx(EXIT_FAILURE, "the command lacks the number \"%s\"", key);
	return (size_t)json_integer_value(json_object_get(object, key));
}

static void *poisoned(size_t size)
{
	void *memory = malloc(size + GUARD_BYTES);

	if (!memory)
		err(EXIT_FAILURE, "%zu bytes", size);
	poison_fill(memory, size + GUARD_BYTES);
	return memory;
}

static void copy(const struct comm *comm, void *to, const void *from, size_t size)
{
	cuda(cudaMemcpyAsync(to, from, size + GUARD_BYTES, cudaMemcpyDefault, comm->stream));
	cuda(cudaStreamSynchronize(comm->stream));
}

/* Returns a buffer that is all poison, on the device too. */
static struct buffer *add_buffer(struct comm *comm, size_t size)
{
	if (comm->buffer_count == BUFFERS_MAX)
		errx(EXIT_FAILURE, "more than %d buffers", BUFFERS_MAX);

	struct buffer *buffer = &comm->buffers[comm->buffer_count++];

	*buffer = (struct buffer){.expected = poisoned(size), .size = size};
	cuda(cudaMalloc(&buffer->device, size + GUARD_BYTES));
	copy(comm, buffer->device, buffer->expected, size);
	return buffer;
}

static void *add_input(struct comm *comm, size_t size, uint64_t message)
{
	struct buffer *buffer = add_buffer(comm, size);

	pattern_fill(buffer->expected, size, message);
	copy(comm, buffer->device, buffer->expected, size);
	return buffer->device;
}

static void free_buffers(struct comm *comm)
{
	while (comm->buffer_count) {
		struct buffer *buffer = &comm->buffers[--comm->buffer_count];

		cuda(cudaFree(buffer->device));
		free(buffer->expected);
	}
}

static json_t *do_gpus(struct comm *comm, const json_t *command)
{
	int count = 0;
	cudaError_t error = cudaGetDeviceCount(&count);

	(void)comm, (void)command;
	return json_pack("{si ss}", "count", error ? 0 : count, "why", cudaGetErrorString(error));
}

static json_t *do_new_id(struct comm *comm, const json_t *command)
{
	json_t *bytes = json_array();
	ncclUniqueId id;

	(void)comm, (void)command;
	nccl(ncclGetUniqueId(&id));
	for (size_t i = 0; i < sizeof(id.internal); i++)
		json_array_append_new(bytes, json_integer(id.internal[i]));
	return json_pack("{so}", "id", bytes);
}

static json_t *do_init(struct comm *comm, const json_t *command)
{
	const json_t *bytes = json_object_get(command, "id");
	ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
	ncclUniqueId id;

	for (size_t i = 0; i < sizeof(id.internal); i++)
		id.internal[i] = (char)json_integer_value(json_array_get(bytes, i));
	config.blocking = 0;
	comm->rank = (unsigned)number(command, "rank");
	comm->size = (unsigned)number(command, "size");
	cuda(cudaStreamCreateWithFlags(&comm->stream, cudaStreamNonBlocking));
	nccl(ncclCommInitRankConfig(&comm->nccl, (int)comm->size, id, (int)comm->rank, &config));
	return json_object();
}

/* Posts, as one group, transfers that each have a peer, a size, a message number and a direction.
 */
static json_t *do_transfer(struct comm *comm, const json_t *command)
{
	const json_t *transfers = json_object_get(command, "transfers");

	nccl(ncclGroupStart());
	for (size_t i = 0; i < json_array_size(transfers); i++) {
		const json_t *transfer = json_array_get(transfers, i);
		size_t size = number(transfer, "size");
		size_t message = number(transfer, "message");
		int peer = (int)number(transfer, "peer");

		if (json_is_true(json_object_get(transfer, "send"))) {
			void *input = add_input(comm, size, message);

			nccl(ncclSend(input, size, ncclUint8, peer, comm->nccl, comm->stream));
		} else {
			struct buffer *output = add_buffer(comm, size);

			pattern_fill(output->expected, size, message);
			nccl(ncclRecv(output->device, size, ncclUint8, peer, comm->nccl,
				      comm->stream));
		}
	}
	nccl(ncclGroupEnd());
	return json_object();
}

/* Rank r contributes message + r to a collective. This is `count` words of the sum, from `first`.
 */
static void expect_sum(const struct comm *comm, uint32_t *sum, size_t first, size_t count,
		       uint64_t message)
{
	size_t size = (first + count) * sizeof(*sum);
	uint32_t *term = poisoned(size);

	memset(sum, 0, count * sizeof(*sum));
	for (unsigned rank = 0; rank < comm->size; rank++) {
		pattern_fill(term, size, message + rank);
		for (size_t i = 0; i < count; i++)
			sum[i] += term[first + i];
	}
	free(term);
}

static json_t *do_all_reduce(struct comm *comm, const json_t *command)
{
	size_t size = number(command, "size"), count = size / sizeof(uint32_t);
	size_t message = number(command, "message");
	void *input = add_input(comm, size, message + comm->rank);
	struct buffer *output = add_buffer(comm, size);

	expect_sum(comm, output->expected, 0, count, message);
	nccl(ncclAllReduce(input, output->device, count, ncclUint32, ncclSum, comm->nccl,
			   comm->stream));
	return json_object();
}

/* `size` is what each rank gets. */
static json_t *do_reduce_scatter(struct comm *comm, const json_t *command)
{
	size_t size = number(command, "size"), count = size / sizeof(uint32_t);
	size_t message = number(command, "message");
	void *input = add_input(comm, size * comm->size, message + comm->rank);
	struct buffer *output = add_buffer(comm, size);

	expect_sum(comm, output->expected, count * comm->rank, count, message);
	nccl(ncclReduceScatter(input, output->device, count, ncclUint32, ncclSum, comm->nccl,
			       comm->stream));
	return json_object();
}

/* `size` is what each rank gives. */
static json_t *do_all_gather(struct comm *comm, const json_t *command)
{
	size_t size = number(command, "size"), message = number(command, "message");
	void *input = add_input(comm, size, message + comm->rank);
	struct buffer *output = add_buffer(comm, size * comm->size);

	for (unsigned rank = 0; rank < comm->size; rank++)
		pattern_fill((char *)output->expected + rank * size, size, message + rank);
	nccl(ncclAllGather(input, output->device, size, ncclUint8, comm->nccl, comm->stream));
	return json_object();
}

/* `result` is ncclInProgress until the last command has connected and launched its kernel. */
static json_t *do_status(struct comm *comm, const json_t *command)
{
	ncclResult_t result;
	cudaError_t stream = cudaErrorNotReady;

	(void)command;
	nccl(ncclCommGetAsyncError(comm->nccl, &result));
	if (result == ncclSuccess)
		stream = cudaStreamQuery(comm->stream);
	if (stream != cudaErrorNotReady)
		cuda(stream);
	return json_pack("{si sb}", "result", result, "idle", stream == cudaSuccess);
}

/* Compares and frees every buffer, and lists those that are wrong. */
static json_t *do_verify(struct comm *comm, const json_t *command)
{
	json_t *wrong = json_array();

	(void)command;
	for (unsigned i = 0; i < comm->buffer_count; i++) {
		const struct buffer *buffer = &comm->buffers[i];
		void *found = poisoned(buffer->size);

		copy(comm, found, buffer->device, buffer->size);
		if (memcmp(found, buffer->expected, buffer->size + GUARD_BYTES) != 0)
			json_array_append_new(
				wrong, json_sprintf("buffer %u, of %zu bytes", i, buffer->size));
		free(found);
	}
	free_buffers(comm);
	return json_pack("{so}", "wrong", wrong);
}

static json_t *do_end(struct comm *comm, const json_t *command)
{
	bool abort = json_is_true(json_object_get(command, "abort"));

	nccl(abort ? ncclCommAbort(comm->nccl) : ncclCommDestroy(comm->nccl));
	cuda(cudaStreamSynchronize(comm->stream));
	cuda(cudaStreamDestroy(comm->stream));
	free_buffers(comm);
	return json_object();
}

static const struct {
	const char *name;
	json_t *(*run)(struct comm *comm, const json_t *command);
} commands[] = {
	{"gpus", do_gpus},
	{"new_id", do_new_id},
	{"init", do_init},
	{"transfer", do_transfer},
	{"all_reduce", do_all_reduce},
	{"reduce_scatter", do_reduce_scatter},
	{"all_gather", do_all_gather},
	{"status", do_status},
	{"verify", do_verify},
	{"end", do_end},
};

static json_t *run(const json_t *command)
{
	const char *name = json_string_value(json_object_get(command, "do"));
	size_t comm = (size_t)json_integer_value(json_object_get(command, "comm"));

	for (size_t i = 0; name && comm < COMMS_MAX && i < sizeof(commands) / sizeof(*commands);
	     i++)
		if (!strcmp(name, commands[i].name))
			return commands[i].run(&comms[comm], command);
	errx(EXIT_FAILURE, "no such command or communicator: %s", json_dumps(command, 0));
}

int main(void)
{
	/* NCCL logs to standard output. */
	FILE *replies = fdopen(dup(STDOUT_FILENO), "w");
	json_t *command;

	if (!replies || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
		err(EXIT_FAILURE, "standard output");
	setlinebuf(stdout);
	setlinebuf(replies);
	while ((command = json_loadf(stdin, JSON_DISABLE_EOF_CHECK, NULL))) {
		json_t *reply = run(command);

		json_dumpf(reply, replies, 0);
		fputc('\n', replies);
		json_decref(reply);
		json_decref(command);
	}
	return EXIT_SUCCESS;
}
