#!/bin/sh
# Usage: check_older_cpus.sh BIN
# Runs the x86-64 programs on emulated CPUs that lack AVX-512. Each must pick the level that it has, and
# give the bytes and the logits that this machine gives at that level.
set -eu
bin=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$bin/qquant" convert testdata/models/llama -o "$work/native" --set '*.up_proj.weight=ternary' --quiet >/dev/null
for pair in Haswell-v4:avx2 Nehalem-v2:scalar; do
    cpu=${pair%:*} level=${pair#*:}
    emulate="qemu-x86_64 -cpu $cpu,check=off"
    $emulate "$bin/qquant" convert testdata/models/llama -o "$work/$cpu" --set '*.up_proj.weight=ternary' \
        --quiet >/dev/null
    diff -r "$work/native" "$work/$cpu"
    $emulate "$bin/qrun" logits "$work/$cpu" --ids 1,5,9,200 --prefill 3 >"$work/emulated"
    "$bin/qrun" logits "$work/native" --ids 1,5,9,200 --prefill 3 --isa "$level" | cmp - "$work/emulated"
    $emulate "$bin/qrun" logits "$work/$cpu" --ids 1 --isa avx512 2>&1 | grep -q "choose from .*$level\$"
    echo "$cpu runs $level, with the same results"
done
