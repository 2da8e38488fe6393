/* Past one of the plugin's own limits, the error names it, and other connections carry on. */
#include <stdlib.h>

#include "tests/integration/pair.h"

enum { CONNECTIONS_MAX = 65536, BUFFERS_MAX = 262144 };

/* Fills the table of a communicator that has one connection, and returns the last listener. */
static struct listener fill_table(const struct client *comm)
{
	struct listener listener;

	for (int taken = 1; taken < CONNECTIONS_MAX; taken++)
		listener = listener_open(comm, 0);
	return listener;
}

TEST(a_full_table_of_connections_fails_listen_and_connect)
{
	struct link link = pair_open(0);
	struct listener last = fill_table(&sender), theirs = listener_open(&receiver, 0), more;
	void *conn = NULL;

	GIVES(NCCL_SYSTEM_ERROR, client_listen(&sender, 0, more.handle, &more.listener));
	WARNED_ONCE("limit of 65536 connections", "NCCL_MAX_NCHANNELS");
	GIVES(NCCL_SYSTEM_ERROR, client_connect(&sender, 0, theirs.handle, &conn));
	WARNED_ONCE("limit of 65536 connections", "NCCL_MAX_NCHANNELS");
	move_one(&link, MiB);

	listener_close(&last);

	struct link further = link_through(&sender, 0, &theirs);

	move_one(&further, MiB);
	link_close(&further);
	pair_close(&link);
}

TEST(a_peer_whose_table_of_connections_is_full_refuses_and_both_say_why)
{
	struct link link = pair_open(0);
	struct listener last = fill_table(&receiver);
	enum nccl_result result = NCCL_OK;
	void *conn = NULL;

	UNTIL (result || conn)
		result = client_connect(&sender, 0, last.handle, &conn);
	GIVES(NCCL_REMOTE_ERROR, result);
	ck_assert_int_eq(warning_count(), 2);
	WARNED("refused", "limit of 65536 connections", "Look at its log");
	move_one(&link, MiB);
	pair_close(&link);
}

/* Empty buffers count too, and need no memory. `link` gives way to a new one when it is full. */
static enum nccl_result post_empty_group(struct link *link, int groups_before)
{
	void *request = NULL;

	if (groups_before % NCCL_RECEIVES_IN_FLIGHT == 0) {
		*link = link_open(&sender, &receiver);
		end_map(&link->tx, 0);
		end_map(&link->rx, 0);
	}
	return client_irecv(&receiver, link->rx.conn, GROUP, (void *[GROUP]){0}, (size_t[GROUP]){0},
			    (int[GROUP]){0}, (void *[GROUP]){0}, &request);
}

TEST(a_receive_id_too_large_to_share_the_immediate_with_a_size_still_gets_its_message)
{
	enum { SIZED_IDS = 8192 };

	setenv("RAILSCOPE_STUCK_AFTER", "10m", 1);
	use_fabric(ONE_RAIL);

	struct link link = pair_open(0), other;

	for (int groups = 0; groups < SIZED_IDS / GROUP; groups++)
		OK(post_empty_group(&other, groups));

	void *receive = post_recv(&link.rx, 0, MiB);

	ck_assert_uint_eq(await_both(&link, post_send(&link.tx, 0, 5000, 0, 1), receive), 5000);
	expect_message(&link.rx, 0, 5000, MiB, 1);
	pair_end(&link);
}

TEST(a_receive_past_the_limit_on_posted_buffers_fails_its_own_connection_alone)
{
	/* Nothing is sent to these receives, and posting them all can outlast the default 10 s. */
	setenv("RAILSCOPE_STUCK_AFTER", "10m", 1);
	use_fabric(ONE_RAIL);

	struct link link = pair_open(0), other;
	void *receive = post_recv(&link.rx, 0, MiB);
	enum nccl_result result = NCCL_OK;
	int groups = 0;

	for (; !result && groups <= BUFFERS_MAX / GROUP; groups++)
		result = post_empty_group(&other, groups);
	GIVES(NCCL_SYSTEM_ERROR, result);
	ck_assert_int_eq(groups, BUFFERS_MAX / GROUP);
	WARNED_ONCE("limit of 262144 posted receive buffers", "NCCL_MAX_P2P_NCHANNELS");
	ck_assert_uint_eq(await_both(&link, post_send(&link.tx, 0, MiB, 0, 1), receive), MiB);
	expect_message(&link.rx, 0, MiB, MiB, 1);
	/* The receives that are left may fail, with a warning, once their sender has gone. */
	pair_end(&link);
}
