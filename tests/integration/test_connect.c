/* listen, connect and accept. */
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/integration/pair.h"

static void open_comms(int abi)
{
	sender = comm_open(abi);
	receiver = comm_open(abi);
}

/* The stages that the first connection in this direction has entered, joined by spaces. */
static struct text stages_of(enum direction direction, enum stage first, uint64_t *conn)
{
	const struct state_file *file = state_read();
	struct text stages = {0};

	*conn = 0;
	for (uint64_t i = 0; i < file->header.event_count && i < STATE_EVENTS; i++) {
		const struct event *event = &file->events[i].event;

		if (event->kind != EVENT_CONN_STAGE || event->direction != direction)
			continue;
		if (!*conn && event->to == first)
			*conn = event->conn;
		if (event->conn == *conn)
			stages = text_format("%s%s ", stages.s, stage_name(event->to));
	}
	return stages;
}

TEST_FABRICS(both_ends_pass_through_every_stage_under_one_id)
{
	struct link link = pair_open(0);
	uint64_t connector, acceptor, listener;

	pair_close(&link);

	struct text connecting = stages_of(DIRECTION_SEND, STAGE_CREATE, &connector);
	struct text accepting = stages_of(DIRECTION_RECV, STAGE_RECV_CONN, &acceptor);
	struct text listening = stages_of(DIRECTION_RECV, STAGE_LISTENING, &listener);

	ck_assert_str_eq(connecting.s, "create probe send_conn conn_req_pending conn_resp_pending "
				       "connected closing closed ");
	ck_assert_str_eq(accepting.s, "recv_conn send_resp resp_pending connected closing closed ");
	ck_assert_str_eq(listening.s, "listening closing closed ");
	ck_assert_uint_eq(connector, acceptor);
	ck_assert_uint_ne(connector, listener);
}

TEST(one_listener_accepts_again_and_again)
{
	struct link links[5];

	open_comms(0);

	struct listener listener = listener_open(&receiver, 0);

	for (int i = 0; i < 5; i++)
		links[i] = link_through(&sender, 0, &listener);
	listener_close(&listener);
	for (int i = 4; i > 0; i--) {
		move_one(&links[i], 100 * (size_t)KiB);
		link_close(&links[i]);
	}
	move_one(&links[0], 8);
	pair_close(&links[0]);
}

TEST(connect_and_accept_return_at_once_while_the_peer_does_nothing)
{
	struct link link = {.tx.comm = &sender, .rx.comm = &receiver};

	open_comms(0);

	struct listener listener = listener_open(&receiver, 0);

	FOR_MS (20) {
		link.rx.conn = &link; /* stale, and to be overwritten */
		OK(client_accept(&receiver, listener.listener, &link.rx.conn));
		ck_assert_ptr_null(link.rx.conn);
	}
	UNTIL (COMM_TOTAL(connections[DIRECTION_SEND][STAGE_CONN_RESP_PENDING])) {
		link.tx.conn = &link;
		OK(client_connect(&sender, 0, listener.handle, &link.tx.conn));
		ck_assert_ptr_null(link.tx.conn);
	}

	/* Each side now finishes by itself, while the other makes no call. */
	UNTIL (link.rx.conn)
		OK(client_accept(&receiver, listener.listener, &link.rx.conn));
	listener_close(&listener);
	UNTIL (link.tx.conn)
		OK(client_connect(&sender, 0, listener.handle, &link.tx.conn));
	move_many(&link, &mixed_traffic, 10);
	ck_assert_uint_eq(COMM_TOTAL(connections[DIRECTION_SEND][STAGE_CONNECTED]), 1);
	pair_close(&link);
}

/* Up to 2.16 a rank finishes all of its connects before its first accept. */
TEST(through_v6_connect_returns_before_the_accept_and_isend_waits_for_it)
{
	struct link link = {.tx.comm = &sender, .rx.comm = &receiver};

	open_comms(6);

	struct listener listener = listener_open(&receiver, 0);

	UNTIL (link.tx.conn)
		OK(client_connect(&sender, 0, listener.handle, &link.tx.conn));
	end_map(&link.tx, 2 * (size_t)MiB);
	FOR_MS (20)
		ck_assert_ptr_null(try_send(&link.tx, 0, 8, 0));

	UNTIL (link.rx.conn)
		OK(client_accept(&receiver, listener.listener, &link.rx.conn));
	listener_close(&listener);
	end_map(&link.rx, 2 * (size_t)MiB);
	move_one(&link, 8);
	move_one(&link, MiB);
	pair_close(&link);
}

TEST(a_used_copy_of_a_handle_is_refused_and_a_fresh_one_at_its_address_connects)
{
	struct link links[2] = {0};
	unsigned char copy[NCCL_HANDLE_BYTES];

	open_comms(0);

	struct listener listener = listener_open(&receiver, 0);

	for (struct link *link = links; link < links + 2; link++) {
		void *again = NULL;

		*link = (struct link){.tx.comm = &sender, .rx.comm = &receiver};
		memcpy(copy, listener.handle, sizeof(copy));
		UNTIL (link->tx.conn && link->rx.conn) {
			if (!link->tx.conn)
				OK(client_connect(&sender, 0, copy, &link->tx.conn));
			if (!link->rx.conn)
				OK(client_accept(&receiver, listener.listener, &link->rx.conn));
		}
		GIVES(NCCL_INVALID_ARGUMENT, client_connect(&sender, 0, copy, &again));
		WARNED_ONCE("handle", "already");
		ck_assert_ptr_null(again);
		move_many(link, &mixed_traffic, 10);
	}
	listener_close(&listener);
	link_close(&links[0]);
	pair_close(&links[1]);
}

TEST_FABRICS(many_connections_made_at_once_reach_their_own_listeners)
{
	enum { COUNT = 100 };
	static struct listener listeners[COUNT];
	static struct link links[COUNT];
	int ends = 0;

	open_comms(0);
	for (int i = 0; i < COUNT; i++) {
		listeners[i] = listener_open(&receiver, 0);
		links[i] = (struct link){.tx.comm = &sender, .rx.comm = &receiver};
	}
	UNTIL (ends == 2 * COUNT) {
		ends = 0;
		for (int i = 0, back = COUNT - 1; i < COUNT; i++, back--) {
			if (!links[i].tx.conn)
				OK(client_connect(&sender, 0, listeners[i].handle,
						  &links[i].tx.conn));
			if (!links[back].rx.conn)
				OK(client_accept(&receiver, listeners[back].listener,
						 &links[back].rx.conn));
			ends += !!links[i].tx.conn + !!links[back].rx.conn;
		}
	}
	for (int i = 0; i < COUNT; i++) {
		listener_close(&listeners[i]);
		end_map(&links[i].tx, 64 * (size_t)KiB);
		end_map(&links[i].rx, 64 * (size_t)KiB);
		move_one(&links[i], 100 * (size_t)i);
		link_close(&links[i]);
	}
	pair_close(&(struct link){0});
}

TEST_FABRICS(a_communicator_connects_to_itself)
{
	struct client comm = comm_open(0);
	struct link link = link_open(&comm, &comm);

	move_many(&link, &mixed_traffic, 30);
	link_close(&link);
	comm_close(&comm);
}

TEST(connecting_to_a_closed_listener_fails_and_keeps_failing)
{
	enum nccl_result result = NCCL_OK;
	void *conn = NULL;

	setenv("RAILSCOPE_CONNECT_TIMEOUT", "1s", 1);

	struct link link = pair_open(0);
	struct listener listener = listener_open(&receiver, 0);

	listener_close(&listener);
	UNTIL (result || conn)
		result = client_connect(&sender, 0, listener.handle, &conn);
	GIVES(NCCL_REMOTE_ERROR, result);
	GIVES(NCCL_REMOTE_ERROR, client_connect(&sender, 0, listener.handle, &conn));
	WARNED_ONCE("listener");
	move_one(&link, MiB);
	pair_close(&link);
}

TEST(closing_a_listener_refuses_the_request_that_waits_in_it)
{
	enum nccl_result result = NCCL_OK;
	void *conn = NULL;

	open_comms(0);

	struct listener listener = listener_open(&receiver, 0);

	UNTIL (COMM_TOTAL(connections[DIRECTION_SEND][STAGE_CONN_RESP_PENDING]))
		OK(client_connect(&sender, 0, listener.handle, &conn));
	listener_close(&listener);
	UNTIL (result || conn)
		result = client_connect(&sender, 0, listener.handle, &conn);
	GIVES(NCCL_REMOTE_ERROR, result);
	WARNED_ONCE("listener");
	pair_close(&(struct link){0});
}

/* NCCL leaves such listeners around when point-to-point connections are shared. */
TEST(a_listener_that_nobody_polls_is_not_stuck)
{
	setenv("RAILSCOPE_STUCK_AFTER", "10ms", 1);

	struct client comm = comm_open(0);
	struct listener listener = listener_open(&comm, 0);
	uint64_t surveys = state_read()->header.survey_count + 2;

	UNTIL (state_read()->header.survey_count >= surveys)
		sleep_ms(20);
	ck_assert_uint_eq(state_read()->surveys[surveys % 2].stuck_connections, 0);
	listener_close(&listener);
	comm_close(&comm);
	NOT_WARNED();
}

/*
 * Each round allows one more descriptor, so that listen fails one step further on. The timer may
 * notice the shortage too, and add a warning of its own.
 */
TEST(listen_unwinds_wherever_descriptors_run_out)
{
	struct rlimit plenty;
	enum nccl_result result = NCCL_SYSTEM_ERROR;

	use_fabric(ONE_RAIL);
	open_comms(0);
	getrlimit(RLIMIT_NOFILE, &plenty);

	struct listener listener = {.comm = &receiver};
	size_t open = count_files("/proc/self/fd/*");

	for (rlim_t limit = 0; result; limit++) {
		ck_assert_uint_eq(count_files("/proc/self/fd/*"), open);
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit, plenty.rlim_max});
		result = client_listen(&receiver, 0, listener.handle, &listener.listener);
		setrlimit(RLIMIT_NOFILE, &plenty);
		if (result) {
			GIVES(NCCL_SYSTEM_ERROR, result);
			WARNED("rail lo");
		}
	}

	struct link link = link_through(&sender, 0, &listener);

	move_one(&link, MiB);
	listener_close(&listener);
	pair_end(&link);
}
