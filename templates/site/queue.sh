# shellcheck shell=bash

# sr_queue FOLDER...: the jobs of this user, and of the colleagues who submitted the batches in these folders.
sr_queue() {
    local folder owner users=
    for folder; do
        [[ -e $folder && ! -O $folder ]] || continue
        owner=$(stat -c %u -- "$folder") || return
        [[ $users, == *",$owner,"* ]] || users+=,$owner
    done
    if [[ $users ]]; then set -- "--user=$UID$users"; else set -- --me; fi
    squeue "$1" -a -r -h -t all -o '%F|%K|%T|%r|%j'
}
