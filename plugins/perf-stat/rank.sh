#!/usr/bin/env bash
# rank.sh PERF EVENTS FOLDER PROGRAM...
sr_perf=$1 sr_events=${2// /,} sr_folder=$3
shift 3

# The program inherits any exported variable that is set here, so the names keep clear of the study's.
# The node's name comes from the kernel, since mpirun and srun hand on the first node's HOSTNAME.
sr_rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r sr_node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || sr_node=${SLURMD_NODENAME:-$sr_node}

# perf needs the C locale for its numbers, and puts folders of its own on the PATH. The program gets neither.
sr_restore=(env -u LC_ALL "PATH=$PATH" ${LC_ALL+"LC_ALL=$LC_ALL"})
LC_ALL=C exec "$sr_perf" stat -x ';' -e "$sr_events" -o "$sr_folder/rank-$sr_rank.$sr_node.csv" -- "${sr_restore[@]}" "$@"
