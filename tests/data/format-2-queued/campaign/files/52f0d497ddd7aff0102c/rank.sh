# shellcheck shell=bash
# rank.sh FOLDER PROGRAM...: notes what this rank got, and becomes the program.
# The clock is running, so this starts no process, and the ranks of a node share one file.

read -r -d '' affinity_status </proc/self/status
[[ $affinity_status =~ Cpus_allowed_list:.([0-9,-]+) ]] && affinity_cpus=${BASH_REMATCH[1]}
read -r affinity_host </proc/sys/kernel/hostname
affinity_pinning=${OMP_PROC_BIND:-${OMP_PLACES:+true}}
# Where there is an AMD device, ROCm's list comes first, because the others count within it.
affinity_gpus=${ROCR_VISIBLE_DEVICES:-${CUDA_VISIBLE_DEVICES:-${HIP_VISIBLE_DEVICES:-${ZE_AFFINITY_MASK-}}}}
[[ -e /dev/kfd ]] || affinity_gpus=${CUDA_VISIBLE_DEVICES:-$affinity_gpus}
# Under mpirun, SLURM_PROCID is the node's number, so it comes last.
printf 'rank\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\t%s\n' \
    "${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_STEP_NUM_TASKS:+$SLURM_PROCID}}}}}" \
    "${OMPI_COMM_WORLD_SIZE:-${PMI_SIZE:-$SLURM_STEP_NUM_TASKS}}" \
    "$affinity_host" "${SLURMD_NODENAME:+$SLURMD_NODENAME/$SLURM_NODEID}" "$affinity_cpus" "$OMP_NUM_THREADS" "${affinity_pinning//[^A-Za-z,]/}" \
    "${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID-}}" "${affinity_gpus//[[:space:]]/}" \
    2>/dev/null >>"$1/node.$affinity_host"
shift
exec -- "$@"
