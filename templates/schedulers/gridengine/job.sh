# shellcheck shell=bash disable=SC2034,SC2154
# The job's side of Grid Engine. It follows ../qsub/job.sh.

# Grid Engine counts an array's tasks from 1.
[[ ${SGE_TASK_ID-} != [1-9]* ]] || sr_task_index=$((SGE_TASK_ID - 1))
sr_read_nodes "${PE_HOSTFILE:-/dev/null}"

# qrsh gives the words to a shell.
sr_on_node() {
    if [[ $1 == "${sr_nodes[0]}" ]]; then
        "${@:2}"
    else
        timeout -k 1 60 qrsh -inherit -nostdin "$1" "$(printf '%q ' "${@:2}")"
    fi
}

sr_announce_job() {
    sr_open_log
    sr_check_hosts
}

# Grid Engine has done the waiting, and the task is now this job's.
sr_await_turn() { sr_free_placement; }

sr_close_log() { sr_log_ending; }

# A parallel environment promises slots, but not always on which hosts. A run must not start on the wrong ones.
sr_check_hosts() {
    local host slots enough=0
    local -A granted=()
    [[ -r ${PE_HOSTFILE-} ]] || ((sr_node_count > 1)) || return 0
    while read -r host slots _; do granted[$host]=$((${granted[$host]:-0} + slots)); done <"${PE_HOSTFILE:-/dev/null}"
    for host in $(sr_list_nodes); do ((${granted[$host]:-0} < ${SCALERUN_NODE_SLOTS:-1})) || ((++enough)); done
    ((enough < sr_node_count)) || return 0
    echo "scalerun: the job needs $sr_node_count hosts with ${SCALERUN_NODE_SLOTS:-1} slots each, but Grid Engine gave it:"
    cat -- "${PE_HOSTFILE:-/dev/null}"
    exit 1
}

# A resource map grants names such as 1 or gpu1, which differ from host to host. A plain count grants none.
sr_find_granted_gpus() {
    local name id
    sr_granted_gpus=
    ((sr_node_count == 1)) || return 1
    for name in "${!SGE_HGR_@}"; do
        [[ ${name,,} =~ ^sge_hgr_(gpu|gpus|ngpus|gpu_card|nvgpu|cuda)$ ]] || continue
        for id in ${!name}; do
            [[ $id =~ ^((GPU|MIG)-.*-.*)$ || $id =~ ^[^0-9]*([0-9]+)$ ]] || return 1
            sr_granted_gpus+=${sr_granted_gpus:+,}${BASH_REMATCH[1]}
        done
        break
    done
    [[ $sr_granted_gpus ]]
}

sr_tell_shape() { export NSLOTS=$(($1 * $3)); }
