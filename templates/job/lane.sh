# Executing a table of steps, one after another. Prepare steps, builds and runs all go through the loop in sr_lane.
# A step in the table is a line "# step NUMBER FOLDER TIMEOUT MEMORY SECONDS NEEDS USED", its text, and a NUL.
# NEEDS are the folders of the steps that must have succeeded, with commas between them. USED names its list for used.sh.
# Either may be "-".
#
# Steps are forks of this shell, so a variable here without the prefix would replace one of the user's.
# Bash copies a function's whole body for each call, and after a fork each page that it writes costs a fault. So what
# every step needs is in the loop itself, and only what seldom happens has functions of its own.

# sr_lane TASK JOB_BEGAN TIMER: returns 143 if the job got a signal.
sr_lane() {
    local sr_fails=0
    sr_task=$1 sr_job_began=$2 sr_timer=$3 sr_mark=$sr_token/$1/ sr_lane_name=$1.$$
    sr_signalled='' sr_is_doomed='' sr_pid='' sr_request=end sr_last_list=-
    trap 'sr_signalled=1 sr_request=stop' TERM HUP INT
    trap 'sr_is_doomed=1 sr_request=stop' PIPE
    cd -- "$sr_root" || exit
    [[ $sr_timer ]] || sr_start_stand_in
    exec 233<"$sr_batch/steps.$sr_task"
    sr_find_oom_file
    sr_find_tuning
    sr_offer_module
    set -C
    while read -r -d '' -u 233 _ _ sr_step sr_folder sr_timeout sr_memory sr_seconds sr_needs sr_list sr_text; do
        [[ -e $sr_folder.stdout ]] && continue
        [[ $sr_signalled$sr_is_doomed || -e $sr_batch/stop.$sr_task ]] && break
        [[ $sr_job_seconds == 0 || -z $sr_pid ]] || sr_has_time_left || break
        [[ $sr_needs == - ]] || sr_has_its_needs || continue
        # Making the step's output file is also the claim on it, against other lanes and `cancel`.
        { :; } 2>/dev/null >"$sr_folder.stdout" || continue
        sr_dir=$sr_root/$sr_folder sr_exit=143 sr_site_fault=
        [[ -z $sr_oom_file ]] || sr_count_oom_kills
        # No record, no run: with the journal unwritable, the work would be done for nothing.
        echo "start $sr_step ${EPOCHREALTIME:-$("$sr_date" +%s.%6N)}" >&231 || exit
        # The step is a command of its own: under `||` or `if`, bash would turn `set -e` off in all of it.
        # Job control gives it a process group of its own. Left on, it would end the wait when the step is stopped.
        set -m
        (
            export SCALERUN_STEP=$sr_mark$sr_step/
            cd -- "$sr_dir" || sr_fault 'its folder is gone'
            set -e +mC --
            # The look after the last step also serves as the one before this.
            [[ $sr_list == - || $sr_list == "$sr_last_list" ]] || sr_is_code_unchanged ||
                sr_fault "$sr_changed changed after the run was planned"
            eval "$sr_text"
        ) </dev/null >>"$sr_folder.stdout" 2>>"$sr_folder.stderr" 233<&- 234<&- &
        set +m
        sr_pid=$!
        # What bash says of a step that was killed quotes this script.
        {
            echo "$sr_pid $sr_step $sr_timeout $sr_memory $sr_folder" >&232
            [[ $sr_signalled$sr_is_doomed ]] || { wait "$sr_pid"; sr_exit=$?; }
        } 2>/dev/null
        { echo "$sr_request" >&232 && read -r -u 234 sr_how sr_bytes sr_trouble; } || sr_do_without_watchdog
        [[ $sr_exit$sr_how$sr_trouble == 0exited ]] || sr_find_what_went_wrong
        [[ $sr_how != exited ]] || sr_review_step
        [[ $sr_list == - ]] || sr_is_code_unchanged || sr_site_fault="$sr_changed changed while it was in use" sr_list=-
        sr_last_list=$sr_list
        [[ -z $sr_oom_file ]] || ! sr_count_oom_kills || sr_how=memory
        [[ -z $sr_site_fault && ! -e $sr_folder.made ]] || sr_mark_step
        echo "end $sr_step ${EPOCHREALTIME:-$("$sr_date" +%s.%6N)} $sr_exit $sr_how $sr_bytes ." >&231 ||
            { rm -f -- "$sr_dir.built"; exit 1; }
        [[ $sr_exit$sr_how$sr_site_fault == 0exited ]] || ((++sr_fails != sr_max_fails)) || break
    done
    return $((sr_signalled ? 143 : 0))
}

sr_start_stand_in() {
    set -m
    coproc sr_watch_in_bash
    set +m
    # A plain copy of these descriptors would be closed when a step starts a shell of its own.
    exec 232>"/proc/$$/fd/${COPROC[1]}" 234<&"${COPROC[0]}"
}

sr_has_time_left() {
    sr_uptime
    ((sr_ticks - sr_job_began + sr_seconds * 100 < sr_job_seconds * 100))
}

sr_has_its_needs() {
    local sr_need
    for sr_need in ${sr_needs//,/ }; do
        [[ -e $sr_need.built ]] || { sr_note unbuilt ''; return 1; }
    done
}

# Only now that the step has been judged may later ones use what it made.
sr_mark_step() {
    [[ $sr_exit$sr_how$sr_site_fault != 0exited ]] || mv -f -- "$sr_dir.made" "$sr_dir.built" ||
        sr_site_fault='it could not be marked as made'
    # The mark before the line spoils any line which a full disk tore.
    [[ -z $sr_site_fault ]] || { echo '!' >&231 && sr_note fault "$sr_site_fault"; } || exit
}

sr_do_without_watchdog() {
    sr_end_members "$sr_pid" "$sr_mark$sr_step/"
    sr_how=exited sr_bytes=0 sr_trouble='' sr_is_doomed=1 sr_site_fault='its watchdog was killed'
}

sr_find_what_went_wrong() {
    case $sr_trouble in
        full) sr_site_fault='the disk or the quota was full, so the output may be cut off' ;;
        cut) sr_warn output_cut 'a filter was still reading its pipe a minute after the step, and was ended' ;;
        idle) sr_warn left_running 'a process was idle in the background when the command returned, and was not waited for' ;;
        busy) sr_exit=1; sr_note refused 'the command left work in the background; end it with wait' ;;
    esac
    [[ -d $sr_batch ]] || sr_site_fault="the campaign's folder was moved or removed while its job ran"
    [[ $sr_how == exited && $sr_exit != 0 ]] || return 0
    sr_await_signal
    [[ -z $sr_signalled ]] || sr_how=signalled
}

# Sets sr_oom_file to the cgroup's file that counts the job's kills for lack of memory, if there is one.
sr_find_oom_file() {
    local controllers path
    sr_oom_file='' sr_oom_kills=0
    [[ -r /proc/self/cgroup ]] || return 0
    while IFS=: read -r _ controllers path; do
        sr_find_job_cgroup "$path" || continue
        # Version 2 of cgroups names no controllers, and counts the kills in the folders below as well.
        case $controllers in
            '') path=/sys/fs/cgroup$sr_job_cgroup/memory.events ;;
            *memory*) path=/sys/fs/cgroup/memory$path/memory.oom_control ;;
        esac
        [[ ! -f $path ]] || sr_oom_file=$path
    done </proc/self/cgroup
}

# Returns 0 if the job's cgroup has killed a process since the last call.
sr_count_oom_kills() {
    local name value before=$sr_oom_kills
    while read -r name value; do
        [[ $name != oom_kill ]] || sr_oom_kills=$value
    done <"$sr_oom_file"
    ((sr_oom_kills != before))
}
