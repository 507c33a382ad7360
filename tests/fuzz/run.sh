#!/bin/sh
# Usage: run.sh TARGET LIBFUZZER_OPTION...
# Runs a fuzz target on a corpus beside it, which starts from testdata/ and is kept. A finding is saved there too.
set -eu
target=$1
shift
corpus=$target.corpus
mkdir -p "$corpus"

seed() {
    for file in "$@"; do cp "$file" "$corpus/$(echo "$file" | tr / -)"; done
}

case $target in
*safetensors) seed testdata/models/llama-yarn/*.safetensors testdata/models/topogpt2/model.safetensors ;;
*gguf) seed testdata/gguf/*-style.gguf testdata/gguf/sentencepiece.gguf testdata/gguf/llama-llama3.gguf testdata/gguf/every-type/*.gguf ;;
*local_paths) seed testdata/models/llama/config.json ;;
*line_stream) gzip -c testdata/models/llama/config.json >"$corpus/seed.gz" && seed testdata/models/llama/config.json ;;
*manifest) seed testdata/frozen/v1-calibrated/model/manifest.json ;;
*config) seed testdata/models/*/config*.json testdata/ternary/*/config.json ;;
*tokenizer) seed testdata/tokenizers/*/tokenizer.json ;;
*sentencepiece) seed testdata/auto-tokenizers/*.model ;;
*template) sed -n 's/^\["\(.*\)", \(null\|".*"\)\].*/\1/p' testdata/templates.json | sed 's/\\"/"/g' | split -l 1 -a 3 - "$corpus/seed-" ;;
esac

if "$target" "$corpus" -artifact_prefix="$target-" -timeout=25 "$@" >"$target.log" 2>&1; then
    echo "$(basename "$target"): $(tail -n 1 "$target.log")"
else
    tail -n 60 "$target.log"
    exit 1
fi
