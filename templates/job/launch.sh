# What launchers need to know: whether the cores suffice, and which MPI a program or an mpirun belongs to.

# sr_fit_binding BIND THREADS_PER_NODE: sets sr_binding to BIND, or to `threads` or `none` where cores are too few.
# Launchers would refuse such a run, or stack some ranks and leave others alone.
sr_fit_binding() {
    sr_binding=$1
    [[ $1 == cores ]] || return 0
    sr_find_cores
    if (($2 > ${#sr_cpus[@]})); then
        sr_binding=none
        sr_warn oversubscribed "$2 threads on a node with ${#sr_cpus[@]} CPUs cannot have a core each, so the ranks were not bound"
    elif (($2 > ${#sr_distinct[@]})); then
        sr_binding=threads
        sr_warn oversubscribed "$2 threads on a node with ${#sr_distinct[@]} cores cannot have one each, so they were bound to hardware threads"
    fi
}

# sr_check_cores THREADS: for a run without a launcher. A scheduler may count hardware threads as CPUs.
sr_check_cores() {
    sr_find_cores
    (($1 <= ${#sr_distinct[@]} || $1 > ${#sr_cpus[@]})) ||
        sr_warn oversubscribed "$1 threads share ${#sr_distinct[@]} cores, which have ${#sr_cpus[@]} hardware threads"
}

# sr_has_word PATTERN WORD...: whether one of the words matches the regular expression.
sr_has_word() {
    local word
    for word in "${@:2}"; do [[ ! $word =~ $1 ]] || return 0; done
    return 1
}

# sr_find_linked_mpi WORD...: sets sr_linked_mpi by the first program that has one: openmpi, mpich (Intel MPI is one),
# pmix (an MPICH built for PMIx), cray, or nothing. Sets sr_needs_pmix if it speaks nothing else, and sr_libraries.
sr_find_linked_mpi() {
    local program
    sr_linked_mpi='' sr_needs_pmix='' sr_libraries=''
    for program in "${@:1:8}"; do
        sr_find_program "$program" || continue
        program=$sr_program
        # A relative path names another file in each run.
        [[ $program == /* ]] || program=$(readlink -f -- "$program")
        if sr_remember "$program" ldd -- "$program"; then
            sr_tell_mpi_from "$sr_said"
        elif [[ $(head -c 4 -- "$program" | tr -cd ELF) != ELF ]]; then
            continue
        elif grep -qsaF ompi_mpi_comm_world -- "$program"; then
            sr_linked_mpi=openmpi
        elif grep -qsaF MPIR_Init_thread -- "$program"; then
            sr_linked_mpi=mpich
        fi
        [[ -z $sr_linked_mpi ]] || return 0
    done
}

# sr_tell_mpi_from LIBRARIES: sets the same variables by what ldd printed.
sr_tell_mpi_from() {
    sr_libraries=$1 sr_linked_mpi='' sr_needs_pmix=''
    case $1 in
        *libmpi_cray* | *libmpi_gnu* | *libmpi_intel* | *libmpi_nvidia*) sr_linked_mpi=cray ;;
        *libopen-pal* | *libmpi.so.[24]0*) sr_linked_mpi=openmpi ;;
        *libmpi*libpmix* | *libpmix*libmpi*) sr_linked_mpi=pmix ;;
        *libmpich* | *libmpi.so.12*) sr_linked_mpi=mpich ;;
    esac
    case $sr_linked_mpi in
        # This is the library of Open MPI 5, which has dropped the older interfaces.
        openmpi) [[ $sr_libraries != *libopen-pal.so.[89][0-9]* ]] || sr_needs_pmix=1 ;;
        # Some builds of MPICH have both, and those read the variable in which Hydra names its socket.
        pmix)
            [[ $sr_libraries =~ libmpi(ch)?\.so[.0-9]*\ =\>\ ([^$'\n']*)\ \( ]] || return 0
            grep -qsaF PMI_FD -- "${BASH_REMATCH[2]}" || sr_needs_pmix=1
            ;;
    esac
}

# sr_keep_binding BIND: MVAPICH would bind each rank anew, and all of its threads to one core.
sr_keep_binding() {
    [[ $1 == launcher || ${sr_libraries,,} != *mvapich* ]] ||
        export MV2_ENABLE_AFFINITY=${MV2_ENABLE_AFFINITY:-0} MVP_ENABLE_AFFINITY=${MVP_ENABLE_AFFINITY:-0}
}

# Sets sr_mpirun_family to openmpi, mpich or intel, and sr_mpirun_name, or fails with the reason in sr_mpirun_fault.
sr_recognise_mpirun() {
    local version
    sr_mpirun_family='' sr_mpirun_fault="$1 is not on the PATH: load an MPI module, or set [plugins.mpirun] program"
    sr_find_program "$1" || return 1
    sr_remember "$sr_program" "$1" --version || :
    version=$sr_said
    sr_mpirun_fault="$1 is not the launcher of Open MPI, MPICH or Intel MPI: ${version%%$'\n'*}; for HPE's PALS, set launcher = \"pals\""
    case $version in
        *'Intel(R) MPI'*) sr_mpirun_family=intel sr_mpirun_name='Intel MPI' ;;
        *'Open MPI'* | *OpenRTE* | *open-mpi.org*) sr_mpirun_family=openmpi sr_mpirun_name='Open MPI' ;;
        *HYDRA*) sr_mpirun_family=mpich sr_mpirun_name=MPICH ;;
        *) return 1 ;;
    esac
}
