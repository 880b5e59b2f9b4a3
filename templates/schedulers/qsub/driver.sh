# shellcheck shell=bash
# What scalerun's side of PBS and of Grid Engine have in common, on the login node.

# sr_find_users FOLDER...: sets sr_users to this user, and the colleagues who submitted the batches in these folders.
sr_find_users() {
    local folder owner
    sr_users=$(id -un) || exit
    for folder; do
        [[ -e $folder && ! -O $folder ]] || continue
        owner=$(stat -c %U -- "$folder") || exit
        [[ ,$sr_users, == *",$owner,"* ]] || sr_users+=,$owner
    done
}

# sr_need COMMAND SCHEDULER: several schedulers have a qsub, so this looks for a command that tells them apart.
sr_need() {
    type -P "$1" >/dev/null || { echo "$1 is not on the PATH, so $2 is not set up here" >&2; exit 1; }
}

# Packs the environment into variables for `qsub -v`, and sets sr_carried to their names.
# `qsub -V` drops or cuts some variables, and the login shell that starts a job resets others.
sr_pack_environment() {
    local name part count=0
    sr_carried=
    while read -r part; do
        name=SCALERUN_CARRIED_$((count++))
        export "$name=$part"
        sr_carried+=${sr_carried:+,}$name
    done < <(sr_print_environment | base64 -w 8000)
}

# What describes this host, or a job that scalerun itself runs in, must not reach the new job.
sr_print_environment() {
    local pair
    while IFS= read -r -d '' pair; do
        case ${pair%%=*} in
            PBS_CONF_FILE | PBS_DEFAULT | PBS_SERVER | SGE_ROOT | SGE_CELL | SGE_*_PORT) ;;
            PBS_* | SGE_* | JOB_ID | JOB_NAME | JOB_SCRIPT | PE | PE_HOSTFILE | NSLOTS | NHOSTS | NQUEUES | NCPUS | QUEUE) continue ;;
            ARC | ENVIRONMENT | REQUEST | REQNAME | RESTARTED | HOST | HOSTNAME | TMP | TMPDIR | PWD | SHLVL | _) continue ;;
            *_VISIBLE_DEVICES | SCALERUN_CARRIED_* | SCALERUN_NODE* | *_default_hostfile | -*) continue ;;
        esac
        printf '%s\0' "$pair"
    done < <(env -0)
}
