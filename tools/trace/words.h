/* How `why` and `trace` write processes, ids and times. All of it is safe to print. */
#pragma once

#include <jansson.h>

#include "common/text.h"
#include "events.h"

struct text short_name(const struct identity *who); /* rank 3; without a rank, pid 42 on node3 */
struct text full_name(const struct identity *who);  /* rank 3 (node3, pid 42) */
struct text utc_text(int64_t time);		    /* 2025-03-01 14:05:09 UTC */
struct text path_text(const char *path);
struct text rails_text(const struct path_note *path);	  /* eth0, or eth0->ens5 */
struct text count_text(uint64_t count, const char *noun); /* 1 rank, 2 ranks, 2 processes */

/* Adds what `news` knows to `known`. A peer's word counts only where nothing better is known. */
void identity_learn(struct identity *known, const struct identity *news, bool first_hand);

bool is_same_path(const struct path_note *a, const struct path_note *b);

/* By rank, and then by host. */
int compare_identities(const struct identity *a, const struct identity *b);

json_t *identity_json(const struct identity *who);
json_t *path_json(const struct path_note *path);
json_t *seconds_json(int64_t ns);
