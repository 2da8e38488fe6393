/* The findings so far, and the parts of the inquiry that add to them. */
#pragma once

#include "tools/check/cluster.h"

struct inquiry {
	const struct cluster *cluster;
	json_t *findings; /* by kind, rail and message, so that nodes with the same one share it */
};

/* Returns the finding, with the member among its nodes. `rail` may be NULL. */
static inline json_t *find(const struct inquiry *inquiry, const struct member *member,
			   const char *kind, const char *rail, struct text message)
{
	struct text key = text_format("%s %s %s", kind, rail ? rail : "", message.s);
	json_t *finding = json_object_get(inquiry->findings, key.s);

	if (!finding) {
		finding = json_pack("{ss sb s[] ss? ss}", "kind", kind, "problem", true, "nodes",
				    "rail", rail, "message", message.s);
		json_object_set_new(inquiry->findings, key.s, finding);
	}
	json_array_append_new(json_object_get(finding, "nodes"), json_integer(member->rank));
	return finding;
}

void find_odd_nodes(const struct inquiry *inquiry);			 /* oddities.c */
void find_slow(const struct inquiry *inquiry, int place, unsigned rail); /* slowness.c */
