/* fuzz-seeds DIR: fills DIR/TARGET/ with valid inputs, which the plugin's own code writes. */
#include <err.h>
#include <limits.h>
#include <stdio.h>

#include "plugin/connect/handle.h"
#include "plugin/core/conn.h"
#include "plugin/protocol/channel.h"
#include "plugin/telemetry/state.h"
#include "plugin/util/settings.h"
#include "tests/fuzz/excerpt.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/scene.h"
#include "tests/sim/network.h"

static const char *directory;

static void save(const char *target, const void *bytes, size_t size)
{
	static unsigned count;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s/seed-%u", directory, target, count++);

	FILE *file = fopen(path, "w");

	if (!file || fwrite(bytes, size, 1, file) != 1 || fclose(file))
		err(1, "%s", path);
}

/* The wire: what the peer sends in the rest of the scene, whole and in its control messages. */

static struct recording {
	uint8_t bytes[32 * KIB];
	struct cursor cursor;
} whole, split;
static int64_t recorded_at;
static uint32_t types_seen;

static void record(struct recording *recording, enum frame_kind kind, unsigned rail,
		   const void *bytes, size_t size)
{
	cursor_put_frame(&recording->cursor, &(struct frame){kind, rail, (uint16_t)size, bytes});
}

static void record_both(enum frame_kind kind, unsigned rail, const void *bytes, size_t size)
{
	record(&whole, kind, rail, bytes, size);
	record(&split, kind, rail, bytes, size);
}

static void record_arrival(bool stripe, unsigned rail, const void *bytes, size_t size)
{
	const struct header *header = bytes;
	uint8_t pause = (uint8_t)MIN((world.now - recorded_at) / NS_PER_MS, UINT8_MAX);

	recorded_at += pause * NS_PER_MS;
	if (pause)
		record_both(FRAME_PAUSE, 0, &pause, 1);
	if (stripe || header->kind != MESSAGE_PACKET) {
		/* Without a full-size probe's padding. */
		record_both(stripe ? FRAME_STRIPE : FRAME_MESSAGE, rail, bytes, MIN(size, 256));
		return;
	}
	record(&whole, FRAME_MESSAGE, rail, bytes, size);
	for (size_t at = sizeof(*header); at < size;) {
		const struct control *one = (const void *)((const char *)bytes + at);

		record(&split, FRAME_CONTROL, rail, one, one->size);
		types_seen |= 1U << one->type;
		at += roundup((size_t)one->size, CONTROL_ALIGNMENT);
	}
}

static void play_for(int64_t duration)
{
	for (int64_t end = world.now + duration; world.now < end; world_pass(NS_PER_MS / 4)) {
		scene_step(VICTIM);
		scene_step(PEER);
	}
}

static void save_recordings(void)
{
	save("wire", whole.bytes, sizeof(whole.bytes) - whole.cursor.left);
	save("wire", split.bytes, sizeof(split.bytes) - split.cursor.left);
}

static void begin_recording(struct recording *recording, unsigned variant)
{
	recording->cursor = cursor_over(recording->bytes, sizeof(recording->bytes));
	cursor_put_byte(&recording->cursor, variant);
}

static struct nic_change *change_to_tell(struct peer *peer)
{
	struct control_nic_change *message =
		channel_add(peer, CONTROL_NIC_CHANGE, 0, sizeof(*message));

	message->control.detail = 1;
	return &message->change;
}

/* No scene gives cause for these, or not in time. */
static void tell_rare_messages(struct conn *receiver)
{
	lock_take(&receiver->worker->lock);
	channel_tell(receiver->peer, CONTROL_LINK_DOWN, 0, 1);
	channel_tell(receiver->peer, CONTROL_ADDRESS, 0, 1);
	channel_tell(receiver->peer, CONTROL_NIC_QUERY, 0, 1);
	*change_to_tell(receiver->peer) = (struct nic_change){
		.span = NS_PER_S, .link.state = NIC_DOWN, .known = 1, .counts = {1}};
	channel_tell(receiver->peer, CONTROL_PAUSE, receiver->peer_reference, true);
	channel_tell(receiver->peer, CONTROL_PAUSE, receiver->peer_reference, false);
	lock_release(&receiver->worker->lock);
}

/* With `failing`, a rail dies with stripes on their way in both directions. */
static void seed_wire(unsigned variant, bool failing)
{
	scene_begin(variant);
	begin_recording(&whole, variant);
	begin_recording(&split, variant);
	recorded_at = world.now;
	scene_on_arrival = record_arrival;
	play_for(NS_PER_MS / 2);
	scene_cut(1, failing);
	play_for(failing ? 500 * NS_PER_MS : 10 * NS_PER_MS);
	tell_rare_messages(scene_ends[PEER][END_SENDING].conn);
	plain_close(&scene_ends[PEER][END_SENDING]);
	lock_take(&scene_worker(PEER)->lock);
	worker_take_leave(scene_worker(PEER));
	lock_release(&scene_worker(PEER)->lock);
	play_for(NS_PER_MS);
	scene_on_arrival = NULL;
	save_recordings();
	scene_end();
}

static void seed_handles(unsigned variant)
{
	char input[NCCL_HANDLE_BYTES + 1] = {[NCCL_HANDLE_BYTES] = (char)variant};

	/* The victim has begun to connect, and so has turned its copy into a bookmark. */
	scene_begin(variant);
	memcpy(input, scene_ends[PEER][END_ACCEPTING].handle, NCCL_HANDLE_BYTES);
	save("handle", input, sizeof(input));
	memcpy(input, scene_ends[VICTIM][END_CONNECTING].handle, NCCL_HANDLE_BYTES);
	save("handle", input, sizeof(input));
	scene_end();
}

/* The state file: both hosts share one, so it is told twice, as two that wait for each other. */

/* Each rank waits in the all-reduce of its own number. */
static void describe_activity(struct state_activity *activity, uint64_t self)
{
	activity->seconds = PACE_SECONDS;
	activity->rail_count = activity->comm_count = activity->collectives_count = 1;
	activity->rails[0].rail %= EXCERPT_SLOTS;
	activity->collectives[0] = (struct comm_collectives){
		.id = 1,
		.rank = (int32_t)self - 1,
		.size = 2,
		.latest_count = 1,
		.entered = {self},
		.stalled = 60 * NS_PER_S,
		.latest = {{self - 1, .age = 60 * NS_PER_S, .progress = PROGRESS_RUNNING,
			    .numbered = 1}},
	};
}

static struct excerpt take_excerpt(uint64_t self, uint64_t peer, uint64_t flags)
{
	static struct state_file file;
	struct state_header *header = &file.header;
	size_t latest = state->header.survey_count % 2;
	struct state_survey *survey = &file.surveys[latest];
	struct excerpt excerpt = {.flags = flags};

	file = *state;
	header->self.process = self;
	header->self.rank = (int32_t)self;
	header->rail_count = header->rail_slot_count = EXCERPT_SLOTS;
	survey->wait_count = MIN(survey->wait_count, EXCERPT_WAITS);
	survey->path_count = MIN(survey->path_count, EXCERPT_PATHS);
	for (unsigned i = 0; i < EXCERPT_SLOTS; i++)
		file.rail_slots[i].rail = i;
	for (unsigned i = 0; i < EXCERPT_WAITS; i++)
		survey->waits[i].peer.process = peer;
	for (unsigned i = 0; i < EXCERPT_PATHS; i++) {
		survey->paths[i].peer.process = peer;
		survey->paths[i].rail %= EXCERPT_SLOTS;
	}
	for (unsigned i = 0; i < EXCERPT_EVENTS; i++) {
		file.events[i] =
			state->events[(header->event_count - EXCERPT_EVENTS + i) % STATE_EVENTS];
		file.events[i].number = file.events[i].number_again = i + 1;
		file.events[i].event.peer.process = peer;
	}
	header->event_count = EXCERPT_EVENTS;
	describe_activity(&file.activities[latest], self);
#define COPY_PART(member, place) memcpy(&excerpt.member, &file.place, sizeof(excerpt.member));
	EXCERPT_PARTS(COPY_PART, latest)
	return excerpt;
}

static void save_excerpts(void)
{
	static const uint64_t running = EXCERPT_LOCKED | EXCERPT_BEATING;
	const uint64_t second_flags[] = {running, EXCERPT_LOCKED, EXCERPT_FORGED_PACK};

	for (size_t i = 0; i < COUNT_OF(second_flags); i++) {
		struct excerpt both[] = {take_excerpt(1, 2, running),
					 take_excerpt(2, 1, second_flags[i])};

		save("state", both, sizeof(both));
	}
}

/* Stuck on a late peer, then with a rail down too, then cut off, and at last failed. */
static void seed_states(void)
{
	scene_begin(0);
	for (unsigned stage = 0; stage < 4; stage++) {
		if (stage == 1 || stage == 2)
			scene_cut(stage - 1, true);
		for (unsigned tenth = 0; tenth < (stage < 3 ? 120 : 400); tenth++) {
			scene_step(VICTIM);
			world_pass(NS_PER_S / 10);
		}
		save_excerpts();
	}
	scene_end();
}

static void seed_settings(unsigned variant)
{
	static const char *const examples[] = {
		"RAILSCOPE_RAILS=h0r0, h0r1;h1r0,h1r0\nRAILSCOPE_PROVIDER=verbs\n",
		"NCCL_SOCKET_IFNAME=^=h0r0,h1\nNCCL_IB_HCA=h0:1,h1r1\nNCCL_SOCKET_FAMILY=AF_INET\n",
		"RAILSCOPE_PEER_TIMEOUT=1.5 m\nRAILSCOPE_RAIL=x\nSLURM_JOB_ID=7\nRANK=3\n",
		"FI_PROVIDER=efa\nRAILSCOPE_MATCH_INTERFACE=strict\n",
	};
	struct line input = {0};

	for (size_t i = 0; i < COUNT_OF(examples); i++) {
		input.length = 0;
		line_add(&input, "%c%sNCCL_PROTO=^LL128\nFI_CXI_ENABLE_WRITEDATA=1", variant,
			 examples[i]);
		save("settings", input.s, input.length);
	}
	input.length = 1;
	for (const struct setting *setting = setting_table; setting->name; setting++)
		line_add(&input, "%s=%s\n", setting->name, setting->fallback);
	save("settings", input.s, input.length);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: fuzz-seeds DIR");
	directory = argv[1];
	for (unsigned variant = 0; variant < SCENE_VARIANTS; variant++) {
		seed_wire(variant, false);
		seed_wire(variant, true);
	}
	for (unsigned type = 1; type < CONTROL_TYPE_COUNT; type++) {
		if (!(types_seen >> type & 1))
			errx(1, "no scene has a control message of type %u", type);
	}
	for (unsigned variant = 0; variant < PERSONALITY_COUNT; variant++) {
		seed_handles(variant);
		seed_settings(variant);
	}
	seed_states();
	return 0;
}
