# shellcheck shell=bash disable=SC2154
# scalerun's side of PBS, on the login node. It follows ../qsub/driver.sh.

# NCAR's qstat answers from a cache, which knows nothing of a job that was just submitted.
export QSCACHE_BYPASS=1

# sr_keep NAMES: keeps the titles in a full listing, and the attributes that fit the pattern with their further lines.
sr_keep() { awk -v names="^    ($1) = " '!/^\t/ { keep = /^(Job Id|Server|Queue): / || $0 ~ names } keep'; }

# sr_describe_jobs OPTION... ID...: the complaints are part of the answer, since they name the jobs that have ended.
sr_describe_jobs() {
    qstat -f -t "$@" | sr_keep 'Job_Name|job_state|substate|Exit_status|comment|depend'
    # The other two statuses stand for a job that has finished, and for one that is unknown.
    [[ ${PIPESTATUS[*]} =~ ^(0|35|153)\ 0$ ]]
}

# sr_note_server FOLDER SERVER: a job whose submission gets no answer can be found only on the server that it went to.
# One that never answers is not noted, or no job could be listed any more.
sr_note_server() {
    qstat -B -f "$2" &>/dev/null || { echo "the PBS server $2 does not answer \`qstat -B $2\`" >&2; exit 1; }
    echo "$2" >"$1/server" || exit
}

# sr_find_servers FOLDER...: sets sr_servers to those of these batches. An empty name stands for the default one.
sr_find_servers() {
    local folder server
    sr_servers=()
    for folder; do
        server=
        [[ ! -e $folder/server ]] || server=$(<"$folder/server") || exit
        sr_servers+=("$server")
    done
    mapfile -t sr_servers < <(printf '%s\n' "${sr_servers[@]}" | sort -u)
}

# sr_list_jobs ID...: describes these jobs, which may have moved to another server, and all of sr_users on sr_servers.
sr_list_jobs() {
    local server all='' jobs
    for server in "${sr_servers[@]}"; do
        if [[ $sr_users == *,* ]]; then
            jobs=$(qstat -B -f ${server:+"$server"}) || exit
            if [[ $jobs != *'query_other_jobs = True'* ]]; then
                echo "PBS shows users only their own jobs, and this campaign has jobs of ${sr_users#*,}" >&2
                exit 1
            fi
        fi
        all+=$(qselect -u "$sr_users" ${server:+-q "@$server"})$'\n' || exit
    done
    all=$(printf '%s\n' "$all" "$@" | grep -E '^[0-9]+(\[\])?(\.[^[:space:]]+)?$' | sort -u)
    [[ $all ]] || return 0
    # qstat's status is that of its last failure, which could hide a server that did not answer.
    while read -r server; do
        mapfile -t jobs < <(awk -F . -v server="$server" '$2 == server' <<<"$all")
        printf 'Asked: %s\n' "${jobs[@]}"
        sr_describe_jobs "${jobs[@]}" </dev/null || return
    done < <(awk -F . '!seen[$2]++ { print $2 }' <<<"$all")
}

# Prints what engine/src/scheduler/pbs/replies.rs reads.
sr_read_limits() {
    local server queues
    sr_need pbsnodes PBS
    server=$(qstat -B -f) && queues=$(qstat -Q -f) || exit
    printf '%s\n' "$server" "$queues" | sr_keep 'pbs_version|default_queue|max_array_size|job_history_enable|resources_max.walltime|resources_min.(walltime|nodect)|route_destinations|max_queued|max_run|queued_jobs_threshold'
    # A host may be made of several virtual nodes.
    pbsnodes -av 2>/dev/null | awk '
        $1 == "resources_available.host" { host = $3 }
        $1 == "resources_available.ncpus" && (cpus[host] += $3) > most { most = cpus[host] }
        $1 == "resources_available.ngpus" && (gpus[host] += $3) > most_gpus { most_gpus = gpus[host] }
        END { print "Hosts: all\n    ncpus = " most + 0 "\n    ngpus = " most_gpus + 0 }'
}

# Sets sr_found to a job's full listing, or to nothing if it has ended. Fails if PBS does not say which.
sr_find_job() {
    sr_found=$(qstat -f "$1" 2>&1) && return
    [[ $sr_found == *'Unknown Job Id'* || $sr_found == *'Job has finished'* ]] || return
    sr_found=
}

# sr_find_unfinished ID...: sets sr_unfinished to the jobs that another can still wait for.
sr_find_unfinished() {
    local job
    sr_unfinished=()
    for job; do
        sr_find_job "$job" || return
        [[ -z $sr_found || $sr_found == *'    job_state = '[EF]* ]] || sr_unfinished+=("$job")
    done
}

# sr_is_stranded ID AWAITED...: whether one of the awaited has ended, and PBS has deleted the job or still holds it for that one.
sr_is_stranded() {
    local job listing
    sr_find_unfinished "${@:2}" || return
    ((${#sr_unfinished[@]} < $# - 1)) || return
    sr_find_job "$1" || return
    [[ $sr_found ]] || return 0
    listing=${sr_found//$'\n\t'/}
    [[ $listing == *'    job_state = H'* && $listing =~ \ \ depend\ =\ ([^$'\n']*) ]] || return
    for job in "${@:2}"; do
        [[ " ${sr_unfinished[*]} " == *" $job "* || ${BASH_REMATCH[1]} != *":${job%%.*}."* ]] || return 0
    done
    return 1
}

# sr_delete_if_stranded ID AWAITED: looks again in this order, so that a job which was released meanwhile is left alone.
sr_delete_if_stranded() { ! sr_is_stranded "$@" || qdel "$1"; }

sr_has_begun() {
    set -- "$1"/claim.*
    [[ -e $1 ]]
}

# sr_qsub FOLDER AWAITED... -- WORD...: qsub, for a job that waits for others.
# PBS deletes a job that waits for one which it no longer knows, and never releases one that waits for an exiting job.
# A job may end just as this one is submitted, so that is checked afterwards too. A second copy would do no harm.
sr_qsub() {
    sr_save_environment "${!#}"
    local folder=$1 awaited=() after said
    shift
    while [[ $1 != -- ]]; do
        awaited+=("$1")
        shift
    done
    shift
    sr_find_unfinished "${awaited[@]}" || { echo "$sr_found" >&2; exit 1; }
    while :; do
        awaited=("${sr_unfinished[@]}")
        after=()
        ((${#awaited[@]} == 0)) || after=(-W "depend=afterany$(printf :%s "${awaited[@]}")")
        said=$(qsub -v SCALERUN_LOAD_ENVIRONMENT=1 "${after[@]}" "$@") || exit
        if ! sr_is_stranded "${said##*$'\n'}" "${awaited[@]}" || sr_has_begun "$folder"; then break; fi
        qdel "${said##*$'\n'}" &>/dev/null
    done
    echo "$said"
}
