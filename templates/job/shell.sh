# One shell runs both the user's code and ours, because the command must see what `setup` and `before` define.
# What that code does to the shell is therefore set aside while ours runs, and given back when more of it follows.
# This file comes first in a job, since the caller's environment and BASH_ENV can do the same harm.

\shopt -u expand_aliases

sr_tools=(basename cat chmod cksum comm cp date dirname env find grep head ldd ln ls mkdir mktemp mv readlink rm rmdir sha256sum
    sleep sort timeout touch tr wc)
sr_builtins=(cd declare echo exec exit export hash kill mapfile printf pwd read shift source test trap type wait)
sr_user_functions='' sr_hook=''

# sr_switch_options COMMAND ON OFF HAVE WANT: the last two are lists as in SHELLOPTS.
# `set -e` is each caller's own business, and the POSIX mode goes with a variable.
sr_switch_options() {
    local IFS=: sr_option
    for sr_option in $4; do [[ :$5:errexit:posix: == *:$sr_option:* ]] || "$1" "$3" "$sr_option"; done
    for sr_option in $5; do [[ :$4:errexit:posix: == *:$sr_option:* ]] || "$1" "$2" "$sr_option"; done
}

# sr_use_options OPTIONS SHOPTS
sr_use_options() {
    [[ ${SHELLOPTS/errexit:/} == "${1/errexit:/}" ]] || sr_switch_options set -o +o "$SHELLOPTS" "$1"
    [[ $BASHOPTS == "$2" ]] || sr_switch_options shopt -s -u "$BASHOPTS" "$2"
}

# Asking for all names at once, through a pipe, takes a tenth of the time that a loop or a fork would.
sr_set_functions_aside() {
    local sr_name
    builtin declare -F "${sr_builtins[@]}" "${sr_tools[@]}" >&235 || :
    while builtin read -r -t 0 -u 235 && builtin read -r -u 235 sr_name; do
        sr_user_functions+=$(builtin declare -fp "$sr_name")$'\n'
        unset -f "$sr_name"
    done
}

# Makes the shell what our own code expects, whatever ran before.
sr_make_shell_plain() {
    local sr_path
    IFS=$' \t\n'
    unset GLOBIGNORE
    sr_use_options "$sr_plain_options" "$sr_plain_shopts"
    sr_set_functions_aside
    # Exported options would reach the scripts that plugins start on each rank.
    export -n SHELLOPTS BASHOPTS
    # The user's PATH may lack our tools, or lead to others of the same name.
    [[ ${PATH-} == "${sr_plain_path-}" ]] || for sr_path in "${sr_tool_paths[@]}"; do hash -p "$sr_path" "${sr_path##*/}"; done
}

sr_leave_user_shell() {
    sr_hook='' sr_user_options=$SHELLOPTS sr_user_shopts=$BASHOPTS sr_user_variables=
    if [[ ${IFS+set} ]]; then builtin printf -v sr_user_variables 'IFS=%q' "$IFS"; else sr_user_variables='unset IFS'; fi
    [[ -z ${GLOBIGNORE-} ]] || builtin printf -v sr_user_variables '%s GLOBIGNORE=%q' "$sr_user_variables;" "$GLOBIGNORE"
    sr_make_shell_plain
    set -e
} 2>/dev/null

sr_enter_user_shell() {
    hash -r
    [[ -z $sr_user_functions ]] || { eval "$sr_user_functions"; sr_user_functions=; }
    [[ ${sr_user_options-} ]] || return 0
    eval "$sr_user_variables"
    sr_use_options "$sr_user_options" "$sr_user_shopts"
} 2>/dev/null

# sr_begin_hook PHASE CODE. The step itself then evaluates $sr_hook, since `declare` in a function would be local.
sr_begin_hook() {
    sr_phase "$1"
    sr_hook_code=$2 sr_noted_line=0 sr_notes_left=200 sr_hook_depth=${#FUNCNAME[@]} sr_first_line=
    # A hook may end in `[[ … ]] && …`, which must not fail the `eval`.
    [[ $1 == setup ]] || set -- "$1" "$2"$'\n\ntrap - DEBUG'
    sr_enter_user_shell
    sr_hook=$'sr_first_line=$LINENO; trap "$sr_line_trap" DEBUG\n'$2
}

# shellcheck disable=SC2016
sr_line_trap='{ [[ -z $sr_hook || -z $sr_first_line ]] || sr_note_line "$LINENO" "$_"; } 2>&-'

# sr_note_line LINENO $_: called by traps. Lines are noted as they are reached, because a hook can end the shell in
# many ways and may have an EXIT trap of its own. The last argument gives `$_` its value back.
sr_note_line() {
    ((${#FUNCNAME[@]} == sr_hook_depth && sr_notes_left)) || return 0
    local sr_number=$(($1 - sr_first_line)) sr_text=$sr_hook_code$'\n' sr_count
    ((sr_number > 0 && sr_number != sr_noted_line)) || return 0
    for ((sr_count = 1; sr_count < sr_number; sr_count++)); do sr_text=${sr_text#*$'\n'}; done
    [[ $sr_text ]] || return 0
    sr_noted_line=$sr_number sr_text=${sr_text%%$'\n'*}
    # A long loop would flood the journal. Line 0 says that the line is not known.
    ((--sr_notes_left)) || sr_number=0
    sr_note line "$sr_number ${sr_text:0:120}"
}

# `setup`, and even a module, may change folder.
sr_return_to_folder() {
    cd -- "$sr_dir" || sr_fault 'its folder is gone'
}

sr_take_over_shell() {
    local IFS=: sr_option sr_harmless=':checkwinsize:cmdhist:complete_fullquote:extquote:force_fignore:globasciiranges:'
    sr_harmless+='globskipdots:hostcomplete:interactive_comments:login_shell:patsub_replacement:progcomp:promptvars:sourcepath:'
    set +e
    sr_plain_options=braceexpand:hashall:interactive-comments sr_plain_shopts='' sr_tool_paths=()
    for sr_option in $BASHOPTS; do
        [[ $sr_harmless != *:$sr_option:* ]] || sr_plain_shopts+=${sr_plain_shopts:+:}$sr_option
    done
    sr_make_shell_plain
    trap - DEBUG ERR EXIT RETURN
    hash -r
    hash "${sr_tools[@]}"
    sr_tool_paths=("${BASH_CMDS[@]}") sr_date=${BASH_CMDS[date]-date} sr_plain_path=${PATH-}
} 2>/dev/null

\command exec 235<> <(:)
sr_take_over_shell
IFS=$' \t\n'
