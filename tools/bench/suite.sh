#!/bin/sh
# The measurements of docs/performance.md. It takes about five minutes.
#
#   [RUNS=9] suite.sh RAILSCOPE [PEER_PLUGIN...]
set -eu

railscope=$1
shift
runs=${RUNS:-9}
status=0
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Shows the command, then runs it. One that cannot run here does not stop the others.
measure() {
	printf '\n$ %s\n' "$*" | sed "s|$railscope|railscope|g; s|$work|DIR|g"
	"$@" || status=$?
}

sweep() {
	measure "$railscope" bench --runs "$runs" "$@"
}

versus() {
	for peer; do
		echo "--versus $peer"
	done
}

# While a session records, a process that never loads the tracepoints is the comparison.
recorded() {
	measure "$railscope" trace record --snapshot --output "$work/trace$#" "$@" -- \
		"$railscope" bench --runs "$runs" --versus RAILSCOPE_TRACE=off --eager --sizes 8,1M
}

echo "# $(sed -n 's/^model name.*: //p' /proc/cpuinfo | head -n 1), $(nproc) CPUs," \
	"Linux $(uname -r), load $(cut -d ' ' -f 1 /proc/loadavg)"
unset RAILSCOPE_PROVIDER RAILSCOPE_RAILS RAILSCOPE_STATE_DIR RAILSCOPE_TRACE
export NCCL_SOCKET_IFNAME=lo

# shellcheck disable=SC2046 # a list of words
sweep --sizes 8,4K,16K,128K,512K,1M,8M --versus bare $(versus "$@")
# shellcheck disable=SC2046
sweep --sizes 8,4K --eager --versus bare --versus bare-threaded $(versus "$@")
# shellcheck disable=SC2046
sweep --sizes 32K --only bandwidth --connections 16 --group 4 $(versus "$@")
# shellcheck disable=SC2046
measure env NCCL_SOCKET_INLINE=32768 "$railscope" bench --runs "$runs" --sizes 4K,16K,32K \
	$(versus "$@")
sweep --sizes 8,1M --eager --versus bare --rails lo,lo,lo,lo
sweep --sizes 8,1M --eager --versus RAILSCOPE_STATE_DIR=off
recorded
recorded --data-path

measure "$railscope" bench scale
for peer; do
	measure "$railscope" bench scale --only connect --plugin "$peer"
done

measure "$railscope" bench failover --fault none --before 5s
measure "$railscope" bench failover --fault none --before 5s --speeds 1000,1000,500,100
measure "$railscope" bench failover --speeds 1000,1000,500,100 --new-speeds 100,500,1000,1000 --outage 2s
measure "$railscope" bench failover
measure "$railscope" bench failover --outage 30s
exit $status
