#!/usr/bin/env bash
# rank.sh MILLISECONDS FOLDER SUCCESS_CODES PROGRAM...: each rank notes its devices, and the first of a node samples until
# all that have started have ended. engine/src/readings/parsers/gpu.rs reads the files.
sr_interval=$1 sr_files=$2/$SCALERUN_NODE sr_codes=$3 sr_status=0
shift 3
sr_tool=nvidia-smi sr_devices=${CUDA_VISIBLE_DEVICES-}
# A cluster with both kinds of GPU has both tools, and Slurm sets the variables of both.
if type -P rocm-smi >/dev/null &&
    { [[ -z $sr_devices || -e /dev/kfd && ! -e /dev/nvidiactl ]] || ! type -P nvidia-smi >/dev/null; }; then
    sr_tool=rocm-smi sr_devices=${ROCR_VISIBLE_DEVICES:-${HIP_VISIBLE_DEVICES:-$sr_devices}}
fi
echo "$$ ${CUDA_DEVICE_ORDER:-FASTEST_FIRST} $sr_devices" >>"$sr_files.ranks"

set -C
{ : >"$sr_files.samples"; } 2>/dev/null
sr_refused=$?
set +C
{ ((sr_refused == 0)) && type -P "$sr_tool" >/dev/null; } || exec "$@"

# rocm-smi has no loop of its own, and starts Python for each sample, so it is asked less often.
sample_amd() {
    local pause
    printf -v pause %d.%03d $((sr_interval / 250)) $((4 * sr_interval % 1000))
    trap 'kill -KILL $(jobs -p); wait; exit' TERM
    while kill -0 $$; do
        rocm-smi --showuse --showpower --showmeminfo vram --showuniqueid --showproductname --json &
        wait $!
        sleep "$pause" &
        wait $!
    done
}

if [[ $sr_tool == rocm-smi ]]; then
    sample_amd </dev/null >>"$sr_files.samples" 2>/dev/null &
    sr_samplers=($!) sr_signal=TERM
else
    # The samplers are ended by a signal, which would lose what they have buffered.
    sr_sampler=(nvidia-smi '--format=csv,noheader,nounits')
    ! type -P stdbuf >/dev/null || sr_sampler=(stdbuf -oL "${sr_sampler[@]}")
    "${sr_sampler[@]}" -lms $((4 * sr_interval)) --query-compute-apps=gpu_uuid,pid </dev/null &>"$sr_files.processes" &
    sr_samplers=($!)
    "${sr_sampler[@]}" -lms "$sr_interval" \
        --query-gpu=index,uuid,utilization.gpu,memory.used,power.draw,clocks_throttle_reasons.active,name </dev/null &>>"$sr_files.samples" &
    # A tidy end of nvidia-smi takes long, and the clock is running.
    sr_samplers+=($!) sr_signal=KILL
fi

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
sr_has_ended=
kill -0 "${sr_samplers[-1]}" 2>/dev/null || sr_has_ended=1
# This gives the status of the last one, which has the figures.
{ kill "-$sr_signal" "${sr_samplers[@]}"; wait "${sr_samplers[@]}"; } 2>/dev/null ||
    [[ -z $sr_has_ended ]] || printf '\nfailed\n' >>"$sr_files.samples"
exit "$sr_status"
