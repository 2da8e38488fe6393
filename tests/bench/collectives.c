/*
 * make bench-collectives: what the profiler takes for one collective. It makes the calls that NCCL
 * 2.29 makes, and subtracts the same calls into a table of functions that do nothing.
 */
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "nanoseconds.h"
#include "tests/support/profiling.h"
#include "tools/report.h"

enum { COLLECTIVES = 20000, ROUNDS = 51 };

static enum nccl_result start_nothing(void *context, void **event,
				      struct nccl_event_v5 *description)
{
	*event = description->kind == NCCL_EVENT_CALL ? NULL : context;
	return NCCL_OK;
}

static enum nccl_result stop_nothing(void *event)
{
	(void)event;
	return NCCL_OK;
}

static double time_one(const struct profiled *comm, unsigned parts)
{
	int64_t began = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	void *handles[PARTS_MOST];

	for (uint64_t sequence = 0; sequence < COLLECTIVES; sequence++) {
		void *group = profiled_start_group(comm);

		profiled_call(comm, group, "AllReduce", 1024, false);

		void *collective = profiled_enter(comm, "AllReduce", sequence, 1024, NULL);

		comm->table->stop_event(group);
		for (unsigned i = 0; i < parts; i++)
			handles[i] = profiled_start_part(comm, collective);
		for (unsigned i = 0; i < parts; i++)
			comm->table->stop_event(handles[i]);
	}
	return (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began) / COLLECTIVES;
}

static void measure(const struct nccl_profiler_v5 *table, const char *setting, unsigned parts)
{
	struct nccl_profiler_v5 nothing = {.start_event = start_nothing,
					   .stop_event = stop_nothing};
	double costs[ROUNDS], ratios[ROUNDS];

	setenv("RAILSCOPE_COLLECTIVES", setting, 1);

	struct profiled comm = profiled_open(table, 1, 0, 8),
			bare = {&nothing, &nothing, comm.events};

	for (unsigned round = 0; round < ROUNDS; round++) {
		double without = time_one(&bare, parts), with = time_one(&comm, parts);

		costs[round] = with - without;
		ratios[round] = with / without;
	}
	table->finalize(comm.context);
	printf("%-8s %2u parts: %3.0f ns (%.0f to %.0f), %.1fx the empty calls\n", setting, parts,
	       quantile(costs, ROUNDS, 0.5), quantile(costs, ROUNDS, 0.1),
	       quantile(costs, ROUNDS, 0.9), quantile(ratios, ROUNDS, 0.5));
}

int main(int argc, char **argv)
{
	void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;

	if (!library)
		errx(2, "usage: bench-collectives libnccl-profiler-railscope.so");
	for (unsigned parts = 0; parts <= PARTS_MOST; parts = parts ? 2 * parts : 2)
		measure(dlsym(library, "ncclProfiler_v5"), "on", parts);
	measure(dlsym(library, "ncclProfiler_v5"), "kernels", 32);
	return 0;
}
