#!/bin/sh
# Builds the rank for one of Debian's builds of NCCL, and says whether the tests can use it.
#
#   BUILD=build judge.sh VERSION_FILE DIRECTORY
#
# It writes one of these to DIRECTORY/verdict, followed by the package's version:
#   known      The whole suite has passed with this build, so any failure is an error.
#   playable   It is new, but the stand-in carries its data over NCCL's own sockets.
#   unusable   It is new, and does not link or does not run. That is no fault of the plugin's.
#   absent     The suite has no NCCL.
set -eu

known='2.22.3-1-1 2.29.7-1-1'

version=$(cat "$1")
directory=$2
mkdir -p "$directory"

is_known() {
	case " $known " in
	*" $version "*) return 0 ;;
	*) return 1 ;;
	esac
}

make_rank() {
	"${MAKE:-make}" --no-print-directory "$directory/rank"
}

try_rank() {
	make_rank && PYTHONPATH=tests/e2e /usr/bin/python3 tests/nccl/trial.py "$directory/rank"
}

if [ -z "$version" ]; then
	verdict=absent
elif is_known; then
	make_rank
	verdict=known
elif try_rank >"$directory/trial.log" 2>&1; then
	verdict=playable
else
	verdict=unusable
fi
echo "$verdict $version" >"$directory/verdict"
