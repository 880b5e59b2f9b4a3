# shellcheck shell=bash disable=SC2154
# Finding and ending all that a step started. Launchers put ranks into groups and sessions of their own,
# so a process belongs to a step by its group, by its parent, or by the SCALERUN_STEP that it inherited.

# Sets sr_stat to the fields after the name: 0 state, 1 parent, 2 group, 19 start time, and 35, which is -1 for a thread.
sr_read_stat() {
    local line=
    read -r -d '' line 2>/dev/null <"/proc/$1/stat"
    # shellcheck disable=SC2206
    sr_stat=(${line##*) })
    [[ $line && ${sr_stat[0]} != Z ]]
}

# sr_is_marked PID MARK. Bash 4.2 cannot read past a NUL, so it takes the slow way.
if [[ $BASH_VERSION == 4.2.* ]]; then
    sr_is_marked() {
        local variable
        while IFS= read -r -d '' variable; do
            [[ $variable != "SCALERUN_STEP=$2"* ]] || return 0
        done 2>/dev/null <"/proc/$1/environ"
        return 1
    }
else
    sr_is_marked() {
        local environment=
        read -r -N 4000000 environment 2>/dev/null <"/proc/$1/environ"
        [[ $environment == *"SCALERUN_STEP=$2"* ]]
    }
fi

# sr_find GROUP MARK SINCE PID...: leaves in sr_members those that are the step's and alive.
sr_find() {
    local group=$1 mark=$2 since=$3 pid parents=() known=() grew=1
    shift 3
    for pid in "${!sr_members[@]}"; do known[pid]=1; done
    sr_members=()
    for pid; do
        pid=${pid#/proc/}
        { sr_read_stat "$pid" && ((sr_stat[19] >= since && sr_stat[35] != -1)); } || continue
        parents[pid]=${sr_stat[1]}
        if ((sr_stat[2] == group)) || [[ ${known[pid]-} ]] || sr_is_marked "$pid" "$mark"; then sr_members[pid]=1; fi
    done
    while ((${#sr_members[@]} && grew)); do
        grew=0
        for pid in "${!parents[@]}"; do
            [[ ${sr_members[pid]-} || -z ${sr_members[${parents[pid]}]-} ]] || { sr_members[pid]=1; grew=1; }
        done
    done
    ((${#sr_members[@]}))
}

# sr_count_pages GROUP MARK SINCE: sets sr_pages to the step's resident memory. Reading all of /proc each second
# would take from the run, so only its known processes are read, and those that have begun since the last call.
sr_count_pages() {
    local last pid pages newer=()
    read -r _ _ _ _ last </proc/loadavg
    if ((last < sr_newest_pid)); then
        newer=(/proc/[0-9]*)
    elif ((last > sr_newest_pid + 30)); then
        for pid in /proc/[0-9]*; do ((${pid#/proc/} <= sr_newest_pid)) || newer+=("$pid"); done
    else
        for ((pid = sr_newest_pid + 1; pid <= last; pid++)); do [[ ! -e /proc/$pid ]] || newer+=("$pid"); done
    fi
    sr_newest_pid=$last sr_pages=0
    ((${#newer[@]} == 0)) || sr_find "$@" "${!sr_members[@]}" "${newer[@]}"
    for pid in "${!sr_members[@]}"; do
        if read -r _ pages _ <"/proc/$pid/statm"; then ((sr_pages += pages)); else unset "sr_members[pid]"; fi
    done 2>/dev/null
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
    sr_uptime
}

# Sets sr_ancestors to the processes above the job. An orphan becomes the child of one of these.
sr_find_ancestors() {
    local pid=$$
    sr_ancestors=' 1 '
    while sr_read_stat "$pid" && pid=${sr_stat[1]} && ((pid > 1)); do sr_ancestors+="$pid "; done
}

# sr_end_strays GROUP MARK SINCE, once the step's own process has ended, so that all it left descends from an orphan.
# After a short step only the few newest process ids can be one, which saves reading all of /proc.
sr_end_strays() {
    local last pid name parent
    read -r _ _ _ _ last </proc/loadavg
    sr_uptime
    if ((last >= $1 && last - $1 < 200 && sr_ticks - $3 < 100)); then
        for ((pid = $1 + 1; pid <= last; pid++)); do
            [[ -e /proc/$pid ]] || continue
            read -r _ name _ parent _ 2>/dev/null <"/proc/$pid/stat" || continue
            [[ $name == *')' && $sr_ancestors != *" $parent "* ]] || break
        done
        ((pid <= last)) || return 0
    fi
    sr_members=()
    sr_find "$@" /proc/[0-9]* || return 0
    sr_warn_of_strays "$2"
    sr_let_filters_finish "$@"
    sr_end "$@"
}

# Sets sr_filters to the members that read from a pipe, and all that they started. The timer's relay is one.
sr_find_filters() {
    local pid above name
    sr_filters=()
    for pid in "${!sr_members[@]}"; do
        above=$pid
        while [[ ${sr_members[above]-} ]] && read -r name 2>/dev/null <"/proc/$above/comm"; do
            [[ ! -p /proc/$above/fd/0 && $name != scalerun-relay ]] || { sr_filters[pid]=1; break; }
            sr_read_stat "$above" || break
            above=${sr_stat[1]}
        done
    done
    ((${#sr_filters[@]}))
}

# sr_let_filters_finish GROUP MARK SINCE. After `exec > >(filter)` the end of the output is still in the pipe when the
# step ends. A filter ends by itself once nothing can write to it, so it is given time for as long as it reads.
sr_let_filters_finish() {
    local pid bytes progress before='' round=0 idle=0
    while sr_find_filters && ((idle < 30)); do
        if ((++round > 600)); then
            sr_warn output_cut 'a filter was still reading its pipe a minute after the step, and was ended'
            break
        fi
        progress=
        for pid in "${!sr_members[@]}"; do
            [[ ${sr_filters[pid]-} ]] || { kill -TERM "$pid" 2>/dev/null; continue; }
            read -r _ bytes 2>/dev/null <"/proc/$pid/io"
            progress+="$pid $bytes "
        done
        if [[ $progress == "$before" ]]; then ((++idle)); else idle=0 before=$progress; fi
        sleep 0.1
        sr_find "$@" /proc/[0-9]*
    done
}

# Work that a command left in the background is missing from its time. What `before` or a plugin started lacks
# the command's mark, and MPI's own helpers often take a moment longer than the program.
sr_warn_of_strays() {
    local pid name
    for pid in "${!sr_members[@]}"; do
        [[ $sr_mode == plain || $sr_mode == lone || $sr_mode == measured-shell ]] || sr_is_marked "$pid" "$1command" || continue
        read -r name 2>/dev/null <"/proc/$pid/comm" || continue
        [[ ! $name =~ ^(orted|prted?|hydra_.*|pmi_proxy|srun|ssh|scalerun-relay)$ ]] || continue
        sr_warn left_running "\`$name\` was still running when the command returned, and was ended; if it is part of the work, end the command with \`wait\`"
        break
    done
}
