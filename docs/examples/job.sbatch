#!/bin/bash
# Checks the rails, runs a command over Railscope, and says why if it fails or runs out of time.
# Submit it from a directory that all nodes share:
#
#   sbatch --nodes=8 --ntasks-per-node=8 --gpus-per-node=8 --time=4:00:00 job.sbatch ./train
#
# The login node's limit on locked memory is not to replace that of the compute nodes.
#SBATCH --propagate=NONE
#SBATCH --signal=B:USR1@120
set -u

export NCCL_NET_PLUGIN=railscope NCCL_NET=Railscope NCCL_PROFILER_PLUGIN=railscope
export NCCL_DEBUG=${NCCL_DEBUG:-WARN}

on_each_node() {
	srun --overlap --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 "$@"
}

# It needs no exporter: each node saves its own evidence, in a directory that `why` can read again.
diagnose() {
	local job=${RAILSCOPE_JOB_ID:-$SLURM_JOB_ID} evidence

	evidence=$(mktemp -d "railscope-$SLURM_JOB_ID.$(date +%H%M%S).XXX") || return
	# shellcheck disable=SC2016 # each node expands them
	on_each_node sh -c 'railscope why --job "$0" --save "$1/$SLURMD_NODENAME.evidence" \
		"${RAILSCOPE_STATE_DIR:-/dev/shm/railscope}" >/dev/null; true' "$job" "$evidence"
	railscope why --job "$job" "$evidence"
}

if [ "$SLURM_JOB_NUM_NODES" -gt 1 ]; then
	on_each_node railscope check --fail-on fatal || exit
fi

# Two minutes before the time limit, or at `scancel --batch --signal=USR1 JOB`. The job runs on.
trap 'diagnose; interrupted=yes' USR1

# In the background, because a shell runs no trap while it waits for a command in the foreground.
srun --kill-on-bad-exit "$@" &
step=$! interrupted=yes
while [ "$interrupted" ]; do
	interrupted=
	wait $step
	status=$?
done

[ "$status" -eq 0 ] || diagnose
exit "$status"
