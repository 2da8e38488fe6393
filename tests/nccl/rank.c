/*
 * An application of NCCL that takes commands: a JSON object on each line of its input, and one in
 * reply. It knows nothing of the plugin, and builds against the real CUDA runtime and the stand-in.
 *
 * Unless a command asks for it, a communicator does not block, so that it can be aborted while it
 * connects.
 */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/nccl/comm.h"
#include "tests/support/pattern.h"

enum { COMMS_MAX = 8, POLL_US = 1000 };

static struct comm comms[COMMS_MAX];

static size_t number(const json_t *object, const char *key)
{
	if (!json_is_integer(json_object_get(object, key)))
		errx(EXIT_FAILURE, "the command lacks the number \"%s\"", key);
	return (size_t)json_integer_value(json_object_get(object, key));
}

static bool flag(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static struct comm *comm_at(size_t index)
{
	if (index >= COMMS_MAX)
		errx(EXIT_FAILURE, "more than %d communicators", COMMS_MAX);
	return &comms[index];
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
	config.blocking = flag(command, "blocking");
	config.splitShare = flag(command, "share");
	comm->registers = flag(command, "register");
	comm->rank = (unsigned)number(command, "rank");
	comm->size = (unsigned)number(command, "size");
	cuda(cudaStreamCreateWithFlags(&comm->stream, cudaStreamNonBlocking));
	nccl(ncclCommInitRankConfig(&comm->nccl, (int)comm->size, id, (int)comm->rank, &config));
	return json_object();
}

/* A communicator that does not block sets the child's handle from another thread. */
static json_t *adopt(const struct comm *parent, struct comm *child)
{
	ncclResult_t result;
	int rank, size;

	do {
		usleep(POLL_US);
		nccl(ncclCommGetAsyncError(parent->nccl, &result));
		if (result == ncclSuccess)
			nccl(ncclCommGetAsyncError(child->nccl, &result));
	} while (result == ncclInProgress);
	nccl(result);
	nccl(ncclCommUserRank(child->nccl, &rank));
	nccl(ncclCommCount(child->nccl, &size));
	child->rank = (unsigned)rank;
	child->size = (unsigned)size;
	child->registers = parent->registers;
	cuda(cudaStreamCreateWithFlags(&child->stream, cudaStreamNonBlocking));
	return json_pack("{si si}", "rank", rank, "size", size);
}

static json_t *do_split(struct comm *comm, const json_t *command)
{
	struct comm *child = comm_at(number(command, "child"));

	nccl(ncclCommSplit(comm->nccl, (int)number(command, "color"), (int)comm->rank, &child->nccl,
			   NULL));
	return adopt(comm, child);
}

#ifdef NCCL_SHRINK_ABORT
static json_t *do_shrink(struct comm *comm, const json_t *command)
{
	struct comm *child = comm_at(number(command, "child"));
	int left_out = (int)number(command, "without");

	nccl(ncclCommShrink(comm->nccl, &left_out, 1, &child->nccl, NULL,
			    flag(command, "abort") ? NCCL_SHRINK_ABORT : NCCL_SHRINK_DEFAULT));
	return adopt(comm, child);
}
#endif

static void add_transfer_buffer(struct comm *comm, const json_t *transfer)
{
	size_t size = number(transfer, "size"), message = number(transfer, "message");

	if (flag(transfer, "send"))
		add_input(comm, size, message);
	else
		pattern_fill(add_buffer(comm, size)->expected, size, message);
}

/* Posts a group of transfers. Each has a peer, a size, a message number and a direction. */
static json_t *do_transfer(struct comm *comm, const json_t *command)
{
	const json_t *transfers = json_object_get(command, "transfers"), *transfer;
	const struct buffer *buffers = &comm->buffers[comm->buffer_count];
	size_t i;

	json_array_foreach (transfers, i, transfer)
		add_transfer_buffer(comm, transfer);
	nccl(ncclGroupStart());
	json_array_foreach (transfers, i, transfer) {
		int peer = (int)number(transfer, "peer");

		if (flag(transfer, "send"))
			nccl(ncclSend(buffers[i].device, buffers[i].size, ncclUint8, peer,
				      comm->nccl, comm->stream));
		else
			nccl(ncclRecv(buffers[i].device, buffers[i].size, ncclUint8, peer,
				      comm->nccl, comm->stream));
	}
	nccl(ncclGroupEnd());
	return json_object();
}

/*
 * Rank r contributes message + r to a collective. This is `count` words
 * of the sum, from `first`.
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

static void sleep_for_ms(void *ms)
{
	usleep((useconds_t)(uintptr_t)ms * 1000);
}

/* With `gpu_ms`, the stream is busy for so long first, as it is with a kernel of the program's. */
static void keep_gpu_busy(const struct comm *comm, const json_t *command)
{
	uintptr_t ms = (uintptr_t)json_integer_value(json_object_get(command, "gpu_ms"));

	if (ms) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		cuda(cudaLaunchHostFunc(comm->stream, sleep_for_ms, (void *)ms));
}

static json_t *do_all_reduce(struct comm *comm, const json_t *command)
{
	size_t size = number(command, "size"), count = size / sizeof(uint32_t);
	size_t message = number(command, "message");
	void *input = add_input(comm, size, message + comm->rank);
	struct buffer *output = add_buffer(comm, size);

	expect_sum(comm, output->expected, 0, count, message);
	keep_gpu_busy(comm, command);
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
	keep_gpu_busy(comm, command);
	nccl(ncclAllGather(input, output->device, size, ncclUint8, comm->nccl, comm->stream));
	return json_object();
}

/*
 * In NCCL 2.22 a call that did not block leaves its thread to be joined by the next call on the
 * same communicator. A call on another one would crash before that.
 */
static void join_last_call(const struct comm *comm)
{
	int size;

	nccl(ncclCommCount(comm->nccl, &size));
}

/* `result` is ncclInProgress until the last command has connected and launched its kernel. */
static json_t *do_status(struct comm *comm, const json_t *command)
{
	ncclResult_t result;
	cudaError_t stream = cudaErrorNotReady;

	(void)command;
	nccl(ncclCommGetAsyncError(comm->nccl, &result));
	if (result == ncclSuccess) {
		join_last_call(comm);
		stream = cudaStreamQuery(comm->stream);
	}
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
		size_t first, count = count_wrong_bytes(comm, &comm->buffers[i], &first);

		if (count)
			json_array_append_new(
				wrong, json_sprintf("buffer %u: %zu of %zu bytes, from offset %zu",
						    i, count, comm->buffers[i].size, first));
	}
	free_buffers(comm);
	return json_pack("{so}", "wrong", wrong);
}

static json_t *do_end(struct comm *comm, const json_t *command)
{
	nccl(flag(command, "abort") ? ncclCommAbort(comm->nccl) : ncclCommDestroy(comm->nccl));
	comm->nccl = NULL;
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
	{"split", do_split},
#ifdef NCCL_SHRINK_ABORT
	{"shrink", do_shrink},
#endif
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

	for (size_t i = 0; name && i < sizeof(commands) / sizeof(*commands); i++)
		if (!strcmp(name, commands[i].name))
			return commands[i].run(comm_at(comm), command);
	errx(EXIT_FAILURE, "no such command: %s", json_dumps(command, 0));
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
