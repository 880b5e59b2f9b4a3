# Finding and ending processes where no watchdog has them below it: after it was killed, or on a site that cannot build it.
# A process belongs to a step by its group, or by the SCALERUN_STEP that it inherited.

# Sets sr_stat to the fields after the name, of which 0 is the state and 19 the start time. Fails for one that has ended.
sr_read_stat() {
    local line=
    read -r -d '' line 2>/dev/null <"/proc/$1/stat"
    # shellcheck disable=SC2206
    sr_stat=(${line##*) })
    [[ $line && ${sr_stat[0]} != Z ]]
}

# sr_find_members GROUP MARK: sets sr_members, and fails if there are none.
sr_find_members() {
    local file
    sr_members=()
    # shellcheck disable=SC2013
    for file in $(grep -lsE "\) [^Z] [0-9]+ $1 " /proc/[0-9]*/stat; grep -lsF "SCALERUN_STEP=$2" /proc/[0-9]*/environ); do
        sr_members[${file//[!0-9]/}]=${file//[!0-9]/}
    done
    ((${#sr_members[@]}))
}

# sr_end_members GROUP MARK: TERM comes first, so that a launcher can stop its ranks on other nodes.
sr_end_members() {
    local round
    for ((round = 0; round < 100; round++)); do
        sr_find_members "$@" || break
        ((round != 0)) || kill -TERM "${sr_members[@]}" 2>/dev/null
        ((round < 25)) || kill -KILL "${sr_members[@]}" 2>/dev/null
        sleep 0.1
    done
}
