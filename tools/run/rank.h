/* What a process needs to play an NCCL rank: a started plugin, and connections with buffers. */
#ifndef RAILSCOPE_TOOLS_RUN_RANK_H
#define RAILSCOPE_TOOLS_RUN_RANK_H

#include "tools/client.h"
#include "tools/run/patience.h"
#include "vocabulary.h"

struct rank {
	struct client client;
	int device; /* of the links that are made next */
	struct patience patience;
	struct text error; /* why the last call returned false */
};

/* One end of a connection. All zeroes is a link that has not been opened. */
struct link {
	struct rank *rank;
	enum direction direction;
	int device;
	void *listener;
	char handle[NCCL_HANDLE_BYTES];
	void *conn; /* NULL until it is established */
	char *buffer;
	size_t buffer_bytes;
	void *memory;
};

/* The plugin's logger. It prints warnings on stderr, and with NCCL_DEBUG=INFO the rest too. */
void rank_log(int level, unsigned long subsystems, const char *file, int line, const char *format,
	      ...) __attribute__((format(printf, 5, 6)));

/* Hands warnings to `take`, on any of the plugin's threads, and prints only with NCCL_DEBUG=INFO.
 */
void rank_divert_warnings(void (*take)(const char *warning));

/* Sets the labels that the plugin puts into its state file. */
void rank_label(const char *job_id, int number);

/* Drops a job's choice of provider and rails, for a command that makes its own network. */
void forget_rail_settings(void);

/* Loads the plugin and makes a communicator. `abi` is as for client_load(). */
bool rank_start(struct rank *rank, const char *plugin, int abi, uint64_t comm);
void rank_finish(struct rank *rank);

/* Both set rank->error when they return false. */
bool rank_fail(struct rank *rank, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool rank_wait(struct rank *rank, const char *what_for);

static inline bool rank_check(struct rank *rank, const char *call, enum nccl_result result)
{
	return result == NCCL_OK ||
	       rank_fail(rank, "%s failed: %s", call, client_result_name(result));
}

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

#endif
