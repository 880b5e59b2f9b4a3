# shellcheck shell=bash disable=SC2154
# Finding and ending all that a step started. Launchers put ranks into groups and sessions of their own,
# so a process belongs to a step by its group, by its parent, or by the SCALERUN_STEP that it inherited.

# Hundredths of a second since boot, which is also the unit of a process's start time.
sr_uptime() {
    read -r sr_ticks _ </proc/uptime
    sr_ticks=$((10#${sr_ticks/./}))
}

# Sets sr_stat to the fields after the name: 0 state, 1 parent, 2 group, 19 start time, 21 resident pages.
sr_read_stat() {
    local line=
    read -r -d '' line 2>/dev/null <"/proc/$1/stat"
    # shellcheck disable=SC2206
    sr_stat=(${line##*) })
    [[ $line && ${sr_stat[0]} != Z ]]
}

sr_is_marked() {
    local environment=
    read -r -N 4000000 environment 2>/dev/null <"/proc/$1/environ"
    [[ $environment == *"SCALERUN_STEP=$2"* ]]
}

# sr_find GROUP MARK SINCE PID...: leaves in sr_members those that are the step's and alive.
sr_find() {
    local group=$1 mark=$2 since=$3 pid parents=() known=() grew=1
    shift 3
    for pid in "${!sr_members[@]}"; do known[pid]=1; done
    sr_members=()
    sr_pages=0
    for pid; do
        pid=${pid#/proc/}
        { sr_read_stat "$pid" && ((sr_stat[19] >= since)); } || continue
        parents[pid]="${sr_stat[1]} ${sr_stat[21]}"
        if ((sr_stat[2] == group)) || [[ ${known[pid]-} ]] || sr_is_marked "$pid" "$mark"; then sr_members[pid]=1; fi
    done
    while ((${#sr_members[@]} && grew)); do
        grew=0
        for pid in "${!parents[@]}"; do
            [[ ${sr_members[pid]-} || -z ${sr_members[${parents[pid]% *}]-} ]] || { sr_members[pid]=1; grew=1; }
        done
    done
    for pid in "${!sr_members[@]}"; do ((sr_pages += ${parents[pid]#* })); done
    ((${#sr_members[@]}))
}

# sr_end GROUP MARK SINCE: TERM first, so that a launcher can stop its ranks on other nodes.
sr_end() {
    local round=0
    sr_members=()
    while sr_find "$@" /proc/[0-9]* && ((round < 100)); do
        ((round != 0)) || kill -TERM "${!sr_members[@]}" 2>/dev/null
        ((round++ < 25)) || kill -KILL "${!sr_members[@]}" 2>/dev/null
        sleep 0.1
    done
}

# After a short step only the few newest process ids can be its own, which saves reading all of /proc.
sr_end_strays() {
    local last pid candidates=()
    read -r _ _ _ _ last </proc/loadavg
    sr_uptime
    if ((last >= $1 && last - $1 < 200 && sr_ticks - $3 < 100)); then
        for ((pid = $1 + 1; pid <= last; pid++)); do
            [[ ! -e /proc/$pid ]] || candidates+=("$pid")
        done
        sr_members=()
        { ((${#candidates[@]})) && sr_find "$@" "${candidates[@]}"; } || return 0
    fi
    sr_end "$@"
}

# Watches the step last announced on standard input as "GROUP STEP SINCE TIMEOUT MEMORY;".
# It ends the step at a limit or on request, saying why in a file, and also if the lane itself dies.
sr_watchdog() {
    local message='' part group=0 step since timeout=0 memory deadline patience why page_size=''
    trap '' TERM HUP INT
    while :; do
        patience=1
        ((group == 0 || timeout == 0 || deadline - sr_ticks >= 100)) || printf -v patience '0.%02d' $((deadline - sr_ticks))
        read -r -t "$patience" part || (($? > 128)) || break
        # A read that times out may still have taken part of a line.
        message+=$part
        sr_uptime
        if [[ $message == *';' ]]; then
            # shellcheck disable=SC2086
            set -- ${message%;}
            [[ $1 == again ]] || group=$1 step=${2-} since=${3-} timeout=${4-0} memory=${5-0}
            deadline=$((sr_ticks + timeout + 1)) message=
            continue
        fi
        ((group)) || continue
        why=
        if ((memory)); then
            page_size=${page_size:-$(getconf PAGESIZE 2>/dev/null || echo 4096)}
            sr_members=()
            sr_find "$group" "$sr_mark$step/" "$since" /proc/[0-9]*
            ((sr_pages * page_size <= memory << 20)) || why=memory
        fi
        ((timeout == 0 || sr_ticks < deadline)) || why=timeout
        [[ ! -e $sr_batch/stop.$sr_task && ! -e $sr_batch/cancel.$step ]] || why=cancelled
        [[ $why ]] || continue
        echo "$why" >"$sr_batch/ended.$step"
        sr_end "$group" "$sr_mark$step/" "$since"
        group=0
    done
    ((group == 0)) || sr_end "$group" "$sr_mark$step/" "$since"
}
