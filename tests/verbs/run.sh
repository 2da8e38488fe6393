#!/bin/sh
# Boots the guest, runs the tests in it, and counts their results; `make test-verbs` calls it.
#
#   [BUILD=build] [SOAK_RUNS=1] tests/verbs/run.sh
set -eu

cd "$(dirname "$0")/../.."
log=${BUILD:-build}/verbs.log
chosen=$(sed 's/#.*//' tests/verbs/integration.list | xargs)

timeout --foreground 3000 tests/verbs/boot.sh env CK_VERBOSITY=silent CK_TAP_LOG_FILE_NAME=- \
	SOAK_RUNS="${SOAK_RUNS:-1}" \
	sh -c "tests/verbs; tests/integration $chosen" </dev/null | tee "$log"

passed=$(grep -c '^ok ' "$log" || true)
failed=$(grep -c '^not ok ' "$log" || true)
# Each of the two programs ends with its count of tests.
if [ "$(grep -c '^1\.\.[1-9]' "$log")" -ne 2 ]; then
	echo "The guest did not get to the end of the tests."
	failed=$((failed + 1))
fi
echo "$passed passed, $failed failed, 0 skipped"
[ "$failed" -eq 0 ]
