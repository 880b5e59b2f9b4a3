# shellcheck shell=bash
# What perf record needs before and after the clock runs.

# perf_record_prepare PERF EVENT FREQUENCY CALL_GRAPH
perf_record_prepare() {
    # Collecting build ids and watching for BPF programs would each add up to a second to the measured time.
    perf_record_options=(-e "$2" -F "$3" --no-buildid --no-buildid-cache)
    [[ $("$1" record -h 2>&1) != *--no-bpf-event* ]] || perf_record_options+=(--no-bpf-event)
    if [[ $4 == none ]]; then
        # All the ranks of a node draw their buffers from one allowance of locked memory.
        perf_record_options+=(-m 32)
    else
        perf_record_options+=(--call-graph "$4")
    fi
    # The study may have changed IFS, so printf joins them.
    # shellcheck disable=SC2034
    printf -v perf_record_words '%s ' "${perf_record_options[@]}"
}

# perf_record_check PERF EVENT FREQUENCY CALL_GRAPH
perf_record_check() {
    local said
    type -P -- "$1" >/dev/null || {
        echo "$1 is not on the PATH: install perf (Debian: linux-perf), load its module, or set [plugins.perf-record] program" >&2
        return 1
    }
    perf_record_prepare "$@"
    said=$(LC_ALL=C "$1" record "${perf_record_options[@]}" -o - -- true 2>&1 >/dev/null) && return
    said=${said#Error:$'\n'}
    case $said in
        *paranoid*) echo "the kernel refuses perf's sampling: ask for kernel.perf_event_paranoid = 2 or less (it is $(</proc/sys/kernel/perf_event_paranoid))" ;;
        *) echo "perf cannot sample $2 (${said%%$'\n'*}): change [plugins.perf-record]; the event cpu-clock needs no hardware counter" ;;
    esac >&2
    return 1
}

# perf_record_report PERF FOLDER: a table for each rank, or none where perf fails, since a part would pass for the whole.
perf_record_report() (
    export LC_ALL=C DEBUGINFOD_URLS=
    unset IFS
    local data started=0 lanes
    lanes=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
    for data in "$2"/rank-*.data; do
        {
            perf_record_samples "$1" "$data" >"${data%.data}.samples" 2>/dev/null || :
            "$1" report -i "$data" --tasks &&
                "$1" report -i "$data" --stdio --no-children -g none --percent-limit 0 -t $'\t' -F period,pid,dso,sym
        } >"${data%.data}.tsv" || rm -f -- "${data%.data}.tsv" &
        ((++started % lanes)) || wait
    done
    wait
    # Without binutils there is no such file, and perf's own symbols stand.
    (perf_record_places "$2") 2>/dev/null || :
    rm -f -- "$2"/rank-*.{samples,span} "$2"/{samples,located,forks,named,places.partial}
)
