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
    done
    if [[ $users ]]; then sr_users=--user=$UID$users; else sr_users=--me; fi
}

# sr_for_users COMMAND WORD...: runs a query for those users.
sr_for_users() { "$1" "$sr_users" "${@:2}"; }

# Without this, sacct shortens a long list of an array's tasks.
sr_in_full() { SLURM_BITSTR_LEN=0 "$@"; }

# Prints what engine/src/scheduler/slurm/limits.rs reads.
sr_read_limits() {
    local account line
    type -P sbatch >/dev/null || { echo 'sbatch is not on the PATH' >&2; exit 1; }
    scontrol show config || exit
    scontrol -a -o show partition || exit
    sinfo -a -e -h -o 'Node|%R|%c|%m'
    account=${SBATCH_ACCOUNT:-$(sacctmgr -nP show user "$(id -un)" format=DefaultAccount 2>/dev/null)}
    echo "Default|${SBATCH_PARTITION-}|$account|${SBATCH_QOS-}"
    sacctmgr -nP show assoc where "user=$(id -un)" format=Account,MaxSubmit,MaxWall,DefaultQOS,QOS 2>/dev/null |
        while read -r line; do echo "Association|$line"; done
    sacctmgr -nP show qos format=Name,MaxSubmitPU,MaxWall 2>/dev/null | while read -r line; do echo "Qos|$line"; done
}
