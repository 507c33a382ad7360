#!/bin/sh
# Usage: man_page.sh PROGRAM
# Prints a man page made from the program's --help, so that the two can't differ.
set -eu
program=$1
name=$(basename "$program")

escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/`/\\(ga/g'
}

printf '.TH %s 1 "" "%s" "User Commands"\n' "$(echo "$name" | tr '[:lower:]' '[:upper:]')" "$("$program" --version)"
printf '.SH NAME\n%s \\- %s\n' "$name" "$("$program" --help | sed -n 1p | escape)"
printf '.SH SYNOPSIS\n.B %s\nCOMMAND [OPTION]...\n.SH COMMANDS\n' "$name"
for command in $("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p'); do
    "$program" "$command" --help | escape | sed -E \
        -e 's/^Usage: /.SS /' -e '/^(Options:)?$/d' -e 's/^Example:/.PP\nExample:/' \
        -e 's/^ {2,6}(\\-[^ ]+( [^ ]+)*)( {2,}|$)/.TP\n.B \1\n/' -e 's/^ +//' -e 's/\n$//'
done
cat <<'END'
.SH EXIT STATUS
0 when done, 1 on failure, 2 for wrong usage, and 3 when a check or a threshold is not met.
.SH SEE ALSO
.BR qquant (1),
.BR qrun (1),
and the manual in share/doc/qquant.
END
