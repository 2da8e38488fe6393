#include "tests/sim/caller/life.h"

#include <pthread.h>
#include <unistd.h>

#include "plugin/core/comm.h"
#include "plugin/runtime/context.h"
#include "tests/sim/caller/plain.h"
#include "tests/sim/serial.h"

enum { MESSAGES_MOST = 200, BYTES_MOST = 96 * KIB, WINDOW = 4, REST_US = 50 };

struct caller {
	struct plain_end end;
	struct caller *other;
	pthread_t thread;
	unsigned quits_after; /* so many messages; 0 to see them all through */
	bool leaves_open;     /* for finalize to close */
	const struct comm_counters *counters;
	uint64_t bytes_before; /* an earlier communicator may have had the same counters */
};

struct life {
	struct caller callers[2]; /* each on a device of its own */
	uint64_t id;
	bool spans_devices; /* one context serves both ends */
	uint64_t bytes;
};

static void add_buffers(struct life *life, unsigned messages)
{
	size_t sizes[WINDOW];

	for (unsigned n = 0; n < WINDOW; n++)
		sizes[n] = (size_t)draw_scale(64, BYTES_MOST);
	for (unsigned n = 0; n < messages; n++)
		life->bytes += sizes[n % WINDOW];
	for (unsigned i = 0; i < COUNT_OF(life->callers); i++) {
		for (unsigned n = 0; n < WINDOW; n++)
			plain_add_buffer(
				&life->callers[i].end,
				(struct buffer){.capacity = sizes[n] + draw_below(2),
						.size = sizes[n],
						.message = (unsigned)life->id * WINDOW + n});
	}
}

/* The end that may quit comes first. */
static void draw_life(struct life *life)
{
	SERIALIZE();
	static uint64_t lives;
	unsigned messages = (unsigned)draw_scale(2, MESSAGES_MOST), host = draw_below(2),
		 sender = draw_below(2);
	struct caller *callers = life->callers;

	*life = (struct life){.id = ++lives, .spans_devices = one_in(3)};
	for (unsigned i = 0; i < COUNT_OF(life->callers); i++)
		callers[i] = (struct caller){
			.end = {.host = host ^ i, .sends = i == sender, .limit = messages},
			.other = &callers[!i]};
	if (one_in(3)) {
		callers[0].quits_after = 1 + draw_below(messages - 1);
		callers[0].leaves_open = !life->spans_devices && one_in(2);
	}
	add_buffers(life, messages);
	report->tallies[TALLY_LIVES]++;
}

static uint64_t bytes_counted(const struct caller *caller)
{
	return __atomic_load_n(caller->end.sends ? &caller->counters->sent_bytes
						 : &caller->counters->received_bytes,
			       __ATOMIC_RELAXED);
}

static void init(struct life *life)
{
	for (unsigned i = 0; i < COUNT_OF(life->callers); i++) {
		struct caller *caller = &life->callers[i];

		if (i && life->spans_devices)
			caller->end.context = caller->other->end.context;
		else
			require(!program_init(&caller->end.context, life->id), INVARIANT_ERROR,
				"init failed");
		caller->counters = &context_use(caller->end.context)->slot->counters;
		caller->bytes_before = bytes_counted(caller);
	}
}

static void *call(void *argument)
{
	struct caller *caller = argument;
	struct plain_end *end = &caller->end;

	for (unsigned done = 0; plain_step(end); done = end->done) {
		if (caller->quits_after && end->done >= caller->quits_after)
			break;
		if (end->done == done)
			usleep(REST_US);
	}
	require(!end->error || (end->error == NCCL_REMOTE_ERROR && caller->other->quits_after),
		INVARIANT_ERROR, "h%u got error %d, although its peer is well", end->host,
		end->error);
	if (!caller->leaves_open)
		plain_close(end);
	return NULL;
}

static void finish(const struct life *life, struct caller *caller, bool finalizes)
{
	pthread_join(caller->thread, NULL);
	require(life->callers[0].quits_after ||
			bytes_counted(caller) - caller->bytes_before == life->bytes,
		INVARIANT_COUNTERS, "a communicator on h%u has not counted its own bytes",
		caller->end.host);
	require(!finalizes || !PLUGIN.finalize(caller->end.context), INVARIANT_ERROR,
		"finalize failed");
	for (unsigned n = 0; n < WINDOW; n++)
		buffer_take_back(caller->end.buffers[n], BUFFER_DEREGISTERED);
}

void life_play(void)
{
	struct life life;
	struct caller *first = &life.callers[0], *second = &life.callers[1];

	draw_life(&life);
	init(&life);
	plain_listen(&life.callers[first->end.sends].end, &life.callers[second->end.sends].end);
	require(!pthread_create(&first->thread, NULL, call, first) &&
			!pthread_create(&second->thread, NULL, call, second),
		INVARIANT_PROGRESS, "a caller's thread does not start");
	finish(&life, first, !life.spans_devices);
	finish(&life, second, true);
}
