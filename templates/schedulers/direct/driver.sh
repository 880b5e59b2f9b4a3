# shellcheck shell=bash
# Starting, finding and stopping a batch on a machine without a scheduler. Each takes the batch's folder.

# Prints the process id. Returns 78 if no job can ever start here.
sr_launch() {
    local looks pid
    if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] < 402)); then
        echo "steps need Linux with bash 4.2 or later, and $BASH is $BASH_VERSION" >&2
        return 78
    fi
    # Without job control, a background process and all that it starts would ignore INT and QUIT.
    set -m
    setsid bash "$1/job.sh" 0 </dev/null >>"$1/log.0" 2>&1 &
    set +m
    for ((looks = 0; looks < 4000; looks++)); do
        read -r _ pid _ 2>/dev/null <"$1/process.0" && echo "$pid" && return
        [[ ! -s $1/log.0 ]] || ((looks < 200)) || break
        sleep 0.004
    done
    cat -- "$1/log.0" >&2
    return 1
}

# Prints "alive PID", "elsewhere HOST" or "gone". The start time tells a process from a later one with its id.
sr_look() {
    local host pid since stat=
    if read -r host pid since 2>/dev/null <"$1/process.0" && [[ ! -e $1/done.0 ]]; then
        [[ $host == "$HOSTNAME" ]] || { echo "elsewhere $host"; return; }
        read -r -d '' stat 2>/dev/null <"/proc/$pid/stat"
        # With hidepid, a colleague's process shows only by refusing a signal.
        if [[ -z $stat && $(LC_ALL=C; kill -0 "$pid" 2>&1) == *'not permitted'* ]]; then
            echo "alive $pid"
            return
        fi
        # shellcheck disable=SC2086
        set -- ${stat##*) }
        [[ ${1-} == Z || ${20-} != "$since" ]] || { echo "alive $pid"; return; }
    fi
    echo gone
}

sr_terminate() {
    local state pid
    read -r state pid < <(sr_look "$1")
    [[ $state != alive ]] || kill -TERM "$pid" 2>/dev/null || true
}
