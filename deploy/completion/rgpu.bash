# shellcheck shell=bash
# Completion of rgpu and rgpud. The programs know their own words; where they give none, files do.
_rgpu() {
    mapfile -t COMPREPLY < <("$1" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _rgpu rgpu rgpud
