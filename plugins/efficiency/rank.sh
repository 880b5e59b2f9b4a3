#!/usr/bin/env bash
# rank.sh FOLDER LIBRARY PROGRAM...
sr_folder=$1 sr_library=$2
shift 2

# The program inherits any exported variable that is set here, so the names keep clear of the study's.
# The node's name comes from the kernel, since mpirun and srun hand on the first node's HOSTNAME.
sr_rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r sr_node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || sr_node=${SLURMD_NODENAME:-$sr_node}

# LD_PRELOAD cannot hold a path with a space, but the search path can.
if [[ $sr_library == *' '* ]]; then
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${sr_library%/*}
    sr_library=${sr_library##*/}
fi
# The study's own libraries stay first, as a sanitizer's must.
export LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$sr_library SCALERUN_EFFICIENCY_FILE=$sr_folder/rank-$sr_rank.$sr_node.times
exec "$@"
