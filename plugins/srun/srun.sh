# shellcheck shell=bash disable=SC2034,SC2154,SC2086
# Chooses the process manager, memory and binding that srun is asked for. Options of the study take the place of ours.

# srun_choose_mpi OPTION PROGRAM...
srun_choose_mpi() {
    local wanted=() name offered
    sr_find_linked_mpi "${@:2}"
    # srun has no version of the MPI to give, so ask the mpirun that goes with the program.
    for name in mpirun ${sr_linked_mpi:+"mpirun.$sr_linked_mpi"}; do
        sr_recognise_mpirun "$name" || continue
        [[ $sr_linked_mpi && ${sr_mpirun_family/intel/mpich} != "$sr_linked_mpi" ]] || { sr_note_mpi "$name"; break; }
    done
    srun_mpi=$1
    [[ $1 == auto ]] || return 0
    srun_mpi=
    case $sr_linked_mpi in
        openmpi) wanted=(pmix pmi2) ;;
        pmix) wanted=(pmix) ;;
        mpich) [[ ${I_MPI_PMI_LIBRARY-} == *pmix* ]] && wanted=(pmix) || wanted=(pmi2) ;;
    esac
    [[ -z $sr_needs_pmix ]] || wanted=(pmix)
    ((${#wanted[@]})) || return 0
    # A site's choice, such as pmix_v3, stands if it is of the right kind.
    for name in "${wanted[@]}"; do [[ ${SLURM_MPI_TYPE-} != "$name"* ]] || return 0; done
    offered=$(srun --mpi=list 2>&1) || true
    for name in "${wanted[@]}"; do
        [[ $offered != *"$name"* ]] || { srun_mpi=$name; break; }
    done
}

# srun_prepare RANKS RANKS_PER_NODE CPUS_PER_RANK BIND VARIABLES LAUNCHER_ARG...
srun_prepare() {
    local ranks=$1
    shift
    local bind=$3 word previous='' manager=${srun_mpi:-${SLURM_MPI_TYPE-}}
    srun_options=(${srun_mpi:+"--mpi=$srun_mpi"})
    for word in "${@:5}"; do
        [[ $word != --mpi=* && $previous != --mpi ]] || manager=${word#--mpi=}
        previous=$word
    done
    srun_manager=$manager
    srun_insist_on_own_manager "$ranks"
    # Otherwise a step gets the memory of its own CPUs only, and the run with the fewest ranks has the least.
    sr_has_word '^--mem(-per-[cg]pu)?(=|$)' "${@:5}" || srun_options+=(--mem=0)
    ! sr_has_word '^--(cpu[-_]bind|hint|threads-per-core|ntasks-per-core)(=|$)|^SLURM_(CPU_BIND|HINT)$' $4 "${@:5}" || bind=launcher
    sr_fit_binding "$bind" $(($1 * $2))
    case $sr_binding in
        cores) srun_options+=(--threads-per-core=1 --cpu-bind=cores) ;;
        threads) srun_options+=(--cpu-bind=threads) ;;
        none) srun_options+=(--cpu-bind=none) ;;
    esac
    # A step that is given a count of CPUs is confined to so many hardware threads, whatever else it is told.
    # Ranks that nothing binds are to have all of the job's.
    if [[ $3 == none && $bind == none ]] && ! sr_has_word '^--(exact|exclusive)$' "${@:5}"; then
        unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK SRUN_CPUS_PER_TASK
    elif [[ $3 == none ]]; then
        srun_options+=("--cpus-per-task=$2")
    fi
    sr_keep_binding "$bind"
    # Otherwise the first rank that ends well with such a status would have the others killed.
    [[ ${sr_success_codes[*]-0} == 0 ]] || srun_options+=(--kill-on-bad-exit=0)
}

# srun_spread LAYOUT RANKS_PER_NODE: left to itself, srun keeps the nodes within one rank of each other.
srun_spread() {
    [[ $1 == even ]] || unset SLURM_NTASKS_PER_NODE
    [[ $1 != filled ]] || srun_options+=("--distribution=plane=$2")
}

# srun_insist_on_own_manager RANKS: with the wrong process manager a program runs as so many copies of rank 0, and succeeds.
srun_insist_on_own_manager() {
    local manager=$srun_manager
    [[ ($sr_linked_mpi == mpich && -z ${I_MPI_PMI_LIBRARY-}) || ($sr_needs_pmix && $1 != 1) ]] || return 0
    [[ $manager || ! $(scontrol show config 2>/dev/null) =~ MpiDefault\ *=\ *([^[:space:]]+) ]] || manager=${BASH_REMATCH[1]/(null)/none}
    if [[ $sr_needs_pmix && ($manager == none || $manager == pmi2) ]]; then
        sr_refuse "wrong launcher: the program's MPI needs srun --mpi=pmix, not $manager; set [plugins.srun] mpi, or if this Slurm has no pmix, launcher = \"mpirun\""
    elif [[ -z $sr_needs_pmix && ($manager == none || $manager == pmix*) ]]; then
        sr_refuse "wrong launcher: the program is linked with MPICH, which needs srun --mpi=pmi2, not $manager; set [plugins.srun] mpi"
    fi
}
