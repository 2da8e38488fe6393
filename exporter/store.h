/*
 * The evidence of ended processes, on disk. It outlasts the
 * state directory, which is memory. A live process is kept too whenever its trouble changes, in
 * case its host goes down with it.
 */
#pragma once

#include "common/stored.h"

struct stored {
	struct pack_label label;
	uint64_t bytes; /* on the disk */
	bool troubled;	/* when it was kept */
};

/* Set the first three; the rest starts out zeroed. */
struct store {
	const char *directory; /* NULL for no store */
	int64_t keep;
	uint64_t bytes_most;

	GHashTable *index; /* struct stored, by process */
	uint64_t bytes;
	uint64_t failures;
};

/* Where the exporter keeps it unless it is told. The caller frees it. */
char *store_default_directory(void);

/* Reads what an earlier run has left. A directory that cannot be used costs a warning. */
void store_open(struct store *store);
const struct stored *store_find(const struct store *store, uint64_t process);
void store_put(struct store *store, const struct state_snapshot *snapshot, bool troubled);
void store_get(const struct store *store, const struct stored *stored, GByteArray *evidence);
/*
 * Removes what is too old, and then the oldest of the user who has the
 * most, until the rest fits.
 */
void store_trim(struct store *store);
void store_close(struct store *store);
