/*
 * The callers' buffers, and whether the plugin may touch each just now. None is used twice in a
 * run, so that any late access shows, and not only one that happens to spoil other data.
 */
#ifndef RAILSCOPE_SIM_LEDGER_H
#define RAILSCOPE_SIM_LEDGER_H

#include <stddef.h>

#include "tests/sim/scenario.h"

enum { ARENA_BYTES = 512 * MIB };

extern char ledger_arena[ARENA_BYTES];

enum buffer_state { BUFFER_FRESH, BUFFER_LENT, BUFFER_COMPLETED, BUFFER_DEREGISTERED };

struct buffer {
	char *bytes;
	size_t capacity;
	size_t size;	  /* of its message */
	unsigned message; /* the same for a send's buffer and its receive's */
	unsigned host;
	unsigned comm;
	bool receives;
	bool on_gpu;
	enum buffer_state state;
	int64_t written_at[RAILS_MAX]; /* when a write by each rail last completed */
};

void ledger_begin(void);
/* Each lies just after the one before it. */
struct buffer *ledger_add(struct buffer wanted);
/* NULL for memory that is no caller's. */
struct buffer *ledger_find(const void *at);

/* Gets it ready for isend or irecv. */
void buffer_lend(struct buffer *buffer);
/* Checks what a completed receive holds. */
void buffer_verify(const struct buffer *buffer);
/* Only that nothing was written beyond this size. */
void buffer_verify_bounds(const struct buffer *buffer, size_t size);
/* From now on nobody may touch it. */
void buffer_take_back(struct buffer *buffer, enum buffer_state why);

/* For the provider, before each access. Memory that is no caller's passes a read. */
void ledger_check_read(const void *at, size_t size);
void ledger_check_write(const void *at, size_t size);
/* Looks for what the plugin's own copying has written late. */
void ledger_audit(void);

#endif
