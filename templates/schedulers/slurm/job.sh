# shellcheck shell=bash disable=SC2034,SC2154
# The job's side of Slurm. templates/job/scheduler.sh says what each of these is for.

sr_task_index=${SLURM_ARRAY_TASK_ID:-0}
sr_node_name=${SLURMD_NODENAME:-$HOSTNAME} sr_node_index=${SLURM_NODEID:-0} sr_node_count=${SLURM_JOB_NUM_NODES:-1}

sr_list_nodes() { scontrol show hostnames; }

# srun keeps only short lines of several nodes apart.
sr_on_each_node() {
    timeout -k 1 60 srun --nodes="$sr_node_count" --ntasks="$sr_node_count" --ntasks-per-node=1 --cpus-per-task=1 --mpi=none \
        --mem=0 --export=ALL --job-name=describe-nodes "$@"
}

# Slurm signals a job's processes one by one.
sr_await_signal() { sleep 0.3; }

# The job's own folder has other names from version to version, but is always the one above the step's.
sr_find_job_cgroup() { [[ $1 =~ ^(.*)/step_[^/]+ ]] && sr_job_cgroup=${BASH_REMATCH[1]}; }

sr_review_step() {
    if sr_is_preempted; then
        sr_site_fault='its job was preempted' sr_is_doomed=1
    elif sr_heard_of_oom_kill || { ((sr_exit != 0 && sr_node_count > 1)) && sr_count_oom_kills_everywhere; }; then
        sr_how=memory
    elif ((sr_exit == 0)) && sr_heard_of_cancelled_step; then
        sr_site_fault='Slurm cancelled its ranks before they had finished'
    fi
}

# A program may answer the signal by saving its state and returning 0, and only Slurm's remark shows it. A script may
# also start a helper with srun and end it on purpose, and that srun then says that it was told to.
sr_heard_of_cancelled_step() {
    [[ -s $sr_dir.stderr ]] && (($(grep -caE '\*\*\* STEP [0-9._+]+ ON [^ ]+ CANCELLED AT ' -- "$sr_dir.stderr") >
        $(grep -caE '^srun: (forcing job termination|sending Ctrl-C)' -- "$sr_dir.stderr")))
}

# With a grace time, Slurm signals only the ranks. A program that then saves its state and returns 0 looks finished.
sr_is_preempted() {
    if [[ -z ${sr_preempts+known} ]]; then
        sr_preempts=1
        [[ ! $(timeout -k 1 20 scontrol show config 2>/dev/null) =~ PreemptMode\ *=\ *OFF ]] || sr_preempts=
    fi
    [[ $sr_preempts && $(timeout -k 1 20 scontrol -o show job "$SLURM_JOB_ID" 2>/dev/null | sr_own_line) =~ PreemptTime=[0-9] ]]
}

# The last task of an array has the array's own id, which selects all of its tasks.
sr_own_line() { grep "^JobId=$SLURM_JOB_ID "; }

# srun says so itself, and under another launcher the rank's timer does.
sr_heard_of_oom_kill() {
    [[ -s $sr_dir.stderr ]] && tail -c 100000 -- "$sr_dir.stderr" |
        grep -qaE '^srun: error: .*: Out Of Memory|error: Detected [0-9]+ oom[-_]kill event|scalerun: a rank ran out of memory'
}

# For ranks that have no timer. A node keeps its count only while a step of the job is there, as one always is under
# PrologFlags=Contain. Returns 0 if the count has risen since the last call.
sr_count_oom_kills_everywhere() {
    local count before=${sr_all_oom_kills-0}
    [[ $sr_oom_file ]] || return 1
    sr_all_oom_kills=0
    for count in $(sr_on_each_node bash "$sr_batch/job.sh" --oom </dev/null 2>/dev/null 231>&- | sed -n 's/^oom_kills //p'); do
        ((sr_all_oom_kills += count))
    done
    ((sr_all_oom_kills > before))
}

sr_tell_shape() {
    # This repeats the job's CPUs for each task, and srun refuses to start if the two disagree.
    unset SLURM_TRES_PER_TASK
    export SLURM_NTASKS=$1 SLURM_NPROCS=$1 SLURM_NTASKS_PER_NODE=$2 SLURM_CPUS_PER_TASK=$3
    # An mpirun that is given no count starts as many ranks as this says. The last nodes may have one fewer.
    local counts=() node
    for ((node = 0; node < sr_node_count; node++)); do counts+=($((($1 + sr_node_count - 1 - node) / sr_node_count))); done
    printf -v SLURM_TASKS_PER_NODE '%s,' "${counts[@]}"
    export SLURM_TASKS_PER_NODE=${SLURM_TASKS_PER_NODE%,}
}
