#include "tests/verbs/flow.h"

struct flow flow_open(void)
{
	struct flow flow = {.link = hosts_link()};

	flow.tx = stream_open(&flow.link.tx, true, &mixed_traffic);
	flow.rx = stream_open(&flow.link.rx, false, &mixed_traffic);
	flow.tx.limit = flow.rx.limit = UINT64_MAX;
	return flow;
}

void flow_run(struct flow *flow)
{
	FOR_MS(50)
	{
		stream_finished(&flow->rx);
		stream_finished(&flow->tx);
	}
}

void flow_until_it_uses(struct flow *flow, const char *rail)
{
	uint64_t before = counters_of(rail).sent_bytes;

	UNTIL(counters_of(rail).sent_bytes > before + MiB)
	flow_run(flow);
}

void flow_finish(struct flow *flow)
{
	flow->tx.limit = flow->rx.limit = 1 + flow->rx.posted + flow->rx.shape.window;
	streams_run(&flow->tx, &flow->rx, 0);
	stream_close(&flow->tx);
	stream_close(&flow->rx);
}

void flow_through_fault(struct flow *flow, const char *fault, int rail)
{
	struct text ours = text_format("a%d", rail), theirs = text_format("b%d", rail);
	uint64_t failovers = counters_of(ours.s).failovers;

	ip(fault);
	UNTIL(counters_of(ours.s).paths[PATH_DOWN] && counters_of(theirs.s).paths[PATH_DOWN])
	flow_run(flow);
	flow_until_it_uses(flow, text_format("a%d", !rail).s);
	ck_assert_uint_gt(counters_of(ours.s).failovers, failovers);

	hosts_mend();
	UNTIL(!counters_of(ours.s).paths[PATH_DOWN] && !counters_of(theirs.s).paths[PATH_DOWN])
	flow_run(flow);
	flow_until_it_uses(flow, ours.s);
}
