# shellcheck shell=bash disable=SC2034,SC2154
# What a job's side of PBS and of Grid Engine have in common. templates/job/scheduler.sh says what most of these are for.

# sr_load_environment WORD...: starts this script again, in the environment that sr_save_environment took.
# Other users can see a command's words, so `env` is given only what bash cannot export itself, such as functions.
sr_load_environment() {
    local sr_pair sr_pairs=() sr_others=() sr_env sr_bash=$BASH
    sr_env=$(type -P env)
    while IFS= read -r -d '' sr_pair; do sr_pairs+=("$sr_pair"); done 2>/dev/null <"$sr_batch/environment"
    ((${#sr_pairs[@]})) || return 0
    unset SCALERUN_LOAD_ENVIRONMENT
    for sr_pair in "${sr_pairs[@]}"; do
        [[ ${sr_pair%%=*} != *[!A-Za-z0-9_]* ]] && declare -gx -- "$sr_pair" 2>/dev/null || sr_others+=("$sr_pair")
    done
    # shellcheck disable=SC2016
    exec "$sr_env" "${sr_others[@]}" "$sr_bash" -c 'exec bash "$0" "$@"' "$sr_batch/job.sh" "$@"
}
[[ -z ${SCALERUN_LOAD_ENVIRONMENT-} ]] || sr_load_environment "$@"

# The last job of a batch removes the environment, since scalerun may not be there to do so. Later tasks are looked at
# first, which ends the search at once for most jobs of a large array.
sr_release_environment() {
    local task
    for ((task = sr_task + 1; ; task++)); do
        [[ -e $sr_batch/steps.$task ]] || break
        [[ -e $sr_batch/done.$task ]] || return 0
    done
    for ((task = sr_task; task >= 0; task--)); do [[ -e $sr_batch/done.$task ]] || return 0; done
    rm -f -- "$sr_batch/environment"
}

# sr_read_nodes FILE: sets sr_nodes to the hosts that begin the file's lines, and the variables that describe this node.
sr_read_nodes() {
    local host
    sr_nodes=()
    while read -r host _; do
        [[ " ${sr_nodes[*]} " == *" $host "* ]] || sr_nodes+=("$host")
    done 2>/dev/null <"$1"
    ((${#sr_nodes[@]})) || sr_nodes=("$HOSTNAME")
    sr_node_index=${SCALERUN_NODE_INDEX:-0} sr_node_count=${SCALERUN_NODES:-${#sr_nodes[@]}}
    sr_node_name=${SCALERUN_NODE_NAME:-${sr_nodes[0]}}
}

sr_list_nodes() { printf '%s\n' "${sr_nodes[@]:0:sr_node_count}"; }

# The output comes back through files, because PBS sends that of another node to the job's log.
sr_on_each_node() {
    local index files=()
    for ((index = 0; index < sr_node_count; index++)); do
        files+=("$sr_batch/node.$sr_task.$index")
        : >"${files[index]}"
        # shellcheck disable=SC2016
        sr_on_node "${sr_nodes[index]}" /usr/bin/env SCALERUN_NODES="$sr_node_count" SCALERUN_NODE_INDEX="$index" \
            SCALERUN_NODE_NAME="${sr_nodes[index]}" bash -c 'exec "$@" >>"$0"' "${files[index]}" "$@" >&2 &
    done
    wait
    cat -- "${files[@]}"
    rm -f -- "${files[@]}"
}

# Both schedulers may signal a job's processes one by one.
sr_await_signal() { sleep 0.3; }

# The job opens its own log, because qsub gives many characters of a path a meaning, and PBS delivers a log only at the end.
sr_open_log() {
    exec >>"$sr_batch/log.$sr_task" 2>&1
    trap 'sr_close_log; sr_release_environment' EXIT
    # A run in another environment could give another result.
    if [[ ${SCALERUN_LOAD_ENVIRONMENT-} && ! -e $sr_batch/claim.$sr_task ]]; then
        echo "scalerun: cannot read the environment of the job's submission from $sr_batch/environment"
        exit 1
    fi
}

# Without this variable, the ranks per node of the job's widest run would beat Intel MPI's -ppn.
sr_free_placement() {
    ((sr_node_count == 1)) || export I_MPI_JOB_RESPECT_PROCESS_PLACEMENT=${I_MPI_JOB_RESPECT_PROCESS_PLACEMENT:-0}
}

# engine/src/scheduler/qsub/mod.rs reads these lines. They outlast the queue, and need no accounting.
sr_log_ending() {
    if [[ -z ${sr_job_began-} ]]; then
        [[ ! -e $sr_batch/journal.$sr_task ]] || echo 'scalerun: the job was started again'
    elif [[ $sr_signalled ]] && ((SECONDS + 10 >= sr_job_seconds)); then
        echo 'scalerun: the job ran out of time'
    elif [[ $sr_signalled ]]; then
        echo 'scalerun: the job was told to end'
    elif [[ -e $sr_batch/done.$sr_task ]]; then
        echo 'scalerun: the job is complete'
    fi
}
