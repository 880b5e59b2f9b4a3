# shellcheck shell=bash disable=SC2154
# shellcheck disable=SC2034
# The process beside each lane that enforces a step's limits.

sr_no_room='the disk or the quota was full, so the output may be cut off'

# Programs seldom notice that their output did not fit, so see whether the disk still takes any.
sr_has_room() {
    { printf '%8192s' '' >>"$sr_batch/room.$BASHPID" && : >"$sr_batch/room.$BASHPID"; } 2>/dev/null
}

# Watches the step last announced on standard input as "GROUP STEP SINCE TIMEOUT MEMORY;".
# It ends the step at a limit or on request, saying why in a file, and also if the lane itself dies.
sr_watchdog() {
    local message='' part group=0 step since timeout=0 memory deadline patience why page_size='' quiet=0 was_full='' looked
    trap '' TERM HUP INT
    exec 235<> <(:)
    sr_uptime
    while :; do
        patience=1
        ((group == 0 || timeout == 0 || deadline - sr_ticks >= 100)) || printf -v patience '0.%02d' $((deadline > sr_ticks ? deadline - sr_ticks : 1))
        read -r -t "$patience" part || (($? > 128)) || break
        # A read that times out may still have taken part of a line.
        message+=$part
        if [[ $message == *';' ]]; then
            sr_take_announcements
            continue
        fi
        looked=$sr_ticks
        sr_uptime
        ((group)) || continue
        ((sr_ticks - looked < 400)) || sr_note_standstill $((sr_ticks - looked - 100))
        why=
        if ((memory)); then
            page_size=${page_size:-$(getconf PAGESIZE 2>/dev/null || echo 4096)}
            sr_count_pages "$group" "$sr_mark$step/" "$since"
            ((sr_pages * page_size <= memory << 20)) || why=memory
        fi
        ((timeout == 0 || sr_ticks < deadline)) || why=timeout
        [[ ! -e $sr_batch/stop.$sr_task && ! -e $sr_batch/cancel.$step ]] || why=cancelled
        # A disk that fills and is cleared again leaves a hole in the output. The note is tried until it fits,
        # after a mark that spoils any line which the full disk tore.
        ((++quiet % 5)) || sr_has_room || [[ ! -d $sr_batch ]] || was_full=$step
        [[ $was_full != "$step" ]] || ! printf '!\nfault %s\n' "$step $sr_no_room" >&231 2>/dev/null || was_full=
        sr_uptime
        [[ $why ]] || continue
        echo "$why" >"$sr_batch/ended.$step"
        sr_end "$group" "$sr_mark$step/" "$since"
        group=0
    done
    ((group == 0)) || sr_end "$group" "$sr_mark$step/" "$since"
}

# sr_note_standstill HUNDREDTHS: the whole job was suspended, which does not count against the step's timeout.
sr_note_standstill() {
    ((deadline += $1))
    printf 'standstill %s\n' "$step $1" >&231
}

# Sets the watchdog's variables by the newest announcement. Waiting first, on a pipe that stays empty, keeps it off the
# CPU while the step starts, and lets it take the announcements of very short steps many at a time.
sr_take_announcements() {
    local latest=
    read -r -t 0.03 -u 235
    while :; do
        [[ $message == 'again;' ]] || latest=${message%;}
        { read -r -t 0 && read -r message; } || break
    done
    # A here-string would need room in /tmp.
    # shellcheck disable=SC2086
    set -- $latest
    (($# == 0)) || group=$1 step=${2-} since=${3-} timeout=${4-0} memory=${5-0} sr_newest_pid=$(($1 - 1)) sr_members=()
    sr_uptime
    deadline=$((sr_ticks + timeout + 1)) message='' quiet=0
}
