# shellcheck shell=bash disable=SC2034,SC2154,SC2086
# Every MPI spells placement and variables its own way, and which one `mpirun` is depends on the modules.
# A mapping or binding that the study chooses itself, by an option or a variable, takes the place of ours.

# mpirun_choose MPIRUN PROGRAM...
mpirun_choose() {
    sr_recognise_mpirun "$1" || sr_refuse "$sr_mpirun_fault"
    sr_find_linked_mpi "${@:2}"
    mpirun_insist_on_own_mpi "$1"
    sr_note_mpi "$1"
}

# mpirun_insist_on_own_mpi MPIRUN: under another MPI's launcher a program runs as so many copies of rank 0, and succeeds.
mpirun_insist_on_own_mpi() {
    local -A names=([openmpi]='Open MPI' [mpich]='MPICH or Intel MPI')
    case $sr_linked_mpi/$sr_mpirun_family in
        openmpi/mpich | openmpi/intel | mpich/openmpi)
            sr_refuse "wrong launcher: the program is linked with ${names[$sr_linked_mpi]}, but $1 belongs to $sr_mpirun_name; load the program's MPI module, or set [plugins.mpirun] program"
            ;;
        pmix/mpich | pmix/intel)
            [[ -z $sr_needs_pmix ]] ||
                sr_refuse "wrong launcher: the program's MPICH is built for PMIx, which $1 does not speak; use srun, or Open MPI's mpirun"
            ;;
    esac
}

# mpirun_prepare NODES RANKS_PER_NODE CPUS_PER_RANK BIND VARIABLES UNSET_VARIABLES LAUNCHER_ARG...
mpirun_prepare() {
    local nodes=$1 per_node=$2 threads=$3 bind=$4 name
    local at_a_time=$2
    # Filling one node after another could leave the last ones empty, so such ranks are dealt out in turn.
    [[ $mpirun_layout != balanced ]] || at_a_time=1
    mpirun_options=() mpirun_on_rank=()
    "mpirun_place_$sr_mpirun_family" $5 "${@:7}"
    sr_keep_binding "$bind"
    ((nodes == 1)) || mpirun_free_daemons
    ((nodes > 1)) || sr_has_word '^--?(H|hosts?|hostfile|machinefile|f)$' "${@:7}" || return 0
    [[ $sr_mpirun_family != openmpi ]] || mpirun_forward $5
    # A login on another node may set again what the study removed.
    for name in $6; do mpirun_on_rank+=(-u "$name"); done
    [[ -z $6 ]] || mpirun_on_rank=(env "${mpirun_on_rank[@]}")
}

# mpirun starts one daemon on each node with srun. Taken for one task, that would get one task's CPUs and memory,
# and hand no more to all the ranks of its node.
mpirun_free_daemons() {
    unset SLURM_CPUS_PER_TASK SLURM_TRES_PER_TASK
    [[ ${SLURM_MEM_PER_CPU-} ]] || return 0
    unset SLURM_MEM_PER_CPU
    export SLURM_MEM_PER_NODE=0
}

mpirun_place_openmpi() {
    local spread=(--map-by "ppr:$per_node:node")
    [[ $mpirun_layout != balanced ]] || spread=(--map-by node)
    local maps='^--?(map-by|N|npernode|npersocket|pernode|bynode|byslot|bycore|ppr)(=|$)|rmaps_(base|default)_mapping_policy$'
    local binds='^--?(bind-to(-[a-z]+)?|rankfile|rf|cpu-set|cpu-list|cpus-per-(proc|rank))(=|$)|:[Pp][Ee](-LIST|-list)?=|hwloc_(base|default)_binding_policy$'
    ! sr_has_word "$binds" "$@" || bind=launcher
    if sr_has_word "$maps|^--?(rankfile|rf|cpus-per-(proc|rank))(=|\$)" "$@"; then
        spread=()
        # Cores for several threads can only be asked for within the mapping.
        ((threads == 1)) || bind=${bind/cores/none}
    fi
    sr_fit_binding "$bind" $((per_node * threads))
    ((${#spread[@]} == 0)) || [[ $sr_binding != cores && $sr_binding != threads ]] || spread[1]+=:PE=$threads
    case $sr_binding in
        cores) mpirun_options=("${spread[@]}" --bind-to core) ;;
        threads) mpirun_options=("${spread[@]}" --use-hwthread-cpus --bind-to hwthread) ;;
        none) mpirun_options=("${spread[@]}" --bind-to none --oversubscribe) ;;
        launcher) ((nodes == 1)) || mpirun_options=("${spread[@]}") ;;
    esac
}

mpirun_place_mpich() {
    ((nodes == 1)) || sr_has_word '^--?ppn(=|$)' "$@" || mpirun_options=(-ppn "$at_a_time")
    ! sr_has_word '^--?(bind-to|binding)(=|$)|^HYDRA_BINDING$' "$@" || bind=launcher
    sr_fit_binding "$bind" $((per_node * threads))
    case $sr_binding in
        cores) mpirun_options+=(-bind-to "core:$threads") ;;
        threads) mpirun_options+=(-bind-to "hwthread:$threads") ;;
        none) mpirun_options+=(-bind-to none) ;;
    esac
}

mpirun_place_intel() {
    local domain=core
    # Otherwise the allocation's tasks per node, which are those of the job's widest run, beat -ppn.
    [[ -z ${SLURM_JOB_ID-} ]] || export I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=${I_MPI_JOB_RESPECT_PROCESS_PLACEMENT:-0}
    ((nodes == 1)) || sr_has_word '^--?(ppn|perhost|grr|rr)(=|$)' "$@" || mpirun_options=(-ppn "$at_a_time")
    ! sr_has_word '^--?binding(=|$)|^I_MPI_PIN' "$@" || bind=launcher
    sr_fit_binding "$bind" $((per_node * threads))
    case $sr_binding in
        # A domain's size is in hardware threads.
        cores) ((threads == 1)) || domain=$((threads * (${#sr_cpus[@]} / ${#sr_distinct[@]}))):compact ;;
        threads) domain=$threads:compact ;;
        none) mpirun_options+=(-genv I_MPI_PIN 0) ;&
        launcher) return 0 ;;
    esac
    mpirun_options+=(-genv I_MPI_PIN 1 -genv I_MPI_PIN_DOMAIN "$domain")
}

# To other nodes Open MPI passes on only its own variables and those that are named.
mpirun_forward() {
    local -A mpirun_named=()
    local mpirun_name
    for mpirun_name in PATH LD_LIBRARY_PATH LD_PRELOAD "$@" "${!OMP_@}" "${!GOMP_@}" "${!KMP_@}" "${!UCX_@}" "${!FI_@}" \
        "${!NCCL_@}" "${!RCCL_@}" "${!CCL_@}" "${!CUDA_@}" "${!HIP_@}" "${!HSA_@}" "${!ZE_@}"; do
        # Another node has its own grant of devices.
        [[ " ${sr_gpu_variables[*]} " != *" $mpirun_name "* ]] || continue
        [[ ${!mpirun_name+set} && -z ${mpirun_named[$mpirun_name]-} ]] || continue
        mpirun_named[$mpirun_name]=1
        # It refuses -x beside this list.
        if [[ ${OMPI_MCA_mca_base_env_list-} ]]; then
            OMPI_MCA_mca_base_env_list+=";$mpirun_name"
        else
            mpirun_options+=(-x "$mpirun_name")
        fi
    done
}
