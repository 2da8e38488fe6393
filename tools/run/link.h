/* A rank's connections, each with a buffer. */
#pragma once

#include "tools/run/rank.h"
#include "vocabulary.h"

/* One end of a connection. All zeroes is a link that has not been opened. */
struct link {
	struct rank *rank;
	enum direction direction;
	int device;
	void *listener;
	char handle[NCCL_HANDLE_BYTES];
	void *conn; /* NULL until it is established */
	char *buffer;
	size_t buffer_bytes; /* 0 if the buffer is only lent to it */
	void *memory;
};

/* These only begin a connection. The sender needs the receiver's `handle`. */
bool link_listen(struct link *link, struct rank *rank);
void link_connect(struct link *link, struct rank *rank, const char handle[NCCL_HANDLE_BYTES]);

/* Calls connect or accept once, unless the link is established already. */
bool link_try(struct link *link);
bool links_establish(struct link *links, size_t count);

/* Zeroed pages that are present already, so that no measurement pays for faults. May be NULL. */
void *buffer_map(size_t bytes);

/* Gives an established link its buffer, zeroed and registered. */
bool link_allocate(struct link *link, size_t bytes);
void link_close(struct link *link);

/* Sends from, or receives into, the link's buffer. *request is NULL if it must be tried again. */
bool link_post(struct link *link, size_t offset, size_t size, void **request);
/* Sets *request to NULL, and then *size, once the request is done. */
bool link_test(struct link *link, void **request, size_t *size);

/* The same two, waiting. */
bool link_post_now(struct link *link, size_t offset, size_t size, void **request);
bool link_await(struct link *link, void *request, size_t *size);
