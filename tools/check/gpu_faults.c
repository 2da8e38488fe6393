/* What a node's trials with GPU memory mean for a job. */
#include "tools/check/inquiry.h"

#define BUS_REMEDY "look at the IOMMU and PCIe ACS"

static const char *const meanings[GPU_RESULT_COUNT] = {
	[GPU_REFUSED] = "it refuses to register it; look at nvidia-peermem or dmabuf, and `dmesg`",
	[GPU_STALLED] = "a transfer fails or never ends; " BUS_REMEDY,
	[GPU_CORRUPTED] = "a transfer ends well, with the wrong bytes; " BUS_REMEDY,
};

static bool has_failed(struct gpu_trial trial)
{
	return trial.result < GPU_RESULT_COUNT && meanings[trial.result];
}

/* The plugin proves a standby before it trusts it. NCCL trusts a device's own rails unproven. */
static void judge_trial(struct findings *findings, struct end here, struct gpu_trial trial,
			enum rail_role role)
{
	bool is_own = role == ROLE_OWN;

	if (has_failed(trial))
		FIND(findings, is_own ? "gpu" : "standby",
		     is_own && !trial.gpu_is_far ? SEVERITY_FATAL : SEVERITY_DEGRADED, here,
		     .blames = true, .brief = "cannot reach GPU memory",
		     .message = text_format("cannot reach the memory of GPU %u%s: %s", trial.gpu,
					    is_own ? "" : " as a standby", meanings[trial.result]));
}

static void judge_access(struct findings *findings, const struct member *member)
{
	const struct profile *profile = &member->profile;
	bool lacks_memory = false;

	for_each_rail (rail, member)
		lacks_memory |= member->gpu_trials.rails[rail].result == GPU_NO_MEMORY;
	if (profile->gpu_access == GPU_ACCESS_INDIRECT)
		FIND(findings, "gpu", SEVERITY_DEGRADED, whole_node(member), .blames = true,
		     .brief = "GPUDirect is off",
		     .message = {"GPUDirect is off, so NCCL copies through host memory; `railscope "
				 "info` there says why"});
	else if (profile->gpu_access == GPU_ACCESS_UNKNOWN || lacks_memory)
		FIND(findings, "gpu", SEVERITY_HARMLESS, whole_node(member),
		     .brief = "GPU memory is untried",
		     .message = text_format("GPU memory was not tried: %s",
					    lacks_memory ? "CUDA gave none; is another job running?"
							 : profile->gpu_obstacle));
}

void find_gpu_faults(struct findings *findings, const struct member *member)
{
	const struct gpu_trials *trials = &member->gpu_trials;

	judge_access(findings, member);
	for_each_rail (rail, member)
		judge_trial(findings, end_at(member, rail), trials->rails[rail], ROLE_OWN);
	for_each_standby (standby, member) {
		int lent = rail_named(&member->profile, member->profile.standbys[standby].name);

		if (lent >= 0 && !has_failed(trials->rails[lent]))
			judge_trial(findings, end_at(member, lent), trials->standbys[standby],
				    ROLE_STANDBY);
	}
}
