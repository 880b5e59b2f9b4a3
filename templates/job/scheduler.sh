# All that a job asks of its scheduler, with the answers for a job on one node.
# templates/schedulers/NAME/job.sh comes later in the script, and replaces what differs.

# The job's index in its batch, unless that is the script's argument.
sr_task_index=0
# This node's name as the scheduler knows it, its place among the job's nodes, and their number.
sr_node_name=$HOSTNAME sr_node_index=0 sr_node_count=1
# Set where every job runs on the same machine, so that its description can be kept.
sr_is_only_machine=

# Prints the names of the job's nodes, one on each line.
sr_list_nodes() { echo "$sr_node_name"; }

# sr_on_each_node WORD...: runs a command once on every node, and passes its output on.
sr_on_each_node() { "$@"; }

# Called before the task is claimed.
sr_announce_job() { :; }

# Returns once the batches in sr_after have ended.
sr_await_turn() { :; }

# Called after a step has failed, in case the scheduler is ending the job and this shell's signal is still to come.
sr_await_signal() { :; }

# sr_find_job_cgroup PATH: given a cgroup of this shell, sets sr_job_cgroup to that of the whole job. Fails if PATH is
# not one that the scheduler made.
sr_find_job_cgroup() { sr_job_cgroup=; return 1; }

# Called after each step that ended by itself. It may set sr_site_fault to a reason, set sr_how=memory, or set
# sr_is_doomed=1 so that no further step starts.
sr_review_step() { :; }

# Sets sr_granted_gpus to the job's devices, with commas between them, where the scheduler names them in no usual list.
sr_find_granted_gpus() { sr_granted_gpus=; return 1; }

# sr_tell_shape RANKS RANKS_PER_NODE THREADS: for a command that starts its own ranks. The job's own figures are those
# of its widest run.
sr_tell_shape() { :; }
