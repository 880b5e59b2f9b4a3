# The record of a job's nodes, and of the software in a step's environment. Nothing here is timed.

sr_sysfs=${SCALERUN_SYSFS:-/sys}

# Sets sr_cpus to the numbers in a list such as 0-3,8.
sr_expand_cpus() {
    local range cpu
    sr_cpus=()
    for range in ${1//,/ }; do
        for ((cpu = ${range%-*}; cpu <= ${range#*-}; cpu++)); do sr_cpus+=("$cpu"); done
    done
}

# Sets sr_distinct to the different first lines of these files.
sr_read_distinct() {
    local file line
    local -A seen=()
    sr_distinct=()
    for file; do
        read -r line 2>/dev/null <"$file" || continue
        [[ -z $line || ${seen[$line]-} ]] || { seen[$line]=1; sr_distinct+=("$line"); }
    done
}

# The lines of several nodes pass through one pipe, which keeps only short lines whole.
sr_node_line() {
    [[ -z $3 && $1 == node ]] || printf '%s - %s %s=%s\n' "$1" "$sr_node_name" "$2" "${3:0:800}"
}

sr_node_devices() {
    local device numa text=
    for device in "$sr_sysfs/class/$2"/*; do
        # An adapter in software has no device behind it. Among the interfaces, those without one are bridges and the like.
        [[ -e $device/device || ($2 == infiniband && -e $device) ]] || continue
        device+=/device
        read -r numa 2>/dev/null <"$device/numa_node" || numa=-1
        device=${device%/device}
        text+="${text:+, }${device##*/}"
        ((numa < 0)) || text+=" (NUMA node $numa)"
    done
    sr_node_line node "$1" "$text"
}

sr_find_cpu_model() {
    local name value
    sr_cpu_model=
    while IFS=: read -r name value; do
        [[ ! $name =~ ^(model name|cpu|CPU part)[[:space:]]*$ ]] || { sr_cpu_model=${value# }; break; }
    done </proc/cpuinfo
}

sr_node_facts() {
    local value node=0 distances='' system=$sr_sysfs/devices/system
    sr_find_cpu_model
    sr_node_line node cpu "$sr_cpu_model"
    read -r value </proc/sys/kernel/osrelease && sr_node_line node kernel "$value"
    read -r _ value _ </proc/meminfo && sr_node_line node memory "$(((value + 524288) >> 20)) GiB"
    if read -r value 2>/dev/null <"$system/cpu/online"; then
        sr_expand_cpus "$value"
        sr_node_line node cpus "${#sr_cpus[@]}"
        sr_read_distinct "$system"/cpu/cpu[0-9]*/topology/thread_siblings_list
        sr_node_line node cores "${#sr_distinct[@]}"
        sr_read_distinct "$system"/cpu/cpu[0-9]*/topology/physical_package_id
        sr_node_line node sockets "${#sr_distinct[@]}"
    fi
    sr_read_distinct "$system"/cpu/cpu[0-9]*/cpufreq/scaling_governor
    sr_node_line node governor "${sr_distinct[*]}"
    if read -r value 2>/dev/null <"$system/node/online"; then
        sr_expand_cpus "$value"
        sr_node_line node numa_nodes "${#sr_cpus[@]}"
        for node in "${sr_cpus[@]}"; do
            read -r value 2>/dev/null <"$system/node/node$node/distance" || continue
            distances=${distances:-$value}
            sr_node_line listing 'NUMA distances' "$node: $value"
        done
        sr_node_line node numa_distances "$distances"
    fi
    sr_describe_gpus
    sr_node_devices adapters infiniband
    sr_node_devices interfaces net
}

# sr_node_listing NAME COMMAND...: a tool that is missing, fails or hangs costs the job nothing but its listing.
sr_node_listing() {
    local text line lines=()
    type -P -- "$2" >/dev/null || return 0
    text=$(LC_ALL=C timeout -k 1 10 "${@:2}" 2>/dev/null </dev/null) || return 0
    mapfile -t -n 2000 lines <<<"$text"
    sr_node_line listing "$1" ''
    for line in "${lines[@]}"; do [[ -z $line ]] || sr_node_line listing "$1" "$line"; done
}

sr_node_listings() {
    # To find displays, hwloc tries the ports from 6000 up, and hangs on another server there, such as TensorBoard.
    HWLOC_COMPONENTS=-gl${HWLOC_COMPONENTS:+,$HWLOC_COMPONENTS} sr_node_listing lstopo lstopo-no-graphics
    sr_node_listing 'numactl -H' numactl -H
    [[ -d $sr_sysfs/class/infiniband || $sr_node_count != 1 ]] || return 0
    sr_node_listing ibstat ibstat
    sr_node_listing 'ucx_info -d' ucx_info -d
}

# Listings are long, and a wide job's nodes are alike or differ in their facts.
sr_describe_node() {
    sr_node_facts
    ((sr_node_index >= 8)) || sr_node_listings
}

sr_describe_nodes() {
    local boot kept text node
    if ((sr_node_count > 1)); then
        text=$(sr_on_each_node bash "$sr_batch/job.sh" --node </dev/null 231>&-)
        if [[ $text ]]; then
            printf '%s\n' "$text"
        else
            sr_describe_node
            # Of the others, at least the names are kept.
            for node in $(sr_list_nodes 2>/dev/null); do sr_node_name=$node sr_node_line listing none ''; done
        fi
    elif [[ -z $sr_is_only_machine ]]; then
        sr_describe_node
    else
        # The tools can take a second, and what they list changes only with a boot.
        read -r boot </proc/sys/kernel/random/boot_id
        kept=$sr_root/.listings.$boot
        sr_node_facts
        [[ -e $kept ]] || { sr_node_listings >"$kept.$$" && mv -f -- "$kept.$$" "$kept"; }
        cat -- "$kept"
    fi >&231
    return 0
}

# sr_note_version NAME LABEL PATTERN COMMAND...: notes LABEL and what PATTERN's group matches in the command's output.
sr_note_version() {
    { [[ ${sr_token-} ]] && sr_find_program "$4"; } || return 1
    sr_remember "$sr_program" "${@:4}" || :
    [[ ! $sr_said =~ $3 ]] || sr_note software "$1=$2${BASH_REMATCH[1]}"
}

# sr_note_compiler COMMAND: the first compiler that a build's command names, or else $CC, or else cc.
sr_note_compiler() {
    local compiler=${CC:-cc} names='cc|gcc|g\+\+|c\+\+|gfortran|clang|clang\+\+|flang|icc|icx|icpx|ifx|ifort|nvcc|nvc|nvc\+\+|nvfortran|hipcc|ftn|rustc'
    local pattern="(^|[[:space:]=;&(\"'])((/[^[:space:]\"']*/)?($names|mpi(cc|cxx|c\\+\\+|f90|fort|icc|icx|ifx))(-[0-9.]+|\\.mpich|\\.openmpi)?)([[:space:]\"']|\$)"
    [[ ! $1 =~ $pattern ]] || compiler=${BASH_REMATCH[2]}
    sr_note_version compiler '' $'([^\n]*[0-9]\\.[0-9][^\n]*)' "${compiler%% *}" --version || true
}

# sr_note_mpi MPIRUN: notes the versions of MPI and UCX. sr_recognise_mpirun must have run.
sr_note_mpi() {
    sr_note_version mpi "$sr_mpirun_name " ' ([0-9]+\.[0-9][^[:space:]]*)' "$1" --version || true
    if sr_note_version ucx '' '[Vv]ersion:? *([0-9][^[:space:]]*)' ucx_info -v && [[ $sr_was_asked ]]; then sr_node_listing 'ucx_info -d' ucx_info -d >&231; fi
}
