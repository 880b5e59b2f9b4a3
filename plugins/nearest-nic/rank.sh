# shellcheck shell=bash
# rank.sh VARIABLE STUDY_VARIABLES FOLDER PROGRAM...: sets VARIABLE to the nearest adapter, and becomes the program.
# The clock is running, so this starts no process.

# Sets nic_shared to the number of CPUs that two lists such as 0-3,8 have in common.
nic_count_shared() {
    local one other first last
    nic_shared=0
    for one in ${1//,/ }; do
        for other in ${2//,/ }; do
            first=$((${one%-*} > ${other%-*} ? ${one%-*} : ${other%-*}))
            last=$((${one#*-} < ${other#*-} ? ${one#*-} : ${other#*-}))
            ((last < first)) || ((nic_shared += last - first + 1))
        done
    done
}

# nic_measure SYSFS CPUS: sets nic_distance to each NUMA node's distance, summed over the CPUs.
nic_measure() {
    local folder nodes=() numbers node list row column
    nic_distance=()
    for folder in "$1"/devices/system/node/node[0-9]*; do
        [[ ! -d $folder ]] || nodes[${folder##*node}]=$folder
    done
    # A row of distances has a column for each node that exists, and their numbers may have gaps.
    numbers=("${!nodes[@]}")
    for node in "${numbers[@]}"; do
        read -r list <"${nodes[node]}/cpulist"
        nic_count_shared "$2" "$list"
        ((nic_shared)) || continue
        read -r -a row <"${nodes[node]}/distance"
        for column in "${!numbers[@]}"; do ((nic_distance[numbers[column]] += nic_shared * row[column])); done
    done
}

# nic_choose SYSFS CPUS LOCAL_RANK: sets nic_chosen. Ranks take turns among adapters that are equally near.
nic_choose() {
    local port device state layer node cost least nearest=()
    nic_measure "$1" "$2"
    for port in "$1"/class/infiniband/*/ports/*; do
        { read -r _ state <"$port/state" && [[ $state == ACTIVE ]]; } || continue
        device=${port%/ports/*}
        read -r node <"$device/device/numa_node" || node=-1
        cost=$((node < 0 ? 1 << 30 : nic_distance[node]))
        # Beside InfiniBand, an Ethernet port is the management network's.
        read -r layer <"$port/link_layer" && [[ $layer == Ethernet ]] && ((cost += 1 << 31))
        ((${#nearest[@]} == 0 || cost < least)) && least=$cost nearest=()
        ((cost > least)) || nearest+=("${device##*/}:${port##*/}")
    done
    nic_chosen=
    ((${#nearest[@]} == 0)) || nic_chosen=${nearest[$3 % ${#nearest[@]}]}
} 2>/dev/null

# A test reads the functions alone.
[[ ${SCALERUN_NODE-} ]] || return 0
# A value that the study gives the variable stands.
[[ " $2 " != *" $1 "* ]] || exec -- "${@:4}"

read -r -d '' nic_status </proc/self/status
[[ $nic_status =~ Cpus_allowed_list:.([0-9,-]+) ]] && nic_cpus=${BASH_REMATCH[1]}
nic_choose "${SCALERUN_SYSFS:-/sys}" "$nic_cpus" "$SCALERUN_LOCAL_RANK"
[[ -z $nic_chosen ]] || export "$1=$nic_chosen"
echo "$SCALERUN_RANK ${nic_chosen:-none}" 2>/dev/null >>"$3/node.$SCALERUN_NODE"
shift 3
exec -- "$@"
