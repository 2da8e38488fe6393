/*
 * NCCL 2.28.3 finalizes a parent's context while a split that shares its resources still uses it.
 * The parent's service thread makes every connection, and NCCL joins it before the last finalize.
 */
#include <pthread.h>
#include <semaphore.h>

#include "tests/integration/pair.h"

enum { ABI = 11, PARENT_ID = 0xa11, CHILD_ID = 0xc41d };

static struct client parent, child;
static struct link first, second;

static struct {
	pthread_t thread;
	sem_t asked, done;
	void (*task)(void); /* NULL ends the thread */
} service;

static void *serve(void *unused)
{
	while (!sem_wait(&service.asked) && service.task) {
		service.task();
		sem_post(&service.done);
	}
	return unused;
}

static void in_service_thread(void (*task)(void))
{
	service.task = task;
	sem_post(&service.asked);
	if (task)
		sem_wait(&service.done);
	else
		pthread_join(service.thread, NULL);
}

static struct client open_with_id(uint64_t id)
{
	struct client comm = plugin_load(ABI);

	OK(client_init(&comm, id, log_to_memory));
	return comm;
}

static void split(void)
{
	receiver = comm_open(ABI);
	parent = open_with_id(PARENT_ID);
	child = open_with_id(CHILD_ID);
	sem_init(&service.asked, 0, 0);
	sem_init(&service.done, 0, 0);
	ck_assert(!pthread_create(&service.thread, NULL, serve, NULL));
}

/* The caller's copy of the context stays, as the service thread's does in NCCL. */
static void destroy(struct client comm)
{
	OK(client_finalize(&comm));
}

static bool is_live(uint64_t id)
{
	const struct state_file *file = state_read();

	for (uint32_t i = 0; i < file->header.comm_slot_count; i++)
		if (file->comm_slots[i].id == id && !file->comm_slots[i].ended)
			return true;
	return false;
}

static void expect_nothing_left(void)
{
	destroy(receiver);
	UNTIL (!state_read()->header.live_comms)
		;
	NOT_WARNED();
}

static void connect_first(void)
{
	first = link_open(&parent, &receiver);
}

static void accept_second(void)
{
	second = link_open(&receiver, &parent);
}

static void close_both(void)
{
	link_close(&first);
	link_close(&second);
}

static void leave_half_made(void)
{
	struct listener listener = listener_open(&parent, 0);
	void *conn = NULL;

	OK(client_connect(&parent, 0, listener.handle, &conn));
}

/* NCCL connects at a communicator's first use, so the parent may have no connection yet. */
TEST_RANGE(a_child_goes_on_with_its_destroyed_parents_context, 0, 2)
{
	split();
	if (_i)
		in_service_thread(connect_first);
	destroy(parent);
	ck_assert_int_eq(is_live(PARENT_ID), _i);
	if (!_i)
		in_service_thread(connect_first);
	move_one(&first, MiB);
	in_service_thread(accept_second);
	move_one(&second, MiB);
	ck_assert(is_live(PARENT_ID));

	in_service_thread(close_both);
	in_service_thread(NULL);
	UNTIL (!is_live(PARENT_ID))
		;
	destroy(child);
	expect_nothing_left();
}

TEST(a_grandchild_goes_on_after_both_its_ancestors)
{
	split();
	in_service_thread(connect_first);
	destroy(parent);

	struct client grandchild = open_with_id(CHILD_ID + 1);

	destroy(child);
	in_service_thread(accept_second);
	move_one(&first, MiB);
	move_one(&second, MiB);
	in_service_thread(close_both);
	in_service_thread(NULL);
	destroy(grandchild);
	expect_nothing_left();
}

/* An abort during set-up closes nothing. It may be of a lone communicator, or of the child. */
TEST_RANGE(an_abort_during_set_up_is_cleaned_up_while_other_communicators_go_on, 0, 2)
{
	split();
	in_service_thread(leave_half_made);
	if (_i)
		destroy(parent);
	in_service_thread(NULL);
	if (!_i)
		destroy(parent);
	UNTIL (!is_live(PARENT_ID))
		;
	for (size_t stage = 0; stage < STAGE_COUNT; stage++)
		ck_assert_uint_eq(COMM_TOTAL(connections[DIRECTION_SEND][stage]) +
					  COMM_TOTAL(connections[DIRECTION_RECV][stage]),
				  0);
	destroy(child);
	expect_nothing_left();
}

TEST(a_thread_that_lives_on_keeps_nothing_once_no_child_can_exist)
{
	split();
	in_service_thread(leave_half_made);
	destroy(parent);
	destroy(parent); /* no release does this, and it must not end the child */
	ck_assert(is_live(PARENT_ID) && is_live(CHILD_ID));
	destroy(child);
	expect_nothing_left();
	in_service_thread(NULL);
}
