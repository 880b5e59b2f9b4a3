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

# sr_send_end FOLDER FILE: does the same with the end of the file.
sr_send_end() {
    printf '\n%s\n' "$sr_separator"
    [[ ! -s $1/$2 ]] || tail -c 16384 -- "$1/$2"
}

# sr_fence FOLDER TASK...: makes sure that tasks which seem gone start nothing more, now or later.
# One mkdir claims them all, and names those that no job had claimed.
sr_fence() {
    local folder=$1 task outcome made claims=()
    shift
    mkdir -p -- "$folder" || return
    for task; do
        : >"$folder/stop.$task" || return
        claims+=("claim.$task")
    done
    made=$(cd -- "$folder" && LC_ALL=C mkdir -v -- "${claims[@]}" 2>/dev/null) || :
    made+=' '
    for task; do
        outcome=claimed
        if [[ $made == *"claim.$task"[!0-9]* ]]; then
            outcome=unclaimed
        elif [[ -s $folder/process.$task ]]; then
            bash "$folder/job.sh" --sweep "$task"
        fi
        echo "fenced $task $outcome" >>"$folder/control"
    done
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
