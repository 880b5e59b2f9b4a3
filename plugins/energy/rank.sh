#!/usr/bin/env bash
# rank.sh POWERCAP INTERVAL FOLDER SUCCESS_CODES PROGRAM...: on each node one rank reads the counters for as long as any runs.
# Ranks start and end in any order, so one that finds the post vacant takes it and goes on with the same file.
sr_powercap=$1 sr_interval=$2 sr_folder=$3 sr_codes=$4 sr_status=0
shift 4
sr_output=$sr_folder/$SCALERUN_NODE.powercap

# The last task of an array has the array's own id, which would select every task in the accounts.
sr_job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
[[ $SCALERUN_RANK != 0 || -z ${SLURM_STEP_ID-} ]] || echo "${sr_job:-$SLURM_JOB_ID}.$SLURM_STEP_ID" >"$sr_folder/step"
echo $$ >>"$sr_folder/$SCALERUN_NODE.ranks"
sr_post=$sr_folder/$SCALERUN_NODE.reader

take_post() {
    local refused
    set -C
    { : >"$sr_post"; } 2>/dev/null
    refused=$?
    set +C
    return "$refused"
}

take_post || exec "$@"

# shellcheck source=/dev/null
. "${0%/*}/energy.sh"
energy_zones=()
energy_find_zones "$sr_powercap"
((${#energy_zones[@]})) || { echo end >>"$sr_output"; exec "$@"; }

take_reading() {
    local zone microjoules line=${EPOCHREALTIME:-$(date +%s%6N)}
    line="reading ${line//[!0-9]/}"
    for zone in "${energy_zones[@]}"; do
        read -r microjoules <"$zone/energy_uj" || microjoules=unreadable
        line+=" $microjoules"
    done
    echo "$line"
}

# A launcher may leave ranks that have ended as zombies until all have.
others_are_running() {
    local pid stat
    while read -r pid; do
        [[ $pid != "$$" ]] && read -r stat 2>/dev/null <"/proc/$pid/stat" && [[ ${stat##*) } != Z* ]] && return
    done <"$sr_folder/$SCALERUN_NODE.ranks"
    return 1
}

# Takes readings until standard input ends.
keep_reading() {
    local LC_ALL=C
    while read -r -t "$sr_interval"; (($? > 128)); do take_reading; done
}

[[ -s $sr_output ]] || for sr_zone in "${energy_zones[@]}"; do
    echo "zone $(<"$sr_zone/max_energy_range_uj") $(<"$sr_zone/name")"
done >>"$sr_output"

# Reads the counters around a command, and gives up the post once every rank that has started has ended.
read_around() {
    local sr_reader_pid sr_to_reader
    take_reading >>"$sr_output"
    coproc sr_reader { keep_reading >>"$sr_output"; }
    # shellcheck disable=SC2154
    sr_reader_pid=$sr_reader_PID sr_to_reader=${sr_reader[1]}
    # After a failure the launcher must hear of it, or the other ranks wait for ever.
    "$@" || { sr_status=$?; [[ " $sr_codes " == *" $sr_status "* ]] || exit "$sr_status"; }
    while others_are_running; do sleep 0.02; done
    exec {sr_to_reader}>&-
    wait "$sr_reader_pid"
    { take_reading; echo end; } >>"$sr_output"
    rm -f -- "$sr_post"
}

read_around "$@"
# A rank may have come while the post was being given up.
while others_are_running && take_post; do read_around true; done
exit "$sr_status"
