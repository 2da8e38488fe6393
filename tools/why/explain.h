/* A diagnosis in words, which are safe to print. The text and the JSON report both use these. */
#pragma once

#include "tools/why/diagnosis.h"
#include "tools/why/names.h"

/* Each list is of sentences, as new_lines() makes it. */

/* causes.c */
struct text headline(const struct finding *finding);
GPtrArray *list_advice(const struct finding *finding);

/* facts.c */
GPtrArray *list_facts(const struct diagnosis *diagnosis, const struct finding *finding);
struct text awaited_text(const struct stall *stall); /* for rank 3 to send */
struct text chain_text(const struct finding *finding);

/* notes.c */
struct text verdict_text(const struct diagnosis *diagnosis);
GPtrArray *list_notes(const struct diagnosis *diagnosis);

/* rail_report.c */
GPtrArray *list_rail_trouble(const struct diagnosis *diagnosis);
json_t *down_rails_json(const struct diagnosis *diagnosis);
json_t *devices_json(const struct evidence *evidence);

/* slow_report.c */
struct text slowdown_text(const struct slowdown *slowdown);
GPtrArray *list_slowdown_facts(const struct slowdown *slowdown);
GPtrArray *list_slowdown_advice(const struct slowdown *slowdown);
json_t *nic_name_json(struct nic_name nic);
