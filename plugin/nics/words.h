/* A change of a NIC's counters in words, which are safe to print whatever the change holds. */
#pragma once

#include "plugin/nics/cause.h"
#include "plugin/util/log.h"

/* Adds at most 300 characters, with no full stop: "no link; in 5 min, link_downs +1". */
void line_add_nic_change(struct line *line, const struct nic_change *change);

/* One end of a path. The name, such as "mlx5_0 of node7", may be untrusted. */
struct named_change {
	const char *name;
	const struct nic_change *change;
};

/* Adds a sentence: "That suggests the cable or an optic of mlx5_0 of node7." `far` may be NULL. */
void line_add_nic_suggestion(struct line *line, const struct named_change *near,
			     const struct named_change *far);
