# What a step's own text calls. The job's descriptors are high, because users' code takes low ones, and 200 for flock:
#   231 the journal   232 to the watchdog   233 the table of steps   234 from the watchdog
#   235 a pipe that is kept empty, at which a command waits for the timer   236 held only for a moment

# Files of ours that one command removes at the step's end.
sr_litter=()

# Hundredths of a second since boot, which is also the unit of a process's start time.
sr_uptime() {
    IFS=' ' builtin read -r sr_ticks _ </proc/uptime
    sr_ticks=$((10#${sr_ticks/./}))
}

# sr_note KIND TEXT: one line of the journal, whatever TEXT holds.
sr_note() {
    local sr_escaped=${2//\\/\\\\}
    builtin printf '%s %s %s\n' "$1" "$sr_step" "${sr_escaped//$'\n'/\\n}" >&231
}

sr_note_variables() {
    local sr_name
    for sr_name in "${@:2}"; do
        [[ -z ${!sr_name+set} ]] || sr_note "$1" "$sr_name=${!sr_name}"
    done
}

# sr_note_environment NAME...: these and the tuning variables, which the lane has listed unless code has run since.
sr_note_environment() {
    [[ -z ${sr_phased-} ]] || sr_find_tuning
    sr_note_variables env "$@" "${sr_tuning[@]}"
    [[ -z ${LOADEDMODULES-} ]] || sr_note modules "$LOADEDMODULES"
}

# sr_follow_threads COUNT: many libraries prefer a variable of their own to OMP_NUM_THREADS, and a login or a module may
# have set one. Those that are more than a count are removed, and so is a limit below the count.
sr_follow_threads() {
    local sr_name
    [[ -z ${sr_phased-} ]] || sr_find_tuning
    for sr_name in "${sr_tuning[@]}"; do
        if [[ $sr_thread_limits == *" $sr_name "* ]]; then
            { [[ ${!sr_name} =~ ^[1-9][0-9]*$ ]] && ((${!sr_name} >= $1)); } || unset "$sr_name"
        elif [[ $sr_name == BLIS_??_NT || $sr_name == MKL_DOMAIN_NUM_THREADS ]]; then
            unset "$sr_name"
        elif [[ $sr_thread_counts == *" $sr_name "* ]]; then
            export "$sr_name=$1"
        fi
    done
}

# Each phase, and each execution of the command, gets the whole timeout.
sr_phase() {
    sr_phased=1
    sr_note phase "$1"
    builtin echo again >&232
}

# In a fork of the lane, `$$` is the lane's own id. A step whose code may use it starts again in a shell that has its own.
# What BASH_ENV prints as that shell starts is not the step's output.
sr_take_own_shell() {
    [[ $$ != "$BASHPID" ]] || return 0
    sr_enter_user_shell
    command exec "$@" "$BASH" "$sr_batch/job.sh" --step "$sr_task" "$sr_step" "$sr_dir" "$sr_timer" "$sr_lane_name" \
        236<<<"$sr_text" 234>&1 >&2
}

sr_go_on_with_step() {
    sr_task=$1 sr_step=$2 sr_dir=$3 sr_timer=$4 sr_lane_name=$5
    IFS= read -r -d '' sr_text <&236
    exec 236<&- >&234 234>&-
    sr_return_to_folder
    sr_find_tuning
    sr_offer_module
    set -e --
    eval "$sr_text"
}

# Fails the step, with a reason for the summary.
sr_refuse() {
    # A check's words are quoted in a message of scalerun's own.
    if [[ ${sr_is_checking-} ]]; then echo "$1" >&2; exit 1; fi
    echo "scalerun: $1" >&2
    sr_note refused "$1"
    exit 1
}

# sr_warn CODE MESSAGE: a warning that follows the run into every table.
sr_warn() {
    sr_note warning "$1=$2"
}

# Runs a plugin's `node_check`, which the step has defined as sr_node_check.
sr_check_node() {
    local said status
    set +e
    said=$(set -e; sr_is_checking=1; sr_node_check 2>&1 >/dev/null)
    status=$?
    set -e
    ((status == 0)) || sr_refuse "${said:-the check of a plugin failed}"
}

# Ends the step through no fault of its own, so that it is tried again.
sr_fault() {
    sr_note fault "$1"
    exit 1
}

sr_is_success() { [[ " ${sr_success_codes[*]-0} " == *" $1 "* ]]; }

# Turns a status that the study takes for success into 0, for the rest of the step and for its record.
sr_judge_status() {
    if sr_is_success "$sr_status"; then
        sr_status=0
        sr_note inner 0
    elif ((sr_status == 0)); then
        sr_refuse 'exit status 0, which is not among success_codes'
    fi
}

# sr_check_exits RANKS NODES. Some profilers return 0 for a program that crashed, so each rank leaves its own status in a file.
sr_check_exits() {
    local ranks=$1 file status files tries=0
    while files=("$sr_dir".exit.*); ((sr_status == 0 && tries++ < 30)); do
        [[ ! -e ${files[0]} ]] || ((${#files[@]} < ranks)) || break
        # A rank on another node may be seen late.
        (($2 > 1)) || break
        sleep 1
    done
    [[ -e ${files[0]} ]] || files=()
    for file in "${files[@]}"; do
        read -r status <"$file" || status=1
        sr_is_success "$status" || { sr_status=$((status ? status : 1)); sr_note inner "$sr_status"; }
    done
    rm -f -- "${files[@]}"
    ((sr_status != 0 || ${#files[@]} >= ranks)) || sr_refuse 'the profiler returned, but the program did not finish'
}

# A launcher may return 0 although the prelude has refused to start its ranks.
sr_check_prelude() {
    [[ ${sr_prelude[3]--} != - && -s $sr_dir.stderr ]] || return 0
    ! grep -qa '^scalerun: the launcher does not tell a rank' -- "$sr_dir.stderr" || sr_status=1
}

sr_digest() {
    sr_sum=$(sha256sum <"$1") && sr_sum=${sr_sum%% *}
}

# sr_require_whole NAME FOLDER...: a purge may have taken files while the job waited. Each job looks once at the folders
# that NAME stands for, and scalerun puts them right before it tries the step again.
sr_require_whole() {
    local sr_need
    [[ ${sr_lane_name-} && ! -e $sr_batch/whole.$sr_task.$1 ]] || return 0
    for sr_need in "${@:2}"; do sr_is_whole "$sr_root/$sr_need" || sr_fault "files of $sr_need have gone"; done
    : >"$sr_batch/whole.$sr_task.$1"
}

# sr_check_program PATH DIGEST: hashes it again only when its time has changed.
sr_check_program() {
    local seen=$sr_batch/program.${2:0:16}
    [[ ! -e $seen || $1 -nt $seen || $1 -ot $seen ]] || return 0
    { sr_digest "$1" && [[ $sr_sum == "$2" ]]; } || sr_fault "$1 changed after the run was planned"
    touch -r "$1" -- "$seen"
}

# sr_count_matches PATTERN...: lets scalerun tell later whether files that a metric reads have gone.
sr_count_matches() {
    local IFS='' sr_pattern sr_file sr_count
    for sr_pattern; do
        sr_count=0
        for sr_file in "$sr_dir"/$sr_pattern; do [[ ! -f $sr_file || $sr_file =~ /std(out|err)$ ]] || ((++sr_count)); done
        sr_note matched "$sr_count $sr_pattern"
    done
}

# sr_check_input STAMP PATH: an input that lives on the site must be as it was when it was hashed.
sr_check_input() {
    [[ $(sr_stamp "$2") == "$(<"$1")" ]] || sr_refuse "the input $2 changed after the run was planned"
}

# All runs share the campaign's copies of inputs, and permissions do not stop root.
# Damaged copies are set aside, so that no later run reads them.
sr_check_copies() {
    local folder stamp
    for folder; do [[ -d $folder ]] || sr_fault 'the copy of an input is gone'; done
    stamp=$(sr_stamp "$@")
    [[ ${sr_copies:=$stamp} != "$stamp" ]] || return 0
    rm -f -- "$sr_batch/whole.${sr_task-}".*
    for folder; do
        # A purge only removes, so a file that is newer than the copy's mark is the run's doing.
        [[ -z ${sr_lane_name-} || $(find "$folder" ! -type d -newer "$folder.built") ]] || sr_is_whole "$folder" ||
            sr_fault 'files of an input went while it ran; a run that removes them needs copy = true'
    done
    for folder; do mv -- "$folder" "$folder.damaged.$BASHPID"; done
    sr_refuse 'the run changed an input, which all runs share; give it its own with copy = true'
}

# Sets sr_program to the file that a name stands for, without the fork that `$(type -P)` takes.
sr_find_program() {
    sr_program=$1
    [[ $1 == */* ]] || { hash -- "$1" 2>/dev/null && sr_program=${BASH_CMDS[$1]-}; } || return
    [[ -f $sr_program && -x $sr_program ]]
}

# sr_remember FILE COMMAND...: sets sr_said to what the command prints, and returns its status. Tools such as mpirun take
# as long to describe themselves as a short run does, so a lane asks once in each environment, and
# again if FILE is newer than the answer. sr_was_asked says which it was.
sr_remember() {
    local sr_kept=$sr_batch/answers.${sr_lane_name-} sr_known='' sr_code=''
    local sr_key="$* $PATH ${LD_LIBRARY_PATH-} ${LOADEDMODULES-} ${OMPI_CC-} ${OMPI_CXX-} ${OMPI_FC-} ${MPICH_CC-} ${MPICH_CXX-} ${MPICH_FC-} ${I_MPI_CC-}"
    sr_was_asked=
    [[ ${sr_lane_name-} && $1 != "$sr_dir"/* ]] || sr_kept=/dev/null
    [[ ! $1 -nt $sr_kept ]] || : >|"$sr_kept"
    while IFS= read -r -d '' sr_known && IFS= read -r -d '' sr_said && read -r -d '' sr_code; do
        [[ $sr_known != "$sr_key" ]] || return "$sr_code"
    done 2>/dev/null <"$sr_kept" || :
    sr_was_asked=1 sr_code=0
    sr_said=$(LC_ALL=C timeout -k 1 60 "${@:2}" 2>/dev/null </dev/null) || sr_code=$?
    [[ $sr_said ]] || ((sr_code >= 124)) || sr_said=$(LC_ALL=C timeout -k 1 60 "${@:2}" 2>&1 </dev/null) || :
    ((sr_code >= 124)) || printf '%s\0' "$sr_key" "$sr_said" "$sr_code" >>"$sr_kept"
    return "$sr_code"
}

# sr_quote WORD...: sets sr_quoted to a command line from which any shell gets the same words.
sr_quote() {
    local word
    sr_quoted=
    for word; do
        [[ $word && $word != *[!A-Za-z0-9_@%+=:,./-]* ]] || word=\'${word//\'/\'\\\'\'}\'
        sr_quoted+=${sr_quoted:+ }$word
    done
}

sr_words() {
    sr_quote "$@"
    printf %s "$sr_quoted"
}

# sr_use_frozen FOLDER NAME ORIGINAL: makes the copy of a program load the libraries that were frozen with it.
# It may have found others relative to its own folder ($ORIGIN), which the copy has left. Those are reached
# through links, so that their own $ORIGIN does not lead back to the originals of the frozen ones.
sr_use_frozen() {
    local name arrow path home links=$sr_batch/libraries.${1##*/} left=
    home=$(readlink -f -- "$3") || home=$3
    while read -r name arrow path; do
        path=${path% (*}
        [[ $arrow == '=>' && $path == "${home%/*}"/* ]] || continue
        [[ $left: == *":${path%/*}:"* ]] || left+=:${path%/*}
        [[ -e $1/$name || -e $links/$name ]] || { mkdir -p -- "$links" && ln -sf -- "$path" "$links/$name"; }
    done < <(ldd -- "$home" 2>/dev/null)
    export LD_LIBRARY_PATH=$1${left:+:$links}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}$left
    while read -r name arrow path; do
        path=${path% (*}
        [[ $arrow != '=>' || ! -e $1/$name || $path -ef $1/$name ]] ||
            sr_refuse "an RPATH makes the program load $path and not its frozen copy; link with -Wl,--enable-new-dtags, or use patchelf --remove-rpath"
    done < <(ldd -- "$1/$2" 2>/dev/null)
}
