#include "tests/nccl/cuda/kernel.h"

#include <pthread.h>

#include "tests/nccl/cuda/port.h"
#include "tests/nccl/cuda/standin.h"

/* The progress thread counts on this many messages for each chunk of a ring, and steps for each. */
enum { RING_MESSAGES_PER_CHUNK = 2, RING_STEPS_PER_MESSAGE = 2 };

/* A thread that runs one channel, or one of a channel's transfers. */
struct worker {
	pthread_t thread;
	const struct launch *launch;
	const struct gpu_channel *channel;
	const void *work;
};

static void start(struct worker *worker, void *(*run)(void *))
{
	if (pthread_create(&worker->thread, NULL, run, worker))
		give_up("cannot start a thread");
}

static void join(const struct worker *workers, unsigned count)
{
	for (unsigned i = 0; i < count; i++)
		pthread_join(workers[i].thread, NULL);
}

static uint64_t joined(const uint32_t halves[2])
{
	return (uint64_t)halves[0] << 32 | halves[1];
}

static size_t divide_up(size_t amount, size_t by)
{
	return (amount + by - 1) / by;
}

static void *run_transfer(void *argument)
{
	const struct worker *worker = argument;
	const struct transfer *transfer = worker->work;
	struct gpu_peer *peer = &worker->channel->peers[transfer->peer];
	bool sending = transfer->kind == TRANSFER_SEND;
	struct port port = {worker->launch->comm, &(sending ? peer->out : peer->in)[FOR_TRANSFERS],
			    transfer->protocol, 1};
	size_t most = transfer->bytes_per_step / (port.protocol == PROTOCOL_LL ? 2 : 1);
	size_t left = joined(transfer->bytes);
	char *data = (char *)joined(transfer->address); /* NOLINT(performance-no-int-to-ptr) */

	if (transfer->peer == port.comm->rank)
		give_up("a rank cannot send to itself");
	do { /* zero bytes take a step too */
		size_t size = smaller(left, most);

		if (sending)
			port_put(&port, data, size);
		else
			port_get(&port, data, size);
		data += size;
		left -= size;
	} while (left && !*port.comm->aborted);
	return NULL;
}

static void run_transfers(const struct worker *channel, const struct transfer *transfers)
{
	struct worker workers[BATCH_TRANSFERS];
	unsigned count = 0;

	for (unsigned i = 0; i < BATCH_TRANSFERS; i++) {
		if (transfers[i].kind == TRANSFER_NONE)
			continue;
		workers[count] = *channel;
		workers[count].work = &transfers[i];
		start(&workers[count++], run_transfer);
	}
	join(workers, count);
}

/* Sums one piece for each rank. A piece goes round once to be added up, and again to be copied. */
static void sum_round_ring(const struct worker *worker, const struct collective *sum, size_t first,
			   size_t piece)
{
	const struct gpu_channel *channel = worker->channel;
	struct port in = {worker->launch->comm,
			  &channel->peers[channel->previous_rank].in[FOR_COLLECTIVES],
			  PROTOCOL_SIMPLE, RING_STEPS_PER_MESSAGE};
	struct port out = in;
	int ranks = in.comm->size;
	int last_hop = 2 * (ranks - 1);

	out.fifo = &channel->peers[channel->next_rank].out[FOR_COLLECTIVES];
	for (int hop = 0; hop <= last_hop && !*in.comm->aborted; hop++) {
		int which = (channel->place_in_ring + 2 * ranks - hop) % ranks;
		size_t at = smaller(first + (size_t)which * piece, sum->count);
		size_t count = smaller(piece, sum->count - at);
		uint32_t *values = sum->output + at;

		if (hop > 0)
			port_get(&in, values, count * sizeof(*values));
		for (size_t i = 0; i < count && hop < ranks; i++)
			values[i] = (hop ? values[i] : 0) + sum->input[at + i];
		if (hop < last_hop)
			port_put(&out, values, count * sizeof(*values));
	}
}

static void run_sum(const struct worker *worker, const struct collective *sum)
{
	const struct gpu_comm *comm = worker->launch->comm;
	size_t ranks = (size_t)comm->size;
	size_t step = (size_t)comm->buffer_bytes[PROTOCOL_SIMPLE] / FIFO_STEPS / sizeof(uint32_t);
	size_t chunk = step * RING_STEPS_PER_MESSAGE * RING_MESSAGES_PER_CHUNK;
	size_t rounds =
		divide_up(sum->count, sum->shares * ranks * chunk) * RING_MESSAGES_PER_CHUNK;

	if (sum->input == sum->output)
		give_up("an all-reduce cannot be in place");
	for (size_t round = 0; round < rounds; round++) {
		size_t piece = divide_up(sum->count, rounds * sum->shares * ranks);

		sum_round_ring(worker, sum, (round * sum->shares + sum->share) * ranks * piece,
			       piece);
	}
}

static void run_batch(const struct worker *worker, const struct batch *batch)
{
	if (batch->function == FUNCTION_TRANSFERS)
		run_transfers(worker, batch->transfers);
	else if (batch->function == FUNCTION_SIMPLE_RING_SUM_OF_UINT32)
		for (unsigned i = 0; i < BATCH_COLLECTIVES && batch->collectives[i].used; i++)
			run_sum(worker, &batch->collectives[i]);
	else
		give_up("of the collectives, only a sum of uint32 with NCCL_ALGO=Ring and "
			"NCCL_PROTO=Simple is played, and this is function %u",
			batch->function);
}

static void *run_channel(void *argument)
{
	const struct worker *worker = argument;
	struct batch batch =
		*(const struct batch *)worker->work; /* the receipt frees the original */

	for (;;) {
		if (batch.last && batch.wants_receipt)
			*worker->channel->batches_read = batch.receipt;
		run_batch(worker, &batch);
		if (batch.last || *worker->launch->comm->aborted)
			return NULL;
		batch = worker->launch->batches[batch.next];
	}
}

void kernel_run(const struct launch *launch)
{
	struct worker workers[CHANNELS_MAX];
	unsigned count = 0;

	for (unsigned i = 0; i < CHANNELS_MAX; i++) {
		if (!(launch->channels >> i & 1))
			continue;
		workers[count] = (struct worker){.launch = launch,
						 .channel = &launch->comm->channels[i],
						 .work = &launch->batches[count]};
		start(&workers[count++], run_channel);
	}
	join(workers, count);
}
