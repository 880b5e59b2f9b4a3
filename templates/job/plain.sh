# shellcheck shell=bash disable=SC2154
# shellcheck disable=SC2034
# A plain step is a program with literal words and variables, and nothing else. A timer that stays beside the lane
# starts these (templates/timer/serve.h), since forking this shell would take longer than many a short program.

sr_server=''

# Returns whether there is a server. One that has died is not replaced, and its steps are forked like any other.
sr_has_server() {
    [[ $sr_timer && -z $sr_server ]] || { [[ $sr_server == [1-9]* ]]; return; }
    exec 237<> <(:) 238<> <(:)
    # Without job control, it and all that it starts would ignore INT and QUIT.
    set -m
    (exec "$sr_timer" serve) <&237 >&238 232>&- 233<&- 234>&- 237>&- 238>&- &
    set +m
    sr_server=$! sr_ancestors+="$! "
    disown
}

# The lane's counterpart of sr_time_plain, with the same arguments. It fails if the step must be forked after all.
sr_serve_plain() {
    local sr_variable sr_reply
    ! declare -F -- "${@:$2 + 3:1}" >/dev/null || return
    sr_note command "$1"
    sr_note_environment
    for sr_variable in "${@:3:$2}"; do sr_note env "$sr_variable"; done
    printf '%s\0' "$sr_step" "$sr_dir" $(($2 + 1)) $(($# - 1)) "SCALERUN_STEP=$sr_mark$sr_step/" "${@:3}" >&237
    sr_pid=-1 sr_bytes=0
    sr_hear_server || return 0
    sr_pid=$sr_reply
    printf '%s;\n' "$sr_pid $sr_step $sr_since $sr_timeout $sr_memory" >&232
    [[ $sr_signalled ]] || ! sr_hear_server || sr_exit=${sr_reply%% *} sr_reply=${sr_reply#* } sr_bytes=${sr_reply% *} sr_has_strays=${sr_reply#* }
}

# Sets sr_reply. A signal does not end a `read`, and one that times out may have taken part of a line.
sr_hear_server() {
    local sr_part
    sr_reply=
    while IFS= read -r -t 0.5 -u 238 sr_part; sr_reply+=$sr_part; [[ $sr_reply != *';' ]]; do
        [[ -z $sr_signalled || $sr_pid == -1 ]] || return
        kill -0 "$sr_server" 2>/dev/null && continue
        sr_server=gone
        sr_note fault 'its timer was killed'
        return 1
    done
    sr_reply=${sr_reply%;}
}
