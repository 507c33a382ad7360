#!/bin/sh
# Usage: download_model.sh DIRECTORY ORG/NAME...
# Prints DIRECTORY/NAME for a model that is already there, or else downloads the first that is served.
# Files grow in NAME.partial, which is renamed once all are whole; an interrupted download resumes.
# Exits with 3 when none of the models is served.
set -eu

directory=$1
shift

# fetch ORG/NAME FILE, into $partial
fetch() {
    [ ! -f "$partial/$2" ] || return 0
    status=0
    curl --fail --location --retry 3 --connect-timeout 30 --continue-at - --output "$partial/$2.part" \
        "$progress" "${HF_ENDPOINT:-https://huggingface.co}/$1/resolve/main/$2" || status=$?
    if [ "$status" -eq 33 ] && [ -f "$partial/$2.part" ]; then # the server cannot resume
        rm "$partial/$2.part" && fetch "$@"
    else
        [ "$status" -eq 0 ] && mv "$partial/$2.part" "$partial/$2"
    fi
}

for model; do
    if [ -d "$directory/${model#*/}" ]; then
        echo "$directory/${model#*/}"
        exit 0
    fi
done

if [ -t 2 ]; then progress=--progress-bar; else progress=--no-progress-meter; fi
for model; do
    target=$directory/${model#*/}
    partial=$target.partial
    mkdir -p "$partial"
    echo "Downloading $model to $target" >&2
    if ! fetch "$model" config.json; then
        echo "$model is not served." >&2
        continue
    fi
    for file in generation_config.json tokenizer_config.json tokenizer.json model.safetensors; do
        fetch "$model" "$file" || {
            echo "The download of $model stopped at $file. Run the command again to resume it." >&2
            exit 1
        }
    done
    mv "$partial" "$target"
    echo "$target"
    exit 0
done
exit 3
