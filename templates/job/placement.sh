# Giving a run's ranks their GPUs and cores. Launchers disagree on both, so each rank sees to it as it starts.

# Sets sr_allowed and sr_cpus to the CPUs that this shell may use, as a list and one by one.
sr_find_cpus() {
    # One read takes it all, since the kernel would write the file anew for each line.
    read -r -d '' sr_allowed </proc/self/status || [[ ! $sr_allowed =~ Cpus_allowed_list:.([0-9,-]+) ]] || sr_allowed=${BASH_REMATCH[1]}
    sr_expand_cpus "$sr_allowed"
}

# Does as sr_find_cpus, and also sets sr_distinct to their cores, each as a list of CPUs.
sr_find_cores() {
    local cpu files=()
    sr_find_cpus
    for cpu in "${sr_cpus[@]}"; do files+=("$sr_sysfs/devices/system/cpu/cpu$cpu/topology/thread_siblings_list"); done
    sr_read_distinct "${files[@]}"
    ((${#sr_distinct[@]})) || sr_distinct=("${sr_cpus[@]}")
}

# sr_group_by_socket THREADS_PER_NODE: sets sr_sockets to the allowed cores of each socket, with spaces between them.
# Where the cores are too few, each hardware thread counts as one.
sr_group_by_socket() {
    local cpu core socket topology order=()
    local -A cpus_of=() socket_of=()
    sr_find_cpus
    for cpu in "${sr_cpus[@]}"; do
        topology=$sr_sysfs/devices/system/cpu/cpu$cpu/topology
        read -r core 2>/dev/null <"$topology/thread_siblings_list" || core=$cpu
        read -r socket 2>/dev/null <"$topology/physical_package_id" || socket=0
        [[ ${cpus_of[$core]-} ]] || order+=("$core")
        cpus_of[$core]+=${cpus_of[$core]:+,}$cpu socket_of[$core]=$((socket < 0 ? 0 : socket))
    done
    sr_sockets=()
    for core in "${order[@]}"; do
        (($1 <= ${#order[@]})) || cpus_of[$core]=${cpus_of[$core]//,/ }
        sr_sockets[${socket_of[$core]}]+=" ${cpus_of[$core]}"
    done
    sr_sockets=("${sr_sockets[@]}")
}

# sr_find_places DISTRIBUTION RANKS THREADS: sets sr_places to the CPUs of each rank of this node, or to nothing if
# they do not fit. A rank spans sockets only if the ranks cannot all have their cores in one.
sr_find_places() {
    local socket cores=() room=0 rank=0 turn=0 place taken=()
    sr_group_by_socket $(($2 * $3))
    sr_places=()
    (($2 * $3 <= ${#sr_cpus[@]})) || return 0
    for socket in "${sr_sockets[@]}"; do
        read -r -a cores <<<"$socket"
        ((room += ${#cores[@]} / $3)) || true
    done
    ((room >= $2)) || sr_sockets=("${sr_sockets[*]}")
    while ((rank < $2)); do
        socket=$((turn % ${#sr_sockets[@]}))
        read -r -a cores <<<"${sr_sockets[socket]}"
        if ((${taken[socket]:=0} + $3 > ${#cores[@]})); then
            turn=$((turn + 1))
            continue
        fi
        printf -v place '%s,' "${cores[@]:${taken[socket]}:$3}"
        sr_places[rank++]=${place%,}
        ((taken[socket] += $3))
        [[ $1 == compact ]] || turn=$((turn + 1))
    done
}

# The arguments of sr_identify_rank after the first, which the step's text sets.
sr_rank_facts=()

# sr_prepare_ranks GPUS DISTRIBUTION RANKS THREADS: sets sr_placer to the words with which each rank starts.
# GPUS or DISTRIBUTION may be "-", and GPUS is "listed" where the study lists the devices.
# The ranks are timed, so all that can be is worked out here.
sr_prepare_ranks() {
    local name script=$sr_batch/rank.$sr_step.sh
    sr_places=() sr_allowed=
    if [[ $2 != - ]]; then
        type -P taskset >/dev/null || sr_refuse 'distribution needs taskset, which is part of util-linux'
        sr_fit_binding cores $(($3 * $4))
        sr_find_places "${@:2}"
    fi
    {
        declare -p sr_sysfs sr_gpu_variables sr_places sr_allowed
        declare -f sr_expand_cpus sr_find_cpus sr_group_by_socket sr_find_places sr_read_gpus sr_keep_gpus sr_cut_gpus sr_identify_rank sr_start_rank
        [[ $1 == - || $1 == listed ]] || declare -p sr_gpu_lists
        [[ -z ${SCALERUN_GPU_TILES-} ]] || declare -p SCALERUN_GPU_TILES
        # srun would replace the study's list with that of the job.
        [[ $1 != listed ]] || for name in "${sr_gpu_variables[@]}"; do declare -p "$name" 2>/dev/null || echo "unset $name"; done
        [[ $2 == - ]] || echo "sr_identify_rank local_rank $(sr_words "${sr_rank_facts[@]}") || exit"
        echo "sr_start_rank $* \"\$@\""
    } >"$script"
    # With -p, bash reads no BASH_ENV.
    sr_placer=(bash -p "$script") sr_litter+=("$script")
}

# sr_start_rank GPUS DISTRIBUTION RANKS THREADS PROGRAM...
sr_start_rank() {
    local planned_for=$sr_allowed rank=${SCALERUN_LOCAL_RANK-}
    if [[ $1 != - && $1 != listed ]]; then
        local of_first_node=("${sr_gpu_lists[@]}")
        sr_cut_gpus "$1"
        # A launcher may hand no list to another node, which the scheduler has then given to this job whole.
        ((${#sr_gpu_lists[@]})) || export "${of_first_node[@]?}"
    fi
    [[ $2 != - ]] || exec -- "${@:5}"
    sr_find_cpus
    # A shared node may have given the job other CPUs than its first node did.
    [[ $sr_allowed == "$planned_for" ]] || sr_find_places "${@:2:3}"
    [[ ${sr_places[rank]-} ]] || exec -- "${@:5}"
    exec taskset -c "${sr_places[rank]}" "${@:5}"
}
