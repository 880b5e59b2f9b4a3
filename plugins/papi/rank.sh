#!/usr/bin/env bash
# rank.sh EVENTS MULTIPLEX FOLDER LIBRARY PROGRAM...
sr_events=${1// /,} sr_multiplex=$2 sr_folder=$3 sr_library=$4
shift 4

# The program inherits any exported variable that is set here, so the names keep clear of the study's.
# The node's name comes from the kernel, since mpirun and srun hand on the first node's HOSTNAME.
sr_rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r sr_node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || sr_node=${SLURMD_NODENAME:-$sr_node}

export PAPI_EVENTS=$sr_events PAPI_OUTPUT_DIRECTORY=$sr_folder/rank-$sr_rank.$sr_node.papi
[[ $sr_multiplex == false ]] || export PAPI_MULTIPLEX=1
if [[ $sr_library ]]; then
    # LD_PRELOAD cannot hold a path with a space, but the search path can.
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$sr_folder LD_PRELOAD=$sr_library${LD_PRELOAD:+:$LD_PRELOAD}
fi
exec "$@"
