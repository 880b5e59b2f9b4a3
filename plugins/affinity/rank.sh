# shellcheck shell=bash
# rank.sh FOLDER LAUNCHER PROGRAM...: notes what this rank got, and becomes the program.
# The clock is running, so this starts no process, and the ranks of a node share one file.

read -r -d '' affinity_status </proc/self/status
[[ $affinity_status =~ Cpus_allowed_list:.([0-9,-]+) ]] && affinity_cpus=${BASH_REMATCH[1]}
read -r affinity_host </proc/sys/kernel/hostname
affinity_pinning=${OMP_PROC_BIND:-${OMP_PLACES:+true}}
# Where there is an AMD device, ROCm's list comes first, because the others count within it.
affinity_gpus=${ROCR_VISIBLE_DEVICES:-${CUDA_VISIBLE_DEVICES:-${HIP_VISIBLE_DEVICES:-${ZE_AFFINITY_MASK-}}}}
[[ -e /dev/kfd ]] || affinity_gpus=${CUDA_VISIBLE_DEVICES:-$affinity_gpus}
# Level Zero lists tiles, as 0.1 or one after another, and a GPU is their card.
if [[ $affinity_gpus && $affinity_gpus == "${ZE_AFFINITY_MASK-}" ]]; then
    affinity_gpus=
    for affinity_tile in ${ZE_AFFINITY_MASK//,/ }; do
        [[ ${affinity_tile%.*} == *[!0-9]* ]] || affinity_tile=$((10#${affinity_tile%.*} / ${SCALERUN_GPU_TILES:-1}))
        [[ ,$affinity_gpus, == *",$affinity_tile,"* ]] || affinity_gpus+=${affinity_gpus:+,}$affinity_tile
    done
fi
# The parser knows srun's ranks, which a cgroup may give a GPU each, by their lack of this number.
[[ $2 == srun ]] || affinity_local=$SCALERUN_LOCAL_RANK
printf 'rank\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n' "$SCALERUN_RANK" "$SCALERUN_RANKS" \
    "$affinity_host" "${SLURMD_NODENAME:+$SLURMD_NODENAME/$SLURM_NODEID}" "$affinity_cpus" "$OMP_NUM_THREADS" "${affinity_pinning//[^A-Za-z,]/}" \
    "$affinity_local" "${affinity_gpus//[[:space:]]/}" \
    2>/dev/null >>"$1/node.$affinity_host"
shift 2
exec -- "$@"
