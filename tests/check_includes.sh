#!/bin/sh
# Includes point down this list of folders, and form no circle, a header and its source counting as one.
# Folders on one line may include each other.
set -eu
rooms='
tests docs/examples
quantize/command
quantize/batch quantize/verify quantize/page
quantize/convert
quantize/export/gguf quantize/export
quantize/audit
quantize/calibrate
quantize/calibrate/target
quantize/calibrate/fit
quantize/calibrate/observe
quantize/eval
quantize/plan
quantize/encode
quantize/source quantize/source/gguf
quantize/recipe
quantize/base
runner/command runner/library runner/dropin
runner/cli
runner/generate
runner/chat
runner/template
runner/text
runner/model runner/model/blocks
runner/kernels runner/kernels/simd
runner/system
formats/open
formats/families
formats/model
formats/store
formats/base
pack
'

includes() {
    grep -rE --include='*.[ch]' '^#include "' pack formats runner quantize | sed -E 's/\.[ch]:#include "/ /; s/\.[ch]".*//'
}

status=0
includes | rooms=$rooms awk '
    function room(file) { sub("/[^/]*$", "", file); return file }
    BEGIN {
        lines = split(ENVIRON["rooms"], list, "\n")
        for (line = 1; line <= lines; line++)
            for (i = split(list[line], names, " "); i; i--) depth[names[i]] = line
    }
    !(room($1) in depth) { print $1 " is in no listed folder"; bad = 1; next }
    depth[room($2)] < depth[room($1)] { print $1 " includes " $2 ", which is above it"; bad = 1 }
    END { exit bad }' || status=1
includes | tsort >/dev/null || status=1
if grep -rnE --include='*.[ch]' '^#include <(cblas|lapack)' pack formats runner; then status=1; fi

[ $status = 0 ] || echo 'These includes point the wrong way, or in a circle.'
exit $status
