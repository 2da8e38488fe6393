/* What is wrong, where, and how badly. One cause should make one finding for each node. */
#pragma once

#include "tools/check/cluster.h"

/* clang-format off */
#define SEVERITIES(X) \
	X(SEVERITY_HARMLESS, "harmless") \
	X(SEVERITY_DEGRADED, "degraded") /* it costs a job speed or protection */ \
	X(SEVERITY_FATAL,    "fatal")    /* a job would not survive it */

VOCABULARY(severity, SEVERITIES, SEVERITY_COUNT)
/* clang-format on */

/* rail_named() gives the rail's index among the member's `records`, unless it is only a standby. */
struct end {
	const struct member *member;
	const char *rail; /* NULL for the whole node */
};

struct finding {
	const char *kind;
	enum severity severity;
	struct end here;
	struct end there;  /* the far end of a route that shows it; no member if there is none */
	bool blames;	   /* the evidence points at this node, and at no other */
	bool is_required;  /* an option forbids it, so it fails the check whatever its severity */
	const char *brief; /* a few words to follow the rail's name */
	struct text message;
};

struct findings {
	const struct cluster *cluster;
	struct finding *list;
	size_t count;
	size_t room;
};

/* NOLINTBEGIN(bugprone-macro-parentheses): takes a name */
#define for_each_finding(item, findings) \
	for (struct finding *item = (findings)->list; \
	     item && item < (findings)->list + (findings)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

void findings_append(struct findings *findings, const struct finding *finding);
#define FIND(findings, ...) findings_append(findings, &(struct finding){__VA_ARGS__})

static inline struct end end_at(const struct member *member, int rail)
{
	return (struct end){member, rail_name(member, rail)};
}

static inline struct end whole_node(const struct member *member)
{
	return (struct end){member, NULL};
}

/* The rail that this one reaches at that neighbour, or should. */
struct end far_end(const struct cluster *cluster, const struct member *member, int hop, int rail);
/* The same at the first neighbour that has one. */
struct end any_far_end(const struct cluster *cluster, const struct member *member, int rail);
