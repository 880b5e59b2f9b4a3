# shellcheck shell=bash disable=SC2034,SC2154
# The job's side of a site without a scheduler. templates/job/scheduler.sh says what each of these is for.

sr_is_only_machine=1

# The start time tells this process from a later one with its id.
sr_announce_job() {
    sr_read_stat $$
    echo "$HOSTNAME $$ ${sr_stat[19]}" >"$sr_batch/process.$sr_task"
}

sr_await_turn() {
    local batch host pid since looks=0
    for batch in "${sr_after[@]}"; do
        read -r host pid since 2>/dev/null <"$batch/process.0" || continue
        while [[ $host == "$HOSTNAME" ]] && sr_read_stat "$pid" && ((sr_stat[19] == since)); do
            [[ -z $sr_signalled && ! -e $sr_batch/stop.$sr_task ]] || return 0
            if ((looks++ < 100)); then sleep 0.03; else sleep 1; fi
        done
    done
}
