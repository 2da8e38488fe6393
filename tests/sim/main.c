#include <limits.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plugin/util/parse.h"
#include "tests/sim/crowd.h"
#include "tests/sim/heap.h"
#include "tests/sim/report.h"
#include "tests/sim/scenario.h"
#include "tests/sim/suite.h"
#include "tests/sim/trial.h"

static const char usage[] =
	"Usage: %s [-v | -vv] [-f] [-p PROVIDER] [-e | -s | -i | -t | -n CALL | -c PEERS] [SEED "
	"[COUNT]]\n"
	"Simulates COUNT seeds from SEED on, or just that one. With no seed, runs the test suite.\n"
	"  -v   tell the faults, the calls and the plugin's log\n"
	"  -vv  and all that crosses the network\n"
	"  -p   play only tcp, efa-direct or cxi\n"
	"  -f   break revocation: closing an endpoint no longer stops the writes to it\n"
	"  -e   play a short life, with each allocation and libfabric call failing in turn\n"
	"  -n   or with only that one failing; 0 for none\n"
	"  -s   play a connection over a rail that dies, heals and then slows\n"
	"  -i   play an incast, with deep queues that drop\n"
	"  -t   play communicators on threads of their own, which share workers\n"
	"  -c   play one worker with up to %d peers, and print what each costs it\n";

static struct {
	int mode; /* the letter of its option, or 0 */
	int number;
	int seed, count;
} wanted = {.count = 1};

static bool choose_personality(const char *name)
{
	for (unsigned i = 0; i < PERSONALITY_COUNT; i++) {
		if (strcmp(personalities[i].name, name) == 0)
			chosen_personality = &personalities[i];
	}
	return chosen_personality;
}

static bool take_option(int option)
{
	switch (option) {
	case 'v':
		return ++report->verbosity;
	case 'f':
		return revocation_leaks = true;
	case 'p':
		return choose_personality(optarg);
	case 'e':
	case 's':
	case 'i':
	case 't':
		wanted.mode = option;
		return true;
	case 'n':
		wanted.mode = option;
		return integer_parse(optarg, 0, INT_MAX, &wanted.number);
	case 'c':
		wanted.mode = option;
		return integer_parse(optarg, 2, CROWD_MAX, &wanted.number);
	default:
		return false;
	}
}

static bool take_arguments(int argc, char **argv)
{
	for (int option; (option = getopt(argc, argv, "vfp:esitn:c:")) != -1;) {
		if (!take_option(option))
			return false;
	}
	wanted.seed = wanted.mode != 0;
	return argc - optind <= 2 &&
	       (argc - optind < 1 || integer_parse(argv[optind], 1, INT_MAX, &wanted.seed)) &&
	       (argc - optind < 2 || integer_parse(argv[optind + 1], 1, INT_MAX, &wanted.count));
}

static bool staged_seed_passes(uint64_t seed)
{
	if (wanted.mode == 'e')
		return failed_calls_pass(seed, 1);
	return (wanted.mode == 'n' ? failed_call_passes : crowd_passes)(seed,
									(unsigned)wanted.number);
}

int main(int argc, char **argv)
{
	bool passed = true;

	setvbuf(stdout, NULL, _IOLBF, 0);
	/* Each run would otherwise map and fault in the same memory anew. */
	mallopt(M_MMAP_THRESHOLD, 32 * MIB);
	mallopt(M_TRIM_THRESHOLD, GIB);
	report = heap_map(sizeof(*report), PROT_READ | PROT_WRITE, MAP_SHARED);
	if (!take_arguments(argc, argv)) {
		fprintf(stderr, usage, argv[0], CROWD_MAX);
		return 2;
	}
	if (!wanted.seed)
		return !suite_passes();
	if (!wanted.mode)
		return !seeds_pass((uint64_t)wanted.seed, (uint64_t)wanted.count);
	if (wanted.mode == 's')
		return !slowdowns_pass((uint64_t)wanted.seed, (uint64_t)wanted.count);
	if (wanted.mode == 'i')
		return !incasts_pass((uint64_t)wanted.seed, (uint64_t)wanted.count);
	if (wanted.mode == 't')
		return !threads_pass((uint64_t)wanted.seed, (uint64_t)wanted.count);
	for (int i = 0; i < wanted.count; i++)
		passed &= staged_seed_passes((uint64_t)wanted.seed + (uint64_t)i);
	return !passed;
}
