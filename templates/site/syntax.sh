# shellcheck shell=bash
# Has bash read the user's code without running it. It must suit bash 3.2.

sr_parses() {
    printf '(\n%s\n)\n' "$1" | BASH_ENV='' "$BASH" -n
}

# Returns 1 for code that is wrong, and 3 if this bash is too old to tell.
sr_check_syntax() {
    sr_parses "$1" && return
    sr_parses 'a |& b; case a in a) ;;& esac; [[ -v a ]]' 2>/dev/null || return 3
    return 1
}
