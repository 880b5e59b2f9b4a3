# shellcheck shell=bash disable=SC2154
# Chooses, builds and tries the preloaded library, all before the clock starts.

# papi_wants_library PRELOAD PROGRAM
papi_wants_library() {
    local path
    [[ $1 == auto ]] || { [[ $1 == always ]]; return; }
    path=$(type -P -- "$2") || return 0
    ! LC_ALL=C grep -qaiE 'papif?_hl_region_begin' -- "$path"
}

# papi_prepare PRELOAD PROGRAM PLUGIN_DIR CC FLAG...: sets papi_library, to nothing if the program needs none.
papi_prepare() {
    local source=$3/whole_program.c cc=$4 prefix tool
    papi_library=
    papi_wants_library "$1" "$2" || return 0
    shift 4
    [[ $sr_root != *[:\;]* ]] || sr_refuse "the loader cannot search $sr_root for its : or ;: choose another workdir"
    # A module often sets no more than the PATH.
    tool=$(type -P papi_avail) || tool=
    for prefix in "${PAPI_DIR-}" "${PAPI_ROOT-}" "${tool%/bin/papi_avail}"; do
        [[ $prefix && $prefix != /usr && -e $prefix/include/papi.h ]] || continue
        set -- "$@" -I"$prefix/include" -L"$prefix/lib" -L"$prefix/lib64" -Wl,-rpath,"$prefix/lib:$prefix/lib64"
        break
    done
    sr_compile libscalerun-papi.so sr_is_loadable "$cc" -shared -fPIC "$source" "$@" -lpapi -ldl -pthread ||
        sr_refuse "$sr_compile_fault: install PAPI (Debian: libpapi-dev), load its module, or set [plugins.papi] cc or flags"
    papi_library=$sr_compiled
}

# papi_check PRELOAD PROGRAM EVENTS MULTIPLEX PLUGIN_DIR CC FLAG...
# papi_avail lists events that cannot be counted, so they are tried.
papi_check() (
    local events=$3 event said counted='' absent=''
    papi_prepare "$1" "$2" "${@:5}"
    if [[ $papi_library ]]; then
        folder=$(mktemp -d "$PWD/.papi-check.XXXXXX" 2>/dev/null || mktemp -d) || exit
        trap 'rm -rf -- "$folder"' EXIT
        "$5/rank.sh" "$events" "$4" "$folder" "$papi_library" "$BASH" -c : || exit
        said=$(cat -- "$folder"/*.papi/*/*.json) || exit
    elif type -P papi_command_line >/dev/null; then
        events=${events//=instant/} events=${events//=delta/}
        # shellcheck disable=SC2086
        said=$(papi_command_line ${events//,/ } | while read -r line; do
            [[ $line != 'Successfully added: '* ]] || echo "\"${line#*: }\""
        done)
    else
        exit 0
    fi
    for event in ${events//,/ }; do
        if [[ $said == *"\"$event\""* ]]; then counted=1; else absent+=" $event"; fi
    done
    [[ $counted ]] || { echo "PAPI counts none of$absent: choose other [plugins.papi] events, such as perf::TASK-CLOCK" >&2; exit 1; }
    [[ -z $absent ]] || echo "PAPI cannot count$absent, which will be absent" >&2
)
