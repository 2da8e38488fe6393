#!/bin/sh
# The measurements of docs/performance.md, in its order. It takes about three minutes.
#
#   suite.sh RAILSCOPE [OPTION...]   the options are added to each sweep by size
set -eu

railscope=$1
shift
status=0

# Shows the command, then runs it. One that cannot run here does not stop the others.
measure() {
	provider=$1
	shift
	printf '\n$ %srailscope bench %s\n' "${provider:+RAILSCOPE_PROVIDER=$provider }" "$*"
	RAILSCOPE_PROVIDER=$provider "$railscope" bench "$@" || status=$?
}

echo "# $(sed -n 's/^model name.*: //p' /proc/cpuinfo | head -n 1), $(nproc) CPUs," \
	"Linux $(uname -r), load $(cut -d ' ' -f 1 /proc/loadavg)"

unset RAILSCOPE_RAILS RAILSCOPE_STATE_DIR
measure '' --runs 9 --versus bare --sizes 8,128K,512K,1M,8M "$@"
measure '' --runs 9 --versus bare --sizes 8,1M --rails lo,lo,lo,lo "$@"
measure '' --runs 9 --versus RAILSCOPE_STATE_DIR=off --sizes 8,1M "$@"
measure shm --runs 9 --versus bare --versus RAILSCOPE_STATE_DIR=off --sizes 8 "$@"

measure '' failover --fault none --before 5s
measure '' failover --fault none --before 5s --speeds 1000,1000,500,100
measure '' failover --speeds 1000,1000,500,100 --new-speeds 100,500,1000,1000 --outage 2s
measure '' failover
measure '' failover --outage 30s
exit $status
