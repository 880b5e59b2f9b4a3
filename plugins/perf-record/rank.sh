#!/usr/bin/env bash
# rank.sh PERF OPTIONS FOLDER PROGRAM...
perf=$1 folder=$3
read -ra options <<<"$2"
shift 3

# Which rank this is, and where. mpirun and srun hand on variables of the first node, HOSTNAME among them.
rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || node=${SLURMD_NODENAME:-$node}

# perf puts folders of its own on the PATH, which the program must not get.
# shellcheck disable=SC2016
exec "$perf" record -q "${options[@]}" -o "$folder/rank-$rank.$node.data" -- "$BASH" -c 'PATH=$0; exec "$@"' "$PATH" "$@"
