#include "tests/fuzz/scene.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "plugin/runtime/context.h"
#include "tests/sim/heap.h"
#include "tests/sim/network.h"
#include "tests/sim/run.h"
#include "tests/support/wrap.h"

#define ROUND (100 * NS_PER_US)

enum { SEED = 1, MESSAGES = 8, CHATTER = 36 };

/* Eager and written, filling their buffers and not. */
static const struct buffer shapes[] = {
	{.capacity = 66 * KIB, .size = 66 * KIB},
	{.capacity = 100, .size = 24},
	{.capacity = 70 * KIB, .size = 5000},
	{.capacity = 0, .size = 0},
};

struct plain_end scene_ends[2][SCENE_ENDS];
void (*scene_on_arrival)(bool stripe, unsigned rail, const void *bytes, size_t size);

static enum scene_flavour flavour;
static void *contexts[2];
static const struct lane_handlers *station_handlers;

static void note_arrival(bool stripe, const struct rail *rail, const void *bytes, size_t size)
{
	if (scene_on_arrival && rail->station->device->index == VICTIM)
		scene_on_arrival(stripe, rail->index, bytes, size);
}

static void on_message(void *rail, const void *bytes, size_t size)
{
	note_arrival(false, rail, bytes, size);
	station_handlers->message(rail, bytes, size);
}

static void on_landed(void *rail, uint32_t data)
{
	note_arrival(true, rail, &data, sizeof(data));
	station_handlers->landed(rail, data);
}

WRAP(lane_open);

int __wrap_lane_open(const struct nic *nic, int traffic_class, const struct lane_handlers *handlers,
		     void *owner, struct rail_counters *counters, struct lane **lane)
{
	static struct lane_handlers tapped;

	station_handlers = handlers;
	tapped = *handlers;
	tapped.message = on_message;
	tapped.landed = on_landed;
	return __real_lane_open(nic, traffic_class, &tapped, owner, counters, lane);
}

struct hub *scene_hub(unsigned host)
{
	return context_use(contexts[host])->hubs[host];
}

void scene_deliver(bool stripe, unsigned rail, const void *bytes, size_t size)
{
	struct rail *owner = &scene_hub(VICTIM)->station.rails[rail];
	/* Of just its size, unlike a lane's buffers, so that ASan sees a read beyond its end. */
	void *copy = memcpy(heap_take(size), bytes, size);
	uint32_t data = 0;

	memcpy(&data, bytes, MIN(size, sizeof(data)));
	if (stripe)
		station_handlers->landed(owner, data);
	else
		station_handlers->message(owner, copy, size);
	free(copy);
	hub_flush(scene_hub(VICTIM));
}

void scene_step(unsigned host)
{
	for (unsigned end = 0; end < SCENE_ENDS; end++)
		plain_step(&scene_ends[host][end]);
}

void scene_cut(unsigned rail, bool cut)
{
	unsigned *defects = network.adapters[VICTIM][rail].defects;

	defects[DEFECT_DROP_IN] = defects[DEFECT_DROP_OUT] = cut;
}

void scene_set_stage(unsigned variant)
{
	if (!report)
		report = heap_map(sizeof(*report), PROT_READ | PROT_WRITE, MAP_PRIVATE);
	chosen_personality = &personalities[variant % PERSONALITY_COUNT];
	world.now = 0;
	run_begin(SEED, FORM_FORGED);
	flavour = variant / PERSONALITY_COUNT % FLAVOUR_COUNT;
	scenario.hmem &= flavour == FLAVOUR_GPU;
	program_set_needed_variables(false);
}

void scene_begin_idle(unsigned variant)
{
	scene_set_stage(variant);
	for (unsigned host = VICTIM; host <= PEER; host++) {
		require(!program_init(&contexts[host], host), INVARIANT_ERROR, "init failed");
		for (unsigned end = 0; end < SCENE_ENDS; end++)
			scene_ends[host][end] = (struct plain_end){
				contexts[host], host, .sends = end % 2 != host, .deceived = true};
	}
}

static void prepare(enum scene_end which)
{
	struct plain_end *ours = &scene_ends[VICTIM][which], *theirs = &scene_ends[PEER][which];

	for (unsigned host = VICTIM; host <= PEER; host++) {
		for (unsigned i = 0; i < COUNT_OF(shapes); i++) {
			/* The sender begins with an eager one, which needs no advertisement. */
			struct buffer shape = shapes[(i + which) % COUNT_OF(shapes)];

			shape.on_gpu = scenario.hmem;
			plain_add_buffer(&scene_ends[host][which], shape);
		}
	}
	if (flavour == FLAVOUR_CHATTY && which <= END_SENDING)
		ours->short_until = theirs->short_until = CHATTER;
	ours->limit = ours->short_until + MESSAGES;
	plain_listen(ours->sends ? theirs : ours, ours->sends ? ours : theirs);
}

static bool is_under_way(void)
{
	return scene_ends[VICTIM][END_RECEIVING].conn && scene_ends[VICTIM][END_SENDING].conn &&
	       scene_ends[PEER][END_RECEIVING].conn && scene_ends[PEER][END_SENDING].conn;
}

void scene_begin(unsigned variant)
{
	scene_begin_idle(variant);
	for (unsigned end = 0; end < SCENE_ENDS; end++)
		prepare(end);
	while (!is_under_way()) {
		scene_step(VICTIM);
		plain_step(&scene_ends[PEER][END_RECEIVING]);
		plain_step(&scene_ends[PEER][END_SENDING]);
		world_pass(ROUND);
		require(world.now - world.began < NS_PER_S, INVARIANT_PROGRESS, "no connection");
	}
	for (unsigned end = 0; end < SCENE_ENDS; end++)
		scene_ends[PEER][end].limit = scene_ends[VICTIM][end].limit;
}

void scene_end(void)
{
	for (unsigned host = VICTIM; host <= PEER; host++) {
		for (unsigned end = 0; end < SCENE_ENDS; end++)
			plain_close(&scene_ends[host][end]);
		PLUGIN.finalize(contexts[host]);
	}
	/* In one step, to spare the ticks in which they would wait for each other. */
	world.rang_at = world.now += PLUGIN_TIMEOUT;
	run_end();
}
