/* What a process needs to play an NCCL rank: a started plugin, its labels and its log. */
#pragma once

#include "tools/client.h"
#include "tools/run/patience.h"

struct rank {
	struct client client;
	int device;			       /* of the links that are made next */
	struct nccl_properties_v12 properties; /* of that device, after rank_read_properties() */
	struct patience patience;
	struct text error; /* why the last call returned false */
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

static inline bool rank_read_properties(struct rank *rank)
{
	return rank_check(rank, "getProperties",
			  client_properties(&rank->client, rank->device, &rank->properties));
}
