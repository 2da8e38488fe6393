/*
 * The process's proofs, and when each is attempted. Opening an iface takes too long for a thread
 * that holds a worker's lock, or for the timer, so an attempt has a thread while it lasts. There is
 * one at a time, which bounds the queue pairs that it takes.
 */
#include "plugin/topology/reach.h"

#include <stdlib.h>

#include "plugin/gpu/scratch.h"
#include "plugin/topology/round_trip.h"
#include "plugin/util/clock.h"
#include "plugin/util/lock.h"
#include "plugin/util/signals.h"

/* Long enough that two NICs whose attempts time out leave a third its turn. */
#define RETRY_SOONEST NS_PER_S
#define RETRY_LATEST  (10 * NS_PER_S)
/* A signal's handler may call exit or fork in the thread that holds the lock. */
#define LOCK_PATIENCE NS_PER_S

/* It names its NIC, and so outlasts the list of NICs, which a later init loads afresh. */
struct proof {
	struct list link;
	char nic[sizeof(((struct nic *)0)->name)];
	int gpu;
	bool by_dmabuf;
	enum reach result;
	int64_t retry_at, retry_after;
};

/* No lock but the scratch's is taken under this one, and the attempt's thread never takes it. */
static struct lock lock = LOCK_INITIALIZER;
static _Thread_local bool held_for_fork;
static struct list proofs = {&proofs, &proofs};

static struct {
	struct proof *proof; /* NULL unless there is a thread to join */
	pthread_t thread;
	struct round_trip trip;
} attempt;

static struct proof *find_or_add(const struct nic *nic, const struct memory_range *range)
{
	list_for_each (proof, &proofs, struct proof, link) {
		if (proof->gpu == range->gpu && proof->by_dmabuf == range->by_dmabuf &&
		    strcmp(proof->nic, nic->name) == 0)
			return proof;
	}

	struct proof *added = malloc(sizeof(*added));

	if (!added)
		return NULL;
	*added = (struct proof){.gpu = range->gpu, .by_dmabuf = range->by_dmabuf};
	memcpy(added->nic, nic->name, sizeof(added->nic));
	list_append(&proofs, &added->link);
	return added;
}

static void postpone(struct proof *proof, const char *why)
{
	if (!proof->retry_after)
		log_info("standby %s is not yet proven to reach the memory of GPU %d, and will be "
			 "tried again: %s",
			 proof->nic, proof->gpu, why);
	proof->retry_after = MIN(MAX(2 * proof->retry_after, RETRY_SOONEST), RETRY_LATEST);
	proof->retry_at = clock_coarse() + proof->retry_after;
}

/* After its thread has been joined. */
static void conclude(void)
{
	struct proof *proof = attempt.proof;

	attempt.proof = NULL;
	proof->result = attempt.trip.result;
	if (proof->result == REACH_PROVEN)
		log_info("standby %s reaches the memory of GPU %d", proof->nic, proof->gpu);
	else if (proof->result == REACH_FAILED)
		log_info("standby %s cannot reach the memory of GPU %d, and will carry none of its "
			 "data: %s",
			 proof->nic, proof->gpu, attempt.trip.why.s);
	else if (!attempt.trip.cancelled)
		postpone(proof, attempt.trip.why.s);
}

static void *run(void *trip)
{
	pthread_setname_np(pthread_self(), "railscope-reach");
	round_trip_run(trip);
	return NULL;
}

static bool find_scratch(const struct proof *proof, struct memory_range *range)
{
	struct gpu_sample sample;

	if (!scratch_find(proof->gpu, &sample) || (proof->by_dmabuf && sample.dmabuf < 0))
		return false;
	*range = (struct memory_range){sample.base,	  sample.size,
				       .on_gpu = true,	  .by_dmabuf = proof->by_dmabuf,
				       .gpu = proof->gpu, .dmabuf = sample.dmabuf};
	return true;
}

static void begin(struct proof *proof, const struct nic *nic)
{
	attempt.trip = (struct round_trip){.nic = nic};
	if (!find_scratch(proof, &attempt.trip.scratch)) {
		postpone(proof, "there is no GPU memory to test it with. The plugin needs 2 MiB "
				"free there, and a regMr from a thread that has set that GPU.");
		return;
	}

	sigset_t mask = signals_hold();
	int error = pthread_create(&attempt.thread, NULL, run, &attempt.trip);

	signals_resume(&mask);
	if (error)
		postpone(proof, "cannot start a thread. Check the limit on threads (ulimit -u).");
	else
		attempt.proof = proof;
}

static bool is_due(const struct proof *proof, const struct nic *nic)
{
	return proof->result == REACH_PENDING && !nic->down && clock_coarse() >= proof->retry_at;
}

enum reach reach_of(const struct nic *nic, const struct memory_range *range)
{
	lock_take(&lock);
	if (attempt.proof && !pthread_tryjoin_np(attempt.thread, NULL))
		conclude();

	struct proof *proof = find_or_add(nic, range);
	enum reach result = proof ? proof->result : REACH_PENDING;

	if (proof && !attempt.proof && is_due(proof, nic))
		begin(proof, nic);
	lock_release(&lock);
	return result;
}

/* Returns whether it has the lock, with no attempt under way. */
static bool lock_when_idle(void)
{
	if (!lock_take_within(&lock, LOCK_PATIENCE))
		return false;
	if (attempt.proof) {
		attempt.trip.cancelled = true;
		pthread_join(attempt.thread, NULL);
		conclude();
	}
	return true;
}

void reach_stop(void)
{
	if (lock_when_idle())
		lock_release(&lock);
}

/* An attempt may be inside libfabric, with locks that the child would need. */
void reach_before_fork(void)
{
	held_for_fork = lock_when_idle();
}

void reach_after_fork(bool in_child)
{
	if (in_child) {
		lock_init(&lock);
		attempt.proof = NULL;
		scratch_disown();
	} else if (held_for_fork) {
		lock_release(&lock);
	}
}
