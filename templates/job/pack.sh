# shellcheck shell=bash disable=SC2154
# shellcheck disable=SC2034
# A job from its start to its end: claiming its task, recording its host, and starting its lanes.

sr_main() {
    case ${1-} in
        --step) sr_own_shell "$@" ;;
        --node) sr_describe_node ;;
        --oom) sr_report_oom_kills ;;
        --sweep) sr_end -1 "$sr_token/$2/" 0 ;;
        *) sr_run_task "${1:-$sr_task_index}" ;;
    esac
}

sr_run_task() {
    local sr_lane_pids=() sr_describer
    sr_task=$1 sr_mark=$sr_token/$1/ sr_step=- sr_signalled='' sr_is_doomed=''
    cd -- "$sr_root" || exit
    trap 'sr_signalled=1' TERM HUP INT
    sr_announce_job
    # A batch may be submitted twice, or requeued. Only one copy of a task gets past this line.
    mkdir -- "$sr_batch/claim.$sr_task" 2>/dev/null || exit 0
    exec 231>>"$sr_batch/journal.$sr_task" || exit
    sr_uptime
    sr_job_began=$sr_ticks
    sr_describe_host || exit
    sr_await_turn
    # The first job on a site has the timer to compile meanwhile.
    sr_describe_nodes &
    sr_describer=$!
    sr_find_tools
    wait "$sr_describer"
    sr_find_ancestors
    if ((sr_lanes == 1)); then
        sr_lane
    else
        while ((${#sr_lane_pids[@]} < sr_lanes)); do
            sr_lane &
            sr_lane_pids+=($!)
        done
        until wait; do kill -TERM "${sr_lane_pids[@]}" 2>/dev/null; done
    fi
    [[ -z $sr_signalled ]] || sr_note signalled ''
    sr_note bye ''
    : >"$sr_batch/done.$sr_task"
}

sr_describe_host() {
    sr_note hello "$sr_node_name" || return
    sr_find_cpu_model
    sr_note model "$sr_cpu_model"
    sr_find_tuning
    sr_note_variables inherited "${sr_tuning[@]}"
}

sr_must_stop() {
    [[ $sr_signalled || $sr_is_doomed || -e $sr_batch/stop.$sr_task ]]
}

sr_find_tools() {
    local path
    sr_timer='' sr_gnu_time_path=''
    [[ -z $sr_timer_source ]] || { sr_await_timer "$sr_root"; sr_find_timer "$sr_root" "$sr_timer_source"; }
    if [[ $sr_timer_source && -z $sr_timer ]] && path=$(type -P time) && [[ $("$path" --version 2>&1) == *GNU* ]]; then
        sr_gnu_time_path=$path
    fi
    sr_find_oom_file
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

sr_report_oom_kills() {
    sr_find_oom_file
    [[ -z $sr_oom_file ]] || sr_count_oom_kills
    echo "oom_kills $sr_oom_kills"
}
