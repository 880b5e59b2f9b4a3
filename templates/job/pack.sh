# shellcheck shell=bash disable=SC2154
# Executing a pack: a table of steps, one after another, each with its own limits and clean-up.
# A step in the table is a line "# step NUMBER FOLDER MODE TIMEOUT MEMORY SECONDS BUILD", its text, and a NUL.

sr_main() {
    case ${1-} in
        --step) sr_own_shell "$@" ;;
        --node) sr_describe_node ;;
        --sweep) sr_end -1 "$sr_token/$2/" 0 ;;
        *) sr_run_task "${1:-${SLURM_ARRAY_TASK_ID:-0}}" ;;
    esac
}

sr_run_task() {
    local lane lanes=()
    sr_task=$1 sr_mark=$sr_token/$1/ sr_step=- sr_signalled=
    cd -- "$sr_root" || exit
    trap 'sr_signalled=1' TERM HUP INT
    if ((!sr_under_slurm)); then
        sr_read_stat $$
        echo "$HOSTNAME $$ ${sr_stat[19]}" >"$sr_batch/process.$sr_task"
    fi
    # A batch may be submitted twice, or requeued. Only one copy of a task gets past this line.
    mkdir -- "$sr_batch/claim.$sr_task" 2>/dev/null || exit 0
    exec 9>>"$sr_batch/journal.$sr_task" || exit
    sr_uptime
    sr_job_began=$sr_ticks
    sr_describe_host || exit
    sr_wait_for_earlier_batches
    sr_describe_nodes
    sr_find_tools
    if ((sr_lanes == 1)); then
        sr_lane
    else
        for ((lane = 0; lane < sr_lanes; lane++)); do
            sr_lane &
            lanes+=($!)
        done
        until wait; do kill -TERM "${lanes[@]}" 2>/dev/null; done
    fi
    [[ -z $sr_signalled ]] || sr_note signalled ''
    sr_note bye ''
    : >"$sr_batch/done.$sr_task"
}

sr_describe_host() {
    local name value
    sr_note hello "${SLURMD_NODENAME:-$HOSTNAME}" || return
    while IFS=: read -r name value; do
        [[ ! $name =~ ^(model name|cpu|CPU part)[[:space:]]*$ ]] || { sr_note model "${value# }"; break; }
    done </proc/cpuinfo
    sr_note_variables inherited
}

sr_must_stop() {
    [[ $sr_signalled || -e $sr_batch/stop.$sr_task ]]
}

# Without a scheduler, this is what keeps measured runs away from builds and from each other.
sr_wait_for_earlier_batches() {
    local batch host pid since looks=0
    for batch in "${sr_after[@]}"; do
        read -r host pid since 2>/dev/null <"$batch/process.0" || continue
        while [[ $host == "$HOSTNAME" ]] && sr_read_stat "$pid" && ((sr_stat[19] == since)) && ! sr_must_stop; do
            if ((looks++ < 100)); then sleep 0.03; else sleep 1; fi
        done
    done
}

sr_find_tools() {
    local controllers path
    sr_gnu_time=$(type -P time) && [[ $("$sr_gnu_time" --version 2>&1) == *GNU* ]] || sr_gnu_time=
    sr_oom_file=
    ((sr_under_slurm)) || return 0
    while IFS=: read -r _ controllers path; do
        [[ $path =~ ^(.*/job_[0-9]+)/ ]] || continue
        case $controllers in
            '') path=/sys/fs/cgroup${BASH_REMATCH[1]}/memory.events ;;
            *memory*) path=/sys/fs/cgroup/memory$path/memory.oom_control ;;
        esac
        [[ ! -f $path ]] || sr_oom_file=$path
    done </proc/self/cgroup
}

sr_count_oom_kills() {
    local name value
    sr_oom_kills=0
    [[ $sr_oom_file ]] || return 0
    while read -r name value; do
        [[ $name != oom_kill ]] || sr_oom_kills=$value
    done <"$sr_oom_file"
}

sr_lane() {
    local mode timeout memory seconds build started=0 fails=0
    trap 'sr_signalled=1' TERM HUP INT
    exec 7<"$sr_batch/steps.$sr_task" 8> >(sr_watchdog 9>&-)
    # Job control gives each step a process group of its own.
    set -m
    while read -r _ _ sr_step sr_dir mode timeout memory seconds build <&7 && IFS= read -r -d '' sr_text <&7; do
        ! sr_must_stop || break
        sr_uptime
        ((!started || !sr_job_seconds || sr_ticks - sr_job_began + seconds * 100 < sr_job_seconds * 100)) || break
        if [[ $build != - && ! -e $build.built ]]; then
            sr_note unbuilt ''
            continue
        fi
        # Making the step's output file is also the claim on it, against other lanes and `cancel`.
        set -C
        { : >"$sr_dir.stdout"; } 2>/dev/null || { set +C; continue; }
        set +C
        started=1 sr_dir=$sr_root/$sr_dir
        # On a line of its own: under `||` or `if`, bash would turn `set -e` off in the whole step.
        sr_execute "$mode" "$timeout" "$memory"
        (($? == 0 || ++fails != sr_max_fails)) || break
    done
    printf '0;\n' >&8
    sr_step=-
}

sr_execute() {
    local pid status since=$sr_ticks how=exited bytes oom_kills
    sr_now
    # No record, no run: with the journal unwritable, the work would be done for nothing.
    printf 'start %s %s\n' "$sr_step" "$sr_time" >&9 || exit
    sr_count_oom_kills
    oom_kills=$sr_oom_kills
    exec 5>>"$sr_dir.stdout"
    sr_start "$1" </dev/null >&5 2>>"$sr_dir.stderr" 5>&- 7<&- &
    pid=$!
    printf '%s %s %s %s %s;\n' "$pid" "$sr_step" "$since" "$2" "$3" >&8
    [[ $sr_signalled ]] || wait "$pid"
    status=$?
    if ((status != 0 && sr_under_slurm)); then
        # Slurm signals a job's processes one by one, and this shell's turn may be still to come.
        sleep 0.3
    fi
    if [[ -e $sr_batch/ended.$sr_step ]]; then
        read -r how <"$sr_batch/ended.$sr_step" || how=timeout
    elif [[ $sr_signalled ]] && ! { ((status == 0)) && ! sr_read_stat "$pid"; }; then
        how=signalled
    fi
    if [[ $how == exited ]]; then
        sr_end_strays "$pid" "$sr_mark$sr_step/" "$since"
    else
        sr_end "$pid" "$sr_mark$sr_step/" "$since"
    fi
    sr_count_oom_kills
    ((sr_oom_kills == oom_kills)) || how=memory
    # Programs seldom notice that their output did not fit, so see whether the disk still takes any.
    { printf '%8192s' '' >>"$sr_batch/room.$BASHPID" && : >"$sr_batch/room.$BASHPID"; } 2>/dev/null ||
        sr_note fault 'the disk or the quota is full, so the output may be cut off'
    read -r _ bytes <"/proc/$BASHPID/fdinfo/5"
    sr_now
    printf 'end %s %s %s %s %s .\n' "$sr_step" "$sr_time" "$status" "$how" "${bytes:-0}" >&9
    [[ $status == 0 && $how == exited ]]
}

# A simple command starts straight from a fork of this shell. Anything else gets a shell of its own,
# in which `$$` is not the pack's.
sr_start() {
    export SCALERUN_STEP=$sr_mark$sr_step/
    cd -- "$sr_dir" || sr_fault 'its folder is gone'
    sr_rss=()
    [[ -z $sr_gnu_time || $1 == shell ]] || sr_rss=("$sr_gnu_time" -a -o "$sr_batch/journal.$sr_task" -f "rss $sr_step %M")
    [[ $1 == fork ]] || exec "${sr_rss[@]}" "$BASH" "$sr_batch/job.sh" --step "$sr_step" "$sr_dir" 4<<<"$sr_text"
    set -e --
    eval "$sr_text"
}

sr_own_shell() {
    sr_step=$2 sr_dir=$3 sr_rss=()
    IFS= read -r -d '' sr_text <&4
    exec 4<&-
    set -e --
    eval "$sr_text"
}
