# shellcheck shell=bash disable=SC2034,SC2154
# The job's side of PBS. It follows ../qsub/job.sh.

sr_task_index=${PBS_ARRAY_INDEX:-0}
sr_read_nodes "${PBS_NODEFILE:-/dev/null}"

sr_on_node() { timeout -k 1 60 pbs_tmrsh "$@"; }

# PBS writes why it kills a job to the stderr that it gave the job, and may remove that file before this script ends.
sr_announce_job() {
    exec 239>&2
    sr_open_log
}

# PBS has done the waiting, and the task is now this job's.
sr_await_turn() {
    sr_free_placement
    sr_name_host_list
}

sr_close_log() {
    [[ ! -f /proc/$$/fd/239 ]] || tail -c 8192 "/proc/$$/fd/239"
    sr_log_ending
}

# An Open MPI that was built without PBS would put every rank on this node.
sr_name_host_list() {
    ((sr_node_count == 1)) || export OMPI_MCA_orte_default_hostfile=$PBS_NODEFILE PRTE_MCA_prte_default_hostfile=$PBS_NODEFILE
}

# The cgroups hook names a job's cgroup after its id.
sr_find_job_cgroup() { [[ $1 == */"${PBS_JOBID-none}" ]] && sr_job_cgroup=$1; }

# pbs_tmrsh takes the number of a host's first line for an index into the job's tasks. So the job has this run's ranks
# per node, and only the end of its list may be left off.
sr_tell_shape() {
    local sr_rank
    export NCPUS=$3 PBS_NODEFILE=$sr_batch/hosts.$sr_task
    (($1 > (sr_node_count - 1) * $2)) ||
        sr_refuse "PBS fills one node after another, so $1 ranks at $2 on each would leave a node empty; let a launcher start them"
    for ((sr_rank = 0; sr_rank < $1; sr_rank++)); do printf '%s\n' "${sr_nodes[sr_rank / $2]}"; done >|"$PBS_NODEFILE"
    sr_name_host_list
}
