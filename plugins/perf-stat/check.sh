#!/usr/bin/env bash
# check.sh PERF EVENTS: fails unless perf takes all the events and counts at least one.
perf=$1 events=${2// /,}
exec >&2

refuse() {
    echo "$1"
    exit 1
}

type -P -- "$perf" >/dev/null ||
    refuse "$perf is not on the PATH: install perf (Debian: linux-perf), load its module, or set [plugins.perf-stat] program"
if ! said=$(LC_ALL=C "$perf" stat -x ';' -e "$events" -- true 2>&1); then
    case $said in
        *paranoid*) refuse "the kernel refuses perf's counters: ask for kernel.perf_event_paranoid = 2 or less (it is $(</proc/sys/kernel/perf_event_paranoid))" ;;
        *) refuse "perf cannot count $events (${said%%$'\n'*}): choose [plugins.perf-stat] events from \`perf list\`" ;;
    esac
fi

counted=0 absent=
while IFS=';' read -r count _ event _; do
    case $count in
        '<not supported>') absent+=" $event" ;;
        # So short a program may end before an event has had its turn on a counter.
        '<not counted>' | [0-9]*) counted=1 ;;
    esac
done <<<"$said"
((counted)) || refuse "this machine counts none of$absent: choose other [plugins.perf-stat] events, such as task-clock"
[[ -z $absent ]] || echo "this machine cannot count$absent, which will be absent"
