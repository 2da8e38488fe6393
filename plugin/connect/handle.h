/* The 128 bytes that NCCL carries from listen to connect. */
#pragma once

#include "plugin/protocol/wire.h"

struct invitation {
	struct introduction
		listening; /* as much of it as fits; the rest goes with the first reply */
	uint32_t listener;
	uint32_t nonce;
};

/* What connect leaves in its private copy of a handle, to resume by. */
struct bookmark {
	uint64_t worker;
	uint64_t conn;
	uint32_t reference;
};

enum handle_kind { HANDLE_BAD, HANDLE_INVITATION, HANDLE_BOOKMARK };

void handle_write_invitation(void *handle, const struct invitation *invitation);
void handle_write_bookmark(void *handle, const struct bookmark *bookmark);

/* Fills in the one that it holds, or warns of what is wrong with it. */
enum handle_kind handle_read(const void *handle, struct invitation *invitation,
			     struct bookmark *bookmark);
