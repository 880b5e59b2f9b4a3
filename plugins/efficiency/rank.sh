#!/usr/bin/env bash
# rank.sh FOLDER LIBRARY PROGRAM...
folder=$1 library=$2
shift 2

# Which rank this is, and where. mpirun and srun hand on variables of the first node, HOSTNAME among them.
rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || node=${SLURMD_NODENAME:-$node}

# LD_PRELOAD cannot hold a path with a space, but the search path can.
if [[ $library == *' '* ]]; then
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${library%/*}
    library=${library##*/}
fi
# The study's own libraries stay first, as a sanitizer's must.
export LD_PRELOAD=${LD_PRELOAD:+$LD_PRELOAD:}$library SCALERUN_EFFICIENCY_FILE=$folder/rank-$rank.$node.times
exec "$@"
