/* Probes, metrics, failover and failback, with the data crossing the switches. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/verbs/hosts.h"

/* Both streams of one connection, which never run dry. */
struct flow {
	struct link link;
	struct stream tx;
	struct stream rx;
};

static struct flow flow_open(void)
{
	struct flow flow = {.link = hosts_link()};

	flow.tx = stream_open(&flow.link.tx, true, &mixed_traffic);
	flow.rx = stream_open(&flow.link.rx, false, &mixed_traffic);
	flow.tx.limit = flow.rx.limit = UINT64_MAX;
	return flow;
}

static void flow_run(struct flow *flow)
{
	FOR_MS(50)
	{
		stream_finished(&flow->rx);
		stream_finished(&flow->tx);
	}
}

static void flow_until_it_uses(struct flow *flow, const char *rail)
{
	uint64_t before = counters_of(rail).sent_bytes;

	UNTIL(counters_of(rail).sent_bytes > before + MiB)
	flow_run(flow);
}

/* Every byte has been checked, and must have been counted once. */
static void flow_close(struct flow *flow)
{
	flow->tx.limit = flow->rx.limit = 1 + flow->rx.posted + flow->rx.shape.window;
	streams_run(&flow->tx, &flow->rx, 0);
	stream_close(&flow->tx);
	stream_close(&flow->rx);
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

	ip(faults[_i]);
	UNTIL(counters_of("a0").paths[PATH_DOWN] && counters_of("b0").paths[PATH_DOWN])
	flow_run(&flow);
	flow_until_it_uses(&flow, "a1");
	ck_assert_uint_gt(counters_of("a0").failovers, 0);

	hosts_mend();
	UNTIL(!counters_of("a0").paths[PATH_DOWN])
	flow_run(&flow);
	flow_until_it_uses(&flow, "a0");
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
