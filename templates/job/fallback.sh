# What stands in for the timer and the watchdog on a site that has no compiler. Neither runs anywhere else.

# Without a timer of ours, GNU time can still tell the peak memory.
sr_find_gnu_time() {
    local path
    sr_gnu_time=()
    if [[ -z $sr_timer && ${sr_token-} ]] && path=$(type -P time) && [[ $("$path" --version 2>&1) == *GNU* ]]; then
        sr_gnu_time=("$path" -a -o "$sr_batch/journal.$sr_task" -f "rss $sr_step %M")
    fi
}

# sr_time_in_bash WORD...: bash has only the wall clock, which can be set. The uptime, read on both sides of each
# reading, gives the least and the most that can really have gone by.
sr_time_in_bash() {
    local sr_ticks sr_began sr_earliest sr_latest sr_least
    [[ $sr_figures == timer ]] || { "$@" 231>&-; builtin exit; }
    { time {
        sr_uptime
        sr_earliest=$sr_ticks
        sr_began=${EPOCHREALTIME:-$("$sr_date" +%s.%6N)}
        sr_uptime
        sr_latest=$sr_ticks
        "$@" 2>&236 231>&- 236>&-
        sr_status=$?
        sr_uptime
        sr_least=$((sr_ticks - sr_latest))
        sr_time=${EPOCHREALTIME:-$("$sr_date" +%s.%6N)}
        sr_uptime
        # Only now, or it would change what a `time` in the command prints.
        TIMEFORMAT="cpu $sr_step %3U %3S"
    }; } 236>&2 2>&231
    builtin printf 'uptime %s\ntimed %s\n' "$sr_step $sr_least $((sr_ticks - sr_earliest))" "$sr_step $sr_began $sr_time $sr_status" >&231
    builtin exit "$sr_status"
}

# Takes the lines that templates/timer/watchdog.h describes, and looks at the limits once a second.
sr_watch_in_bash() {
    local line='' part group='' timeout memory folder how trouble deadline looked
    trap '' TERM HUP INT
    while sr_read_stat "$PPID" && sr_read_stat $$; do
        sr_uptime
        looked=$sr_ticks
        # A read that times out may still have taken part of a line, or its line break.
        read -r -t 1 part || (($? > 128)) || break
        line+=$part
        sr_uptime
        if [[ $group ]] && ((sr_ticks - looked >= 400)); then
            ((deadline += sr_ticks - looked - 100))
            sr_note standstill $((sr_ticks - looked - 100))
        fi
        case $line in
            again) deadline=$((sr_ticks + timeout)) line= ;;
            end | stop) sr_clear_up_in_bash; line='' group='' ;;
            *' '*' '*' '*' '*/*/*)
                read -r group sr_step timeout memory folder <<<"$line"
                deadline=$((sr_ticks + timeout)) how=exited trouble='' line=
                ;;
            *) [[ -z $group || $how != exited ]] || sr_enforce_in_bash ;;
        esac
    done
    kill -KILL $$
    [[ -z $group ]] || sr_end_members "$group" "$sr_mark$sr_step/"
}

sr_has_room() {
    { printf '%8192s' '' >>"$sr_batch/room.$BASHPID" && : >"$sr_batch/room.$BASHPID"; } 2>/dev/null
}

# This function and the next work on the variables of sr_watch_in_bash.
sr_enforce_in_bash() {
    local pid pages total=0
    sr_has_room || trouble=full
    if ((memory)) && sr_find_members "$group" "$sr_mark$sr_step/"; then
        for pid in "${sr_members[@]}"; do read -r _ pages _ <"/proc/$pid/statm" && ((total += pages)); done 2>/dev/null
        ((total * $(getconf PAGESIZE) <= memory << 20)) || how=memory
    fi
    ((timeout == 0 || sr_ticks < deadline)) || how=timeout
    [[ ! -e $sr_batch/stop.$sr_task && ! -e $sr_batch/cancel.$sr_step ]] || how=cancelled
    [[ $how == exited ]] || sr_end_members "$group" "$sr_mark$sr_step/"
}

# What is left gets three seconds to end by itself, as a filter of the output does. The command's own work cannot be
# added to its time here.
sr_clear_up_in_bash() {
    local pid round
    if [[ $line$how == endexited ]] && sleep 0.05 && sr_find_members none "$sr_mark$sr_step/command"; then
        trouble=${trouble:-idle}
        for pid in "${sr_members[@]}"; do
            ! { sr_read_stat "$pid" && [[ ${sr_stat[0]} == [RD] ]]; } || trouble=busy
        done
    fi
    for ((round = 0; round < 30; round++)); do
        { [[ $line$how == endexited ]] && sr_find_members "$group" "$sr_mark$sr_step/"; } || break
        sleep 0.1
    done
    sr_end_members "$group" "$sr_mark$sr_step/"
    sr_has_room || trouble=full
    echo "$how $(wc -c <"$folder.stdout") $trouble"
}
