/* Verified traffic that a thread of its own keeps going, while a test does something else. */
#ifndef RAILSCOPE_TESTS_TRAFFIC_H
#define RAILSCOPE_TESTS_TRAFFIC_H

#include <pthread.h>
#include <stdatomic.h>

#include "tests/integration/pair.h"

struct traffic {
	struct link link;
	pthread_t thread;
	atomic_ulong batches;
	atomic_bool stop;
};

/*
 * Opens the pair, and returns once messages are moving. On a busy machine one of several rails may
 * be found slow, so a test that allows no warning takes one rail.
 */
void traffic_start(struct traffic *traffic, int abi);
/* Waits until messages have moved that began after this call. */
void traffic_await(const struct traffic *traffic);
/* Leaves the link open. */
void traffic_stop(struct traffic *traffic);

#endif
