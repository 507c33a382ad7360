#!/bin/sh
# Includes point one way. Each rule is some files, and the folders that they must not include.
status=0
forbid() {
    folders=$1
    shift
    if grep -rnE --include='*.[ch]' "^#include [\"<]($folders)" "$@"; then status=1; fi
}

forbid 'formats|runner|quantize|tests' pack
forbid 'runner|quantize|tests' formats
forbid 'quantize|tests|cblas|lapack' runner
forbid 'tests|runner/command' quantize
forbid 'runner/(model|text|chat|template|cli|command)' runner/kernels
forbid 'runner/(text|chat|template|cli|command)' runner/model
forbid 'runner/(model|kernels|chat|template|cli|command)' runner/text
forbid 'runner/(model|kernels|chat|cli|command)' runner/template
forbid 'runner/(cli|command)' runner/*.[ch] runner/chat runner/library runner/dropin
forbid 'runner/command' runner/cli
for folder in quantize/*/; do
    [ "$folder" = quantize/command/ ] || forbid quantize/command "$folder" quantize/*.[ch]
done

[ $status = 0 ] || echo 'These includes point the wrong way: see docs/architecture.md.'
exit $status
