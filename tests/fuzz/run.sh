#!/bin/sh
# Runs libFuzzer targets, one after another; `make fuzz` and `make test-fuzz` call it.
#
#   [DURATION=seconds] [RUNS=n] [SEED=n] tests/fuzz/run.sh [--short] BUILD TARGET...
#
# A long run adds to the corpus that earlier ones left under BUILD. A short one starts afresh.
set -eu

short=
[ "$1" != --short ] || { short=1 && shift; }
build=$1
shift

export ASAN_OPTIONS="quarantine_size_mb=32:malloc_context_size=8:${ASAN_OPTIONS:-}"
export UBSAN_OPTIONS="print_stacktrace=1:${UBSAN_OPTIONS:-}"

# Prints how many inputs a target gets in the short run: a second or two's worth.
short_runs() {
	case $1 in
	settings) echo 2000 ;;
	handle) echo 500 ;;
	*) echo 300 ;;
	esac
}

fuzz() {
	program=$build/tests/fuzz-$1 corpus=$build/corpus/$1 log=$build/$1.log
	if [ -n "$short" ]; then
		corpus=$build/seeds/$1
		limits="-runs=${RUNS:-$(short_runs "$1")} -seed=${SEED:-1} -reload=0"
	else
		limits="-runs=${RUNS:--1} -seed=${SEED:-0} -max_total_time=${DURATION:-60}"
	fi
	mkdir -p "$corpus"
	# shellcheck disable=SC2086 # a list of words
	if "$program" $limits -timeout=120 -artifact_prefix="$build/$1-" \
		"$corpus" "$build/seeds/$1" >"$log" 2>&1; then
		echo "$1: $(sed -n 's/^#\([0-9]*\).*DONE *cov: \([0-9]*\).*/\1 inputs, \2 edges/p' "$log")"
	else
		tail -n 60 "$log"
		echo "$1 FAILED; the log is $log. To replay: $program $(sed -n 's/.*written to //p' "$log")"
		return 1
	fi
}

rm -rf "$build/seeds"
for program in "$build"/tests/fuzz-*; do
	mkdir -p "$build/seeds/${program##*-}"
done
"$build/tests/fuzz-seeds" "$build/seeds"

status=0
for target; do
	fuzz "$target" || status=1
done
exit $status
