# shellcheck shell=bash
# rank.sh RANKS_PER_NODE PROGRAM...: leaves this rank its share of the visible devices, and becomes the program.
# The clock is running, so this starts no process.

gpu_names=(CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK)
# With an AMD device, these count within ROCm's own list. Cutting both would leave most ranks nothing.
if [[ -e /dev/kfd && ${ROCR_VISIBLE_DEVICES-} ]]; then unset CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL; fi
for gpu_name in "${gpu_names[@]}"; do
    [[ ${!gpu_name-} ]] || continue
    IFS=, read -r -a gpu_devices <<<"${!gpu_name}"
    gpu_first=$((SCALERUN_LOCAL_RANK % $1 * ${#gpu_devices[@]} / $1))
    gpu_count=$(((SCALERUN_LOCAL_RANK % $1 + 1) * ${#gpu_devices[@]} / $1 - gpu_first))
    # Where ranks must share, neighbours do, since they are likeliest to sit near the same device.
    printf -v gpu_share '%s,' "${gpu_devices[@]:gpu_first:$((gpu_count ? gpu_count : 1))}"
    export "$gpu_name=${gpu_share%,}"
done
shift
exec -- "$@"
