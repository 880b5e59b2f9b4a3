# Timing a step's command and its warm-ups with the timer (templates/timer/).
# The sr_time_ functions run in the user's state of the shell, and end it with the command's status.

# The kind of the journal's line for the timer's figures, and whether that timer follows the command's processes.
sr_figures=timer sr_watch=tree
# The MPI libraries that the ranks were seen to have, as ldd would list them.
sr_seen_libraries=

# sr_measure CODE: the code calls an sr_time_ function. Bash turns `set -e` off inside anything that `||` or `if`
# tests, so the status is read afterwards.
sr_measure() {
    set +e
    : 2>/dev/null 236>&2 || sr_refuse 'the job needs 256 descriptors, so lower "ulimit -n" in the command and not before it'
    # What bash says of a crash quotes this script, so only the command itself keeps stderr.
    { (exec 2>&236 236>&-; sr_become_command "$1"); } 236>&2 2>/dev/null
    sr_status=$?
    set -e
}

# sr_end_with CODE: the step's shell becomes the timer itself, as bash does with a script's last command, unless a hook
# has left it a child to keep or a trap to run.
sr_end_with() {
    if [[ ${sr_phased-} ]] && sr_has_duties; then
        sr_measure "$1"
        exit "$sr_status"
    fi
    sr_become_command "$1"
}

sr_has_duties() {
    local sr_said=
    { [[ ${!:-} == "${sr_pid-}" ]] && trap -p EXIT 2>/dev/null 236>&2 >&235; } || return 0
    while read -r -t 0 -u 235; do read -r -u 235 _; sr_said=1; done
    [[ $sr_said ]]
}

sr_become_command() {
    local sr_code=$1
    set +e --
    exec 232>&-
    SCALERUN_STEP+='command'
    [[ -z $sr_user_functions${sr_user_options-} ]] || sr_enter_user_shell
    eval "$sr_code"
}

# sr_time_program WORD...
sr_time_program() {
    ! builtin declare -F -- "$1" &>/dev/null || sr_time_in_shell "$@"
    [[ -z $sr_timer ]] || builtin exec "$sr_timer" run "$sr_figures" "$sr_step" "$sr_dir" "$sr_watch" "$sr_helpers" "$sr_watched" "$@"
    [[ $1 == -* || $sr_figures != timer ]] || sr_find_gnu_time
    builtin hash -r
    sr_time_in_bash ${sr_gnu_time[@]+"${sr_gnu_time[@]}"} "$@"
}

# sr_evaluate CODE: the words for sr_time_in_shell, where the command is more than a call.
sr_evaluate() {
    local sr_code=$1
    set --
    eval "$sr_code"
}

# sr_time_in_shell WORD...: for what only this shell can run. A child waits, and the shell becomes its timer.
sr_time_in_shell() {
    local sr_parent=$BASHPID
    builtin hash -r
    [[ $sr_timer ]] || sr_time_in_bash sr_in_subshell "$@"
    # Without job control, a background process and all that it starts would ignore INT and QUIT.
    set -m
    (set +m; sr_wait_at_gate; "$@") &
    set +m
    builtin exec "$sr_timer" adopt "$sr_figures" "$sr_step" "$sr_dir" "$sr_watch" "$sr_helpers" "$sr_watched" "$!"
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

# Under a launcher, each rank gets a timer of its own, and the outer one need not follow the launcher's processes.
sr_time_ranks() {
    sr_on_rank=()
    [[ -z $sr_timer ]] || sr_on_rank=("$sr_timer" rank "$sr_dir.rank" "$sr_watched") sr_watch=self
}

# sr_note_ranks RANKS NODES: adds up what the ranks' timers left. Anything short of all ranks would be a wrong sum.
sr_note_ranks() {
    local sr_files sr_tries=0 sr_had='' sr_last=() sr_word sr_has_failed=0 sr_was_killed=$((sr_status == 137 || sr_status == 9))
    [[ $sr_timer ]] || return 0
    while sr_files=("$sr_dir".rank.*); sr_add_up_ranks "${sr_files[@]}"
        ((sr_ranks < $1 && (sr_status == 0 || sr_was_killed && !sr_has_failed) && $2 > 1 && sr_tries++ < 30)); do
        # A shared file system may show another node's file late. A change to the folder makes it look again.
        : >"$sr_dir.rank.looked"
        sleep 0.3
    done
    # A timer reports its rank's death, so a kill that none reports has hit a timer. srun also answers MPI_Abort with kills.
    if ((sr_was_killed && sr_ranks < $1 && !sr_has_failed)) && ! grep -qsaiE 'MPI_Abort|Abort\(|MPI_ERR' -- "$sr_dir.stderr"; then
        sr_fault "a rank's timer was killed"
    fi
    ((sr_ranks == 0)) || sr_note ranks "$sr_ranks $sr_rank_usage ."
    ((sr_ranks == 0)) || sr_note longest "$sr_longest ."
    [[ -z $sr_had ]] || sr_note had "$sr_had"
    for sr_word in ${sr_last[@]+"${sr_last[@]}"}; do [[ $sr_word != /* ]] || sr_seen_libraries+="${sr_word##*/} => $sr_word ("$'\n'; done
    sr_litter+=("${sr_files[@]}")
}

sr_add_up_ranks() {
    local sr_file sr_line sr_user=0 sr_system=0 sr_largest=0 sr_total=0 sr_stopped=0 sr_waited=0
    sr_ranks=0 sr_longest=0
    for sr_file; do
        [[ -e $sr_file ]] || continue
        while read -r -a sr_line; do
            [[ ${sr_line[0]-} != ran ]] || ((sr_line[1] <= sr_longest)) || sr_longest=${sr_line[1]}
            [[ ${sr_line[6]-} == . ]] || continue
            ((sr_line[5] == 0 || sr_line[5] == 143)) || sr_has_failed=1
            [[ ${sr_line[*]:8} != *=* ]] || sr_had=${sr_line[*]:7}
            ((${#sr_line[@]} <= 8)) || sr_last=("${sr_line[@]:8}")
            ((sr_user += sr_line[0], sr_system += sr_line[1], sr_total += sr_line[2],
                sr_largest = sr_line[2] > sr_largest ? sr_line[2] : sr_largest,
                sr_stopped = sr_line[3] > sr_stopped ? sr_line[3] : sr_stopped,
                sr_waited = sr_line[4] > sr_waited ? sr_line[4] : sr_waited, ++sr_ranks))
        done <"$sr_file"
    done
    sr_rank_usage="$sr_total $sr_user $sr_system $sr_largest $sr_stopped $sr_waited"
}

# sr_warm_up ROUNDS CODE KEEP...: the folder is then put back as it was, but for the files that match a pattern to keep.
# A program would otherwise go on from the checkpoint of its warm-up, or report it from a file that it appends to.
sr_warm_up() {
    local sr_round sr_figures=warmed
    # A `tee` that `before` started needs a moment to open its file.
    [[ ! -p /dev/fd/1 && ! -p /dev/fd/2 ]] || sleep 0.2
    cp -a --reflink=auto -- "$sr_dir" "$sr_dir.cold" || sr_fault 'its folder could not be copied for the warm-up'
    for ((sr_round = 0; sr_round < $1; sr_round++)); do
        sr_phase warm-up
        sr_measure "$2" &>"$sr_dir.warmup"
        ! sr_is_success "$sr_status" || sr_status=0
        ((sr_status == 0)) || { cat -- "$sr_dir.warmup" >&2; break; }
    done
    ((sr_status != 0)) || sr_restore_prepared "$sr_dir.cold/.added" ${sr_prepared[@]+"${sr_prepared[@]}"} ||
        sr_refuse 'the warm-up changed a prepared folder; give the run a copy in before, as with cp -r'
    rm -rf -- "$sr_dir.cold/.added"
    ((sr_status != 0)) || sr_restore "$sr_dir.cold" "$sr_dir" '' "${@:3}"
    chmod -R u+w -- "$sr_dir.cold"
    rm -rf -- "$sr_dir.cold" "$sr_dir.warmup"
    ((sr_status == 0)) || exit "$sr_status"
}

# sr_restore COPY FOLDER PATH KEEP...: restores what is below PATH. A file keeps its inode, since a hook may have it open.
sr_restore() {
    local sr_path sr_name sr_pattern
    shopt -s dotglob nullglob
    for sr_path in "$2/$3"* "$1/$3"*; do
        sr_name=$3${sr_path##*/}
        for sr_pattern in "${@:4}"; do
            # shellcheck disable=SC2053
            [[ $sr_name != ${sr_pattern#./} && $sr_name/ != $sr_pattern ]] || continue 2
        done
        if [[ $sr_path == "$1"/* ]]; then
            [[ -e $2/$sr_name || -L $2/$sr_name ]] || cp -a -- "$sr_path" "$2/$sr_name"
        elif [[ -d $sr_path && ! -L $sr_path && ! -L $1/$sr_name && ! -f $1/$sr_name ]]; then
            sr_restore "$1" "$2" "$sr_name/" "${@:4}"
            [[ -d $1/$sr_name ]] || rmdir --ignore-fail-on-non-empty -- "$sr_path"
        elif [[ -f $sr_path && -f $1/$sr_name && ! -L $sr_path && ! -L $1/$sr_name ]]; then
            # Times cannot tell, since some file systems and older versions of bash know only whole seconds.
            [[ $(cksum <"$sr_path") == "$(cksum <"$1/$sr_name")" ]] || cp -fp -- "$1/$sr_name" "$sr_path"
        elif [[ ! $sr_path -ef $1/$sr_name ]] && [[ ! -p $sr_path && ! -S $sr_path || ! -e $1/$sr_name ]]; then
            rm -rf -- "$sr_path"
        fi
    done
    shopt -u dotglob nullglob
}
