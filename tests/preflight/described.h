/* A cluster that is described, and not run. Its nodes are called n01, n02 and so on. */
#pragma once

#include "tests/support/suite.h"
#include "tools/check/verdict.h"

#define GBIT 125e6

#define ASSERT_HAS(text, part) ck_assert_msg(strstr(text, part), "no '%s' in:\n%s", part, text)

/* Rails reach each other if they are on one segment, and both are sound. */
struct wire {
	int segment;
	double sends, receives; /* bytes a second */
	bool is_silent;
	struct rail_profile *profile;
};

extern struct cluster cluster;

/* Each node has rail0, rail1 and so on in one device. Rail N is on segment N, at 100 Gbit/s. */
void describe(int nodes, int rails);
/* Its subnet is the segment's own. */
struct wire *add_rail(int rank, const char *name, int segment);
struct wire *wire_at(int rank, int rail);
void unplug(int rank, int rail);
/* Makes each rail a device that has the next one as its standby. */
void give_each_rail_a_device(void);
/*
 * An interface that is only a standby of device 0, and reaches others of
 * that name if it `works`.
 */
void add_slow_standby(int rank, const char *name, bool works);

/* Fills in the routes as probes and measurements would. judge() does so if the test has not. */
void examine(void);
void cut_between(int rank, int other, int rail);

const struct verdict *judge(enum severity fail_on);
/* As in "fatal lost n01,n04; degraded no_path n02 rail1; harmless unused all usb0". */
const char *findings_of(const struct verdict *verdict);
const char *report_of(const struct verdict *verdict, bool full);

#define ASSERT_VERDICT(findings, excluded) \
	do { \
		const struct verdict *asserted = judge(SEVERITY_DEGRADED); \
		ck_assert_str_eq(findings_of(asserted), findings); \
		ck_assert_str_eq(asserted->excluded_hosts, excluded); \
	} while (0)
