#!/usr/bin/env bash
# rank.sh MILLISECONDS FOLDER SUCCESS_CODES PROGRAM...: each rank notes its devices, and the first of a node samples until
# all that have started have ended. engine/src/readings/parsers/gpu.rs reads the files.
sr_interval=$1 sr_files=$2/$SCALERUN_NODE sr_codes=$3 sr_status=0
shift 3
echo "$$ ${CUDA_DEVICE_ORDER:-FASTEST_FIRST} ${CUDA_VISIBLE_DEVICES-}" >>"$sr_files.ranks"

set -C
{ : >"$sr_files.samples"; } 2>/dev/null
sr_refused=$?
set +C
{ ((sr_refused == 0)) && type -P nvidia-smi >/dev/null; } || exec "$@"

# The samplers are ended by a signal, which would lose what they have buffered.
sr_sampler=(nvidia-smi '--format=csv,noheader,nounits')
! type -P stdbuf >/dev/null || sr_sampler=(stdbuf -oL "${sr_sampler[@]}")
"${sr_sampler[@]}" -lms "$sr_interval" \
    --query-gpu=index,uuid,utilization.gpu,memory.used,power.draw,clocks_throttle_reasons.active,name </dev/null &>>"$sr_files.samples" &
sr_samplers=($!)
"${sr_sampler[@]}" -lms $((4 * sr_interval)) --query-compute-apps=gpu_uuid,pid </dev/null &>"$sr_files.processes" &
sr_samplers+=($!)

# A launcher may leave ranks that have ended as zombies until all have.
others_are_running() {
    local pid stat
    while read -r pid _; do
        [[ $pid != "$$" ]] && read -r stat 2>/dev/null <"/proc/$pid/stat" && [[ ${stat##*) } != Z* ]] && return
    done <"$sr_files.ranks"
    return 1
}

"$@" || sr_status=$?
# After a failure the launcher must hear of it, or the other ranks wait for ever.
while [[ " 0 $sr_codes " == *" $sr_status "* ]] && others_are_running; do sleep 0.02; done
# A tidy end of nvidia-smi takes long, and the clock is running.
{ kill -KILL "${sr_samplers[@]}"; wait "${sr_samplers[@]}"; } 2>/dev/null
exit "$sr_status"
