#!/usr/bin/env bash
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=1
#SBATCH --time=00:05:00
#SBATCH --exclusive
# One batch of a scalerun campaign. Task N executes the steps in steps.N and records them in journal.N.
# shellcheck disable=SC2034,SC2119,SC2120,SC2154

sr_root=/tmp/scalerun-format-1/campaign
sr_batch=$sr_root/batches/0002-59855c
sr_token=scalerun-d5c2df90-2-59855c
sr_under_slurm=1
# Steps side by side; the job's length in seconds; failures after which no step starts. 0 is no limit.
sr_lanes=1
sr_job_seconds=300
sr_max_fails=0
# The batches that must end first.
sr_after=()
sr_find_tuning() { sr_tuning=("${!OMP_@}" "${!GOMP_@}" "${!KMP_@}" "${!UCX_@}" "${!OMPI_@}" "${!I_MPI_@}" "${!MPIR_CVAR_@}" "${!FI_@}"); }


# `module` is a shell function, which a shell that is not a login shell often lacks.
sr_load_modules() {
    local init name
    for init in "${MODULESHOME:-/nonexistent}/init/bash" /etc/profile.d/{z00_lmod,lmod,modules}.sh \
        /usr/share/{lmod/lmod,Modules,modules}/init/bash; do
        ! type module &>/dev/null || break
        # shellcheck disable=SC1090
        [[ ! -r $init ]] || . "$init"
    done
    type module &>/dev/null || { echo 'scalerun: no module command here; load it in the setup key of the site' >&2; return 1; }
    for name; do
        module load "$name" || return
        # Some versions of Environment Modules return 0 for a module that does not exist.
        [[ ${LOADEDMODULES-} ]] || return
    done
}


# Prints a checksum of the names, sizes and times of all files under its arguments. It reads none of them.
sr_stamp() {
    # shellcheck disable=SC2012
    LC_ALL=C TZ=UTC ls -ALRgo --full-time -- "$@" 2>&1 | while IFS= read -r line; do
        # Blocks are allocated lazily, and a folder's own line changes when a file only passes through.
        [[ $line == 'total '* || $line == d* ]] || printf '%s\n' "$line"
    done | cksum
}

# What a step's own text calls. Descriptor 9 is the journal, and 8 leads to the watchdog.
# 19 is a pipe for journal lines written while the clock runs, when a shared disk would add its delay.

if [[ ${EPOCHREALTIME-} ]]; then
    sr_now() { sr_time=$EPOCHREALTIME; }
else
    sr_now() { sr_time=$(date +%s.%6N); }
fi

# sr_note KIND TEXT: one line of the journal, whatever TEXT holds.
sr_note() {
    local text=${2//\\/\\\\}
    printf '%s %s %s\n' "$1" "$sr_step" "${text//$'\n'/\\n}" >&9
}

sr_note_variables() {
    local kind=$1 name
    shift
    for name; do
        [[ -z ${!name+set} ]] || sr_note "$kind" "$name=${!name}"
    done
}

# sr_note_environment NAME...: these and the tuning variables. A lone step has run no code that could add one.
sr_note_environment() {
    [[ ${sr_mode-} == lone ]] || sr_find_tuning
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
    printf 'again;\n' >&8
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

# Bash turns `set -e` off inside anything that `||` or `if` tests, so the status is read afterwards.
sr_measure() {
    [[ -z ${sr_phased-} ]] || sr_phase command
    set +e
    sr_time_command
    sr_status=$?
    set -e
}

# In a shell with no other child, or `time` would count a helper that `before` started and that ends meanwhile.
sr_time_command() (
    { time {
        sr_now
        sr_began=$sr_time
        # What bash says of a crash quotes this script. The command takes its stderr back from descriptor 3.
        sr_command 2>/dev/null
        sr_status=$?
        sr_now
        # Only now, or it would change what a `time` in the command prints.
        TIMEFORMAT="cpu $sr_step %3U %3S"
    }; } 3>&2 2>&9
    sr_relay
    printf 'timed %s\n' "$sr_step $sr_began $sr_time $sr_status" >&9
    exit "$sr_status"
)

# The last thing before the command, in the process that becomes it, so that the fork is not measured.
sr_start_clock() {
    set +e
    [[ ${sr_mode-} == lone ]] || { exec 2>&3 3>&-; SCALERUN_STEP+='command'; }
    exec 8>&- 9>&-
    sr_now
    printf 'began %s\n' "$sr_step $sr_time" >&19
    exec 19>&-
}

# A read with a time limit is slow. Only the lines after the clock's need one: GNU time leaves the pipe open
# to the program, which might write half a line.
sr_relay() {
    local sr_limit=()
    while read -r -t 0 -u 19 && read -r "${sr_limit[@]}" -u 19 sr_line; do
        printf '%s\n' "$sr_line" >&9
        sr_limit=(-t 1)
    done
}

# sr_warm_up ROUNDS FILE...: a FILE that only the warm-ups made is removed, or a program that appends would report them.
sr_warm_up() {
    local sr_round sr_file sr_made=()
    for sr_file in "${@:2}"; do [[ -e $sr_dir/$sr_file ]] || sr_made+=("$sr_dir/$sr_file"); done
    for ((sr_round = 0; sr_round < $1; sr_round++)); do
        sr_phase warm-up
        set +e
        sr_command &>"$sr_dir.warmup" 8>&- 9>&- 19>&-
        sr_status=$?
        set -e
        ((sr_status == 0)) || cat -- "$sr_dir.warmup" >&2
        rm -f -- "$sr_dir.warmup"
        ((sr_status == 0)) || exit "$sr_status"
    done
    ((${#sr_made[@]} == 0)) || rm -f -- "${sr_made[@]}"
}

# Some profilers return 0 for a program that crashed, so each rank leaves its own status in a file.
sr_check_exits() {
    local ranks=$1 file status files tries=0
    while files=("$sr_dir".exit.*); ((sr_status == 0 && tries++ < 30)); do
        [[ ! -e ${files[0]} ]] || ((${#files[@]} < ranks)) || break
        # A rank on another node may be seen late.
        [[ ${SLURM_JOB_NUM_NODES:-1} != 1 ]] || break
        sleep 1
    done
    [[ -e ${files[0]} ]] || files=()
    for file in "${files[@]}"; do
        read -r status <"$file" || status=1
        ((status == 0)) || { sr_status=$status; sr_note inner "$status"; }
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

# Products that came along with the source are made old, or make would take them for this variant's.
sr_copy_source() (
    cp -Rp -- "$1/." .
    chmod -R u+w .
    shopt -s globstar nullglob
    stale=("${@:2}" ./**/*.{o,a,so,mod})
    for file in ./**; do
        [[ -x $file && -f $file ]] && read -r -N 4 magic <"$file" && [[ $magic == ?ELF ]] && stale+=("$file")
    done
    while ((${#stale[@]})); do
        touch -c -h -d @86400 -- "${stale[@]:0:500}"
        stale=("${stale[@]:500}")
    done
)

sr_built() {
    sr_sum=
    if (($#)); then
        [[ -f $1 ]] || sr_refuse "the build succeeded but did not make $1"
        sr_digest "$1"
        sr_note binary "$sr_sum"
    fi
    echo "$sr_sum" >"$sr_dir.built"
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

# The lines of several nodes pass through one srun, which keeps only short lines whole.
sr_node_line() {
    [[ -z $3 && $1 == node ]] || printf '%s - %s %s=%s\n' "$1" "${SLURMD_NODENAME:-$HOSTNAME}" "$2" "${3:0:800}"
}

sr_node_devices() {
    local device numa text=
    for device in "$sr_sysfs/class/$2"/*/device; do
        [[ -e $device ]] || continue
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
    sr_node_listing lstopo lstopo-no-graphics
    sr_node_listing 'numactl -H' numactl -H
    [[ -d $sr_sysfs/class/infiniband || ${SLURM_JOB_NUM_NODES:-1} != 1 ]] || return 0
    sr_node_listing ibstat ibstat
    sr_node_listing 'ucx_info -d' ucx_info -d
}

# Listings are long, and a wide job's nodes are alike or differ in their facts.
sr_describe_node() {
    sr_node_facts
    ((${SLURM_NODEID:-0} >= 8)) || sr_node_listings
}

sr_describe_nodes() {
    local boot kept text nodes=${SLURM_JOB_NUM_NODES:-1}
    if ((sr_under_slurm && nodes > 1)); then
        text=$(timeout -k 1 60 srun --nodes="$nodes" --ntasks="$nodes" --ntasks-per-node=1 --cpus-per-task=1 --mpi=none --export=ALL \
            --job-name=describe-nodes bash "$sr_batch/job.sh" --node </dev/null 9>&-)
        if [[ $text ]]; then printf '%s\n' "$text"; else sr_describe_node; fi
    elif ((sr_under_slurm)); then
        sr_describe_node
    else
        # The tools can take a second, and what they list changes only with a boot.
        read -r boot </proc/sys/kernel/random/boot_id
        kept=$sr_root/.listings.$boot
        sr_node_facts
        [[ -e $kept ]] || { sr_node_listings >"$kept.$$" && mv -f -- "$kept.$$" "$kept"; }
        cat -- "$kept"
    fi >&9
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

# sr_note_mpi MPIRUN, once it is recognised.
sr_note_mpi() {
    sr_note_version mpi "$sr_mpirun_name " ' ([0-9]+\.[0-9][^[:space:]]*)' "$1" --version || true
    if sr_note_version ucx '' '[Vv]ersion:? *([0-9][^[:space:]]*)' ucx_info -v; then sr_node_listing 'ucx_info -d' ucx_info -d >&9; fi
}

# shellcheck disable=SC2034
# What launchers need to know: the cores at hand, and which MPI a program or an mpirun belongs to.

# Sets sr_cpus to the CPUs that this shell may use, and sr_distinct to their cores, each as a list of CPUs.
sr_find_cores() {
    local name list cpu files=()
    while read -r name list && [[ $name != Cpus_allowed_list: ]]; do :; done </proc/self/status
    sr_expand_cpus "$list"
    for cpu in "${sr_cpus[@]}"; do files+=("$sr_sysfs/devices/system/cpu/cpu$cpu/topology/thread_siblings_list"); done
    sr_read_distinct "${files[@]}"
    ((${#sr_distinct[@]})) || sr_distinct=("${sr_cpus[@]}")
}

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

# sr_has_word PATTERN WORD...
sr_has_word() {
    local word
    for word in "${@:2}"; do [[ ! $word =~ $1 ]] || return 0; done
    return 1
}

# sr_find_linked_mpi WORD...: sets sr_linked_mpi by the first program that has one: openmpi, mpich (Intel MPI is one),
# pmix (an MPICH built for PMIx), cray, or nothing.
sr_find_linked_mpi() {
    local program libraries
    sr_linked_mpi=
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

# Hundredths of a second since boot, which is also the unit of a process's start time.
sr_uptime() {
    read -r sr_ticks _ </proc/uptime
    sr_ticks=$((10#${sr_ticks/./}))
}

# Sets sr_stat to the fields after the name: 0 state, 1 parent, 2 group, 19 start time, 21 resident pages.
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
    sr_pages=0
    for pid; do
        pid=${pid#/proc/}
        { sr_read_stat "$pid" && ((sr_stat[19] >= since)); } || continue
        parents[pid]="${sr_stat[1]} ${sr_stat[21]}"
        if ((sr_stat[2] == group)) || [[ ${known[pid]-} ]] || sr_is_marked "$pid" "$mark"; then sr_members[pid]=1; fi
    done
    while ((${#sr_members[@]} && grew)); do
        grew=0
        for pid in "${!parents[@]}"; do
            [[ ${sr_members[pid]-} || -z ${sr_members[${parents[pid]% *}]-} ]] || { sr_members[pid]=1; grew=1; }
        done
    done
    for pid in "${!sr_members[@]}"; do ((sr_pages += ${parents[pid]#* })); done
    ((${#sr_members[@]}))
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

# An orphan becomes the child of one of these.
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
            read -r _ name _ parent _ 2>/dev/null <"/proc/$pid/stat" || continue
            [[ $name == *')' && $sr_ancestors != *" $parent "* ]] || break
        done
        ((pid <= last)) || return 0
    fi
    sr_members=()
    sr_find "$@" /proc/[0-9]* || return 0
    sr_warn_of_strays "$2"
    sr_end "$@"
}

# Work that a command left in the background is missing from its time. What `before` or a plugin started lacks
# the command's mark, and MPI's own helpers often take a moment longer than the program.
sr_warn_of_strays() {
    local pid name
    for pid in "${!sr_members[@]}"; do
        [[ $sr_mode == lone || $sr_mode == measured-shell ]] || sr_is_marked "$pid" "$1command" || continue
        read -r name 2>/dev/null <"/proc/$pid/comm" || continue
        [[ ! $name =~ ^(orted|prted?|hydra_.*|pmi_proxy|srun|ssh)$ ]] || continue
        sr_warn left_running "\`$name\` was still running when the command returned, and was ended; if it is part of the work, end the command with \`wait\`"
        break
    done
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
    local message='' part group=0 step since timeout=0 memory deadline patience why page_size='' quiet=0 was_full=
    trap '' TERM HUP INT
    exec 19<> <(:)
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
        sr_uptime
        ((group)) || continue
        why=
        if ((memory)); then
            page_size=${page_size:-$(getconf PAGESIZE 2>/dev/null || echo 4096)}
            sr_members=()
            sr_find "$group" "$sr_mark$step/" "$since" /proc/[0-9]*
            ((sr_pages * page_size <= memory << 20)) || why=memory
        fi
        ((timeout == 0 || sr_ticks < deadline)) || why=timeout
        [[ ! -e $sr_batch/stop.$sr_task && ! -e $sr_batch/cancel.$step ]] || why=cancelled
        # A disk that fills and is cleared again leaves a hole in the output. The note is tried until it fits,
        # after a mark that spoils any line which the full disk tore.
        ((++quiet % 5)) || sr_has_room || [[ ! -d $sr_batch ]] || was_full=$step
        [[ $was_full != "$step" ]] || ! printf '!\nfault %s\n' "$step $sr_no_room" >&9 2>/dev/null || was_full=
        [[ $why ]] || continue
        echo "$why" >"$sr_batch/ended.$step"
        sr_end "$group" "$sr_mark$step/" "$since"
        group=0
    done
    ((group == 0)) || sr_end "$group" "$sr_mark$step/" "$since"
}

# Sets the watchdog's variables by the newest. Waiting first, on a pipe that stays empty, keeps it off the CPU
# while the step starts, and lets it take the announcements of very short steps many at a time.
sr_take_announcements() {
    local latest=
    read -r -t 0.03 -u 19
    while :; do
        [[ $message == 'again;' ]] || latest=${message%;}
        { read -r -t 0 && read -r message; } || break
    done
    # A here-string would need room in /tmp.
    # shellcheck disable=SC2086
    set -- $latest
    (($# == 0)) || group=$1 step=${2-} since=${3-} timeout=${4-0} memory=${5-0}
    sr_uptime
    deadline=$((sr_ticks + timeout + 1)) message='' quiet=0
}

# Executing a table of steps, one after another, each with its own limits and clean-up.
# A step in the table is a line "# step NUMBER FOLDER MODE TIMEOUT MEMORY SECONDS BUILD", its text, and a NUL.
#
# Steps are forks of this shell, so a variable here without the prefix would replace one of the user's.
# Bash copies a function's whole body for each call, so what seldom happens has functions of its own.

sr_lane() {
    local sr_started=0 sr_fails=0 sr_lane_pid=$BASHPID
    trap 'sr_signalled=1' TERM HUP INT
    exec 19<> <(:)
    { : >"/proc/$sr_lane_pid/fd/19"; } 2>/dev/null || sr_gnu_time=
    exec 7<"$sr_batch/steps.$sr_task" 8> >(sr_watchdog)
    sr_uptime
    # Job control gives each step a process group of its own.
    set -m
    while read -r -d '' -u 7 _ _ sr_step sr_dir sr_mode sr_timeout sr_memory sr_seconds sr_build sr_text; do
        [[ ! -e $sr_dir.stdout ]] || continue
        ! sr_must_stop || break
        ((!sr_job_seconds)) || ((!sr_started || sr_ticks - sr_job_began + sr_seconds * 100 < sr_job_seconds * 100)) || break
        if [[ $sr_build != - && ! -e $sr_build.built ]]; then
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
    printf '0;\n' >&8
    sr_step=-
}

# A lone step is nothing but its command, so it is timed from here and needs no second fork.
sr_execute() {
    [[ -z $sr_oom_file ]] || sr_count_oom_kills
    sr_become=()
    [[ -z $sr_gnu_time || $sr_mode == shell ]] || sr_become=(exec "$sr_gnu_time" -o "/proc/$sr_lane_pid/fd/19" -f "rss $sr_step %M")
    sr_now
    sr_began=$sr_time
    # No record, no run: with the journal unwritable, the work would be done for nothing.
    printf 'start %s %s\n' "$sr_step" "$sr_time" >&9 || exit
    exec 5>>"$sr_dir.stdout"
    { time {
        # Without the parentheses, bash 4 prints these times again when the step exits.
        (sr_start) </dev/null >&5 2>>"$sr_dir.stderr" 5>&- 7<&- &
        sr_pid=$!
        printf '%s;\n' "$sr_pid $sr_step $sr_since $sr_timeout $sr_memory" >&8
        [[ $sr_signalled ]] || { wait "$sr_pid"; sr_exit=$?; }
        sr_now
        local TIMEFORMAT=
        [[ $sr_mode != lone ]] || TIMEFORMAT="cpu $sr_step %3U %3S"
    }; } 2>&9
    sr_relay
    [[ $sr_mode != lone ]] || printf 'timed %s\n' "$sr_step $sr_began $sr_time $sr_exit" >&9
}

sr_conclude() {
    [[ $sr_exit == 0 && ! -e $sr_batch/ended.$sr_step ]] || sr_find_how_it_ended
    if [[ $sr_how == exited ]]; then
        sr_end_strays "$sr_pid" "$sr_mark$sr_step/" "$sr_since"
    else
        sr_end "$sr_pid" "$sr_mark$sr_step/" "$sr_since"
    fi
    [[ -z $sr_oom_file ]] || ! sr_count_oom_kills || sr_how=memory
    sr_has_room || sr_note_no_room || exit
    read -r _ sr_bytes <"/proc/$sr_lane_pid/fdinfo/5"
    sr_now
    printf 'end %s .\n' "$sr_step $sr_time $sr_exit $sr_how ${sr_bytes:-0}" >&9
    [[ $sr_exit == 0 && $sr_how == exited ]]
}

sr_find_how_it_ended() {
    if ((sr_exit != 0 && sr_under_slurm)); then
        # Slurm signals a job's processes one by one, and this shell's turn may be still to come.
        sleep 0.3
    fi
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
    cd -- "$sr_dir" || sr_fault 'its folder is gone'
    [[ $sr_mode != *shell ]] || sr_start_shell
    set -e
    eval "$sr_text"
}

sr_start_shell() {
    exec "${sr_become[@]:1}" "$BASH" "$sr_batch/job.sh" --step "$sr_step" "$sr_dir" 4<<<"$sr_text"
}

sr_own_shell() {
    sr_step=$2 sr_dir=$3 sr_become=()
    IFS= read -r -d '' sr_text <&4
    exec 4<&-
    set -e --
    eval "$sr_text"
}

# shellcheck disable=SC2034
# A job from its start to its end: claiming its task, recording its host, and starting its lanes.

sr_main() {
    case ${1-} in
        --step) sr_own_shell "$@" ;;
        --node) sr_describe_node ;;
        --sweep) sr_end -1 "$sr_token/$2/" 0 ;;
        *) sr_run_task "${1:-${SLURM_ARRAY_TASK_ID:-0}}" ;;
    esac
}

sr_run_task() {
    local sr_lane_pids=()
    sr_task=$1 sr_mark=$sr_token/$1/ sr_step=- sr_signalled=
    cd -- "$sr_root" || exit
    trap 'sr_signalled=1' TERM HUP INT
    if ((!sr_under_slurm)); then
        sr_read_stat $$
        echo "$HOSTNAME $$ ${sr_stat[19]}" >"$sr_batch/process.$sr_task"
    fi
    # A batch may be submitted twice, or requeued. Only one copy of a task gets past this line.
    mkdir -- "$sr_batch/claim.$sr_task" 2>/dev/null || exit 0
    exec 9>>"$sr_batch/journal.$sr_task" || exit
    sr_uptime
    sr_job_began=$sr_ticks
    sr_describe_host || exit
    sr_wait_for_earlier_batches
    sr_describe_nodes
    sr_find_tools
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
    sr_note hello "${SLURMD_NODENAME:-$HOSTNAME}" || return
    sr_find_cpu_model
    sr_note model "$sr_cpu_model"
    sr_find_tuning
    sr_note_variables inherited "${sr_tuning[@]}"
}

sr_must_stop() {
    [[ $sr_signalled || -e $sr_batch/stop.$sr_task ]]
}

# Without a scheduler, this is what keeps measured runs away from builds and from each other.
sr_wait_for_earlier_batches() {
    local batch host pid since looks=0
    for batch in "${sr_after[@]}"; do
        read -r host pid since 2>/dev/null <"$batch/process.0" || continue
        while [[ $host == "$HOSTNAME" ]] && sr_read_stat "$pid" && ((sr_stat[19] == since)) && ! sr_must_stop; do
            if ((looks++ < 100)); then sleep 0.03; else sleep 1; fi
        done
    done
}

sr_find_tools() {
    local controllers path
    sr_gnu_time=$(type -P time) && [[ $("$sr_gnu_time" --version 2>&1) == *GNU* ]] || sr_gnu_time=
    sr_oom_file='' sr_oom_kills=0
    ((sr_under_slurm)) || return 0
    while IFS=: read -r _ controllers path; do
        [[ $path =~ ^(.*/job_[0-9]+)/ ]] || continue
        case $controllers in
            '') path=/sys/fs/cgroup${BASH_REMATCH[1]}/memory.events ;;
            *memory*) path=/sys/fs/cgroup/memory$path/memory.oom_control ;;
        esac
        [[ ! -f $path ]] || sr_oom_file=$path
    done </proc/self/cgroup
}

sr_main "$@"
