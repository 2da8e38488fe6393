/* ncclSend and ncclRecv. The transfers of a batch run at the same time, each in a thread. */
#include "tests/nccl/kernels/port.h"

enum { PART_ALIGNMENT = 4096, REGISTERED_CHUNK_BYTES = 1 << 30 };

/* One channel's part of a send or a receive. */
struct part {
	const struct block *block;
	const struct transfer_work *work;
	enum direction direction;
	unsigned index;
};

/* The code has five bits of exponent, and three of mantissa after an implied one. */
static size_t decode_chunk_bytes(uint8_t code)
{
	unsigned exponent = code >> 3, mantissa = code & 7;

	return exponent ? (size_t)(8 | mantissa) << (exponent - 1) : mantissa;
}

static unsigned part_on_channel(const struct block *block, const struct transfer_work *work)
{
	unsigned distance = (block->channel_id - work->first_channel) % work->channel_count;
	unsigned reversed = 0;

	if (!block->release->parts_bit_reversed)
		return distance;
	for (unsigned bit = 1; bit < work->channel_count; bit *= 2)
		reversed = 2 * reversed + !!(distance & bit);
	return reversed;
}

static struct port open_port(const struct part *part)
{
	const struct transfer_work *work = part->work;
	struct port_mode mode = {
		.purpose = FOR_TRANSFERS,
		.protocol = work->uses_ll >> part->direction & 1 ? PROTOCOL_LL : PROTOCOL_SIMPLE,
		.steps_per_slice = 1,
		.slices_per_chunk = 1,
		.registered = work->registered >> part->direction & 1,
	};

	if (work->peer[part->direction] == part->block->comm->rank)
		give_up("a rank's send to itself is not played");
	return port_open(part->block, work->peer[part->direction], part->direction, mode);
}

static void *run_part(void *argument)
{
	const struct part *part = argument;
	const struct transfer_work *work = part->work;
	enum direction direction = part->direction;
	struct port port = open_port(part);
	size_t total = work->bytes[direction];
	size_t share = round_up(divide_up(total, work->parts[direction]), PART_ALIGNMENT);
	size_t at = smaller(part->index * share, total), end = smaller(at + share, total);
	size_t chunk = port.mode.registered ? REGISTERED_CHUNK_BYTES
					    : decode_chunk_bytes(work->chunk_code[direction]);
	char *data = gpu_reach(work->address[direction], total);

	do { /* zero bytes take a step too */
		size_t size = smaller(end - at, chunk);

		if (direction == SEND)
			port_send(&port, data + at, size);
		else
			port_receive(&port, data + at, size);
		at += size;
	} while (at < end && !is_aborted(part->block));
	port_close(&port);
	return NULL;
}

void run_transfers(const struct block *block, const union work *items, unsigned count)
{
	struct part parts[BATCH_ITEMS_MAX * DIRECTION_COUNT];
	pthread_t threads[BATCH_ITEMS_MAX * DIRECTION_COUNT];
	unsigned started = 0;

	for (unsigned i = 0; i < count; i++) {
		const struct transfer_work *work = &items[i].transfer;
		unsigned index = part_on_channel(block, work);

		for (enum direction direction = SEND; direction <= RECEIVE; direction++) {
			if (index >= work->parts[direction])
				continue;
			parts[started] = (struct part){block, work, direction, index};
			threads[started] = start_thread(run_part, &parts[started]);
			started++;
		}
	}
	join_threads(threads, started);
}
