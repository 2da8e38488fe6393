/* The files of an exporter's store. Each is evidence of one process, named for its id. */
#pragma once

#include "common/pack.h"

#define STORE_DIR_DEFAULT "/var/lib/railscope"
#define STORED_SUFFIX	  ".evidence"

/* The size of the file, or 0 if it is no such file. */
size_t stored_label(const char *path, struct pack_label *label);
/* Appends its record. Of a process that was stored alive nothing is known since, as with a copy. */
void stored_append(const char *path, GByteArray *evidence);
