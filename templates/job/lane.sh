# shellcheck shell=bash disable=SC2154
# Executing a table of steps, one after another, each with its own limits and clean-up.
# A step in the table is a line "# step NUMBER FOLDER MODE TIMEOUT MEMORY SECONDS NEEDS", its text, and a NUL.
# NEEDS are the folders of the steps that must have succeeded, with commas between them, or "-".
#
# Steps are forks of this shell, so a variable here without the prefix would replace one of the user's.
# Bash copies a function's whole body for each call, so what seldom happens has functions of its own.

sr_lane() {
    local sr_started=0 sr_fails=0 sr_lane_pid=$BASHPID
    trap 'sr_signalled=1' TERM HUP INT
    exec 235<> <(:)
    exec 233<"$sr_batch/steps.$sr_task" 232> >(sr_watchdog)
    sr_uptime
    while read -r -d '' -u 233 _ _ sr_step sr_dir sr_mode sr_timeout sr_memory sr_seconds sr_needs sr_text; do
        [[ ! -e $sr_dir.stdout ]] || continue
        ! sr_must_stop || break
        ((!sr_job_seconds)) || ((!sr_started || sr_ticks - sr_job_began + sr_seconds * 100 < sr_job_seconds * 100)) || break
        if [[ $sr_needs != - ]] && ! sr_has_its_needs; then
            sr_note unbuilt ''
            continue
        fi
        # Making the step's output file is also the claim on it, against other lanes and `cancel`.
        set -C
        { : >"$sr_dir.stdout"; } 2>/dev/null || { set +C; continue; }
        set +C
        sr_started=1 sr_dir=$sr_root/$sr_dir sr_since=$sr_ticks sr_how=exited sr_exit=143
        # On a line of its own: under `||` or `if`, bash would turn `set -e` off in the whole step.
        sr_execute
        sr_conclude || ((++sr_fails != sr_max_fails)) || break
    done
    printf '0;\n' >&232
    sr_step=-
}

sr_has_its_needs() {
    local sr_need
    for sr_need in ${sr_needs//,/ }; do [[ -e $sr_need.built ]] || return; done
}

sr_execute() {
    [[ -z $sr_oom_file ]] || sr_count_oom_kills
    sr_now
    # No record, no run: with the journal unwritable, the work would be done for nothing.
    printf 'start %s %s\n' "$sr_step" "$sr_time" >&231 || exit
    sr_bytes='' sr_has_strays=1
    [[ $sr_mode == plain ]] && sr_has_server && eval "sr_serve_plain${sr_text#sr_time_plain}" && return
    # On a line of its own, for the sake of `set -e`.
    sr_fork_step
}

sr_fork_step() {
    exec 234>>"$sr_dir.stdout"
    # Job control gives the step a process group of its own. Left on, it would end the wait when the step is stopped.
    set -m
    (sr_start) </dev/null >&234 2>>"$sr_dir.stderr" 234>&- 233<&- 237>&- 238>&- &
    set +m
    sr_pid=$!
    printf '%s;\n' "$sr_pid $sr_step $sr_since $sr_timeout $sr_memory" >&232
    # What bash says of a step that was killed quotes this script.
    [[ $sr_signalled ]] || { wait "$sr_pid" 2>/dev/null; sr_exit=$?; }
}

sr_conclude() {
    [[ $sr_exit == 0 && ! -e $sr_batch/ended.$sr_step ]] || sr_find_how_it_ended
    if [[ $sr_how != exited ]]; then
        sr_end "$sr_pid" "$sr_mark$sr_step/" "$sr_since"
    elif ((sr_has_strays)); then
        sr_end_strays "$sr_pid" "$sr_mark$sr_step/" "$sr_since"
    else
        sr_uptime
    fi
    [[ $sr_how != exited ]] || sr_review_step
    [[ -z $sr_oom_file ]] || ! sr_count_oom_kills || sr_how=memory
    sr_has_room || sr_note_no_room || exit
    [[ $sr_bytes ]] || read -r _ sr_bytes <"/proc/$sr_lane_pid/fdinfo/234"
    sr_now
    printf 'end %s .\n' "$sr_step $sr_time $sr_exit $sr_how ${sr_bytes:-0}" >&231
    [[ $sr_exit == 0 && $sr_how == exited ]]
}

sr_find_how_it_ended() {
    ((sr_exit == 0)) || sr_await_signal
    if [[ -e $sr_batch/ended.$sr_step ]]; then
        read -r sr_how <"$sr_batch/ended.$sr_step" || sr_how=timeout
    elif [[ $sr_signalled ]]; then
        sr_how=signalled
    fi
}

sr_note_no_room() {
    [[ -d $sr_batch ]] || { sr_note fault "the campaign's folder was moved or removed while its job ran"; return; }
    sr_note fault "$sr_no_room"
}

# Returns 0 if the job's cgroup has killed a process since the last call.
sr_count_oom_kills() {
    local name value before=$sr_oom_kills
    while read -r name value; do
        [[ $name != oom_kill ]] || sr_oom_kills=$value
    done <"$sr_oom_file"
    ((sr_oom_kills != before))
}

# A simple command starts straight from a fork of this shell. Anything else gets a shell of its own,
# in which `$$` is not the job's.
sr_start() {
    export SCALERUN_STEP=$sr_mark$sr_step/
    sr_return_to_folder
    [[ $sr_mode != *shell ]] || sr_start_shell
    set -e +m
    eval "$sr_text"
}

# What BASH_ENV prints as the shell starts is not the step's output.
sr_start_shell() {
    sr_gnu_time=()
    [[ $sr_timer || $sr_mode != measured-shell ]] || sr_find_gnu_time
    sr_enter_user_shell
    command exec "${sr_gnu_time[@]}" "$BASH" "$sr_batch/job.sh" --step "$sr_task" "$sr_step" "$sr_dir" "$sr_timer" "$sr_gnu_time_path" \
        236<<<"$sr_text" 234>&1 >&2
}

sr_own_shell() {
    sr_task=$2 sr_step=$3 sr_dir=$4 sr_timer=$5 sr_gnu_time_path=$6
    IFS= read -r -d '' sr_text <&236
    exec 236<&- >&234 234>&-
    sr_return_to_folder
    set -e --
    eval "$sr_text"
}
