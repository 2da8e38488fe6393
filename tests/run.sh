#!/bin/sh
# Runs the given test programs and, beside them, the pytest suite; `make test` calls it.
#
#   BUILD=build [SANITIZE=...] [CI=1] [TEST_JOBS=n] [TEST_SUITE=tests/e2e] tests/run.sh PROGRAM...
#
# A Check program counts test by test. Any other is one test: status 0 passes and 77 skips.
set -eu

cd "$(dirname "$0")/.."
export BUILD="${BUILD:-build}" SANITIZE="${SANITIZE:-}"

# libfabric 1.17 loses a few bytes with each endpoint and each accepted socket. The file is outside
# the checkout, because some tests run as another user.
suppressions=$(mktemp)
trap 'rm -f "$suppressions"' EXIT
echo leak:libfabric.so >"$suppressions"
chmod a+r "$suppressions"
# GCC 12's runtime guesses the size of a library's thread-local block from its address. Where that
# lies 16 bytes into a page, the guess is wild, and the search for leaks crashes.
export ASAN_OPTIONS="intercept_tls_get_addr=0:${ASAN_OPTIONS:-}"
export LSAN_OPTIONS="suppressions=$suppressions:print_suppressions=0:${LSAN_OPTIONS:-}"
export UBSAN_OPTIONS="print_stacktrace=1:${UBSAN_OPTIONS:-}"
export TSAN_OPTIONS="halt_on_error=1:second_deadlock_stack=1:${TSAN_OPTIONS:-}"
# Without this, a library that Debian's libfabric loads catches crashes and writes a file about each.
export IPATH_NO_BACKTRACE=1

# Most tests sleep most of the time, so more of them run at once than there are cores.
jobs=${TEST_JOBS:-$(($(nproc) > 4 ? 12 : 3 * $(nproc)))}
results=$BUILD/test-results
rm -rf "$results"
mkdir -p "$results"

# Prints one word for each test of the program: passed, failed or skipped.
run_program() {
	log=$results/$(basename "$1")
	status=0
	CK_TAP_LOG_FILE_NAME=$log.tap timeout --foreground 900 "$1" >"$log.log" 2>&1 ||
		status=$?
	touch "$log.tap"
	sed -n 's/^ok .*/passed/p; s/^not ok .*/failed/p' "$log.tap"
	case $status in
	0) [ -s "$log.tap" ] || echo passed ;;
	77) echo skipped ;;
	*) grep -q '^not ok' "$log.tap" || echo failed ;;
	esac
	[ $status -eq 0 ] || echo "$1 ended with status $status" >>"$log.log"
}

count() {
	cat "$results"/*.outcomes | grep -cx "$1" || true
}

for program; do
	run_program "$program"
done >"$results/programs.outcomes" &
# A background job ignores Ctrl-C, and would go on to the next program.
trap 'kill $! 2>/dev/null; exit 130' INT TERM

# Debian's pytest belongs to the system's Python, which need not be the first on PATH.
# shellcheck disable=SC2086 # a list of words
/usr/bin/python3 -m pytest ${TEST_SUITE:-tests/e2e} -q -n "$jobs" \
	--outcomes="$results/pytest.outcomes" ||
	grep -qsx failed "$results/pytest.outcomes" || echo failed >>"$results/pytest.outcomes"
wait

for program; do
	echo "== $program"
	cat "$results/$(basename "$program").log"
done

passed=$(count passed) failed=$(count failed) skipped=$(count skipped)
if [ -n "${CI:-}" ] && [ "$skipped" -gt 0 ]; then
	echo "CI is set, so a skipped test counts as failed."
	failed=$((failed + skipped)) skipped=0
fi
echo "$passed passed, $failed failed, $skipped skipped"
[ "$failed" -eq 0 ] && [ "$passed" -gt 0 ]
