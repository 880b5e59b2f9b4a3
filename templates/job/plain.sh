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
    (exec "$sr_timer" serve "${sr_tuning[@]}") <&237 >&238 233<&- 234>&- 237>&- 238>&- &
    set +m
    sr_server=$! sr_ancestors+="$! "
    disown
}

# The lane's counterpart of sr_time_plain, with the same arguments. It fails if the step must be forked after all.
sr_serve_plain() {
    ! declare -F -- "${@:$2 + 3:1}" >/dev/null || return
    printf '%s\0' "$sr_step" "$sr_dir" "$sr_since $sr_timeout $sr_memory" "$1" $(($2 + 1)) $(($# - 1)) \
        "SCALERUN_STEP=$sr_mark$sr_step/" "${@:3}" >&237
    if read -r -N 1 -t 0.2 -u 238 _ || sr_await_reply; then
        read -r -u 238 sr_pid sr_exit sr_bytes sr_has_strays
    else
        sr_server=gone sr_pid=-1 sr_bytes=0
        sr_note fault 'its timer was killed'
    fi
    return 0
}

# Fails if the server has died. A signal does not end a `read`, so this one has a time limit. Before bash 5.2 such a
# `read` can lose the byte that comes as its time runs out, so it takes only one of the reply's leading spaces.
sr_await_reply() {
    while kill -0 "$sr_server" 2>/dev/null; do
        [[ -z $sr_signalled ]] || kill -ALRM "$sr_server"
        ! read -r -N 1 -t 1 -u 238 _ || return 0
    done
    return 1
}
