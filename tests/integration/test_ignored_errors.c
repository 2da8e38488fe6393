/* NCCL 2.26.2 to 2.27.7 drop errors from isend, irecv and test, and so hang on a dead peer. */
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/integration/children.h"
#include "tests/integration/pair.h"
#include "tools/install.h"

enum { ABI = 10, ROUNDS = 100000 };

/* The two processes of a test run this alike, and so get a connection each way. */
static struct link connect_both_ways(int socket)
{
	struct listener listener = listener_open(&sender, 0);
	unsigned char handle[NCCL_HANDLE_BYTES];
	struct link link = {.tx.comm = &sender, .rx.comm = &sender};

	REQUIRE(write(socket, listener.handle, sizeof(handle)) == sizeof(handle) &&
			read(socket, handle, sizeof(handle)) == sizeof(handle),
		"no handle came");
	UNTIL (link.tx.conn &&link.rx.conn) {
		if (!link.tx.conn)
			OK(client_connect(&sender, 0, handle, &link.tx.conn));
		if (!link.rx.conn)
			OK(client_accept(&sender, listener.listener, &link.rx.conn));
	}
	listener_close(&listener);
	end_map(&link.tx, MiB);
	end_map(&link.rx, MiB);
	return link;
}

static void be_the_peer(int socket)
{
	setenv("RAILSCOPE_STATE_DIR", text_format("%s/peer", scratch_dir()).s, 1);
	setenv("RAILSCOPE_RANK", "7", 1);
	sender = comm_open(ABI);

	struct link link = connect_both_ways(socket);

	await(&link.tx, post_send(&link.tx, 0, 8, 0, 1));
	for (;;)
		pause();
}

static enum nccl_result send_once(const struct end *tx, void **request)
{
	return client_isend(tx->comm, tx->conn, tx->arena, MiB, 0, tx->memory, request);
}

/* Kills the peer, and calls until both connections have given an error. Returns a failed receive.
 */
static void *lose_the_peer(struct link *link)
{
	int sockets[2];

	use_fabric(ONE_RAIL);
	ck_assert(scratch_dir() && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));

	pid_t peer = child_fork();

	if (!peer)
		be_the_peer(sockets[1]);
	sender = comm_open(ABI);
	*link = connect_both_ways(sockets[0]);
	await(&link->rx, post_recv(&link->rx, 0, MiB));

	void *receive = post_recv(&link->rx, 0, MiB);

	kill(peer, SIGKILL);
	ck_assert_int_eq(child_wait(peer), -SIGKILL);
	GIVES(NCCL_REMOTE_ERROR, await_error(&link->rx, receive));
	UNTIL (send_once(&link->tx, &(void *){NULL}) == NCCL_REMOTE_ERROR)
		;
	return receive;
}

/* What the command says of this process's state file alone. It lasts until the next call. */
static const char *railscope(const char *command)
{
	static char output[64 * KiB];
	struct text file = text_format("%s/output", scratch_dir());
	char program[PATH_MAX];

	ck_assert(install_find("bin/railscope", program));

	pid_t child = child_fork();

	if (!child && freopen(file.s, "w", stdout))
		execl(program, program, command, "--json", NULL);
	if (!child)
		_exit(2);
	ck_assert_int_lt(child_wait(child), 2);

	FILE *stream = fopen(file.s, "r");

	output[fread(output, 1, sizeof(output) - 1, stream)] = '\0';
	fclose(stream);
	return output;
}

static void expect_all_to_tell_of_the_dead_peer(void)
{
	UNTIL (strstr(railscope("why"), "\"cause\": \"gone\""))
		sleep_ms(50);
	ck_assert(strstr(railscope("why"), "\"summary\": \"rank 7 "));
	UNTIL (strstr(railscope("top"), "\"stuck_connections\": 2"))
		sleep_ms(50);
	ck_assert_uint_eq(COMM_TOTAL(failures[FAILURE_PEER_LOST]), 2);
	ck_assert_int_eq(warning_count(), 2); /* one for each connection */
	WARNED("rank 7", "peer_lost");
}

static void keep_calling(const struct link *link, void *receive)
{
	for (int round = 0; round < ROUNDS; round++) {
		void *request = NULL, *data = link->rx.arena, *memory = link->rx.memory;
		int done = 0;

		GIVES(NCCL_REMOTE_ERROR, client_test(&sender, receive, &done, NULL));
		GIVES(NCCL_REMOTE_ERROR, send_once(&link->tx, &request));
		REQUIRE(!done && !request, "a failed connection has made progress");
		GIVES(NCCL_REMOTE_ERROR,
		      client_irecv(&sender, link->rx.conn, 1, &data, &(size_t){MiB}, &(int){0},
				   &memory, &request));
		REQUIRE(!request, "a failed connection has taken a receive");
	}
}

static size_t heap_bytes(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

TEST(a_caller_that_ignores_errors_gets_them_for_ever_and_nothing_grows)
{
	struct link link;
	void *receive = lose_the_peer(&link);
	size_t heap = heap_bytes();

	keep_calling(&link, receive);
	/* A leak of the smallest block in each round would be many times this. */
	ck_assert_uint_lt(heap_bytes(), heap + 256UL * KiB);
	ck_assert_uint_eq(COMM_TOTAL(requests_in_flight), 1);
	expect_all_to_tell_of_the_dead_peer();
	link_close(&link);
	ck_assert_uint_eq(COMM_TOTAL(requests_in_flight), 0);
}

/* Those releases take the failed operation off their list, and never test its requests again. */
TEST(a_dead_peer_is_told_of_although_the_caller_never_calls_again)
{
	struct link link;

	lose_the_peer(&link);
	expect_all_to_tell_of_the_dead_peer();
	link_close(&link);
}
