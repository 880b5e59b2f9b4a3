# shellcheck shell=bash disable=SC2154
# shellcheck disable=SC2034
# Timing a step's command: with the timer (templates/timer/) where the site has one, and otherwise in bash.
# The sr_time_ functions run in the user's state of the shell, and end it with the command's status.

# sr_measure CODE: the code calls an sr_time_ function. Bash turns `set -e` off inside anything that `||` or `if`
# tests, so the status is read afterwards.
sr_measure() {
    local sr_code=$1
    [[ -z ${sr_phased-} ]] || sr_phase command
    set +e --
    : 2>/dev/null 236>&2 || sr_refuse 'the job needs 256 descriptors, so lower "ulimit -n" in the command and not before it'
    # What bash says of a crash quotes this script, so only the command itself keeps stderr.
    { (exec 2>&236 236>&-; SCALERUN_STEP+='command'; sr_begin_command; eval "$sr_code"); } 236>&2 2>/dev/null
    sr_status=$?
    set -e
}

sr_begin_command() {
    set +e
    exec 232>&-
    sr_enter_user_shell
}

# Under a launcher, each rank gets a timer of its own, and the outer one need not follow the launcher's processes.
sr_time_ranks() {
    sr_on_rank=()
    [[ $sr_timer ]] || return 0
    sr_on_rank=("$sr_timer" rank "$sr_dir.rank") sr_watch=self
}

# sr_time_program WORD...
sr_time_program() {
    ! builtin declare -F -- "$1" >/dev/null || sr_time_in_shell "$@"
    [[ -z $sr_timer ]] || builtin exec "$sr_timer" run "$sr_step" "$sr_dir" "${sr_watch:-tree}" "$@"
    sr_find_gnu_time
    [[ $1 != -* ]] || sr_gnu_time=()
    sr_time_in_bash ${sr_gnu_time[@]+"${sr_gnu_time[@]}"} "$@"
}

# sr_time_plain TEXT COUNT NAME=VALUE... WORD...: a whole step, with COUNT variables.
sr_time_plain() {
    local sr_variables=("${@:3:$2}")
    (($2 == 0)) || export "${@:3:$2}"
    sr_note_command '' "$1"
    sr_note_environment ${sr_variables[@]+"${sr_variables[@]%%=*}"}
    sr_begin_command
    sr_time_program "${@:$2 + 3}"
}

# sr_time_code TEXT
sr_time_code() {
    sr_time_in_shell sr_evaluate "$1"
}

sr_evaluate() {
    local sr_code=$1
    set --
    eval "$sr_code"
}

# sr_time_in_shell WORD...: for what only this shell can run. A child waits, and the shell becomes its timer.
sr_time_in_shell() {
    local sr_parent=$BASHPID
    [[ $sr_timer ]] || sr_time_in_bash sr_in_subshell "$@"
    # Without job control, a background process and all that it starts would ignore INT and QUIT.
    set -m
    (set +m; sr_wait_at_gate; "$@") &
    set +m
    builtin exec "$sr_timer" adopt "$sr_step" "$sr_dir" "${sr_watch:-tree}" "$!"
}

sr_in_subshell() ("$@")

# The timer starts its clock, and then names this process and the pipes for its output.
# `command exec` keeps its redirections, which `builtin exec` does not.
sr_wait_at_gate() {
    local sr_pid sr_out sr_err
    while IFS=' ' builtin read -r -u 235 sr_pid sr_out sr_err && [[ $sr_pid != "$BASHPID" ]]; do :; done
    ((sr_out < 0)) || command exec >>"/proc/$sr_parent/fd/$sr_out"
    ((sr_err < 0)) || command exec 2>>"/proc/$sr_parent/fd/$sr_err"
    command exec 231>&- 235>&-
}

# Without a timer of ours, GNU time can still tell the peak memory.
sr_find_gnu_time() {
    sr_gnu_time=()
    [[ -z $sr_gnu_time_path ]] || sr_gnu_time=("$sr_gnu_time_path" -a -o "$sr_batch/journal.$sr_task" -f "rss $sr_step %M")
}

# sr_time_in_bash WORD...: bash has only the wall clock, which can be set. The uptime, read on both sides of each
# reading, gives the least and the most that can really have gone by.
sr_time_in_bash() {
    local sr_ticks sr_began sr_earliest sr_latest sr_least
    { time {
        sr_uptime
        sr_earliest=$sr_ticks
        sr_now
        sr_began=$sr_time
        sr_uptime
        sr_latest=$sr_ticks
        "$@" 2>&236 231>&- 235>&- 236>&-
        sr_status=$?
        sr_uptime
        sr_least=$((sr_ticks - sr_latest))
        sr_now
        sr_uptime
        # Only now, or it would change what a `time` in the command prints.
        TIMEFORMAT="cpu $sr_step %3U %3S"
    }; } 236>&2 2>&231
    builtin printf 'uptime %s\ntimed %s\n' "$sr_step $sr_least $((sr_ticks - sr_earliest))" "$sr_step $sr_began $sr_time $sr_status" >&231
    builtin exit "$sr_status"
}

# sr_note_ranks RANKS NODES: adds up what the ranks' timers left. Anything short of all ranks would be a wrong sum.
sr_note_ranks() {
    local sr_files sr_tries=0
    [[ $sr_timer ]] || return 0
    while sr_files=("$sr_dir".rank.*); sr_add_up_ranks "${sr_files[@]}"; ((sr_ranks < $1 && sr_status == 0 && $2 > 1 && sr_tries++ < 30)); do
        # A shared file system may show another node's file late. A change to the folder makes it look again.
        : >"$sr_dir.rank.looked"
        sleep 0.3
    done
    ((sr_ranks == 0)) || sr_note ranks "$sr_ranks $sr_rank_usage ."
    [[ ! -e ${sr_files[0]} ]] || rm -f -- "${sr_files[@]}"
}

sr_add_up_ranks() {
    local sr_file sr_line sr_user=0 sr_system=0 sr_largest=0 sr_total=0 sr_stopped=0 sr_waited=0
    sr_ranks=0
    for sr_file; do
        [[ -e $sr_file ]] || continue
        while read -r -a sr_line; do
            [[ ${#sr_line[@]} == 6 && ${sr_line[5]} == . ]] || continue
            ((sr_user += sr_line[0], sr_system += sr_line[1], sr_total += sr_line[2],
                sr_largest = sr_line[2] > sr_largest ? sr_line[2] : sr_largest,
                sr_stopped = sr_line[3] > sr_stopped ? sr_line[3] : sr_stopped,
                sr_waited = sr_line[4] > sr_waited ? sr_line[4] : sr_waited, ++sr_ranks))
        done <"$sr_file"
    done
    sr_rank_usage="$sr_total $sr_user $sr_system $sr_largest $sr_stopped $sr_waited"
}

# sr_warm_up ROUNDS CODE FILE...: each FILE is put back as it was, or a program that appends would report its
# warm-ups. A FILE may be a pattern.
sr_warm_up() {
    local sr_round sr_file sr_before sr_kept
    # A `tee` that `before` started needs a moment to open its file.
    [[ ! -p /dev/fd/1 && ! -p /dev/fd/2 ]] || sleep 0.2
    sr_match_files "${@:3}"
    sr_kept=("${sr_matches[@]-}")
    printf -v sr_before '/%s/' "${sr_kept[@]}"
    for sr_file in "${!sr_kept[@]}"; do
        [[ ! -f ${sr_kept[sr_file]} ]] || cat -- "${sr_kept[sr_file]}" >"$sr_dir.kept.$sr_file"
    done
    for ((sr_round = 0; sr_round < $1; sr_round++)); do
        sr_phase warm-up
        set +e
        (sr_enter_user_shell; sr_evaluate "$2") &>"$sr_dir.warmup" 231>&- 232>&- 235>&-
        sr_status=$?
        set -e
        ! sr_is_success "$sr_status" || sr_status=0
        ((sr_status == 0)) || cat -- "$sr_dir.warmup" >&2
        rm -f -- "$sr_dir.warmup"
        ((sr_status == 0)) || exit "$sr_status"
    done
    sr_match_files "${@:3}"
    for sr_file in "${sr_matches[@]-}"; do [[ ! -f $sr_file || $sr_before == *"/$sr_file/"* ]] || rm -f -- "$sr_file"; done
    for sr_file in "${!sr_kept[@]}"; do
        [[ -f $sr_dir.kept.$sr_file ]] || continue
        [[ $(cksum <"$sr_dir.kept.$sr_file") == "$(cksum <"${sr_kept[sr_file]}")" ]] 2>/dev/null ||
            cat -- "$sr_dir.kept.$sr_file" >"${sr_kept[sr_file]}"
        rm -f -- "$sr_dir.kept.$sr_file"
    done
}

sr_match_files() {
    local IFS='' sr_pattern sr_file
    sr_matches=()
    shopt -s globstar dotglob
    for sr_pattern; do
        for sr_file in "$sr_dir/$sr_pattern" "$sr_dir"/$sr_pattern; do [[ ! -e $sr_file ]] || sr_matches+=("$sr_file"); done
    done
    shopt -u globstar dotglob
}
