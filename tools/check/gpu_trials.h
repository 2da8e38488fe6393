/*
 * A node's own test that its NICs can write and read the memory of the
 * GPUs that they will serve.
 */
#pragma once

#include "tools/check/protocol.h"
#include "tools/run/rank.h"

/* For each device, the GPU with which NCCL would use it. */
struct gpu_pairing {
	int claims[NODE_RAILS_MAX];		 /* 0 for no GPU, and higher for a nearer one */
	struct gpu_trial blanks[NODE_RAILS_MAX]; /* what its trials start from */
};

/* Sets the profile's `gpu_access` and the pairing, while the plugin has the job's own devices. */
void gpu_survey(struct gpu_pairing *pairing, struct profile *profile, struct rank *rank);

/* Carries out ORDER_TRY_GPUS. */
void gpu_trials_run(struct gpu_trials *trials, const struct gpu_pairing *pairing,
		    const struct profile *profile, struct rank *rank, const struct order *order);
