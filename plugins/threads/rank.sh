#!/usr/bin/env bash
# rank.sh FOLDER PROGRAM...: runs the program, and looks at its threads until it ends.
#
# A thread's entry in /proc goes when the thread does, so its time is the one last seen. The pause between
# looks grows with the time gone by, which keeps both the part missed and the cost of looking small.
sr_folder=$1
shift
sr_output=$sr_folder/rank-$SCALERUN_RANK.$SCALERUN_NODE.threads

# Sets `fields` to those after the name: 1 parent, 11 and 12 its own CPU ticks, 13 and 14 its children's.
read_stat() {
    local line=
    read -r -d '' line <"$1/stat"
    # shellcheck disable=SC2206
    fields=(${line##*) })
    [[ $line ]]
}

if [[ -e /proc/$$/task/$$/children ]]; then
    find_children() {
        local task more tasks=("/proc/$1/task/$1")
        ((!thorough)) || tasks=("/proc/$1"/task/*)
        found=()
        for task in "${tasks[@]}"; do
            more=()
            read -ra more <"$task/children"
            found+=("${more[@]}")
        done
    }
else
    # Some kernels keep no such list. Each process is then asked for its parent, once.
    find_children() {
        local process
        for process in /proc/[0-9]*; do
            [[ ${asked[${process#/proc/}]-} ]] || ! read_stat "$process" ||
                { asked[${process#/proc/}]=1; children[fields[1]]+=" ${process#/proc/}"; }
        done
        # shellcheck disable=SC2206
        found=(${children[$1]-})
        # Handed over once, or those that have ended would come back at every look.
        children[$1]=
    }
fi

look_at_thread() {
    local task=$1 tid=${1##*/} time=0 status='' seen
    read -r time _ <"$task/schedstat"
    ((time)) || { read_stat "$task" && time=$(((fields[11] + fields[12]) * 10000000)); } || return
    times[tid]=$time owners[tid]=$2
    # Runtimes bind a thread soon after they start it, and this file is the dearest to read.
    seen=$((++sightings[tid]))
    ((thorough || (seen & (seen - 1)) == 0)) || return
    read -r -d '' status <"$task/status"
    [[ ! $status =~ Cpus_allowed_list:.([0-9,-]+) ]] || cpus[tid]=${BASH_REMATCH[1]}
}

look() {
    local pid task next name
    alive=0
    for pid in "${!running[@]}"; do [[ -e /proc/$pid ]] || unset "running[$pid]" "asked[$pid]"; done
    local queue=($$ "${!running[@]}")
    for ((next = 0; next < ${#queue[@]}; next++)); do
        find_children "${queue[next]}"
        for pid in "${found[@]}"; do
            [[ $pid == "$BASHPID" || ${running[pid]-} ]] || { running[pid]=1 parents[pid]=${queue[next]}; queue+=("$pid"); }
        done
    done
    for pid in "${!running[@]}"; do
        ! read -r name <"/proc/$pid/comm" || names[pid]=$name
        for task in "/proc/$pid"/task/[0-9]*; do
            [[ $task == *'*' ]] || look_at_thread "$task" "$pid"
            alive=$((alive + 1))
        done
    done
}

# Looks until standard input ends, and then prints what it saw. Its pauses are in milliseconds.
watch() {
    local LC_ALL=C looks=0 waited=0 pause=10 seconds tid pid
    local asked=() children=() running=() parents=() names=() owners=() times=() cpus=() sightings=()
    while printf -v seconds '%d.%03d' $((pause / 1000)) $((pause % 1000)) && { read -r -t "$seconds"; (($? > 128)); }; do
        thorough=$((looks++ % 16 == 0))
        look 2>/dev/null
        waited=$((waited + pause))
        pause=$((waited / 50 > 1000 ? 1000 : waited / 50))
        pause=$((pause > 15 + 2 * alive ? pause : 15 + 2 * alive))
    done
    for pid in "${!names[@]}"; do echo "process $pid ${parents[pid]} ${names[pid]}"; done
    for tid in "${!times[@]}"; do echo "thread ${owners[tid]} $tid ${times[tid]} ${cpus[tid]:--}"; done
}

coproc sr_watcher { watch >"$sr_output"; }
# shellcheck disable=SC2154
sr_watcher_pid=$sr_watcher_PID sr_to_watcher=${sr_watcher[1]}
"$@"
status=$?
read_stat /proc/$$
exec {sr_to_watcher}>&-
wait "$sr_watcher_pid" && echo "total $(((fields[13] + fields[14]) * 10000000))" >>"$sr_output"
exit "$status"
