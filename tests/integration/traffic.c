#include "tests/integration/traffic.h"

static void *run(void *argument)
{
	struct traffic *traffic = argument;
	struct stream tx = stream_open(&traffic->link.tx, true, &mixed_traffic);
	struct stream rx = stream_open(&traffic->link.rx, false, &mixed_traffic);

	for (; !traffic->stop; traffic->batches++)
		streams_run(&tx, &rx, mixed_traffic.size_count);
	stream_close(&tx);
	stream_close(&rx);
	return NULL;
}

void traffic_start(struct traffic *traffic, int abi)
{
	*traffic = (struct traffic){.link = pair_open(abi)};
	ck_assert(!pthread_create(&traffic->thread, NULL, run, traffic));
	traffic_await(traffic);
}

void traffic_await(const struct traffic *traffic)
{
	unsigned long before = traffic->batches;

	UNTIL (traffic->batches > before + 1)
		;
}

void traffic_stop(struct traffic *traffic)
{
	traffic_await(traffic);
	traffic->stop = true;
	pthread_join(traffic->thread, NULL);
}
