/*
 * State files and evidence as people hand them over: renamed, compressed,
 * or in a tar or zip file.
 */
#pragma once

#include "common/pack.h"

struct container_visitor {
	struct evidence_visitor evidence;
	void (*skipped)(void *context, enum skip_reason reason);
	GPtrArray *gaps; /* for sentences on what could not be read */
};

/* Returns whether the file held anything of Railscope's. */
bool container_read(const char *path, const struct container_visitor *visitor);
