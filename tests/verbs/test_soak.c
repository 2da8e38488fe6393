/* Failovers and aborts under load. `make soak-verbs` sets SOAK_RUNS. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/verbs/flow.h"

/* A path that fails more often than this is held down, which would only make the soak longer. */
static const struct {
	const char *lines;
	int rail;
} faults[] = {
	{"link set switch0 down\n", 0},
	{"link set switch1 down\n", 1},
	{"link set port-b0 down\n", 0},
	{"link set switch1 down\n", 1},
};

static int runs(void)
{
	return (int)strtol(getenv("SOAK_RUNS") ?: "1", NULL, 10);
}

/* Those of the whole guest, which this test has to itself. */
static int queue_pairs_in_use(void)
{
	/* NOLINTNEXTLINE(cert-env33-c): the command is a constant */
	FILE *program = popen("rdma resource show qp type RC", "r");
	int lines = 0;

	REQUIRE(program, "cannot run rdma");
	for (int letter; (letter = fgetc(program)) != EOF;)
		lines += letter == '\n';
	REQUIRE(!pclose(program), "rdma failed");
	return lines;
}

/* One end gives up in mid-transfer, while `lasting` shares its queue pairs. */
static void abort_beside(struct flow *lasting, bool receiver_first, int turns)
{
	struct flow doomed = flow_open();
	struct stream *first = receiver_first ? &doomed.rx : &doomed.tx;

	flow_run(&doomed);
	for (int turn = 0; turn < turns; turn++) {
		stream_finished(&lasting->rx);
		stream_finished(&lasting->tx);
		stream_finished(&doomed.rx);
		stream_finished(&doomed.tx);
	}
	OK(stream_abandon(first));
	flow_until_it_uses(lasting, "a0");
	stream_audit(&doomed.rx);
	stream_close(&doomed.tx);
	stream_close(&doomed.rx);
	link_close(&doomed.link);
}

TEST_RANGE(four_failovers_and_four_aborts_lose_and_leak_nothing, 0, runs())
{
	hosts_open();

	struct flow flow = flow_open();

	flow_until_it_uses(&flow, "a0");
	flow_until_it_uses(&flow, "a1");
	for (int i = 0; i < 4; i++) {
		flow_through_fault(&flow, faults[i].lines, faults[i].rail);
		abort_beside(&flow, (i + _i) % 2, 1 + (4 * _i + i) % 7);
	}
	flow_finish(&flow);

	/* On each of four NICs: one for writes, and one each way for messages. */
	ck_assert_int_gt(queue_pairs_in_use(), 0);
	UNTIL(queue_pairs_in_use() <= 4 * 3)
	sleep_ms(100);
	hosts_close(&flow.link);
	UNTIL(!queue_pairs_in_use())
	sleep_ms(100);
}
