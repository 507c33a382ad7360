# Bash completion for qquant and qrun. Commands, options and types are read from --help.
_qquant_complete() {
    local program=$1 word=$2 previous=$3 choices=
    if ((COMP_CWORD == 1)); then
        choices=$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p')
    elif [[ $word == -* ]]; then
        choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | sed -n 's/^  \(-., \| *\)\(--[a-z-]*\).*/\2/p')
    elif [[ $previous == -t || $previous == --type || $previous == --head || $previous == --embedding ]]; then
        choices=$("$program" convert --help 2>/dev/null | sed -n 's/.* type of the body: .*), //p' | tr -d ,)
    elif [[ $previous =~ ^--[a-z-]+$ ]]; then
        choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null |
            sed -n "s/^ *$previous \([a-z0-9-]*|[a-z0-9|-]*\).*/\1/p" | tr '|' ' ')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _qquant_complete qquant qrun
