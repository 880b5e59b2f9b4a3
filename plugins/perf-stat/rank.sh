#!/usr/bin/env bash
# rank.sh PERF EVENTS FOLDER PROGRAM...
perf=$1 events=${2// /,} folder=$3
shift 3

# Which rank this is, and where. mpirun and srun hand on variables of the first node, HOSTNAME among them.
rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || node=${SLURMD_NODENAME:-$node}

# perf needs the C locale for its numbers, and puts folders of its own on the PATH. The program gets neither.
restore=(env -u LC_ALL "PATH=$PATH" ${LC_ALL+"LC_ALL=$LC_ALL"})
LC_ALL=C exec "$perf" stat -x ';' -e "$events" -o "$folder/rank-$rank.$node.csv" -- "${restore[@]}" "$@"
