# shellcheck shell=bash
# Measuring a site that has no scheduler to ask.

# Prints the size of this machine as NAME=VALUE. Only the CPUs that this shell may use count.
sr_print_machine() {
    local name list range cpu core socket topology memory gpus cpus=0 sysfs=${SCALERUN_SYSFS:-/sys}
    local -A cores=() sockets=()
    while read -r name list && [[ $name != Cpus_allowed_list: ]]; do :; done </proc/self/status
    for range in ${list//,/ }; do
        for ((cpu = ${range%-*}; cpu <= ${range#*-}; cpu++)); do
            topology=$sysfs/devices/system/cpu/cpu$cpu/topology
            read -r core 2>/dev/null <"$topology/thread_siblings_list" || core=$cpu
            read -r socket 2>/dev/null <"$topology/physical_package_id" || socket=0
            cores[$core]=1 sockets[$socket]=1 cpus=$((cpus + 1))
        done
    done
    read -r _ memory _ </proc/meminfo
    shopt -s nullglob
    local numa_nodes=("$sysfs"/devices/system/node/node[0-9]*)
    gpus=(/dev/nvidia[0-9]*)
    [[ ! -e /dev/kfd ]] || gpus=(/dev/dri/renderD*)
    list=${CUDA_VISIBLE_DEVICES-${ROCR_VISIBLE_DEVICES-unknown}}
    [[ $list == unknown ]] || IFS=, read -r -a gpus <<<"${list/#-*/}"
    printf '%s\n' "name=$HOSTNAME" "cpus=$cpus" "cores=${#cores[@]}" "sockets=${#sockets[@]}" "memory=$((memory >> 10))" \
        "numa_nodes=$((${#numa_nodes[@]} ? ${#numa_nodes[@]} : 1))" "gpus=${#gpus[@]}"
}
