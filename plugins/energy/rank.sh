#!/usr/bin/env bash
# rank.sh POWERCAP INTERVAL FOLDER PROGRAM...: on each node one rank reads the counters for as long as any runs.
# Ranks start and end in any order, so one that finds the post vacant takes it and goes on with the same file.
powercap=$1 interval=$2 folder=$3
shift 3

# Which rank this is, and where. mpirun and srun hand on variables of the first node, HOSTNAME among them.
rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || node=${SLURMD_NODENAME:-$node}
output=$folder/$node.powercap

# The last task of an array has the array's own id, which would select every task in the accounts.
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
[[ $rank != 0 || -z ${SLURM_STEP_ID-} ]] || echo "${job:-$SLURM_JOB_ID}.$SLURM_STEP_ID" >"$folder/step"
echo $$ >>"$folder/$node.ranks"
post=$folder/$node.reader

take_post() {
    local refused
    set -C
    { : >"$post"; } 2>/dev/null
    refused=$?
    set +C
    return "$refused"
}

take_post || exec "$@"

# shellcheck source=/dev/null
. "${0%/*}/energy.sh"
energy_zones=()
energy_find_zones "$powercap"
((${#energy_zones[@]})) || { echo end >>"$output"; exec "$@"; }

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
    done <"$folder/$node.ranks"
    return 1
}

# Until standard input ends.
keep_reading() {
    local LC_ALL=C
    while read -r -t "$interval"; (($? > 128)); do take_reading; done
}

[[ -s $output ]] || for zone in "${energy_zones[@]}"; do
    echo "zone $(<"$zone/max_energy_range_uj") $(<"$zone/name")"
done >>"$output"

# Reads the counters around a command, and gives up the post once every rank that has started has ended.
read_around() {
    local reader_pid to_reader
    take_reading >>"$output"
    coproc reader { keep_reading >>"$output"; }
    # shellcheck disable=SC2154
    reader_pid=$reader_PID to_reader=${reader[1]}
    # After a failure the launcher must hear of it, or the other ranks wait for ever.
    "$@" || exit
    while others_are_running; do sleep 0.02; done
    exec {to_reader}>&-
    wait "$reader_pid"
    { take_reading; echo end; } >>"$output"
    rm -f -- "$post"
}

read_around "$@"
# A rank may have come while the post was being given up.
while others_are_running && take_post; do read_around true; done
exit 0
