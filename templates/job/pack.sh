# A job from its start to its end: claiming its task, recording its host, and starting its lanes.

sr_main() {
    case ${1-} in
        --lane) sr_lane "${@:2}" ;;
        --step) sr_go_on_with_step "${@:2}" ;;
        --node) sr_describe_node ;;
        --oom) sr_find_oom_file; [[ -z $sr_oom_file ]] || sr_count_oom_kills; echo "oom_kills $sr_oom_kills" ;;
        --sweep) sr_end_members none "$sr_token/$2/" ;;
        *) sr_run_task "${1:-$sr_task_index}" ;;
    esac
}

sr_run_task() {
    local sr_describer
    sr_task=$1 sr_step=- sr_signalled='' sr_lane_pids=()
    cd -- "$sr_root" || exit
    trap 'sr_signalled=1; kill -TERM "${sr_lane_pids[@]}" 2>/dev/null' TERM HUP INT
    sr_announce_job
    # A batch may be submitted twice, or requeued. Only one copy of a task gets past this line.
    mkdir -- "$sr_batch/claim.$sr_task" 2>/dev/null || exit 0
    exec 231>>"$sr_batch/journal.$sr_task" || exit
    sr_uptime
    sr_job_began=$sr_ticks
    sr_note hello "$sr_node_name" || exit
    sr_find_cpu_model
    sr_note model "$sr_cpu_model"
    sr_find_tuning
    sr_note_variables inherited "${sr_tuning[@]}"
    sr_await_turn
    # The first job on a site has the timer to compile meanwhile.
    sr_describe_nodes &
    sr_describer=$!
    sr_find_timer "$sr_root" "$sr_timer_source"
    wait "$sr_describer"
    sr_run_lanes
    [[ -z $sr_signalled ]] || sr_note signalled ''
    sr_note bye ''
    : >"$sr_batch/done.$sr_task"
}

# Each watchdog has a process group of its own, so that it can still end its step after a KILL to the job's.
sr_run_lanes() {
    local sr_pid sr_status sr_round sr_words=("$BASH" "$sr_batch/job.sh" --lane "$sr_task" "$sr_job_began" "$sr_timer")
    [[ -z $sr_timer ]] || sr_words=("$sr_timer" watch "$sr_batch" "$sr_task" "${sr_words[@]}")
    set -m
    while ((${#sr_lane_pids[@]} < sr_lanes)) && [[ -z $sr_signalled ]]; do
        (sr_enter_user_shell; SCALERUN_STEP=$sr_token/$sr_task/ command exec "${sr_words[@]}") </dev/null &
        sr_lane_pids+=($!)
    done
    set +m
    [[ -z $sr_signalled ]] || kill -TERM "${sr_lane_pids[@]}" 2>/dev/null
    for sr_pid in "${sr_lane_pids[@]}"; do
        while wait "$sr_pid" 2>/dev/null; sr_status=$?; sr_read_stat "$sr_pid"; do :; done
        ((sr_status != 143)) || sr_signalled=1
        # A lane whose watchdog was killed still has its step to end.
        for ((sr_round = 0; sr_status > 128 && sr_round < 150; sr_round++)); do
            sr_find_members "$sr_pid" none || break
            sleep 0.1
        done
    done
}
