/* Seeded trials of `railscope why` on jobs of many shapes, each with one planted fault or none. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/fleet/model.h"
#include "tests/support/suite.h"
#include "tools/why/choose.h"
#include "tools/why/diagnosis.h"
#include "tools/why/intake.h"

enum { TRIALS = 100, RIGHT_LEAST = 99 };

static struct plan draw_plan(GRand *random, enum fault fault, bool has_kernels)
{
	struct plan plan = {(unsigned)g_rand_int_range(random, 4, 17),
			    g_rand_boolean(random) ? 8 : 1, 2, has_kernels, .fault = fault};

	plan.culprit =
		(unsigned)g_rand_int_range(random, 0, (int)(plan.hosts * plan.ranks_per_host));
	return plan;
}

/* Without kernels, the ranks of the culprit's host are all late for the network. */
static bool names_culprit(const struct plan *plan, const struct slowdown *slowdown)
{
	unsigned together =
		plan->fault == FAULT_LATE_RANK && !plan->has_kernels ? plan->ranks_per_host : 1;
	const struct process *process;

	list_for_each (process, slowdown->culprits)
		if ((unsigned)process->id.rank / together != plan->culprit / together)
			return false;
	return slowdown->culprits->len == together && !slowdown->other_end.host;
}

static bool is_right(const struct plan *plan, const struct diagnosis *diagnosis)
{
	if (plan->fault == FAULT_NONE || diagnosis->slowdowns->len != 1)
		return plan->fault == FAULT_NONE && diagnosis->verdict == VERDICT_HEALTHY;

	const struct slowdown *slowdown = diagnosis->slowdowns->pdata[0];

	if (plan->fault == FAULT_CONGESTION)
		return slowdown->cause == SLOWED_BY_FABRIC;
	return slowdown->cause ==
		       (plan->fault == FAULT_LATE_RANK ? SLOWED_BY_RANK : SLOWED_BY_RAIL) &&
	       names_culprit(plan, slowdown);
}

static bool run_trial(uint32_t seed, enum fault fault, bool has_kernels,
		      struct state_snapshot *snapshot)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	struct plan plan = draw_plan(random, fault, has_kernels);
	struct job *job = job_run(&plan, random);
	struct evidence evidence;
	struct diagnosis diagnosis;

	evidence_init(&evidence);
	for (unsigned rank = 0; rank < plan.hosts * plan.ranks_per_host; rank++) {
		job_describe_rank(job, rank, snapshot);
		take_snapshot(&evidence, snapshot);
	}
	ck_assert(choose_processes(&evidence, NULL, false));
	diagnose(&evidence, &diagnosis);

	bool right = is_right(&plan, &diagnosis);

	for (unsigned i = 0; !right && i < MAX(diagnosis.slowdowns->len, 1); i++)
		printf("seed %u, %u hosts of %u, culprit %u: %s\n", seed, plan.hosts,
		       plan.ranks_per_host, plan.culprit,
		       diagnosis.slowdowns->len
			       ? ((struct slowdown *)diagnosis.slowdowns->pdata[i])->summary.s
			       : "nobody");
	diagnosis_release(&diagnosis);
	evidence_release(&evidence);
	job_free(job);
	return right;
}

static const struct kind {
	const char *name;
	enum fault fault;
	bool has_kernels;
} kinds[] = {
	{"healthy, by kernels", FAULT_NONE, true},
	{"healthy, by the network", FAULT_NONE, false},
	{"late rank, by kernels", FAULT_LATE_RANK, true},
	{"late rank, by the network", FAULT_LATE_RANK, false},
	{"slow link", FAULT_SLOW_LINK, false},
	{"congestion", FAULT_CONGESTION, false},
};

TEST_EACH(the_planted_culprit_is_named_and_nobody_else, kinds)
{
	unsigned trials = (unsigned)strtoul(getenv("TEST_TRIALS") ?: "0", NULL, 10) ?: TRIALS,
		 right = 0;
	struct state_snapshot *snapshot = snapshot_new();

	for (uint32_t seed = 1; seed <= trials; seed++)
		right += run_trial(seed, kinds[_i].fault, kinds[_i].has_kernels, snapshot);
	free(snapshot);
	printf("%s: %u of %u right\n", kinds[_i].name, right, trials);
	ck_assert_uint_ge(TRIALS * right, RIGHT_LEAST * trials);
}
