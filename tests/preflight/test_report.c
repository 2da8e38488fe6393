/* What the operator and a prolog get to see. */
#include "common/options.h"
#include "tests/preflight/described.h"

enum { SCREEN_LINES = 40 };

static int lines_in(const char *text)
{
	int lines = 0;

	for (; *text; text++)
		lines += *text == '\n';
	return lines;
}

static const struct {
	int nodes, rails;
} shapes[] = {{6, 4}, {8, 8}, {64, 8}, {64, 32}, {256, 8}};

TEST_EACH(the_report_fits_a_screen_however_much_is_wrong, shapes)
{
	int rails = shapes[_i].rails;

	describe(shapes[_i].nodes, rails);
	give_each_rail_a_device();
	for (int rank = 0; rank < cluster.size; rank += 2) {
		unplug(rank, rank / 2 % rails);
		wire_at(rank, (rank + 3) % rails)->sends = (10 + rank / 8.0) * GBIT;
		wire_at(rank, (rank + 2) % rails)->profile->mtu = 1500;
	}

	const struct verdict *verdict = judge(SEVERITY_DEGRADED);

	ck_assert_msg(lines_in(report_of(verdict, false)) <= SCREEN_LINES, "%s",
		      report_of(verdict, false));
	ASSERT_HAS(report_of(verdict, false), verdict->excluded_hosts);
	ck_assert_int_gt(lines_in(report_of(verdict, true)), 2 * cluster.size);
}

TEST(a_finding_is_followed_by_what_the_counters_suggest)
{
	struct nic_change sound = {NS_PER_S, {.state = NIC_UP}, .known = 1 << NIC_SYMBOL_ERRORS};

	describe(8, 2);
	for (int rank = 0; rank < cluster.size; rank++)
		cluster.members[rank].records[1].change = sound;
	wire_at(2, 1)->sends = 20 * GBIT;
	ck_assert(!strstr(report_of(judge(SEVERITY_DEGRADED), false), "link up"));
	cluster.members[2].records[1].change.counts[NIC_SYMBOL_ERRORS] = 900;

	const char *report = report_of(judge(SEVERITY_DEGRADED), false);

	ASSERT_HAS(report, "symbol_errors +900. rail1 of n");
	ASSERT_HAS(report, "That suggests the cable or an optic of rail1 of n03");
}

TEST(the_report_tells_fatal_from_degraded_and_whom_to_exclude)
{
	describe(64, 8);
	unplug(6, 3);
	unplug(7, 3);
	wire_at(7, 0)->sends = 20 * GBIT;
	cluster.members[20].presence = NODE_MISSING;

	const char *report = report_of(judge(SEVERITY_DEGRADED), false);

	ASSERT_HAS(report, "Fatal: a job would not survive\n  missing     n21 (rank 20): never");
	ASSERT_HAS(report, "protection\n  no_path     n07 (rank 6), n08 (rank 7), rail3: its link");
	ASSERT_HAS(report, "\nNodes to exclude: n[07-08,21]\n"
			   "  n07  railscope: rail3 has no link\n"
			   "  n08  railscope: rail3 has no link, and more\n"
			   "  n21  railscope: never arrived at the check\n");
}

TEST(a_node_is_excluded_by_the_name_that_slurm_has_for_it)
{
	struct hostlist hosts;

	describe(4, 2);
	strcpy(cluster.members[1].host, "n02.cluster.test");
	strcpy(cluster.members[2].host, "n03.cluster.test");
	unplug(1, 0);
	unplug(2, 0);
	ASSERT_HAS(judge(SEVERITY_DEGRADED)->excluded_hosts, "n[02-03]");
	ck_assert(hostlist_parse(&hosts, "n03.cluster.test"));

	struct verdict verdict = verdict_reach(&cluster, SEVERITY_DEGRADED, &hosts);

	ck_assert_str_eq(verdict.excluded_hosts, "n02,n03.cluster.test");
	verdict_free(&verdict);
	hostlist_free(&hosts);
}

TEST(every_rank_ends_alike_unless_each_is_to_speak_for_itself)
{
	describe(3, 2);
	unplug(1, 0);

	const struct verdict *verdict = judge(SEVERITY_DEGRADED);

	for (int rank = 0; rank < cluster.size; rank++) {
		struct outcome own = verdict_outcome(verdict, rank, true);

		ck_assert_int_eq(verdict_outcome(verdict, rank, false).status, EXIT_PROBLEM);
		ck_assert_str_eq(verdict_outcome(verdict, rank, false).reason, "");
		ck_assert_int_eq(own.status, rank == 1 ? EXIT_PROBLEM : EXIT_PROBLEM_ELSEWHERE);
		ck_assert_str_eq(own.reason, rank == 1 ? "railscope: rail0 has no link" : "");
	}
	ck_assert_int_eq(verdict_outcome(judge(SEVERITY_FATAL), 1, true).status, EXIT_FINE);
}
