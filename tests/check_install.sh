#!/usr/bin/env bash
# Usage: check_install.sh TARBALL OBJECTS
# Installs from the tarball, and uses what was installed away from any source. A git clone has the same files.
# OBJECTS, from a build of those files, saves compiling them again; a file that the tarball lacks still shows.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
tar -xf "$1" -C "$work"
mv "$work"/qquant-* "$work/source"
mkdir -p "$work/source/build/obj"
cp -a "$2"/{flags,pack,formats,runner,quantize} "$work/source/build/obj"
cd "$work"
prefix=$work/stage/opt/q
places=(DESTDIR="$work/stage" PREFIX=/opt/q)

check() {
    local what=$1
    shift
    "$@" >"$work/log" 2>&1 || { cat "$work/log"; echo "failed: $what"; exit 1; }
    echo "passed: $what"
}

in_source() {
    env -u MAKEFLAGS -u MAKELEVEL make -C source BUILD=build "$@"
}

check "make install" in_source install "${places[@]}"
cp -r source/testdata/models/llama model
cp source/testdata/tokenizers/gpt2-style/tokenizer.json model
mv source moved
PATH=$prefix/bin:$PATH
check "the installed qquant converts" qquant convert model -o converted
expected=$(for prompt in One Two; do echo "$prompt$(qrun generate converted -p $prompt -n 32 -q)"; done)

has_own_symbols() {
    diff <(nm -D --defined-only "$prefix/lib/libqrun.so" | awk '{print $3}' | sort) \
        <(grep -o 'qrun_[a-z_]*(' "$prefix/include/qrun.h" | tr -d '(' | grep -v callback | sort -u)
}
check "libqrun exports what its header declares, and nothing else" has_own_symbols

# The threads may finish in either order.
example_agrees() {
    "$@" converted One Two >printed && diff <(sort printed) <(echo "$expected" | sort)
}
read -ra flags <<<"$(PKG_CONFIG_SYSROOT_DIR=$work/stage PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs qrun)"
example=$prefix/share/doc/qquant/examples/two_threads.c
check "the example compiles" cc -Wall -Wextra -Werror "$example" "${flags[@]}" -pthread -o example
check "it writes what qrun does" example_agrees env LD_LIBRARY_PATH="$prefix/lib" ./example

completes() {
    # shellcheck source=/dev/null
    source "$prefix/share/bash-completion/completions/$2"
    local wanted=$1
    shift
    COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
    _qquant_complete "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
    [[ ${COMPREPLY[*]} == "$wanted" ]]
}
check "commands complete" completes convert qquant con
check "options complete" completes --temperature qrun chat --temp
check "types complete" completes "int4 int4-2of4" qquant batch --head int4
check "choices complete" completes "int8 int4" qrun chat --kv in

page_has() {
    MANWIDTH=200 LC_ALL=C man --warnings -l "$prefix/share/man/man1/$1.1" 2>warnings >page && grep -e "$2" page && ! grep . warnings
}
check "qquant's man page" page_has qquant --target-bpw
check "qrun's man page" page_has qrun 'qrun chat MODEL'

mv moved source
check "make uninstall" in_source uninstall "${places[@]}"
check "it leaves no file" test -z "$(find stage ! -type d)"

sanitize='-O1 -g1 -fsanitize=thread'
check "a build with ThreadSanitizer" in_source BUILD=threads CFLAGS="$sanitize" CPPFLAGS=-DQF_UNROLL= threads/lib/libqrun.so.0
# shellcheck disable=SC2086 # several flags
check "the example links with it" cc $sanitize -Isource/runner/library source/docs/examples/two_threads.c source/threads/lib/libqrun.so.0 -pthread -o example
check "two sessions have no race" example_agrees env LD_LIBRARY_PATH=source/threads/lib setarch -R ./example
