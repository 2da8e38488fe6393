/* Probes, metrics, failover and failback, with the data crossing the switches. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/verbs/flow.h"

/* Every byte has been checked, and must have been counted once. */
static void flow_close(struct flow *flow)
{
	flow_finish(flow);
	hosts_close(&flow->link);
	ck_assert_uint_eq(RAIL_TOTAL(received_bytes), flow->rx.bytes);
	ck_assert_uint_eq(COMM_TOTAL(sent_bytes), flow->rx.bytes);
	ck_assert_uint_eq(COMM_TOTAL(received_bytes), flow->rx.bytes);
}

static uint64_t bytes_on_the_wire(int rail)
{
	return number_in(text_format("/sys/class/net/eth-b%d/statistics/rx_bytes", rail).s, "");
}

TEST(both_rails_are_probed_and_used_and_the_metrics_agree_with_the_wire)
{
	uint64_t before[] = {bytes_on_the_wire(0), bytes_on_the_wire(1)};

	hosts_open();

	struct flow flow = flow_open();

	flow_until_it_uses(&flow, "a0");
	flow_until_it_uses(&flow, "a1");
	flow_close(&flow);

	ck_assert_str_eq(state_read()->header.provider, "verbs");
	for (int rail = 0; rail < 2; rail++) {
		struct rail_counters sent = counters_of(text_format("a%d", rail).s);

		ck_assert_uint_gt(sent.probes[PROBE_OK], 0);
		ck_assert_uint_gt(sent.probe_rtt.sum, 0);
		ck_assert_uint_ge(bytes_on_the_wire(rail) - before[rail], sent.sent_bytes);
	}
}

static const char *const faults[] = {
	"link set switch0 down\n", /* silent: both NICs keep their links */
	"link set port-a0 down\n", /* the cable of one end, and then of the other */
	"link set port-b0 down\n",
};

TEST_EACH(a_rail_fails_in_mid_transfer_and_comes_back, faults)
{
	hosts_open();

	struct flow flow = flow_open();

	flow_until_it_uses(&flow, "a0");
	flow_until_it_uses(&flow, "a1");
	flow_through_fault(&flow, faults[_i], 0);
	flow_close(&flow);
}

TEST(a_rail_that_is_dead_from_the_start_blocks_no_call_and_joins_later)
{
	hosts_open();
	ip("link set switch0 down\n"
	   "neighbour flush all\n");

	struct flow flow = flow_open();

	UNTIL(counters_of("a0").paths[PATH_DOWN])
	flow_run(&flow);
	ck_assert_uint_gt(counters_of("a0").probes[PROBE_TIMEOUT], 0);
	flow_until_it_uses(&flow, "a1");

	hosts_mend();
	flow_until_it_uses(&flow, "a0");
	flow_close(&flow);
}

TEST(a_peer_that_is_lost_on_every_rail_ends_in_an_error_and_can_be_aborted)
{
	setenv("RAILSCOPE_PEER_TIMEOUT", "3s", 1);
	hosts_open();

	struct link link = hosts_link();

	move_one(&link, MiB);

	void *receive = post_recv(&link.rx, 0, MiB);

	ip("link set switch0 down\n"
	   "link set switch1 down\n");
	GIVES(NCCL_REMOTE_ERROR, await_error(&link.rx, receive));
	WARNED("silent on every rail");
	hosts_close(&link);
	ck_assert_uint_eq(COMM_TOTAL(requests_in_flight), 0);
}

TEST(retries_that_run_out_are_explained_and_the_message_still_arrives)
{
	setenv("NCCL_IB_TIMEOUT", "12", 1);
	setenv("NCCL_IB_RETRY_CNT", "2", 1);
	hosts_open();

	struct link link = hosts_link();

	move_many(&link, &mixed_traffic, 50);

	void *receive = post_recv(&link.rx, 0, MiB);

	sleep_ms(50);
	ip("link set switch0 down\n"
	   "link set switch1 down\n");

	void *send = post_send(&link.tx, 0, MiB, 0, 1);

	UNTIL(strstr(last_warning().s, "retry counter exceeded"))
	REQUIRE(!is_done(&link.tx, send, NULL), "it was sent through a dead switch");
	WARNED("with rail b", "pid", ".1) to 10.77.", " after 0.", "NCCL_IB_TIMEOUT");
	hosts_mend();
	expect_message(&link.rx, 0, await_both(&link, send, receive), MiB, 1);
	hosts_close(&link);
}
