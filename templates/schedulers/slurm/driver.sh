# shellcheck shell=bash
# scalerun's side of Slurm, on the login node.

# Variables of the caller's own job would leak into ours, and those of the query commands hide jobs.
for name in "${!SLURM_@}" "${!SRUN_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!SACCT_@}" "${!SINFO_@}" "${!SCONTROL_@}"; do
    case $name in SLURM_CONF | SLURM_CONF_SERVER | SLURM_CLUSTERS | SLURM_JWT | SLURM_MPI_TYPE) ;; *) unset "$name" ;; esac
done

# sr_find_users FOLDER...: chooses this user, and the colleagues who submitted the batches in these folders.
sr_find_users() {
    local folder owner users=
    for folder; do
        [[ -e $folder && ! -O $folder ]] || continue
        owner=$(stat -c %u -- "$folder") || exit
        [[ $users, == *",$owner,"* ]] || users+=,$owner
        sr_note_if_hidden "$folder"
    done
    if [[ $users ]]; then sr_users=--user=$UID$users; else sr_users=--me; fi
}

# Where Slurm hides a colleague's jobs, their absence from the queue does not mean that they are gone.
sr_note_if_hidden() {
    local steps=("$1"/steps.*) ended=("$1"/done.*)
    [[ ! -e ${ended[0]} ]] || ((${#ended[@]} < ${#steps[@]})) || return 0
    [[ ${sr_config:=$(scontrol show config)} =~ PrivateData\ *=[^$'\n']*jobs ]] || return 0
    echo "Hidden|$(stat -c %U -- "$1")|$1"
}

# sr_on_cluster CLUSTER COMMAND...: an empty name means the cluster that the commands reach by themselves.
sr_on_cluster() {
    if [[ $1 ]]; then SLURM_CLUSTERS=$1 "${@:2}"; else "${@:2}"; fi
}

# sr_for_users CLUSTERS COMMAND WORD...: runs a query for those users on each cluster. Each name ends with a comma,
# and "?" stands for the cluster to which new jobs go.
sr_for_users() {
    local cluster clusters asked=,
    IFS=, read -r -a clusters <<<"${1:-,}"
    for cluster in "${clusters[@]}"; do
        [[ $cluster != '?' ]] || cluster=${SBATCH_CLUSTERS-}
        [[ $asked != *",${cluster:-${SLURM_CLUSTERS-}},"* ]] || continue
        asked+=${cluster:-${SLURM_CLUSTERS-}},
        echo "Cluster|${cluster:-${SLURM_CLUSTERS-}}"
        sr_on_cluster "$cluster" "$2" "$sr_users" "${@:3}" || exit
    done
}

# Only sbatch reads SBATCH_CLUSTERS. With several, a job and the one that waits for it could end up apart.
sr_follow_sbatch() {
    [[ -z ${SBATCH_CLUSTERS-} ]] || export SLURM_CLUSTERS=$SBATCH_CLUSTERS
    [[ ${SLURM_CLUSTERS-} == *,* || ${SLURM_CLUSTERS-} == all ]] || return 0
    echo "SBATCH_CLUSTERS or SLURM_CLUSTERS names several clusters ($SLURM_CLUSTERS), but a study runs on one" >&2
    exit 1
}

# sr_prepare_submission VARIABLE...: removes these, and names the cluster that the job goes to.
sr_prepare_submission() {
    unset "$@"
    sr_follow_sbatch
    [[ -z ${SLURM_CLUSTERS-} ]] || echo "Cluster|$SLURM_CLUSTERS"
}

# Without this, sacct shortens a long list of an array's tasks.
sr_in_full() { SLURM_BITSTR_LEN=0 "$@"; }

# Prints what engine/src/scheduler/slurm/cluster.rs reads.
sr_read_limits() {
    local line
    sr_follow_sbatch
    type -P sbatch >/dev/null || { echo 'sbatch is not on the PATH' >&2; exit 1; }
    scontrol show config || exit
    scontrol -a -o show partition || exit
    sinfo -a -e -h -o 'Node|%R|%c|%m|%Z|%G'
    echo "Default|$(sacctmgr -nP show user "$(id -un)" format=DefaultAccount 2>/dev/null)"
    echo "Variables|${SBATCH_PARTITION-}|${SBATCH_ACCOUNT-}|${SBATCH_QOS-}|${SBATCH_RESERVATION-}"
    sacctmgr -nP show assoc where "user=$(id -un)" format=Cluster,Account,Partition,MaxSubmit,MaxWall,DefaultQOS,QOS 2>/dev/null |
        while read -r line; do echo "Association|$line"; done
    sacctmgr -nP show qos format=Name,MaxSubmitPU,MaxWall,Flags 2>/dev/null | while read -r line; do echo "Qos|$line"; done
}

# Prints what engine/src/scheduler/slurm/nodes.rs reads.
sr_list_hosts() { sinfo -a -N -h -o 'Host|%N|%R|%X|%Y|%Z|%m|%G|%T|%f'; }

# sr_count_numa_nodes OPTION...: asks a compute node, if one is free within a minute.
sr_count_numa_nodes() {
    sr_follow_sbatch
    # shellcheck disable=SC2016
    srun --immediate=60 --nodes=1 --ntasks=1 --time=1 --mpi=none --chdir=/ --job-name=scalerun-numa "$@" \
        sh -c 'set -- /sys/devices/system/node/node[0-9]*; echo "numa_nodes=$#"' </dev/null
}
