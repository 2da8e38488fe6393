#!/bin/sh
# The measurements of docs/performance.md. It takes about four minutes.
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

# While a session records, a process that never loads the tracepoints is the comparison.
recorded() {
	measure "$railscope" trace record --snapshot --output "$work/trace$#" "$@" -- \
		"$railscope" bench --runs "$runs" --versus RAILSCOPE_TRACE=off --sizes 8,1M
}

# Prints the instructions that both ranks execute in the plugin's own code, for so many messages.
# Polls that find nothing count too, so this is an upper bound.
instructions() {
	rm -f "$work"/callgrind.*
	RAILSCOPE_PROVIDER=shm valgrind --quiet --tool=callgrind --compress-strings=no \
		--callgrind-out-file="$work/callgrind.%p" \
		"$railscope" bench --sizes 8 --only bandwidth --iterations "$1" >/dev/null 2>&1
	# The line after calls= holds the callee's cost.
	awk '/^ob=/ { ours = /libnccl-net-railscope/ }
	     /^calls=/ { getline; next }
	     ours && /^[0-9+*-]/ { sum += $2 }
	     END { printf "%.0f", sum }' "$work"/callgrind.*
}

echo "# $(sed -n 's/^model name.*: //p' /proc/cpuinfo | head -n 1), $(nproc) CPUs," \
	"Linux $(uname -r), load $(cut -d ' ' -f 1 /proc/loadavg)"
unset RAILSCOPE_PROVIDER RAILSCOPE_RAILS RAILSCOPE_STATE_DIR RAILSCOPE_TRACE

# shellcheck disable=SC2046 # a list of words
sweep --sizes 8,128K,512K,1M,8M --versus bare $(for peer; do echo "--versus $peer"; done)
sweep --sizes 8 --only latency --versus bare --versus bare-threaded
sweep --sizes 8 --only latency --versus bare --ring
sweep --sizes 8,1M --versus bare --rails lo,lo,lo,lo
sweep --sizes 8,1M --versus RAILSCOPE_STATE_DIR=off
measure env RAILSCOPE_PROVIDER=shm "$railscope" bench --runs "$runs" --sizes 8 --versus bare \
	--versus RAILSCOPE_STATE_DIR=off
recorded
recorded --data-path

measure "$railscope" bench scale
for peer; do
	measure "$railscope" bench scale --only connect --plugin "$peer"
	measure "$railscope" bench scale --only pattern --plugin "$peer"
done

measure "$railscope" bench failover --fault none --before 5s
measure "$railscope" bench failover --fault none --before 5s --speeds 1000,1000,500,100
measure "$railscope" bench failover --speeds 1000,1000,500,100 --new-speeds 100,500,1000,1000 --outage 2s
measure "$railscope" bench failover
measure "$railscope" bench failover --outage 30s

if command -v valgrind >/dev/null; then
	echo "
# the plugin's instructions for an 8 B message on shm, both ends together:" \
		"$((($(instructions 60000) - $(instructions 10000)) / 50000))"
else
	echo "valgrind is not installed, so instructions were not counted" >&2
fi
exit $status
