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
    local sr_reply
    ! declare -F -- "${@:$2 + 3:1}" >/dev/null || return
    printf '%s\0' "$sr_step" "$sr_dir" "$sr_since $sr_timeout $sr_memory" "$1" $(($2 + 1)) $(($# - 1)) \
        "SCALERUN_STEP=$sr_mark$sr_step/" "${@:3}" >&237
    read -r -N 48 -t 0.2 -u 238 sr_reply || sr_await_reply
    # shellcheck disable=SC2086
    set -- $sr_reply
    sr_pid=$1 sr_exit=$2 sr_bytes=$3 sr_has_strays=$4
}

# A signal does not end a `read`, and one that times out may have taken part of the reply.
sr_await_reply() {
    local sr_part
    while ((${#sr_reply} < 48)); do
        if ! kill -0 "$sr_server" 2>/dev/null; then
            sr_server=gone sr_reply='-1 143 0 1'
            sr_note fault 'its timer was killed'
            return
        fi
        [[ -z $sr_signalled ]] || kill -ALRM "$sr_server"
        read -r -N $((48 - ${#sr_reply})) -t 1 -u 238 sr_part
        sr_reply+=$sr_part
    done
}
