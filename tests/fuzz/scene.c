#include "tests/fuzz/scene.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/sim/caller/host.h"
#include "tests/sim/heap.h"
#include "tests/sim/network.h"
#include "tests/sim/run.h"

#define ROUND (100 * NS_PER_US)

enum { SEED = 1, MESSAGES = 8 };

/* Eager and written, filling their buffers and not. */
static const struct buffer shapes[] = {
	{.capacity = 66 * KIB, .size = 66 * KIB},
	{.capacity = 100, .size = 24},
	{.capacity = 70 * KIB, .size = 5000},
	{.capacity = 70 * KIB, .size = 64 * KIB + 1}, /* which takes a SIZE */
	{.capacity = 0, .size = 0},
};

struct plain_end scene_ends[2][SCENE_ENDS];
void (*scene_on_arrival)(bool stripe, unsigned rail, const void *bytes, size_t size);

/* The linker hands the workers a copy of their handlers, in which arrivals are noted. */
extern const struct iface_handlers __real_dispatch;
struct iface_handlers __wrap_dispatch;

static enum scene_flavour flavour;
static void *contexts[2];

static void note_arrival(bool stripe, const struct rail *rail, const void *bytes, size_t size)
{
	if (scene_on_arrival && rail->worker->device->index == VICTIM)
		scene_on_arrival(stripe, rail->index, bytes, size);
}

static void on_message(void *rail, const void *bytes, size_t size)
{
	note_arrival(false, rail, bytes, size);
	__real_dispatch.message(rail, bytes, size);
}

static void on_write_received(void *rail, uint32_t data)
{
	note_arrival(true, rail, &data, sizeof(data));
	__real_dispatch.write_received(rail, data);
}

__attribute__((constructor)) static void tap_handlers(void)
{
	__wrap_dispatch = __real_dispatch;
	__wrap_dispatch.message = on_message;
	__wrap_dispatch.write_received = on_write_received;
}

struct worker *scene_worker(unsigned host)
{
	return worker_of(contexts[host], host);
}

void scene_deliver(bool stripe, unsigned rail, const void *bytes, size_t size)
{
	struct rail *owner = &scene_worker(VICTIM)->rails[rail];
	/* Of just its size, unlike an iface's buffers, so that ASan sees a read beyond its end. */
	void *copy = memcpy(heap_take(size), bytes, size);
	uint32_t data = 0;

	memcpy(&data, bytes, MIN(size, sizeof(data)));
	lock_take(&owner->worker->lock);
	if (stripe)
		__real_dispatch.write_received(owner, data);
	else
		__real_dispatch.message(owner, copy, size);
	free(copy);
	worker_flush(owner->worker);
	lock_release(&owner->worker->lock);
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
			/* The sender begins with an eager one, which needs no CTS. */
			struct buffer shape = shapes[(i + which) % COUNT_OF(shapes)];

			shape.on_gpu = scenario.hmem;
			plain_add_buffer(&scene_ends[host][which], shape);
		}
	}
	ours->limit = MESSAGES;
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
