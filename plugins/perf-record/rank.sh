#!/usr/bin/env bash
# rank.sh PERF OPTIONS FOLDER PROGRAM...
sr_perf=$1 sr_folder=$3
read -ra sr_options <<<"$2"
shift 3

# The program inherits any exported variable that is set here, so the names keep clear of the study's.
# The node's name comes from the kernel, since mpirun and srun hand on the first node's HOSTNAME.
sr_rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r sr_node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || sr_node=${SLURMD_NODENAME:-$sr_node}

# perf puts folders of its own on the PATH, which the program must not get.
# shellcheck disable=SC2016
exec "$sr_perf" record -q "${sr_options[@]}" -o "$sr_folder/rank-$sr_rank.$sr_node.data" -- "$BASH" -c 'PATH=$0; exec "$@"' "$PATH" "$@"
