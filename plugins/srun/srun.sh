# shellcheck shell=bash disable=SC2034

# With the wrong process manager MPICH runs as so many copies of rank 0, and succeeds.
srun_choose_mpi() {
    local wanted=() name offered
    [[ -z ${SLURM_MPI_TYPE-} ]] || return 0
    case $(ldd -- "$1" 2>/dev/null) in
        *libmpi_cray* | *libmpi_gnu* | *libmpi_intel*) ;;
        *libmpi.so.[24]0*) wanted=(pmix pmi2) ;;
        *libpmix*) wanted=(pmix) ;;
        *libmpich* | *libmpi.so.12*) wanted=(pmi2) ;;
    esac
    ((${#wanted[@]})) || return 0
    offered=$(srun --mpi=list 2>&1) || true
    for name in "${wanted[@]}"; do
        [[ $offered != *"$name"* ]] || { srun_options+=("--mpi=$name"); break; }
    done
}

srun_prepare() {
    srun_options=()
    case $1 in
        auto) srun_choose_mpi "$2" ;;
        ?*) srun_options+=("--mpi=$1") ;;
    esac
    case $3 in
        cores) srun_options+=(--threads-per-core=1 --cpu-bind=cores) ;;
        none) srun_options+=(--cpu-bind=none) ;;
    esac
}
