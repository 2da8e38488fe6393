/* What one communicator's abort, or one connection's close, does to the next: nothing. */
#include <stdlib.h>

#include "tests/integration/traffic.h"

/* Gets so many calls into a connection and its traffic, and then finalizes with all of it open. */
static void abort_after(int calls, bool sender_first)
{
	struct client comms[] = {comm_open(0), comm_open(0)};
	struct listener listener = listener_open(&comms[1], 0);
	struct stream ends[] = {{&comms[0], .sending = true, .limit = UINT64_MAX},
				{&comms[1], .limit = UINT64_MAX}};

	for (int call = 0; call < calls; call++) {
		struct stream *end = &ends[call % 2];

		if (end->buffers)
			stream_finished(end);
		else if (end->conn)
			stream_start(end, &mixed_traffic);
		else if (end->sending)
			OK(client_connect(end->client, 0, listener.handle, &end->conn));
		else
			OK(client_accept(end->client, listener.listener, &end->conn));
	}
	for (int i = 0; i < 2; i++) {
		int rank = i == sender_first;

		stream_close(&ends[rank]);
		comm_close(&comms[rank]);
	}
}

/* They all have the same id, and use the same rails. */
TEST(aborts_at_every_stage_fail_nothing_in_another_communicator)
{
	struct traffic traffic;

	setenv("RAILSCOPE_RAILS", "lo,lo", 1);
	traffic_start(&traffic, 0);

	uint32_t own_slots = state_read()->header.rail_slot_count;

	for (int calls = 0, round = 0; calls < 150; calls += 1 + calls / 3, round++) {
		abort_after(calls, round % 2);
		traffic_await(&traffic);
	}
	traffic_stop(&traffic);

	const struct state_file *file = state_read();

	for (uint32_t i = 0; i < own_slots; i++)
		ck_assert_uint_eq(file->rail_slots[i].counters.dropped_messages, 0);
	for (uint32_t i = 0; i < 2; i++) {
		for (size_t failure = 0; failure < FAILURE_COUNT; failure++)
			ck_assert_uint_eq(file->comm_slots[i].counters.failures[failure], 0);
	}
	pair_end(&traffic.link);
}

/* A closed connection's place is the first to be used again. */
TEST(a_handle_does_not_reach_the_listener_that_took_its_listeners_place)
{
	struct link link = pair_open(0);
	struct listener old = listener_open(&receiver, 0);
	enum nccl_result result = NCCL_OK;
	void *tx = NULL, *rx = NULL;

	listener_close(&old);

	struct listener new = listener_open(&receiver, 0);

	ck_assert_ptr_eq(new.listener, old.listener);
	UNTIL (result || tx || rx) {
		result = client_connect(&sender, 0, old.handle, &tx);
		OK(client_accept(&receiver, new.listener, &rx));
	}
	GIVES(NCCL_REMOTE_ERROR, result);
	ck_assert(!tx && !rx);
	WARNED_ONCE("out of date");

	struct link other = link_through(&sender, 0, &new);

	move_one(&other, MiB);
	link_close(&other);
	listener_close(&new);
	pair_close(&link);
}

TEST(an_accept_succeeds_although_the_connector_finalizes_at_once)
{
	use_fabric(ONE_RAIL);
	receiver = comm_open(0);
	for (int round = 0; round < 10; round++) {
		struct listener listener = listener_open(&receiver, 0);
		void *tx = NULL, *rx = NULL;

		sender = comm_open(0);
		UNTIL (tx) {
			if (!rx)
				OK(client_accept(&receiver, listener.listener, &rx));
			OK(client_connect(&sender, 0, listener.handle, &tx));
		}
		comm_close(&sender);
		UNTIL (rx)
			OK(client_accept(&receiver, listener.listener, &rx));
		listener_close(&listener);
		OK(client_close_recv(&receiver, rx));
	}
	comm_close(&receiver);
	NOT_WARNED();
}
