# shellcheck shell=bash disable=SC2154
# scalerun's side of Grid Engine, on the login node. It follows ../qsub/driver.sh.

# sr_list_jobs ID...: describes all jobs of sr_users, so the ids are not needed.
# The states are named, because a file of defaults may choose others.
sr_list_jobs() { qstat -xml -s prs -u "$sr_users"; }

# sr_look_back [JOB FOLDER]...: prints what accounting has of these jobs, with the length and the memory that each asked for.
# qacct reads the whole file, which can take minutes.
sr_look_back() {
    local asked end=$((SECONDS + 60))
    while (($# && SECONDS < end)); do
        asked=$({ sed -n '/^sr_job_seconds=/{s//job_seconds /p;q}' "$2/job.sh"; cat -- "$2/memory"; } 2>/dev/null)
        timeout 60 qacct -j "$1" | asked=$asked awk '{ print } /^jobname / { print ENVIRON["asked"] }'
        shift 2
    done
}

# Prints what engine/src/scheduler/gridengine/replies.rs reads.
sr_read_limits() {
    local queues
    sr_need qconf 'Grid Engine'
    qconf -sconf || exit
    echo "version $(qstat -help 2>&1 | head -n 1)"
    # Without any queue this fails, and nothing is known of them.
    if queues=$(qconf -sql 2>/dev/null); then SGE_SINGLE_LINE=1 qconf -sq "${queues//$'\n'/,}" || exit; fi
}

# sr_qsub NAME=VALUE... -- WORD...: qsub, with the options whose names each site chooses for itself.
#   nodes, cpus, memory, gpus   what the job needs on each node, with the memory in MiB and 0 for none
#   exclusive                   1 for whole nodes
#   pe, queue                   the parallel environment and the queue, if the study names them
#   slots                       the slots on each node, if the study states its whole -pe option
#   stated                      the resources that the study requests itself
sr_qsub() {
    sr_save_environment "${!#}"
    local script=${!#} nodes=1 cpus=1 memory=0 gpus=0 exclusive=0 pe='' queue='' slots='' stated='' options=() needed=1 resources said status
    while [[ $1 != -- ]]; do
        local "$1"
        shift
    done
    shift
    if [[ -z $slots ]] && { [[ $pe ]] || ((nodes * cpus > 1)); }; then sr_choose_pe; fi
    slots=${slots:-1}
    ((memory + gpus + exclusive == 0)) || resources=$(qconf -sc) || exit
    sr_request_resources
    said=$(qsub -v "SCALERUN_LOAD_ENVIRONMENT=1,SCALERUN_NODES=$nodes,SCALERUN_NODE_SLOTS=$needed" "${options[@]}" "$@")
    status=$?
    echo "$said"
    ((status == 0)) || exit "$status"
    # Grid Engine accepts a job that fits no queue, and lets it wait for ever. A running job that holds a whole host
    # gives the same answer, so nothing is said beside one.
    if [[ ${said##*$'\n'} =~ ^([0-9]+)\. && $(qalter -w v "${BASH_REMATCH[1]}" 2>&1) == *'no suitable queues'* ]] &&
        [[ -z $(qstat -s r -u "${USER:-*}" 2>/dev/null) ]]; then
        echo "job ${BASH_REMATCH[1]} fits no queue at present; \`qalter -w v ${BASH_REMATCH[1]}\` says why" >&2
    fi
}

# Prints the slots of the largest host on which this user may have the parallel environment, or 0.
sr_find_host_slots() {
    qstat -f -u "$sr_users" -U "$sr_users" -pe "$1" ${queue:+-q "$queue"} 2>/dev/null |
        awk '$3 ~ /^[0-9]+\/[0-9]+\/[0-9]+$/ { split($3, n, "/"); if (n[3] + 0 > most) most = n[3] + 0 } END { print most + 0 }'
}

# Chooses the parallel environment that gives each node its CPUs with the fewest slots to spare.
sr_choose_pe() {
    local names name text rule offer largest cost best='' least=-1 fills=0
    sr_find_users
    names=$(qconf -spl 2>&1) || [[ $names == no\ * ]] || { echo "$names" >&2; exit 1; }
    [[ $names != no\ * ]] || names=
    for name in $names; do
        # shellcheck disable=SC2053
        [[ $name == ${pe:-*} ]] || continue
        text=$(qconf -sp "$name") || exit
        [[ $text =~ allocation_rule\ +([^[:space:]]+) ]] || continue
        rule=${BASH_REMATCH[1]}
        # Without control_slaves, mpirun may not start anything on the other hosts.
        [[ $pe || $nodes == 1 || $text =~ control_slaves\ +TRUE ]] || continue
        case $rule in
            "\$pe_slots") ((nodes == 1)) || continue ;;
            "\$fill_up") ;;
            *) [[ $rule != *[!0-9]* && $rule -ge $cpus ]] || continue ;;
        esac
        largest=$(sr_find_host_slots "$name")
        case $rule in
            "\$pe_slots") offer=$cpus cost=0 ;;
            # This one fills a host before it takes the next, so only whole hosts give the right number of them.
            "\$fill_up") offer=$largest cost=$((largest + 1)) ;;
            *) offer=$rule cost=$rule ;;
        esac
        ((cpus <= offer && offer <= largest && (least < 0 || cost < least))) || continue
        best=$name least=$cost slots=$offer fills=$((cost > offer))
    done
    if [[ -z $best ]]; then
        echo "no parallel environment${pe:+ named $pe}${queue:+ in $queue} gives $cpus slots on each of $nodes hosts;" \
            'choose another partition, or put "-pe NAME SLOTS" in submit_args' >&2
        exit 1
    fi
    options+=(-pe "$best" $((nodes * slots)))
    needed=$cpus exclusive=$((exclusive || fills))
}

# sr_find_consumable PATTERN...: sets resource, shortcut and per by the first pattern that fits "NAME RELATION".
sr_find_consumable() {
    local pattern relation requestable
    for pattern; do
        while read -r resource shortcut _ relation requestable per _; do
            # shellcheck disable=SC2053
            [[ "$resource $relation" != $pattern || $requestable == NO || $per == NO ]] || return 0
        done <<<"$resources"
    done
    return 1
}

# Fails where the study requests the resource itself.
sr_request() {
    [[ " $stated " != *" $resource "* && " $stated " != *" $shortcut "* ]] && options+=(-l "$resource=$1")
}

# Most resources are counted for each slot.
sr_request_resources() {
    local resource shortcut per millionths
    if ((memory)); then
        sr_find_consumable {m_mem_free,h_rss,h_vmem,mem_free,virtual_free,mem}' <=' || resource=h_vmem shortcut=h_vmem per=YES
        [[ $per != YES ]] || memory=$(((memory + slots - 1) / slots))
        # These two are limits for each slot, and accounting may sum the use of all hosts.
        if sr_request "${memory}M" && [[ $resource == h_* ]]; then
            echo "job_$resource $((memory * slots * nodes << 20))" >"${script%/*}/memory"
        fi
    fi
    if ((gpus)) && sr_find_consumable {gpu,gpus,ngpus,gpu_card,nvgpu,cuda}' <='; then
        millionths=$((gpus * 1000000 / slots))
        [[ $per != YES ]] || printf -v gpus %d.%06d $((millionths / 1000000)) $((millionths % 1000000))
        sr_request "${gpus%.000000}"
    elif ((gpus)) && [[ -z $queue$stated ]]; then
        echo 'found no resource that counts GPUs; request the one of this site in submit_args, as in "-l NAME={{gpus}}"' >&2
        exit 1
    fi
    if ((exclusive)) && sr_find_consumable '* EXCL'; then
        sr_request true
    elif ((exclusive)); then
        echo 'this site has no exclusive resource, so other jobs may share the nodes; exclusive = false accepts that' >&2
    fi
}
