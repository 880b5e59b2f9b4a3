#!/usr/bin/env bash
# rank.sh EVENTS MULTIPLEX FOLDER LIBRARY PROGRAM...
events=${1// /,} multiplex=$2 folder=$3 library=$4
shift 4

# Which rank this is, and where. mpirun and srun hand on variables of the first node, HOSTNAME among them.
rank=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-0}}}}}
read -r node </proc/sys/kernel/hostname
[[ ${OMPI_COMM_WORLD_RANK-}${MPI_LOCALRANKID-} ]] || node=${SLURMD_NODENAME:-$node}

export PAPI_EVENTS=$events PAPI_OUTPUT_DIRECTORY=$folder/rank-$rank.$node.papi
[[ $multiplex == false ]] || export PAPI_MULTIPLEX=1
if [[ $library ]]; then
    # LD_PRELOAD cannot hold a path with a space, but the search path can.
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$folder LD_PRELOAD=$library${LD_PRELOAD:+:$LD_PRELOAD}
fi
exec "$@"
