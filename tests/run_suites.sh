#!/bin/sh
# Usage: run_suites.sh SUITE...
# Runs Check programs side by side, shows what each printed, and ends with the totals.
# EMULATOR is a command to run them under.
set -eu

# A suite's output goes to SUITE.log, so that it isn't mixed with another's.
# shellcheck disable=SC2016 # the inner shell expands these
printf '%s\n' "$@" | xargs -P "$(nproc)" -I {} sh -c '
    ${EMULATOR:-} "$1" >"$1.log" 2>&1 || echo "$1: FAILED with exit status $?" >>"$1.log"
    cat "$1.log"' sh {}

# A suite that failed without counting a failure, say by crashing, counts as one. Check counts a skip as a pass.
# shellcheck disable=SC2016 # awk's own variables
printf '%s.log\n' "$@" | xargs awk '
    /^[0-9]+%: Checks: / {
        counted[FILENAME] = $5 + $7
        passed += $3 - counted[FILENAME]
        failed += counted[FILENAME]
    }
    /^skipped: / {
        passed--
        skipped++
    }
    /: FAILED with exit status / {
        print
        if (!counted[FILENAME]) failed++
    }
    END {
        printf "%d passed, %d failed, %d skipped\n", passed, failed, skipped
        exit failed || !passed
    }'
