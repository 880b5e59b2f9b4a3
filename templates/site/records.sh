# shellcheck shell=bash
# Reading a batch's records, and the few things that scalerun itself writes beside them.
# Each function takes the batch's folder first. What it did goes into the file `control`.

set -e

sr_separate_with() { sr_separator=$1; }

# sr_send FOLDER FILE OFFSET: prints what is new in the file, after a line that no file holds.
sr_send() {
    printf '\n%s\n' "$sr_separator"
    [[ ! -s $1/$2 ]] || tail -c "+$(($3 + 1))" -- "$1/$2"
}

sr_send_end() {
    printf '\n%s\n' "$sr_separator"
    [[ ! -s $1/$2 ]] || tail -c 16384 -- "$1/$2"
}

# sr_fence FOLDER TASK: makes sure that a task which seems gone starts nothing more, now or later.
sr_fence() {
    local outcome=claimed
    mkdir -p -- "$1" && : >"$1/stop.$2" || return
    if mkdir -- "$1/claim.$2" 2>/dev/null; then
        outcome=unclaimed
    elif [[ -s $1/process.$2 ]]; then
        bash "$1/job.sh" --sweep "$2"
    fi
    echo "fenced $2 $outcome" >>"$1/control"
}

# sr_stop FOLDER TASK: asks a task to start nothing more, and to end what it is doing.
sr_stop() {
    [[ ! -d $1 ]] || : >"$1/stop.$2"
}

# sr_drop FOLDER STEP STEP_FOLDER: claims a step before its job does, or else has the job end it.
sr_drop() {
    set -C
    if { : >"$3.stdout"; } 2>/dev/null; then echo "dropped $2" >>"$1/control"; else : >>"$1/cancel.$2"; fi
    set +C
}
