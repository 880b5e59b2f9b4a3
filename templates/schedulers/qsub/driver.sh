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

# sr_save_environment JOB_SCRIPT: leaves the environment beside the script, in a file that only this user can read.
# Other users can see what qsub is given. `qsub -V` also drops or cuts some variables, and the login shell that starts a
# job resets others. Unlike a umask, mktemp's mode also holds under a folder's default ACL.
sr_save_environment() {
    local file
    file=$(mktemp -- "${1%/*}/environment.XXXXXX") || exit
    sr_print_environment >"$file" && mv -f -- "$file" "${1%/*}/environment" || exit
}

# sr_remove_environment FOLDER: for a batch of which no job needs it any more.
sr_remove_environment() { rm -f -- "$1"/environment*; }

# What describes this host, or a job that scalerun itself runs in, must not reach the new job.
sr_print_environment() {
    local pair
    while IFS= read -r -d '' pair; do
        case ${pair%%=*} in
            PBS_CONF_FILE | PBS_DEFAULT | PBS_SERVER | SGE_ROOT | SGE_CELL | SGE_*_PORT) ;;
            PBS_* | SGE_* | JOB_ID | JOB_NAME | JOB_SCRIPT | PE | PE_HOSTFILE | NSLOTS | NHOSTS | NQUEUES | NCPUS | QUEUE) continue ;;
            ARC | ENVIRONMENT | REQUEST | REQNAME | RESTARTED | HOST | HOSTNAME | TMP | TMPDIR | PWD | SHLVL | _) continue ;;
            *_VISIBLE_DEVICES | ZE_AFFINITY_MASK | GPU_DEVICE_ORDINAL) continue ;;
            SCALERUN_LOAD_ENVIRONMENT | SCALERUN_NODE* | *_default_hostfile | -*) continue ;;
        esac
        printf '%s\0' "$pair" || return
    done < <(env -0)
}
