#!/usr/bin/env bash
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=1
#SBATCH --time=00:05:00
#SBATCH --exclusive
# One batch of a scalerun campaign. Task N executes the steps in steps.N and records them in journal.N.
# shellcheck disable=SC2016,SC2030,SC2031,SC2034,SC2119,SC2120,SC2154,SC2317

sr_root=/tmp/scalerun-format-2/campaign
sr_batch=$sr_root/batches/0002-ed3ea0
sr_token=scalerun-79bb562a-2-ed3ea0
# Steps side by side; the job's length in seconds; failures after which no step starts. 0 is no limit.
sr_lanes=1
sr_job_seconds=300
sr_max_fails=0
# The batches that must end first.
sr_after=(/tmp/scalerun-format-2/campaign/batches/0001-a7e4e5)
# The timer's source, below the root. Only runs need it.
sr_timer_source=files/3490f58b7dad4797d94f
sr_find_tuning() { sr_tuning=("${!OMP_@}" "${!GOMP_@}" "${!KMP_@}" "${!UCX_@}" "${!OMPI_@}" "${!I_MPI_@}" "${!MPIR_CVAR_@}" "${!FI_@}" ${BLIS_IC_NT+"BLIS_IC_NT"} ${BLIS_IR_NT+"BLIS_IR_NT"} ${BLIS_JC_NT+"BLIS_JC_NT"} ${BLIS_JR_NT+"BLIS_JR_NT"} ${BLIS_NT+"BLIS_NT"} ${BLIS_NUM_THREADS+"BLIS_NUM_THREADS"} ${BLIS_PC_NT+"BLIS_PC_NT"} ${CILK_NWORKERS+"CILK_NWORKERS"} ${CRAYBLAS_NUM_THREADS+"CRAYBLAS_NUM_THREADS"} ${GOMAXPROCS+"GOMAXPROCS"} ${GOTO_NUM_THREADS+"GOTO_NUM_THREADS"} ${JULIA_NUM_THREADS+"JULIA_NUM_THREADS"} ${KOKKOS_NUM_THREADS+"KOKKOS_NUM_THREADS"} ${MKL_DOMAIN_NUM_THREADS+"MKL_DOMAIN_NUM_THREADS"} ${MKL_NUM_THREADS+"MKL_NUM_THREADS"} ${NUMBA_NUM_THREADS+"NUMBA_NUM_THREADS"} ${NUMEXPR_NUM_THREADS+"NUMEXPR_NUM_THREADS"} ${OPENBLAS_DEFAULT_NUM_THREADS+"OPENBLAS_DEFAULT_NUM_THREADS"} ${OPENBLAS_NUM_THREADS+"OPENBLAS_NUM_THREADS"} ${PLASMA_NUM_THREADS+"PLASMA_NUM_THREADS"} ${POLARS_MAX_THREADS+"POLARS_MAX_THREADS"} ${RAYON_NUM_THREADS+"RAYON_NUM_THREADS"} ${TF_NUM_INTRAOP_THREADS+"TF_NUM_INTRAOP_THREADS"} ${VECLIB_MAXIMUM_THREADS+"VECLIB_MAXIMUM_THREADS"} ${NUMEXPR_MAX_THREADS+"NUMEXPR_MAX_THREADS"}); }

# shellcheck disable=SC2034
# One shell runs both the user's code and ours, because the command must see what `setup` and `before` define.
# What that code does to the shell is therefore set aside while ours runs, and given back when more of it follows.
# This file comes first in a job, since the caller's environment and BASH_ENV can do the same harm.

\shopt -u expand_aliases

sr_tools=(basename cat chmod cksum cp date dirname env find grep head ldd ln ls mkdir mktemp mv readlink rm sha256sum sleep
    timeout touch tr wc)
sr_builtins=(cd declare echo exec exit export hash kill mapfile printf pwd read shift source test trap type wait)
sr_user_functions='' sr_hook=''

# sr_switch_options COMMAND ON OFF HAVE WANT: the last two are lists as in SHELLOPTS.
sr_switch_options() {
    local IFS=: sr_option
    [[ $4 != "$5" ]] || return 0
    for sr_option in $4; do [[ :$5: == *:$sr_option:* ]] || "$1" "$3" "$sr_option"; done
    for sr_option in $5; do [[ :$4: == *:$sr_option:* ]] || "$1" "$2" "$sr_option"; done
}

# sr_use_options OPTIONS SHOPTS. `set -e` is each caller's own business, and the POSIX mode goes with a variable.
sr_use_options() {
    local sr_option sr_wanted=$1
    for sr_option in errexit posix; do
        sr_wanted=${sr_wanted/$sr_option/}
        [[ $SHELLOPTS != *$sr_option* ]] || sr_wanted+=:$sr_option
    done
    sr_wanted=${sr_wanted//::/:}
    sr_wanted=${sr_wanted//::/:}
    sr_switch_options set -o +o "$SHELLOPTS" "${sr_wanted#:}"
    sr_switch_options shopt -s -u "$BASHOPTS" "$2"
}

sr_set_functions_aside() {
    local sr_name
    for sr_name in "${sr_builtins[@]}" "${sr_tools[@]}"; do
        builtin declare -F "$sr_name" >/dev/null || continue
        sr_user_functions+=$(builtin declare -fp "$sr_name")$'\n'
        unset -f "$sr_name"
    done
}

# Makes the shell what our own code expects, whatever ran before.
sr_make_shell_plain() {
    local sr_path
    IFS=$' \t\n'
    unset GLOBIGNORE
    sr_use_options "$sr_plain_options" "$sr_plain_shopts"
    sr_set_functions_aside
    # Exported options would reach the scripts that plugins start on each rank.
    export -n SHELLOPTS BASHOPTS
    # The user's PATH may lack our tools, or lead to others of the same name.
    for sr_path in "${sr_tool_paths[@]}"; do hash -p "$sr_path" "${sr_path##*/}"; done
}

sr_leave_user_shell() {
    sr_hook='' sr_user_options=$SHELLOPTS sr_user_shopts=$BASHOPTS sr_user_variables=
    if [[ ${IFS+set} ]]; then builtin printf -v sr_user_variables 'IFS=%q' "$IFS"; else sr_user_variables='unset IFS'; fi
    [[ -z ${GLOBIGNORE-} ]] || builtin printf -v sr_user_variables '%s GLOBIGNORE=%q' "$sr_user_variables;" "$GLOBIGNORE"
    sr_make_shell_plain
    set -e
} 2>/dev/null

sr_enter_user_shell() {
    hash -r
    [[ -z $sr_user_functions ]] || { eval "$sr_user_functions"; sr_user_functions=; }
    [[ ${sr_user_options-} ]] || return 0
    eval "$sr_user_variables"
    sr_use_options "$sr_user_options" "$sr_user_shopts"
} 2>/dev/null

# sr_begin_hook PHASE CODE. The step itself then evaluates $sr_hook, since `declare` in a function would be local.
sr_begin_hook() {
    sr_phase "$1"
    sr_hook_code=$2 sr_noted_line=0 sr_notes_left=200 sr_hook_depth=${#FUNCNAME[@]} sr_first_line=
    # A hook may end in `[[ … ]] && …`, which must not fail the `eval`.
    [[ $1 == setup ]] || set -- "$1" "$2"$'\n\n:'
    sr_enter_user_shell
    sr_hook=$'sr_first_line=$LINENO\n'$2
}

# sr_note_line LINENO $_: called by traps. Lines are noted as they are reached, because a hook can end the shell in
# many ways and may have an EXIT trap of its own. The last argument gives `$_` its value back.
sr_note_line() {
    [[ $sr_hook && $sr_first_line ]] && ((${#FUNCNAME[@]} == sr_hook_depth && sr_notes_left)) || return 0
    local sr_number=$(($1 - sr_first_line)) sr_text=$sr_hook_code$'\n' sr_count
    ((sr_number > 0 && sr_number != sr_noted_line)) || return 0
    for ((sr_count = 1; sr_count < sr_number; sr_count++)); do sr_text=${sr_text#*$'\n'}; done
    [[ $sr_text ]] || return 0
    sr_noted_line=$sr_number sr_text=${sr_text%%$'\n'*}
    # A long loop would flood the journal. Line 0 says that the line is not known.
    ((--sr_notes_left)) || sr_number=0
    sr_note line "$sr_number ${sr_text:0:120}"
}

# `setup`, and even a module, may change folder.
sr_return_to_folder() {
    cd -- "$sr_dir" || sr_fault 'its folder is gone'
}

sr_take_over_shell() {
    local IFS=: sr_option sr_harmless=':checkwinsize:cmdhist:complete_fullquote:extquote:force_fignore:globasciiranges:'
    sr_harmless+='globskipdots:hostcomplete:interactive_comments:login_shell:patsub_replacement:progcomp:promptvars:sourcepath:'
    set +e
    sr_plain_options=braceexpand:hashall:interactive-comments sr_plain_shopts='' sr_tool_paths=()
    for sr_option in $BASHOPTS; do
        [[ $sr_harmless != *:$sr_option:* ]] || sr_plain_shopts+=${sr_plain_shopts:+:}$sr_option
    done
    sr_make_shell_plain
    trap - DEBUG ERR EXIT RETURN
    hash -r
    hash "${sr_tools[@]}"
    sr_tool_paths=("${BASH_CMDS[@]}") sr_date=${BASH_CMDS[date]-date}
} 2>/dev/null

sr_take_over_shell
IFS=$' \t\n'

# shellcheck shell=bash disable=SC2034,SC2317
# All that a job asks of its scheduler, with the answers for a job on one node.
# templates/schedulers/NAME/job.sh comes later in the script, and replaces what differs.

# The job's index in its batch, unless that is the script's argument.
sr_task_index=0
# This node's name as the scheduler knows it, its place among the job's nodes, and their number.
sr_node_name=$HOSTNAME sr_node_index=0 sr_node_count=1
# Set where every job runs on the same machine, so that its description can be kept.
sr_is_only_machine=

# Prints the names of the job's nodes, one on each line.
sr_list_nodes() { echo "$sr_node_name"; }

# sr_on_each_node WORD...: runs a command once on every node, and passes its output on.
sr_on_each_node() { "$@"; }

# Called before the task is claimed.
sr_announce_job() { :; }

# Returns once the batches in sr_after have ended.
sr_await_turn() { :; }

# Called after a step has failed, in case the scheduler is ending the job and this shell's signal is still to come.
sr_await_signal() { :; }

# sr_find_job_cgroup PATH: given a cgroup of this shell, sets sr_job_cgroup to that of the whole job. Fails if PATH is
# not one that the scheduler made.
sr_find_job_cgroup() { return 1; }

# Called after each step that ended by itself. It may note a fault, set sr_how=memory, or set sr_is_doomed=1 so that no
# further step starts.
sr_review_step() { :; }

# Sets sr_local_rank to a rank's number on its node, for the scheduler's own launcher. It runs on the rank.
sr_ask_local_rank() { sr_local_rank=; }

# sr_tell_shape RANKS RANKS_PER_NODE THREADS: for a command that starts its own ranks. The job's own figures are those
# of its widest run.
sr_tell_shape() { :; }

# shellcheck disable=SC2034
# Timing a step's command: with the timer (templates/timer/) where the site has one, and otherwise in bash.
# The sr_time_ functions run in the user's state of the shell, and end it with the command's status.

# sr_measure CODE: the code calls an sr_time_ function. Bash turns `set -e` off inside anything that `||` or `if`
# tests, so the status is read afterwards.
sr_measure() {
    local sr_code=$1
    [[ -z ${sr_phased-} ]] || sr_phase command
    set +e --
    : 2>/dev/null 236>&2 || sr_refuse 'the job needs 256 descriptors, so lower "ulimit -n" in the command and not before it'
    # What bash says of a crash quotes this script, so only the command itself keeps stderr.
    { (exec 2>&236 236>&-; SCALERUN_STEP+='command'; sr_begin_command; eval "$sr_code"); } 236>&2 2>/dev/null
    sr_status=$?
    set -e
}

sr_begin_command() {
    set +e
    exec 232>&-
    sr_enter_user_shell
}

# Under a launcher, each rank gets a timer of its own, and the outer one need not follow the launcher's processes.
sr_time_ranks() {
    sr_on_rank=()
    [[ $sr_timer ]] || return 0
    sr_on_rank=("$sr_timer" rank "$sr_dir.rank") sr_watch=self
}

# sr_time_program WORD...
sr_time_program() {
    ! builtin declare -F -- "$1" >/dev/null || sr_time_in_shell "$@"
    [[ -z $sr_timer ]] || builtin exec "$sr_timer" run "$sr_step" "$sr_dir" "${sr_watch:-tree}" "$@"
    sr_find_gnu_time
    [[ $1 != -* ]] || sr_gnu_time=()
    sr_time_in_bash ${sr_gnu_time[@]+"${sr_gnu_time[@]}"} "$@"
}

# sr_time_plain TEXT COUNT NAME=VALUE... WORD...: a whole step, with COUNT variables.
sr_time_plain() {
    local sr_variables=("${@:3:$2}")
    (($2 == 0)) || export "${@:3:$2}"
    sr_note_command '' "$1"
    sr_note_environment ${sr_variables[@]+"${sr_variables[@]%%=*}"}
    sr_begin_command
    sr_time_program "${@:$2 + 3}"
}

# sr_time_code TEXT
sr_time_code() {
    sr_time_in_shell sr_evaluate "$1"
}

sr_evaluate() {
    local sr_code=$1
    set --
    eval "$sr_code"
}

# sr_time_in_shell WORD...: for what only this shell can run. A child waits, and the shell becomes its timer.
sr_time_in_shell() {
    local sr_parent=$BASHPID
    [[ $sr_timer ]] || sr_time_in_bash sr_in_subshell "$@"
    # Without job control, a background process and all that it starts would ignore INT and QUIT.
    set -m
    (set +m; sr_wait_at_gate; "$@") &
    set +m
    builtin exec "$sr_timer" adopt "$sr_step" "$sr_dir" "${sr_watch:-tree}" "$!"
}

sr_in_subshell() ("$@")

# The timer starts its clock, and then names this process and the pipes for its output.
# `command exec` keeps its redirections, which `builtin exec` does not.
sr_wait_at_gate() {
    local sr_pid sr_out sr_err
    while IFS=' ' builtin read -r -u 235 sr_pid sr_out sr_err && [[ $sr_pid != "$BASHPID" ]]; do :; done
    ((sr_out < 0)) || command exec >>"/proc/$sr_parent/fd/$sr_out"
    ((sr_err < 0)) || command exec 2>>"/proc/$sr_parent/fd/$sr_err"
    command exec 231>&- 235>&-
}

# Without a timer of ours, GNU time can still tell the peak memory.
sr_find_gnu_time() {
    sr_gnu_time=()
    [[ -z $sr_gnu_time_path ]] || sr_gnu_time=("$sr_gnu_time_path" -a -o "$sr_batch/journal.$sr_task" -f "rss $sr_step %M")
}

# sr_time_in_bash WORD...: bash has only the wall clock, which can be set. The uptime, read on both sides of each
# reading, gives the least and the most that can really have gone by.
sr_time_in_bash() {
    local sr_ticks sr_began sr_earliest sr_latest sr_least
    { time {
        sr_uptime
        sr_earliest=$sr_ticks
        sr_now
        sr_began=$sr_time
        sr_uptime
        sr_latest=$sr_ticks
        "$@" 2>&236 231>&- 235>&- 236>&-
        sr_status=$?
        sr_uptime
        sr_least=$((sr_ticks - sr_latest))
        sr_now
        sr_uptime
        # Only now, or it would change what a `time` in the command prints.
        TIMEFORMAT="cpu $sr_step %3U %3S"
    }; } 236>&2 2>&231
    builtin printf 'uptime %s\ntimed %s\n' "$sr_step $sr_least $((sr_ticks - sr_earliest))" "$sr_step $sr_began $sr_time $sr_status" >&231
    builtin exit "$sr_status"
}

# sr_note_ranks RANKS NODES: adds up what the ranks' timers left. Anything short of all ranks would be a wrong sum.
sr_note_ranks() {
    local sr_files sr_tries=0
    [[ $sr_timer ]] || return 0
    while sr_files=("$sr_dir".rank.*); sr_add_up_ranks "${sr_files[@]}"; ((sr_ranks < $1 && sr_status == 0 && $2 > 1 && sr_tries++ < 30)); do
        # A shared file system may show another node's file late. A change to the folder makes it look again.
        : >"$sr_dir.rank.looked"
        sleep 0.3
    done
    ((sr_ranks == 0)) || sr_note ranks "$sr_ranks $sr_rank_usage ."
    [[ ! -e ${sr_files[0]} ]] || rm -f -- "${sr_files[@]}"
}

sr_add_up_ranks() {
    local sr_file sr_line sr_user=0 sr_system=0 sr_largest=0 sr_total=0 sr_stopped=0 sr_waited=0
    sr_ranks=0
    for sr_file; do
        [[ -e $sr_file ]] || continue
        while read -r -a sr_line; do
            [[ ${#sr_line[@]} == 6 && ${sr_line[5]} == . ]] || continue
            ((sr_user += sr_line[0], sr_system += sr_line[1], sr_total += sr_line[2],
                sr_largest = sr_line[2] > sr_largest ? sr_line[2] : sr_largest,
                sr_stopped = sr_line[3] > sr_stopped ? sr_line[3] : sr_stopped,
                sr_waited = sr_line[4] > sr_waited ? sr_line[4] : sr_waited, ++sr_ranks))
        done <"$sr_file"
    done
    sr_rank_usage="$sr_total $sr_user $sr_system $sr_largest $sr_stopped $sr_waited"
}

# sr_warm_up ROUNDS CODE FILE...: each FILE is put back as it was, or a program that appends would report its
# warm-ups. A FILE may be a pattern.
sr_warm_up() {
    local sr_round sr_file sr_before sr_kept
    # A `tee` that `before` started needs a moment to open its file.
    [[ ! -p /dev/fd/1 && ! -p /dev/fd/2 ]] || sleep 0.2
    sr_match_files "${@:3}"
    sr_kept=("${sr_matches[@]-}")
    printf -v sr_before '/%s/' "${sr_kept[@]}"
    for sr_file in "${!sr_kept[@]}"; do
        [[ ! -f ${sr_kept[sr_file]} ]] || cat -- "${sr_kept[sr_file]}" >"$sr_dir.kept.$sr_file"
    done
    for ((sr_round = 0; sr_round < $1; sr_round++)); do
        sr_phase warm-up
        set +e
        (sr_enter_user_shell; sr_evaluate "$2") &>"$sr_dir.warmup" 231>&- 232>&- 235>&-
        sr_status=$?
        set -e
        ! sr_is_success "$sr_status" || sr_status=0
        ((sr_status == 0)) || cat -- "$sr_dir.warmup" >&2
        rm -f -- "$sr_dir.warmup"
        ((sr_status == 0)) || exit "$sr_status"
    done
    sr_match_files "${@:3}"
    for sr_file in "${sr_matches[@]-}"; do [[ ! -f $sr_file || $sr_before == *"/$sr_file/"* ]] || rm -f -- "$sr_file"; done
    for sr_file in "${!sr_kept[@]}"; do
        [[ -f $sr_dir.kept.$sr_file ]] || continue
        [[ $(cksum <"$sr_dir.kept.$sr_file") == "$(cksum <"${sr_kept[sr_file]}")" ]] 2>/dev/null ||
            cat -- "$sr_dir.kept.$sr_file" >"${sr_kept[sr_file]}"
        rm -f -- "$sr_dir.kept.$sr_file"
    done
}

sr_match_files() {
    local IFS='' sr_pattern sr_file
    sr_matches=()
    shopt -s globstar dotglob
    for sr_pattern; do
        for sr_file in "$sr_dir/$sr_pattern" "$sr_dir"/$sr_pattern; do [[ ! -e $sr_file ]] || sr_matches+=("$sr_file"); done
    done
    shopt -u globstar dotglob
}

# Environment modules: finding the `module` command, loading them, and seeing that they stay loaded.

sr_find_module_scripts() {
    sr_module_scripts=("${MODULESHOME:-/nonexistent}/init/bash" /etc/profile.d/{z00_lmod,lmod,modules}.sh
        /usr/share/{lmod/lmod,Modules,modules}/init/bash)
}

sr_start_modules() {
    local sr_script sr_was=$-
    unset -f module ml
    sr_find_module_scripts
    set +u
    for sr_script in "${sr_module_scripts[@]}"; do
        ! type module &>/dev/null || break
        # shellcheck disable=SC1090
        [[ ! -r $sr_script ]] || . "$sr_script" || true
    done
    [[ $sr_was != *u* ]] || set -u
    type module &>/dev/null || { echo 'scalerun: no module command here; load it in the setup key of the site' >&2; return 1; }
}

# `module` is a shell function, which a shell that is not a login shell often lacks. The real one is loaded at its
# first use, since that takes a while and changes the environment.
# shellcheck disable=SC2317
sr_offer_module() {
    local sr_script
    ! type module &>/dev/null || return 0
    sr_find_module_scripts
    for sr_script in "${sr_module_scripts[@]}"; do
        [[ -r $sr_script ]] || continue
        module() { sr_start_modules && module "$@"; }
        ml() { sr_start_modules && ml "$@"; }
        break
    done
}

# sr_find_module NAME: sets sr_module to the loaded module that NAME asks for, as `gcc` and `gcc/13` do for gcc/13.2.
sr_find_module() {
    local IFS=:
    for sr_module in ${LOADEDMODULES-}; do
        [[ $sr_module != "$1" && $sr_module != "${1%/}"/* && ($1 != */* || $sr_module != "$1"[.-]*) ]] || return 0
    done
    sr_module=
    return 1
}

# Sets sr_families to the names of the modules that stand for a family, such as the compiler, under Lmod.
sr_find_families() {
    local sr_name
    sr_families=' '
    for sr_name in "${!LMOD_FAMILY_@}"; do sr_families+="${!sr_name} "; done
}

# A site's module is a default. The study replaces it by naming another version, or another of its family.
sr_forget_replaced_modules() {
    local sr_index sr_old sr_before=$sr_families
    sr_find_families
    for ((sr_index = 0; sr_index < ${sr_site_modules:-0}; sr_index++)); do
        sr_old=${sr_got_modules[sr_index]-}
        [[ $sr_old && :$LOADEDMODULES: != *:"$sr_old":* ]] || continue
        if [[ ${sr_old%/*} == "${1%/*}" || ($sr_before == *" ${sr_old%/*} "* && $sr_families == *" ${1%/*} "*) ]]; then
            sr_got_modules[sr_index]=
        fi
    done
}

# Leaves what each name gave in sr_got_modules.
sr_load_modules() {
    local sr_name sr_before sr_newest
    sr_asked_modules=("$@") sr_got_modules=()
    type module &>/dev/null || sr_start_modules || return
    for sr_name; do
        sr_before=:${LOADEDMODULES-}:
        sr_find_families
        module load "$sr_name" || return
        if ! sr_find_module "$sr_name" && [[ $sr_name != -* ]]; then
            # An alias loads a module of another name. Some versions return 0 for a module that does not exist.
            sr_newest=:${LOADEDMODULES-}
            [[ $sr_before == *:"${sr_newest##*:}":* ]] || sr_module=${sr_newest##*:}
            [[ $sr_module ]] || { [[ ${LOADEDMODULES-} ]] && module is-loaded "$sr_name" &>/dev/null; } ||
                { echo "scalerun: loading the module $sr_name did nothing" >&2; return 1; }
        fi
        ((${#sr_got_modules[@]} < ${sr_site_modules:-0})) || sr_forget_replaced_modules "$sr_module"
        sr_got_modules+=("$sr_module")
    done
}

# sr_check_modules SUSPECT: a later module, or a hook, may have swapped one out without a word.
sr_check_modules() {
    local sr_index sr_got
    for sr_index in "${!sr_got_modules[@]}"; do
        sr_got=${sr_got_modules[sr_index]}
        { [[ $sr_got && :${LOADEDMODULES-}: != *:"$sr_got":* ]] && ! sr_find_module "${sr_asked_modules[sr_index]}"; } || continue
        if sr_find_module "${sr_got%/*}"; then sr_got="replaced it with $sr_module"; else sr_got='unloaded it'; fi
        sr_refuse "the module ${sr_asked_modules[sr_index]} was asked for, but $1 $sr_got"
    done
}

# Noticing that an input has changed. Both the job and scalerun use this, so that their stamps can be compared.

# Prints a checksum of the names, sizes and times of all files under its arguments. It reads none of them.
sr_stamp() (
    # `ls` takes its format from these, which a study may set for its own program.
    unset BLOCK_SIZE BLOCKSIZE LS_BLOCK_SIZE POSIXLY_CORRECT QUOTING_STYLE LD_PRELOAD
    # A command line holds only so many paths.
    for ((sr_from = 1; sr_from <= $#; sr_from += 1000)); do
        LC_ALL=C TZ=UTC ls -ALRgo --full-time -- "${@:sr_from:1000}" 2>&1 || :
    done | while IFS= read -r sr_line; do
        # Blocks are allocated lazily, and a folder's own line changes when a file only passes through.
        [[ $sr_line == 'total '* || $sr_line == d* ]] || printf '%s\n' "$sr_line"
    done | cksum
)

# shellcheck disable=SC2034
# What a step's own text calls. The job's descriptors are high, because users' code takes low ones, and 200 for flock:
#   231 the journal   232 to the watchdog   233 the table of steps   234 the step's stdout
#   235 a pipe at which a command waits for the timer   236 held only for a moment   237 and 238 to and from the timer's server

if [[ ${EPOCHREALTIME-} ]]; then
    sr_now() { sr_time=$EPOCHREALTIME; }
else
    sr_now() { sr_time=$("$sr_date" +%s.%6N); }
fi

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

# sr_note_environment NAME...: these and the tuning variables. A lone step has run no code that could add one.
sr_note_environment() {
    [[ ${sr_mode-} == lone || ${sr_mode-} == plain ]] || sr_find_tuning
    sr_note_variables env "$@" "${sr_tuning[@]}"
    [[ -z ${LOADEDMODULES-} ]] || sr_note modules "$LOADEDMODULES"
}

# sr_note_command BEFORE AFTER WORD...: the launcher's words are known only here on the site.
sr_note_command() {
    (($# > 2)) || { sr_note command "$1$2"; return; }
    sr_quote "${@:3}"
    sr_note command "$1$sr_quoted $2"
}

# Each phase, and each execution of the command, gets the whole timeout.
sr_phase() {
    sr_phased=1
    sr_note phase "$1"
    printf 'again;\n' >&232
}

# Fails the step, with a reason for the summary.
sr_refuse() {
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
    said=$(set -e; sr_node_check 2>&1 >/dev/null)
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

sr_digest() {
    sr_sum=$(sha256sum <"$1") && sr_sum=${sr_sum%% *}
}

# sr_check_program PATH DIGEST: hashes it again only when its time has changed.
sr_check_program() {
    local seen=$sr_batch/program.${2:0:16}
    [[ ! -e $seen || $1 -nt $seen || $1 -ot $seen ]] || return 0
    { sr_digest "$1" && [[ $sr_sum == "$2" ]]; } || sr_fault "$1 changed after the run was planned"
    touch -r "$1" -- "$seen"
}

# sr_check_input STAMP PATH: an input that lives on the site must be as it was when it was hashed.
sr_check_input() {
    [[ $(sr_stamp "$2") == "$(<"$1")" ]] || sr_refuse "the input $2 changed after the run was planned"
}

# All runs share the campaign's copies of inputs, and permissions do not stop root.
# Damaged copies are set aside, so that no later run reads them.
sr_check_copies() {
    local folder stamp
    for folder; do [[ -d $folder ]] || sr_refuse 'the copy of an input is gone; run the spec again'; done
    stamp=$(sr_stamp "$@")
    [[ ${sr_copies:=$stamp} != "$stamp" ]] || return 0
    for folder; do mv -- "$folder" "$folder.damaged.$BASHPID"; done
    sr_refuse 'the run changed an input, which all runs share; give it its own with copy = true'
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

# shellcheck shell=bash disable=SC2030,SC2031,SC2154
# Giving a build or a prepare step a clean copy of its source, and checking what it made.

# A campaign often lies in the study's repository. There `git apply` would skip every path, `git describe` would
# describe the study, and `git clean` would remove the user's files.
sr_hide_repositories() {
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES \
        GIT_PREFIX GIT_NAMESPACE GIT_GRAFT_FILE GIT_SHALLOW_FILE GIT_IMPLICIT_WORK_TREE GIT_QUARANTINE_PATH
    export GIT_CEILING_DIRECTORIES=${sr_dir%/*}
    # The variable is a list that cannot hold a colon, so such a folder needs another name.
    [[ $sr_dir != *:* ]] || GIT_CEILING_DIRECTORIES=/proc/$BASHPID/cwd/..
}

# sr_copy_source SNAPSHOT [PRODUCT]
sr_copy_source() (
    set -e +f
    unset GLOBIGNORE IFS
    shopt -s nullglob dotglob
    shopt -u failglob nocaseglob nocasematch
    LC_ALL=C sr_product=${2-} sr_stale=()
    cd -- "$sr_dir"
    # Modes and the group are those of any new file, so that a colleague can remove the build.
    cp -RP --reflink=auto --preserve=timestamps -- "$1/." .
    chmod -R u+w,+w .
    sr_freshen . '' ''
    # Products that came along are made old, or make would take them for this variant's.
    for ((sr_first = 0; sr_first < ${#sr_stale[@]}; sr_first += 500)); do
        touch -c -h -d @86400 -- "${sr_stale[@]:sr_first:500}"
    done
)

# sr_freshen FOLDER ORIGINAL UNCONFIGURED: visits a folder of the copy and those in it, never through a link.
# ORIGINAL is the source's path according to a config.status here or above. UNCONFIGURED is set if the files
# that would rebuild the product have been removed.
sr_freshen() {
    local original=$2 unconfigured=$3 path magic
    sr_unconfigure "$1"
    for path in "$1"/*; do
        if [[ -L $path ]]; then
            continue
        elif [[ -d $path ]]; then
            sr_freshen "$path" "$original" "$unconfigured"
        elif [[ $path -ef $sr_product && $unconfigured ]]; then
            # Make has nothing to do for a file that exists and has no rule.
            rm -f -- "$path"
        elif [[ $path -ef $sr_product || $path =~ \.(o|a|so|mod|smod|lo|la)$ ]]; then
            sr_stale+=("$path")
        elif [[ -x $path ]] && read -r -N 4 magic <"$path" && [[ $magic == ?ELF ]]; then
            sr_stale+=("$path")
        fi
    done
}

# What CMake, Meson and configure wrote in the original names the original, so a build with it would compile the
# user's files and write among them. Only that is removed, since such a folder may also hold files of the user's.
# It sets its caller's `original` and `unconfigured`.
sr_unconfigure() {
    local path line generated=()
    if [[ -f $1/CMakeCache.txt && -d $1/CMakeFiles || -f $1/meson-private/coredata.dat ]]; then
        generated+=("$1"/{CMakeCache.txt,meson-private,meson-info,build.ninja,.ninja_deps,.ninja_log})
    fi
    if [[ -d $1/CMakeFiles && (${generated[0]-} || $unconfigured) ]]; then
        generated+=("$1"/{CMakeFiles,cmake_install.cmake,CTestTestfile.cmake})
    fi
    if [[ -f $1/Makefile ]] && read -r line <"$1/Makefile" && [[ $line == '# CMAKE generated file'* ]]; then
        generated+=("$1/Makefile")
    fi
    [[ ! -f $1/config.status ]] || sr_find_original "$1"
    if [[ $original ]]; then
        for path in "$1"/*; do
            [[ -f $path && ($path == */Makefile || -f $path.in) && ! $path =~ (\.(h|pc)|/configure)$ ]] || continue
            ! sr_builds_in "$original" "$path" || generated+=("$path")
        done
    fi
    ((${#generated[@]})) || return 0
    rm -rf -- "${generated[@]}" "$1/config.status"
    unconfigured=1
    echo "scalerun: $1 was configured for another folder, so its generated build files are left out; configure it in the build's command" >&2
}

# Sets `original` from the config.status in a folder.
sr_find_original() {
    local line
    while read -r line; do
        [[ $line == ac_pwd=\'*\' ]] || continue
        original=${line:8:${#line}-9}
        original=${original%"${1#.}"}
        return 0
    done <"$1/config.status"
}

# sr_builds_in FOLDER FILE: whether a file that configure wrote leads into the folder. Automake always defines the
# abs_ variables and names its helper scripts by their full paths, and neither does harm by itself.
sr_builds_in() {
    local line defines='' uses=''
    local helper='/(missing|install-sh|compile|depcomp|ar-lib)([^A-Za-z0-9_./-]|$)' variable='\$[({]abs_(top_)?(src|build)dir'
    while read -r line || [[ $line ]]; do
        if [[ $line == '#'* ]]; then
            continue
        elif [[ $line != *"$1"* ]]; then
            [[ $line != *abs_* || ! $line =~ $variable ]] || uses=1
        elif [[ $line == abs_* ]]; then
            defines=1
        elif [[ ! $line =~ $helper ]]; then
            return 0
        fi
    done <"$2"
    [[ $defines && $uses ]]
}

# sr_built [PRODUCT]: records the product's digest, and leaves the mark that later steps look for.
sr_built() {
    sr_sum=
    if (($#)); then
        [[ -f $sr_dir/$1 ]] || sr_refuse "the command succeeded but did not make $1"
        sr_digest "$sr_dir/$1"
        sr_note binary "$sr_sum"
    fi
    echo "$sr_sum" >|"$sr_dir.built"
}

# The record of a job's nodes, and of the software in a step's environment. Nothing here is timed.

sr_sysfs=${SCALERUN_SYSFS:-/sys}

# Sets sr_cpus to the numbers in a list such as 0-3,8.
sr_expand_cpus() {
    local range cpu
    sr_cpus=()
    for range in ${1//,/ }; do
        for ((cpu = ${range%-*}; cpu <= ${range#*-}; cpu++)); do sr_cpus+=("$cpu"); done
    done
}

# Sets sr_distinct to the different first lines of these files.
sr_read_distinct() {
    local file line
    local -A seen=()
    sr_distinct=()
    for file; do
        read -r line 2>/dev/null <"$file" || continue
        [[ -z $line || ${seen[$line]-} ]] || { seen[$line]=1; sr_distinct+=("$line"); }
    done
}

# The lines of several nodes pass through one pipe, which keeps only short lines whole.
sr_node_line() {
    [[ -z $3 && $1 == node ]] || printf '%s - %s %s=%s\n' "$1" "$sr_node_name" "$2" "${3:0:800}"
}

sr_node_devices() {
    local device numa text=
    for device in "$sr_sysfs/class/$2"/*; do
        # An adapter in software has no device behind it. Among the interfaces, those without one are bridges and the like.
        [[ -e $device/device || ($2 == infiniband && -e $device) ]] || continue
        device+=/device
        read -r numa 2>/dev/null <"$device/numa_node" || numa=-1
        device=${device%/device}
        text+="${text:+, }${device##*/}"
        ((numa < 0)) || text+=" (NUMA node $numa)"
    done
    sr_node_line node "$1" "$text"
}

sr_find_cpu_model() {
    local name value
    sr_cpu_model=
    while IFS=: read -r name value; do
        [[ ! $name =~ ^(model name|cpu|CPU part)[[:space:]]*$ ]] || { sr_cpu_model=${value# }; break; }
    done </proc/cpuinfo
}

sr_node_facts() {
    local value node=0 distances='' system=$sr_sysfs/devices/system
    sr_find_cpu_model
    sr_node_line node cpu "$sr_cpu_model"
    read -r value </proc/sys/kernel/osrelease && sr_node_line node kernel "$value"
    read -r _ value _ </proc/meminfo && sr_node_line node memory "$(((value + 524288) >> 20)) GiB"
    if read -r value 2>/dev/null <"$system/cpu/online"; then
        sr_expand_cpus "$value"
        sr_node_line node cpus "${#sr_cpus[@]}"
        sr_read_distinct "$system"/cpu/cpu[0-9]*/topology/thread_siblings_list
        sr_node_line node cores "${#sr_distinct[@]}"
        sr_read_distinct "$system"/cpu/cpu[0-9]*/topology/physical_package_id
        sr_node_line node sockets "${#sr_distinct[@]}"
    fi
    sr_read_distinct "$system"/cpu/cpu[0-9]*/cpufreq/scaling_governor
    sr_node_line node governor "${sr_distinct[*]}"
    if read -r value 2>/dev/null <"$system/node/online"; then
        sr_expand_cpus "$value"
        sr_node_line node numa_nodes "${#sr_cpus[@]}"
        for node in "${sr_cpus[@]}"; do
            read -r value 2>/dev/null <"$system/node/node$node/distance" || continue
            distances=${distances:-$value}
            sr_node_line listing 'NUMA distances' "$node: $value"
        done
        sr_node_line node numa_distances "$distances"
    fi
    sr_node_devices adapters infiniband
    sr_node_devices interfaces net
}

# sr_node_listing NAME COMMAND...: a tool that is missing, fails or hangs costs the job nothing but its listing.
sr_node_listing() {
    local text line lines=()
    type -P -- "$2" >/dev/null || return 0
    text=$(LC_ALL=C timeout -k 1 10 "${@:2}" 2>/dev/null </dev/null) || return 0
    mapfile -t -n 2000 lines <<<"$text"
    sr_node_line listing "$1" ''
    for line in "${lines[@]}"; do [[ -z $line ]] || sr_node_line listing "$1" "$line"; done
}

sr_node_listings() {
    # To find displays, hwloc tries the ports from 6000 up, and hangs on another server there, such as TensorBoard.
    HWLOC_COMPONENTS=-gl${HWLOC_COMPONENTS:+,$HWLOC_COMPONENTS} sr_node_listing lstopo lstopo-no-graphics
    sr_node_listing 'numactl -H' numactl -H
    [[ -d $sr_sysfs/class/infiniband || $sr_node_count != 1 ]] || return 0
    sr_node_listing ibstat ibstat
    sr_node_listing 'ucx_info -d' ucx_info -d
}

# Listings are long, and a wide job's nodes are alike or differ in their facts.
sr_describe_node() {
    sr_node_facts
    ((sr_node_index >= 8)) || sr_node_listings
}

sr_describe_nodes() {
    local boot kept text node
    if ((sr_node_count > 1)); then
        text=$(sr_on_each_node bash "$sr_batch/job.sh" --node </dev/null 231>&-)
        if [[ $text ]]; then
            printf '%s\n' "$text"
        else
            sr_describe_node
            # Of the others, at least the names are kept.
            for node in $(sr_list_nodes 2>/dev/null); do sr_node_name=$node sr_node_line listing none ''; done
        fi
    elif [[ -z $sr_is_only_machine ]]; then
        sr_describe_node
    else
        # The tools can take a second, and what they list changes only with a boot.
        read -r boot </proc/sys/kernel/random/boot_id
        kept=$sr_root/.listings.$boot
        sr_node_facts
        [[ -e $kept ]] || { sr_node_listings >"$kept.$$" && mv -f -- "$kept.$$" "$kept"; }
        cat -- "$kept"
    fi >&231
    return 0
}

# sr_note_version NAME LABEL PATTERN COMMAND...: notes LABEL and what PATTERN's group matches in the command's output.
# A batch asks once on each host for each environment, and this returns 0 when it did.
sr_note_version() {
    local kept=$sr_batch/versions.$HOSTNAME known version asked=1
    local key="$1 ${*:4} $PATH ${LD_LIBRARY_PATH-} ${LOADEDMODULES-} ${OMPI_CC-} ${OMPI_CXX-} ${OMPI_FC-} ${MPICH_CC-} ${MPICH_CXX-} ${MPICH_FC-} ${I_MPI_CC-}"
    { [[ ${sr_token-} ]] && type -P -- "$4" >/dev/null; } || return 1
    : >>"$kept"
    while IFS= read -r -d '' known && IFS= read -r -d '' version && [[ $known != "$key" ]]; do :; done <"$kept"
    if [[ $known != "$key" ]]; then
        asked=0 version=
        [[ ! $(LC_ALL=C timeout -k 1 20 "${@:4}" 2>/dev/null </dev/null) =~ $3 ]] || version=$2${BASH_REMATCH[1]}
        printf '%s\0%s\0' "$key" "$version" >>"$kept"
    fi
    [[ -z $version ]] || sr_note software "$1=$version"
    return "$asked"
}

# sr_note_compiler COMMAND: the first compiler that a build's command names, or else $CC, or else cc.
sr_note_compiler() {
    local compiler=${CC:-cc} names='cc|gcc|g\+\+|c\+\+|gfortran|clang|clang\+\+|flang|icc|icx|icpx|ifx|ifort|nvcc|nvc|nvc\+\+|nvfortran|hipcc|ftn|rustc'
    local pattern="(^|[[:space:]=;&(\"'])((/[^[:space:]\"']*/)?($names|mpi(cc|cxx|c\\+\\+|f90|fort|icc|icx|ifx))(-[0-9.]+|\\.mpich|\\.openmpi)?)([[:space:]\"']|\$)"
    [[ ! $1 =~ $pattern ]] || compiler=${BASH_REMATCH[2]}
    sr_note_version compiler '' $'([^\n]*[0-9]\\.[0-9][^\n]*)' "${compiler%% *}" --version || true
}

# sr_note_mpi MPIRUN: notes the versions of MPI and UCX. sr_recognise_mpirun must have run.
sr_note_mpi() {
    sr_note_version mpi "$sr_mpirun_name " ' ([0-9]+\.[0-9][^[:space:]]*)' "$1" --version || true
    if sr_note_version ucx '' '[Vv]ersion:? *([0-9][^[:space:]]*)' ucx_info -v; then sr_node_listing 'ucx_info -d' ucx_info -d >&231; fi
}

# shellcheck disable=SC2034
# Running each rank in a container, and knowing its image. An image is a file, or a folder whose links mean something only inside.

# Prints a checksum of an image's names, sizes and times. It reads no file.
sr_image_stamp() {
    find -H "$1" ! -type d -printf '%P %s %T@ %l\n' | LC_ALL=C sort | cksum
}

# sr_describe_image PATH STAMP: prints its stamp, its digest unless it still has that stamp, and its absolute path.
sr_describe_image() {
    local path=$1 stamp digest=
    [[ $path != \~/* ]] || path=$HOME${path:1}
    { [[ -e $path ]] && path=$(readlink -f -- "$path"); } || return 0
    stamp=$(sr_image_stamp "$path")
    if [[ $stamp != "$2" && -d $path ]]; then
        digest=$(cd -- "$path" && { find . -printf '%P %y %m %l\n'; find . -type f -exec sha256sum -- {} +; } | LC_ALL=C sort | sha256sum)
    elif [[ $stamp != "$2" ]]; then
        digest=$(sha256sum <"$path")
    fi
    printf '%s\n' "$stamp" "${digest%% *}" "$path"
}

# sr_prepare_container RUNTIME IMAGE STAMP ARG...: sets sr_container to the words that go before the program.
# The paths in sr_visible are the same inside. Both runtimes pass the variables on.
sr_prepare_container() {
    local path program=ch-run
    [[ -z $3 || $(sr_image_stamp "$2") == "$3" ]] || sr_refuse "the image $2 changed after the run was planned"
    if [[ $1 == apptainer ]]; then
        # Singularity is the same program under its older name.
        program=apptainer
        type -P apptainer >/dev/null || ! type -P singularity >/dev/null || program=singularity
        sr_container=("$program" exec --pwd "$sr_dir")
        for path in "${sr_visible[@]}"; do sr_container+=(--bind "${path//:/\\:}"); done
        sr_container+=("${@:4}" "$2")
    else
        # It refuses to start without this, which a batch job may lack.
        export USER=${USER:-$(id -un)}
        sr_container=(ch-run --cd "$sr_dir")
        # Without this, which older versions lack, the image must have a folder at each path that is bound.
        [[ $(ch-run --help 2>&1) != *--write-fake* ]] || sr_container+=(--write-fake)
        for path in "${sr_visible[@]}"; do
            if [[ $path != /tmp/* ]]; then
                sr_container+=(--bind "$path")
            elif [[ ${sr_container[0]} == ch-run ]]; then
                # It shows TMPDIR at /tmp and binds nothing below that, so only the host's own /tmp keeps this path.
                sr_container=(env -u TMPDIR "${sr_container[@]}")
            fi
        done
        sr_container+=("${@:4}" "$2" --)
    fi
    type -P "$program" >/dev/null || sr_refuse "$program is not on the PATH: load its module, or choose another runtime for the container"
}

# shellcheck disable=SC2034
# Giving a run its GPUs, and its ranks their cores. Launchers disagree on both, so each rank sees to it as it starts.

# Sets sr_allowed and sr_cpus to the CPUs that this shell may use, as a list and one by one.
sr_find_cpus() {
    local name
    while read -r name sr_allowed && [[ $name != Cpus_allowed_list: ]]; do :; done </proc/self/status
    sr_expand_cpus "$sr_allowed"
}

# Does as sr_find_cpus, and also sets sr_distinct to their cores, each as a list of CPUs.
sr_find_cores() {
    local cpu files=()
    sr_find_cpus
    for cpu in "${sr_cpus[@]}"; do files+=("$sr_sysfs/devices/system/cpu/cpu$cpu/topology/thread_siblings_list"); done
    sr_read_distinct "${files[@]}"
    ((${#sr_distinct[@]})) || sr_distinct=("${sr_cpus[@]}")
}

# sr_group_by_socket THREADS_PER_NODE: sets sr_sockets to the allowed cores of each socket, with spaces between them.
# Where the cores are too few, each hardware thread counts as one.
sr_group_by_socket() {
    local cpu core socket topology order=()
    local -A cpus_of=() socket_of=()
    sr_find_cpus
    for cpu in "${sr_cpus[@]}"; do
        topology=$sr_sysfs/devices/system/cpu/cpu$cpu/topology
        read -r core 2>/dev/null <"$topology/thread_siblings_list" || core=$cpu
        read -r socket 2>/dev/null <"$topology/physical_package_id" || socket=0
        [[ ${cpus_of[$core]-} ]] || order+=("$core")
        cpus_of[$core]+=${cpus_of[$core]:+,}$cpu socket_of[$core]=$((socket < 0 ? 0 : socket))
    done
    sr_sockets=()
    for core in "${order[@]}"; do
        (($1 <= ${#order[@]})) || cpus_of[$core]=${cpus_of[$core]//,/ }
        sr_sockets[${socket_of[$core]}]+=" ${cpus_of[$core]}"
    done
    sr_sockets=("${sr_sockets[@]}")
}

# sr_find_places DISTRIBUTION RANKS THREADS: sets sr_places to the CPUs of each rank of this node, or to nothing if
# they do not fit. A rank spans sockets only if the ranks cannot all have their cores in one.
sr_find_places() {
    local socket cores=() room=0 rank=0 turn=0 place taken=()
    sr_group_by_socket $(($2 * $3))
    sr_places=()
    (($2 * $3 <= ${#sr_cpus[@]})) || return 0
    for socket in "${sr_sockets[@]}"; do
        read -r -a cores <<<"$socket"
        ((room += ${#cores[@]} / $3)) || true
    done
    ((room >= $2)) || sr_sockets=("${sr_sockets[*]}")
    while ((rank < $2)); do
        socket=$((turn % ${#sr_sockets[@]}))
        read -r -a cores <<<"${sr_sockets[socket]}"
        if ((${taken[socket]:=0} + $3 > ${#cores[@]})); then
            turn=$((turn + 1))
            continue
        fi
        printf -v place '%s,' "${cores[@]:${taken[socket]}:$3}"
        sr_places[rank++]=${place%,}
        ((taken[socket] += $3))
        [[ $1 == compact ]] || turn=$((turn + 1))
    done
}

sr_gpu_variables=(CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK)

# sr_cut_gpus COUNT: leaves the first so many devices visible. Sets sr_gpus to the number that there were, if that is known.
sr_cut_gpus() {
    local name devices=() list index
    sr_gpus=
    for name in "${sr_gpu_variables[@]}"; do
        [[ ${!name-} && ${!name} != NoDevFiles ]] || continue
        IFS=, read -r -a devices <<<"${!name}"
        [[ $sr_gpus ]] && ((sr_gpus <= ${#devices[@]})) || sr_gpus=${#devices[@]}
        printf -v list '%s,' "${devices[@]:0:$1}"
        export "$name=${list%,}"
    done
    [[ -z $sr_gpus ]] || return 0
    for ((index = 0; index < $1; index++)); do devices+=("$index"); done
    printf -v list '%s,' "${devices[@]-}"
    export CUDA_VISIBLE_DEVICES=${list%,} ROCR_VISIBLE_DEVICES=${list%,} ZE_AFFINITY_MASK=${list%,}
}

# sr_limit_gpus COUNT: a job on whole nodes gets all of their GPUs, whatever it asked for.
sr_limit_gpus() {
    sr_cut_gpus "$1"
    ((${sr_gpus:-$1} >= $1)) || sr_refuse "the run asks for $1 GPUs, but only $sr_gpus can be seen here"
}

# sr_prepare_ranks GPUS DISTRIBUTION RANKS THREADS: sets sr_placer to the words with which each rank starts.
# GPUS or DISTRIBUTION may be "-", and GPUS is "listed" where the study lists the devices.
# The ranks are timed, so all that can be is worked out here.
sr_prepare_ranks() {
    local name script=$sr_batch/rank.$sr_step.sh
    sr_places=() sr_allowed=
    if [[ $2 != - ]]; then
        type -P taskset >/dev/null || sr_refuse 'distribution needs taskset, which is part of util-linux'
        sr_fit_binding cores $(($3 * $4))
        sr_find_places "${@:2}"
    fi
    {
        declare -p sr_sysfs sr_gpu_variables sr_places sr_allowed
        declare -f sr_expand_cpus sr_find_cpus sr_group_by_socket sr_find_places sr_cut_gpus sr_ask_local_rank sr_start_rank
        # srun would replace the study's list with that of the job.
        [[ $1 != listed ]] || for name in "${sr_gpu_variables[@]}"; do declare -p "$name" 2>/dev/null || echo "unset $name"; done
        echo "sr_start_rank $* \"\$@\""
    } >"$script"
    # With -p, bash reads no BASH_ENV.
    sr_placer=(bash -p "$script")
}

# sr_start_rank GPUS DISTRIBUTION RANKS THREADS PROGRAM...
sr_start_rank() {
    local planned_for=$sr_allowed rank
    [[ $1 == - || $1 == listed ]] || sr_cut_gpus "$1"
    [[ $2 != - ]] || exec -- "${@:5}"
    sr_ask_local_rank
    rank=${OMPI_COMM_WORLD_LOCAL_RANK:-${MPI_LOCALRANKID:-${PALS_LOCAL_RANKID:-$sr_local_rank}}}
    [[ $rank ]] || { echo 'scalerun: distribution needs a launcher that tells a rank its number on the node' >&2; exit 1; }
    sr_find_cpus
    # A shared node may have given the job other CPUs than its first node did.
    [[ $sr_allowed == "$planned_for" ]] || sr_find_places "${@:2:3}"
    [[ ${sr_places[rank]-} ]] || exec -- "${@:5}"
    exec taskset -c "${sr_places[rank]}" "${@:5}"
}

# shellcheck disable=SC2034
# What launchers need to know: whether the cores suffice, and which MPI a program or an mpirun belongs to.

# sr_fit_binding BIND THREADS_PER_NODE: sets sr_binding to BIND, or to `threads` or `none` where cores are too few.
# Launchers would refuse such a run, or stack some ranks and leave others alone.
sr_fit_binding() {
    sr_binding=$1
    [[ $1 == cores ]] || return 0
    sr_find_cores
    if (($2 > ${#sr_cpus[@]})); then
        sr_binding=none
        sr_warn oversubscribed "$2 threads on a node with ${#sr_cpus[@]} CPUs cannot have a core each, so the ranks were not bound"
    elif (($2 > ${#sr_distinct[@]})); then
        sr_binding=threads
        sr_warn oversubscribed "$2 threads on a node with ${#sr_distinct[@]} cores cannot have one each, so they were bound to hardware threads"
    fi
}

# sr_check_cores THREADS: for a run without a launcher. A scheduler may count hardware threads as CPUs.
sr_check_cores() {
    sr_find_cores
    (($1 <= ${#sr_distinct[@]} || $1 > ${#sr_cpus[@]})) ||
        sr_warn oversubscribed "$1 threads share ${#sr_distinct[@]} cores, which have ${#sr_cpus[@]} hardware threads"
}

# sr_has_word PATTERN WORD...: whether one of the words matches the regular expression.
sr_has_word() {
    local word
    for word in "${@:2}"; do [[ ! $word =~ $1 ]] || return 0; done
    return 1
}

# sr_find_linked_mpi WORD...: sets sr_linked_mpi by the first program that has one: openmpi, mpich (Intel MPI is one),
# pmix (an MPICH built for PMIx), cray, or nothing. Sets sr_needs_pmix if it speaks nothing else, and sr_libraries.
sr_find_linked_mpi() {
    local program libraries
    sr_linked_mpi='' sr_needs_pmix='' sr_libraries=''
    for program in "${@:1:8}"; do
        type -P -- "$program" >/dev/null || continue
        program=$(type -P -- "$program")
        if libraries=$(ldd -- "$program" 2>/dev/null); then
            case $libraries in
                *libmpi_cray* | *libmpi_gnu* | *libmpi_intel* | *libmpi_nvidia*) sr_linked_mpi=cray ;;
                *libopen-pal* | *libmpi.so.[24]0*) sr_linked_mpi=openmpi ;;
                *libpmix*) sr_linked_mpi=pmix ;;
                *libmpich* | *libmpi.so.12*) sr_linked_mpi=mpich ;;
            esac
            sr_libraries=$libraries
            sr_find_need_for_pmix
        elif [[ $(head -c 4 -- "$program" | tr -cd ELF) != ELF ]]; then
            continue
        elif grep -qsaF ompi_mpi_comm_world -- "$program"; then
            sr_linked_mpi=openmpi
        elif grep -qsaF MPIR_Init_thread -- "$program"; then
            sr_linked_mpi=mpich
        fi
        [[ -z $sr_linked_mpi ]] || return 0
    done
}

sr_find_need_for_pmix() {
    case $sr_linked_mpi in
        # This is the library of Open MPI 5, which has dropped the older interfaces.
        openmpi) [[ $sr_libraries != *libopen-pal.so.[89][0-9]* ]] || sr_needs_pmix=1 ;;
        # Some builds of MPICH have both, and those read the variable in which Hydra names its socket.
        pmix)
            [[ $sr_libraries =~ libmpi(ch)?\.so[.0-9]*\ =\>\ ([^$'\n']*)\ \( ]] || return 0
            grep -qsaF PMI_FD -- "${BASH_REMATCH[2]}" || sr_needs_pmix=1
            ;;
    esac
}

# sr_keep_binding BIND: MVAPICH would bind each rank anew, and all of its threads to one core.
sr_keep_binding() {
    [[ $1 == launcher || ${sr_libraries,,} != *mvapich* ]] ||
        export MV2_ENABLE_AFFINITY=${MV2_ENABLE_AFFINITY:-0} MVP_ENABLE_AFFINITY=${MVP_ENABLE_AFFINITY:-0}
}

# Sets sr_mpirun_family to openmpi, mpich or intel, and sr_mpirun_name, or fails with the reason in sr_mpirun_fault.
sr_recognise_mpirun() {
    local version
    sr_mpirun_family='' sr_mpirun_fault="$1 is not on the PATH: load an MPI module, or set [plugins.mpirun] program"
    type -P -- "$1" >/dev/null || return 1
    version=$("$1" --version 2>&1 </dev/null) || true
    sr_mpirun_fault="$1 is not the launcher of Open MPI, MPICH or Intel MPI: ${version%%$'\n'*}"
    case $version in
        *'Intel(R) MPI'*) sr_mpirun_family=intel sr_mpirun_name='Intel MPI' ;;
        *'Open MPI'* | *OpenRTE* | *open-mpi.org*) sr_mpirun_family=openmpi sr_mpirun_name='Open MPI' ;;
        *HYDRA*) sr_mpirun_family=mpich sr_mpirun_name=MPICH ;;
        *) return 1 ;;
    esac
}

# Finding and ending all that a step started. Launchers put ranks into groups and sessions of their own,
# so a process belongs to a step by its group, by its parent, or by the SCALERUN_STEP that it inherited.

# Sets sr_stat to the fields after the name: 0 state, 1 parent, 2 group, 19 start time, and 35, which is -1 for a thread.
sr_read_stat() {
    local line=
    read -r -d '' line 2>/dev/null <"/proc/$1/stat"
    # shellcheck disable=SC2206
    sr_stat=(${line##*) })
    [[ $line && ${sr_stat[0]} != Z ]]
}

# sr_is_marked PID MARK. Bash 4.2 cannot read past a NUL, so it takes the slow way.
if [[ $BASH_VERSION == 4.2.* ]]; then
    sr_is_marked() {
        local variable
        while IFS= read -r -d '' variable; do
            [[ $variable != "SCALERUN_STEP=$2"* ]] || return 0
        done 2>/dev/null <"/proc/$1/environ"
        return 1
    }
else
    sr_is_marked() {
        local environment=
        read -r -N 4000000 environment 2>/dev/null <"/proc/$1/environ"
        [[ $environment == *"SCALERUN_STEP=$2"* ]]
    }
fi

# sr_find GROUP MARK SINCE PID...: leaves in sr_members those that are the step's and alive.
sr_find() {
    local group=$1 mark=$2 since=$3 pid parents=() known=() grew=1
    shift 3
    for pid in "${!sr_members[@]}"; do known[pid]=1; done
    sr_members=()
    for pid; do
        pid=${pid#/proc/}
        { sr_read_stat "$pid" && ((sr_stat[19] >= since && sr_stat[35] != -1)); } || continue
        parents[pid]=${sr_stat[1]}
        if ((sr_stat[2] == group)) || [[ ${known[pid]-} ]] || sr_is_marked "$pid" "$mark"; then sr_members[pid]=1; fi
    done
    while ((${#sr_members[@]} && grew)); do
        grew=0
        for pid in "${!parents[@]}"; do
            [[ ${sr_members[pid]-} || -z ${sr_members[${parents[pid]}]-} ]] || { sr_members[pid]=1; grew=1; }
        done
    done
    ((${#sr_members[@]}))
}

# sr_count_pages GROUP MARK SINCE: sets sr_pages to the step's resident memory. Reading all of /proc each second
# would take from the run, so only its known processes are read, and those that have begun since the last call.
sr_count_pages() {
    local last pid pages newer=()
    read -r _ _ _ _ last </proc/loadavg
    if ((last < sr_newest_pid)); then
        newer=(/proc/[0-9]*)
    elif ((last > sr_newest_pid + 30)); then
        for pid in /proc/[0-9]*; do ((${pid#/proc/} <= sr_newest_pid)) || newer+=("$pid"); done
    else
        for ((pid = sr_newest_pid + 1; pid <= last; pid++)); do [[ ! -e /proc/$pid ]] || newer+=("$pid"); done
    fi
    sr_newest_pid=$last sr_pages=0
    ((${#newer[@]} == 0)) || sr_find "$@" "${!sr_members[@]}" "${newer[@]}"
    for pid in "${!sr_members[@]}"; do
        if read -r _ pages _ <"/proc/$pid/statm"; then ((sr_pages += pages)); else unset "sr_members[pid]"; fi
    done 2>/dev/null
}

# sr_end GROUP MARK SINCE: TERM first, so that a launcher can stop its ranks on other nodes.
sr_end() {
    local round=0
    sr_members=()
    while sr_find "$@" /proc/[0-9]* && ((round < 100)); do
        ((round != 0)) || kill -TERM "${!sr_members[@]}" 2>/dev/null
        ((round++ < 25)) || kill -KILL "${!sr_members[@]}" 2>/dev/null
        sleep 0.1
    done
    sr_uptime
}

# Sets sr_ancestors to the processes above the job. An orphan becomes the child of one of these.
sr_find_ancestors() {
    local pid=$$
    sr_ancestors=' 1 '
    while sr_read_stat "$pid" && pid=${sr_stat[1]} && ((pid > 1)); do sr_ancestors+="$pid "; done
}

# sr_end_strays GROUP MARK SINCE, once the step's own process has ended, so that all it left descends from an orphan.
# After a short step only the few newest process ids can be one, which saves reading all of /proc.
sr_end_strays() {
    local last pid name parent
    read -r _ _ _ _ last </proc/loadavg
    sr_uptime
    if ((last >= $1 && last - $1 < 200 && sr_ticks - $3 < 100)); then
        for ((pid = $1 + 1; pid <= last; pid++)); do
            [[ -e /proc/$pid ]] || continue
            read -r _ name _ parent _ 2>/dev/null <"/proc/$pid/stat" || continue
            [[ $name == *')' && $sr_ancestors != *" $parent "* ]] || break
        done
        ((pid <= last)) || return 0
    fi
    sr_members=()
    sr_find "$@" /proc/[0-9]* || return 0
    sr_warn_of_strays "$2"
    sr_let_filters_finish "$@"
    sr_end "$@"
}

# Sets sr_filters to the members that read from a pipe, and all that they started. The timer's relay is one.
sr_find_filters() {
    local pid above name
    sr_filters=()
    for pid in "${!sr_members[@]}"; do
        above=$pid
        while [[ ${sr_members[above]-} ]] && read -r name 2>/dev/null <"/proc/$above/comm"; do
            [[ ! -p /proc/$above/fd/0 && $name != scalerun-relay ]] || { sr_filters[pid]=1; break; }
            sr_read_stat "$above" || break
            above=${sr_stat[1]}
        done
    done
    ((${#sr_filters[@]}))
}

# sr_let_filters_finish GROUP MARK SINCE. After `exec > >(filter)` the end of the output is still in the pipe when the
# step ends. A filter ends by itself once nothing can write to it, so it is given time for as long as it reads.
sr_let_filters_finish() {
    local pid bytes progress before='' round=0 idle=0
    while sr_find_filters && ((idle < 30)); do
        if ((++round > 600)); then
            sr_warn output_cut 'a filter was still reading its pipe a minute after the step, and was ended'
            break
        fi
        progress=
        for pid in "${!sr_members[@]}"; do
            [[ ${sr_filters[pid]-} ]] || { kill -TERM "$pid" 2>/dev/null; continue; }
            read -r _ bytes 2>/dev/null <"/proc/$pid/io"
            progress+="$pid $bytes "
        done
        if [[ $progress == "$before" ]]; then ((++idle)); else idle=0 before=$progress; fi
        sleep 0.1
        sr_find "$@" /proc/[0-9]*
    done
}

# Work that a command left in the background is missing from its time. What `before` or a plugin started lacks
# the command's mark, and MPI's own helpers often take a moment longer than the program.
sr_warn_of_strays() {
    local pid name
    for pid in "${!sr_members[@]}"; do
        [[ $sr_mode == plain || $sr_mode == lone || $sr_mode == measured-shell ]] || sr_is_marked "$pid" "$1command" || continue
        read -r name 2>/dev/null <"/proc/$pid/comm" || continue
        [[ ! $name =~ ^(orted|prted?|hydra_.*|pmi_proxy|srun|ssh|scalerun-relay)$ ]] || continue
        sr_warn left_running "\`$name\` was still running when the command returned, and was ended; if it is part of the work, end the command with \`wait\`"
        break
    done
}

# Building the timer. Compute nodes often have no compiler, so scalerun also tries this on the login node.

# sr_find_timer ROOT SOURCE_FOLDER: sets sr_timer to a timer that works on this machine, or to nothing.
sr_find_timer() {
    local sr_compiler sr_linking sr_made
    sr_timer=$1/tools/timer-${2##*/}.$HOSTTYPE
    sr_made=$sr_timer.$HOSTNAME.$BASHPID
    ! "$sr_timer" &>/dev/null || return 0
    mkdir -p -- "$1/tools" 2>/dev/null
    # On a Cray, `cc` would link MPI. A static timer starts sooner, and no LD_PRELOAD of the study's reaches it.
    for sr_compiler in gcc cc clang; do
        type -P "$sr_compiler" >/dev/null || continue
        for sr_linking in -static ''; do
            if TMPDIR=$1/tools "$sr_compiler" -pipe -s -pthread $sr_linking -o "$sr_made" "$1/$2/timer.c" </dev/null &&
                "$sr_made" && mv -f -- "$sr_made" "$sr_timer"; then
                return 0
            fi
        done
    done &>/dev/null
    rm -f -- "$sr_made"
    sr_timer=
}

# sr_begin_timer ROOT SOURCE_FOLDER: builds it in the background, while scalerun writes the first job for this machine.
sr_begin_timer() {
    [[ ! -e $1/tools ]] && mkdir -- "$1/tools" && : >"$1/tools/building" || return 0
    { echo "$BASHPID" >"$1/tools/building"; sr_find_timer "$1" "$2"; rm -f -- "$1/tools/building"; } </dev/null &>/dev/null &
}

# sr_await_timer ROOT: a compiler that is still at work would disturb the first runs. One that was killed leaves its
# mark, so after a second the wait goes on only while its process lives, and for a minute at most.
sr_await_timer() {
    local sr_tries sr_builder
    [[ -e $1/tools/building ]] || return 0
    for ((sr_tries = 0; sr_tries < 3500; sr_tries++)); do
        [[ -e $1/tools/building ]] || return 0
        if ((sr_tries < 500)); then
            read -r -t 0.002 -u 236
        else
            { read -r sr_builder <"$1/tools/building" && kill -0 "$sr_builder"; } 2>/dev/null || break
            read -r -t 0.02 -u 236
        fi
    done 236<> <(:)
    rm -f -- "$1/tools/building"
}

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

# shellcheck disable=SC2034
# A plain step is a program with literal words and variables, and nothing else. A timer that stays beside the lane
# starts these (templates/timer/serve.h), since forking this shell would take longer than many a short program.

sr_server=''

# Returns whether there is a server. One that has died is not replaced, and its steps are forked like any other.
sr_has_server() {
    [[ $sr_timer && -z $sr_server ]] || { [[ $sr_server == [1-9]* ]]; return; }
    exec 237<> <(:) 238<> <(:)
    # Without job control, it and all that it starts would ignore INT and QUIT.
    set -m
    (exec "$sr_timer" serve "${sr_tuning[@]}") <&237 >&238 233<&- 234>&- 237>&- 238>&- &
    set +m
    sr_server=$! sr_ancestors+="$! "
    disown
}

# The lane's counterpart of sr_time_plain, with the same arguments. It fails if the step must be forked after all.
sr_serve_plain() {
    ! declare -F -- "${@:$2 + 3:1}" >/dev/null || return
    printf '%s\0' "$sr_step" "$sr_dir" "$sr_since $sr_timeout $sr_memory" "$1" $(($2 + 1)) $(($# - 1)) \
        "SCALERUN_STEP=$sr_mark$sr_step/" "${@:3}" >&237
    if read -r -N 1 -t 0.2 -u 238 _ || sr_await_reply; then
        read -r -u 238 sr_pid sr_exit sr_bytes sr_has_strays
    else
        sr_server=gone sr_pid=-1 sr_bytes=0
        sr_note fault 'its timer was killed'
    fi
    return 0
}

# Fails if the server has died. A signal does not end a `read`, so this one has a time limit. Before bash 5.2 such a
# `read` can lose the byte that comes as its time runs out, so it takes only one of the reply's leading spaces.
sr_await_reply() {
    while kill -0 "$sr_server" 2>/dev/null; do
        [[ -z $sr_signalled ]] || kill -ALRM "$sr_server"
        ! read -r -N 1 -t 1 -u 238 _ || return 0
    done
    return 1
}

# Executing a table of steps, one after another, each with its own limits and clean-up.
# A step in the table is a line "# step NUMBER FOLDER MODE TIMEOUT MEMORY SECONDS NEEDS", its text, and a NUL.
# NEEDS are the folders of the steps that must have succeeded, with commas between them, or "-".
#
# Steps are forks of this shell, so a variable here without the prefix would replace one of the user's.
# Bash copies a function's whole body for each call, so what seldom happens has functions of its own.

sr_lane() {
    local sr_started=0 sr_fails=0 sr_lane_pid=$BASHPID
    trap 'sr_signalled=1' TERM HUP INT
    exec 235<> <(:)
    exec 233<"$sr_batch/steps.$sr_task" 232> >(sr_watchdog)
    sr_uptime
    while read -r -d '' -u 233 _ _ sr_step sr_dir sr_mode sr_timeout sr_memory sr_seconds sr_needs sr_text; do
        [[ ! -e $sr_dir.stdout ]] || continue
        ! sr_must_stop || break
        ((!sr_job_seconds)) || ((!sr_started || sr_ticks - sr_job_began + sr_seconds * 100 < sr_job_seconds * 100)) || break
        if [[ $sr_needs != - ]] && ! sr_has_its_needs; then
            sr_note unbuilt ''
            continue
        fi
        # Making the step's output file is also the claim on it, against other lanes and `cancel`.
        set -C
        { : >"$sr_dir.stdout"; } 2>/dev/null || { set +C; continue; }
        set +C
        sr_started=1 sr_dir=$sr_root/$sr_dir sr_since=$sr_ticks sr_how=exited sr_exit=143
        # On a line of its own: under `||` or `if`, bash would turn `set -e` off in the whole step.
        sr_execute
        sr_conclude || ((++sr_fails != sr_max_fails)) || break
    done
    printf '0;\n' >&232
    sr_step=-
}

sr_has_its_needs() {
    local sr_need
    for sr_need in ${sr_needs//,/ }; do [[ -e $sr_need.built ]] || return; done
}

sr_execute() {
    [[ -z $sr_oom_file ]] || sr_count_oom_kills
    sr_now
    # No record, no run: with the journal unwritable, the work would be done for nothing.
    printf 'start %s %s\n' "$sr_step" "$sr_time" >&231 || exit
    sr_bytes='' sr_has_strays=1
    [[ $sr_mode == plain ]] && sr_has_server && eval "sr_serve_plain${sr_text#sr_time_plain}" && return
    # On a line of its own, for the sake of `set -e`.
    sr_fork_step
}

sr_fork_step() {
    exec 234>>"$sr_dir.stdout"
    # Job control gives the step a process group of its own. Left on, it would end the wait when the step is stopped.
    set -m
    (sr_start) </dev/null >&234 2>>"$sr_dir.stderr" 234>&- 233<&- 237>&- 238>&- &
    set +m
    sr_pid=$!
    printf '%s;\n' "$sr_pid $sr_step $sr_since $sr_timeout $sr_memory" >&232
    # What bash says of a step that was killed quotes this script.
    [[ $sr_signalled ]] || { wait "$sr_pid" 2>/dev/null; sr_exit=$?; }
}

sr_conclude() {
    [[ $sr_exit == 0 && ! -e $sr_batch/ended.$sr_step ]] || sr_find_how_it_ended
    if [[ $sr_how != exited ]]; then
        sr_end "$sr_pid" "$sr_mark$sr_step/" "$sr_since"
    elif ((sr_has_strays)); then
        sr_end_strays "$sr_pid" "$sr_mark$sr_step/" "$sr_since"
    else
        sr_uptime
    fi
    [[ $sr_how != exited ]] || sr_review_step
    [[ -z $sr_oom_file ]] || ! sr_count_oom_kills || sr_how=memory
    sr_has_room || sr_note_no_room || exit
    [[ $sr_bytes ]] || read -r _ sr_bytes <"/proc/$sr_lane_pid/fdinfo/234"
    sr_now
    printf 'end %s .\n' "$sr_step $sr_time $sr_exit $sr_how ${sr_bytes:-0}" >&231
    [[ $sr_exit == 0 && $sr_how == exited ]]
}

sr_find_how_it_ended() {
    ((sr_exit == 0)) || sr_await_signal
    if [[ -e $sr_batch/ended.$sr_step ]]; then
        read -r sr_how <"$sr_batch/ended.$sr_step" || sr_how=timeout
    elif [[ $sr_signalled ]]; then
        sr_how=signalled
    fi
}

sr_note_no_room() {
    [[ -d $sr_batch ]] || { sr_note fault "the campaign's folder was moved or removed while its job ran"; return; }
    sr_note fault "$sr_no_room"
}

# Returns 0 if the job's cgroup has killed a process since the last call.
sr_count_oom_kills() {
    local name value before=$sr_oom_kills
    while read -r name value; do
        [[ $name != oom_kill ]] || sr_oom_kills=$value
    done <"$sr_oom_file"
    ((sr_oom_kills != before))
}

# A simple command starts straight from a fork of this shell. Anything else gets a shell of its own,
# in which `$$` is not the job's.
sr_start() {
    export SCALERUN_STEP=$sr_mark$sr_step/
    sr_return_to_folder
    [[ $sr_mode != *shell ]] || sr_start_shell
    set -e +m
    eval "$sr_text"
}

# What BASH_ENV prints as the shell starts is not the step's output.
sr_start_shell() {
    sr_gnu_time=()
    [[ $sr_timer || $sr_mode != measured-shell ]] || sr_find_gnu_time
    sr_enter_user_shell
    command exec "${sr_gnu_time[@]}" "$BASH" "$sr_batch/job.sh" --step "$sr_task" "$sr_step" "$sr_dir" "$sr_timer" "$sr_gnu_time_path" \
        236<<<"$sr_text" 234>&1 >&2
}

sr_own_shell() {
    sr_task=$2 sr_step=$3 sr_dir=$4 sr_timer=$5 sr_gnu_time_path=$6
    IFS= read -r -d '' sr_text <&236
    exec 236<&- >&234 234>&-
    sr_return_to_folder
    set -e --
    eval "$sr_text"
}

# shellcheck disable=SC2034
# A job from its start to its end: claiming its task, recording its host, and starting its lanes.

sr_main() {
    case ${1-} in
        --step) sr_own_shell "$@" ;;
        --node) sr_describe_node ;;
        --oom) sr_report_oom_kills ;;
        --sweep) sr_end -1 "$sr_token/$2/" 0 ;;
        *) sr_run_task "${1:-$sr_task_index}" ;;
    esac
}

sr_run_task() {
    local sr_lane_pids=() sr_describer
    sr_task=$1 sr_mark=$sr_token/$1/ sr_step=- sr_signalled='' sr_is_doomed=''
    cd -- "$sr_root" || exit
    trap 'sr_signalled=1' TERM HUP INT
    sr_announce_job
    # A batch may be submitted twice, or requeued. Only one copy of a task gets past this line.
    mkdir -- "$sr_batch/claim.$sr_task" 2>/dev/null || exit 0
    exec 231>>"$sr_batch/journal.$sr_task" || exit
    sr_uptime
    sr_job_began=$sr_ticks
    sr_describe_host || exit
    sr_await_turn
    # The first job on a site has the timer to compile meanwhile.
    sr_describe_nodes &
    sr_describer=$!
    sr_find_tools
    wait "$sr_describer"
    sr_find_ancestors
    if ((sr_lanes == 1)); then
        sr_lane
    else
        while ((${#sr_lane_pids[@]} < sr_lanes)); do
            sr_lane &
            sr_lane_pids+=($!)
        done
        until wait; do kill -TERM "${sr_lane_pids[@]}" 2>/dev/null; done
    fi
    [[ -z $sr_signalled ]] || sr_note signalled ''
    sr_note bye ''
    : >"$sr_batch/done.$sr_task"
}

sr_describe_host() {
    sr_note hello "$sr_node_name" || return
    sr_find_cpu_model
    sr_note model "$sr_cpu_model"
    sr_find_tuning
    sr_note_variables inherited "${sr_tuning[@]}"
}

sr_must_stop() {
    [[ $sr_signalled || $sr_is_doomed || -e $sr_batch/stop.$sr_task ]]
}

sr_find_tools() {
    local path
    sr_timer='' sr_gnu_time_path=''
    [[ -z $sr_timer_source ]] || { sr_await_timer "$sr_root"; sr_find_timer "$sr_root" "$sr_timer_source"; }
    if [[ $sr_timer_source && -z $sr_timer ]] && path=$(type -P time) && [[ $("$path" --version 2>&1) == *GNU* ]]; then
        sr_gnu_time_path=$path
    fi
    sr_find_oom_file
}

# Sets sr_oom_file to the cgroup's file that counts the job's kills for lack of memory, if there is one.
sr_find_oom_file() {
    local controllers path
    sr_oom_file='' sr_oom_kills=0
    [[ -r /proc/self/cgroup ]] || return 0
    while IFS=: read -r _ controllers path; do
        sr_find_job_cgroup "$path" || continue
        # Version 2 of cgroups names no controllers, and counts the kills in the folders below as well.
        case $controllers in
            '') path=/sys/fs/cgroup$sr_job_cgroup/memory.events ;;
            *memory*) path=/sys/fs/cgroup/memory$path/memory.oom_control ;;
        esac
        [[ ! -f $path ]] || sr_oom_file=$path
    done </proc/self/cgroup
}

sr_report_oom_kills() {
    sr_find_oom_file
    [[ -z $sr_oom_file ]] || sr_count_oom_kills
    echo "oom_kills $sr_oom_kills"
}

# shellcheck shell=bash disable=SC2034,SC2154
# The job's side of Slurm. templates/job/scheduler.sh says what each of these is for.

sr_task_index=${SLURM_ARRAY_TASK_ID:-0}
sr_node_name=${SLURMD_NODENAME:-$HOSTNAME} sr_node_index=${SLURM_NODEID:-0} sr_node_count=${SLURM_JOB_NUM_NODES:-1}

sr_list_nodes() { scontrol show hostnames; }

# srun keeps only short lines of several nodes apart.
sr_on_each_node() {
    timeout -k 1 60 srun --nodes="$sr_node_count" --ntasks="$sr_node_count" --ntasks-per-node=1 --cpus-per-task=1 --mpi=none \
        --mem=0 --export=ALL --job-name=describe-nodes "$@"
}

# Slurm signals a job's processes one by one.
sr_await_signal() { sleep 0.3; }

# The job's own folder has other names from version to version, but is always the one above the step's.
sr_find_job_cgroup() { [[ $1 =~ ^(.*)/step_[^/]+ ]] && sr_job_cgroup=${BASH_REMATCH[1]}; }

sr_review_step() {
    if sr_is_preempted; then
        sr_note fault 'its job was preempted'
        sr_is_doomed=1
    elif sr_heard_of_oom_kill || { ((sr_exit != 0 && sr_node_count > 1)) && sr_count_oom_kills_everywhere; }; then
        sr_how=memory
    elif ((sr_exit == 0)) && sr_heard_of_cancelled_step; then
        # A script may start a helper with srun and end it on purpose, so only a run that srun itself starts is certain.
        if [[ $sr_text == *srun_prepare* || $sr_text =~ sr_time_(program|plain)\ \'?([^\ ]*/)?srun\  ]]; then
            sr_note fault 'Slurm cancelled its ranks before they had finished'
        else
            sr_warn step_cancelled 'Slurm cancelled a step that this run had started, so the run may have been cut short'
        fi
    fi
}

# A program may answer the signal by saving its state and returning 0, and only Slurm's remark shows it.
sr_heard_of_cancelled_step() {
    [[ -s $sr_dir.stderr ]] && grep -qaE '\*\*\* STEP [0-9._+]+ ON [^ ]+ CANCELLED AT ' -- "$sr_dir.stderr"
}

# With a grace time, Slurm signals only the ranks. A program that then saves its state and returns 0 looks finished.
sr_is_preempted() {
    if [[ -z ${sr_preempts+known} ]]; then
        sr_preempts=1
        [[ ! $(timeout -k 1 20 scontrol show config 2>/dev/null) =~ PreemptMode\ *=\ *OFF ]] || sr_preempts=
    fi
    [[ $sr_preempts && $(timeout -k 1 20 scontrol -o show job "$SLURM_JOB_ID" 2>/dev/null | sr_own_line) =~ PreemptTime=[0-9] ]]
}

# The last task of an array has the array's own id, which selects all of its tasks.
sr_own_line() { grep "^JobId=$SLURM_JOB_ID "; }

# srun says so itself, and under another launcher the rank's timer does.
sr_heard_of_oom_kill() {
    [[ -s $sr_dir.stderr ]] && tail -c 100000 -- "$sr_dir.stderr" |
        grep -qaE '^srun: error: .*: Out Of Memory|error: Detected [0-9]+ oom[-_]kill event|scalerun: a rank ran out of memory'
}

# For ranks that have no timer. A node keeps its count only while a step of the job is there, as one always is under
# PrologFlags=Contain. Returns 0 if the count has risen since the last call.
sr_count_oom_kills_everywhere() {
    local count before=${sr_all_oom_kills-0}
    [[ $sr_oom_file ]] || return 1
    sr_all_oom_kills=0
    for count in $(sr_on_each_node bash "$sr_batch/job.sh" --oom </dev/null 2>/dev/null 231>&- | sed -n 's/^oom_kills //p'); do
        ((sr_all_oom_kills += count))
    done
    ((sr_all_oom_kills > before))
}

sr_ask_local_rank() { sr_local_rank=${SLURM_LOCALID-}; }

sr_tell_shape() {
    # This repeats the job's CPUs for each task, and srun refuses to start if the two disagree.
    unset SLURM_TRES_PER_TASK
    export SLURM_NTASKS=$1 SLURM_NPROCS=$1 SLURM_NTASKS_PER_NODE=$2 SLURM_CPUS_PER_TASK=$3
    # An mpirun that is given no count starts as many ranks as this says. The last nodes may have one fewer.
    local counts=() node
    for ((node = 0; node < sr_node_count; node++)); do counts+=($((($1 + sr_node_count - 1 - node) / sr_node_count))); done
    printf -v SLURM_TASKS_PER_NODE '%s,' "${counts[@]}"
    export SLURM_TASKS_PER_NODE=${SLURM_TASKS_PER_NODE%,}
}

sr_main "$@"
