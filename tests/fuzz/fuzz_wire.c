/*
 * Speaks for the peer of a live worker that has work posted. Whatever it says, the worker must
 * keep within its buffers and its caller's, use libfabric rightly, and free all that it took.
 */
#include "plugin/runtime/snapshot.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scene.h"
#include "tests/sim/caller/host.h"
#include "tests/sim/network.h"

enum { FRAMES_MAX = 256, PAUSES_MS_MOST = 400, MUTATIONS_MOST = 4 };

static void deliver_control(const struct frame *frame)
{
	const struct worker *worker = scene_worker(VICTIM);
	const struct peer *peer = list_first(&worker->peers, struct peer, link);
	static struct {
		struct header header;
		struct control control;
		uint8_t rest[MESSAGE_BYTES_MAX];
	} packet;
	size_t size = MIN(frame->size, sizeof(packet.rest));
	size_t padded = roundup(MAX(size, 1), CONTROL_ALIGNMENT);
	uint8_t *control = (uint8_t *)&packet + sizeof(packet.header);

	packet.header = wire_header(MESSAGE_PACKET, peer->id, worker->self.worker);
	packet.header.rail = (uint8_t)frame->rail;
	packet.header.sequence = peer->channel.expected;
	packet.header.ack = peer->channel.next;
	memcpy(memset(control, 0, padded), frame->bytes, size);
	packet.control.size = (uint16_t)size;
	scene_deliver(false, frame->rail, &packet, sizeof(packet.header) + padded);
}

static void play(const struct frame *frame, unsigned *paused_ms)
{
	unsigned number = frame->size ? frame->bytes[0] : 0;

	if (frame->kind == FRAME_CONTROL) {
		deliver_control(frame);
	} else if (frame->kind == FRAME_CLOSE) {
		plain_close(&scene_ends[VICTIM][number % SCENE_ENDS]);
	} else if (frame->kind != FRAME_PAUSE) {
		scene_deliver(frame->kind == FRAME_STRIPE, frame->rail, frame->bytes,
			      MIN(frame->size, MESSAGE_BYTES_MAX));
	} else if ((*paused_ms += number) <= PAUSES_MS_MOST) {
		world_pass(number * NS_PER_MS);
	} else {
		/* Ticks are what a run costs, so from here on the process is as if suspended. */
		world.now += number * number * NS_PER_MS;
	}
	world_pass(50 * NS_PER_US);
	scene_step(VICTIM);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor input = cursor_over(data, size);
	struct frame frame;
	unsigned paused_ms = 0;

	scene_begin(cursor_get_byte(&input));
	for (unsigned rail = 0; rail < network.rails[VICTIM]; rail++)
		scene_cut(rail, true);
	hosts[PEER].ranks[0].context = scene_ends[PEER][0].context;
	hosts[PEER].paused_until = NEVER;
	for (unsigned i = 0; i < FRAMES_MAX && cursor_get_frame(&input, &frame); i++)
		play(&frame, &paused_ms);

	snapshot_begin();
	lock_take(&scene_worker(VICTIM)->lock);
	snapshot_add(scene_worker(VICTIM), &(uint32_t){0});
	lock_release(&scene_worker(VICTIM)->lock);
	snapshot_publish();
	hosts[PEER].finalized = true;
	scene_end();
	return 0;
}

static unsigned sort_of(const struct frame *frame)
{
	size_t at = frame->kind == FRAME_CONTROL ? offsetof(struct control, type)
						 : offsetof(struct header, kind);
	bool typed = frame->kind <= FRAME_CONTROL && at < frame->size;

	return frame->kind << 8 | (typed ? frame->bytes[at] : 0);
}

/* Each sort is as likely as any other, or a rare message would drown among the probes. */
static struct frame *pick_frame(struct frame *frames, size_t count, uint64_t seed)
{
	struct frame *best = frames;
	uint64_t highest = 0;

	for (size_t i = 0; i < count; i++) {
		uint64_t lot = scramble(seed << 16 | sort_of(&frames[i])) << 32 |
			       (uint32_t)scramble(seed + i);

		best = lot > highest ? &frames[i] : best;
		highest = MAX(highest, lot);
	}
	return best;
}

static size_t mutate_frame(struct frame *frames, size_t count, unsigned seed)
{
	static uint8_t bytes[MESSAGE_BYTES_MAX];
	struct frame *frame = pick_frame(frames, count, seed);
	struct frame *other = pick_frame(frames, count, ~seed), moved = *other;
	size_t size = MIN(frame->size, sizeof(bytes));

	switch (seed % 16) {
	case 0:
		memmove(frame, frame + 1, (size_t)(frames + --count - frame) * sizeof(*frame));
		break;
	case 1:
		*other = *frame;
		*frame = moved;
		break;
	case 2:
	case 3:
		memmove(frame + 1, frame, (size_t)(frames + count++ - frame) * sizeof(*frame));
		*frame = moved;
		break;
	case 4:
		frame->kind = (enum frame_kind)(seed / 16 % FRAME_KIND_COUNT);
		frame->rail = seed >> 16 & 1;
		break;
	case 5:
		return (size_t)(frame - frames) + 1;
	default:
		memcpy(bytes, frame->bytes, size);
		/* Most fields have their places, so the size mostly stays. */
		size = LLVMFuzzerMutate(bytes, size, seed % 4 ? MAX(size, 1) : sizeof(bytes));
		frame->size =
			(uint16_t)(seed % 4 ? MAX(size, MIN(frame->size, sizeof(bytes))) : size);
		frame->bytes = bytes;
	}
	return count;
}

/* One frame at a time, so that the others keep their meaning. */
static size_t mutate_once(uint8_t *data, size_t size, size_t room, unsigned seed)
{
	static struct frame frames[FRAMES_MAX + 1];
	uint8_t *copy = memcpy(malloc(size + 1), data, size);
	struct cursor input = cursor_over(copy, size), output = cursor_over(data, room);
	size_t count = 0, whole = 1;

	cursor_put_byte(&output, cursor_get_byte(&input));
	while (count < FRAMES_MAX && cursor_get_frame(&input, &frames[count]))
		count++;
	if (!count)
		frames[count++] = (struct frame){.bytes = copy};
	count = mutate_frame(frames, count, seed);
	for (size_t i = 0; i < count; i++) {
		cursor_put_frame(&output, &frames[i]);
		whole = output.overrun ? whole : room - output.left;
	}
	free(copy);
	return whole;
}

/* A run takes milliseconds, so each is given several things to try. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
	for (unsigned i = 0; i <= seed % MUTATIONS_MOST; i++)
		size = mutate_once(data, size, room, (unsigned)scramble((uint64_t)seed + i));
	return size;
}
