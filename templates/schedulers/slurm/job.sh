# shellcheck shell=bash disable=SC2034
# The job's side of Slurm. templates/job/scheduler.sh says what each of these is for.

sr_task_index=${SLURM_ARRAY_TASK_ID:-0}
sr_node_name=${SLURMD_NODENAME:-$HOSTNAME} sr_node_index=${SLURM_NODEID:-0} sr_node_count=${SLURM_JOB_NUM_NODES:-1}

sr_list_nodes() { scontrol show hostnames; }

# srun keeps only short lines of several nodes apart.
sr_on_each_node() {
    timeout -k 1 60 srun --nodes="$sr_node_count" --ntasks="$sr_node_count" --ntasks-per-node=1 --cpus-per-task=1 --mpi=none \
        --export=ALL --job-name=describe-nodes "$@"
}

# Slurm signals a job's processes one by one.
sr_await_signal() { sleep 0.3; }

sr_find_oom_file() {
    local controllers path
    while IFS=: read -r _ controllers path; do
        [[ $path =~ ^(.*/job_[0-9]+)/ ]] || continue
        case $controllers in
            '') path=/sys/fs/cgroup${BASH_REMATCH[1]}/memory.events ;;
            *memory*) path=/sys/fs/cgroup/memory$path/memory.oom_control ;;
        esac
        [[ ! -f $path ]] || sr_oom_file=$path
    done </proc/self/cgroup
}

sr_tell_shape() {
    export SLURM_NTASKS=$1 SLURM_NPROCS=$1 SLURM_NTASKS_PER_NODE=$2 SLURM_CPUS_PER_TASK=$3
}
