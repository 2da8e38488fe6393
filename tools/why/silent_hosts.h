/* Hosts whose exporters gave no evidence. A host that has died is among them. */
#pragma once

#include "tools/why/evidence.h"

void evidence_add_silent_host(struct evidence *evidence, const char *name, const char *error);
void evidence_excuse_host(struct evidence *evidence, const char *name);
/* Why it gave none, or NULL. A name may come with its domain or without. */
const char *silence_of(const struct evidence *evidence, const char *name);

/* A sentence for each cause. */
GPtrArray *list_silent_hosts(const struct evidence *evidence);
json_t *silent_hosts_json(const struct evidence *evidence);
