# shellcheck shell=bash
# Chooses, builds and tries the preloaded library, all before the clock starts.

# papi_wants_library PRELOAD PROGRAM
papi_wants_library() {
    local path
    [[ $1 == auto ]] || { [[ $1 == always ]]; return; }
    path=$(type -P -- "$2") || return 0
    ! LC_ALL=C grep -qaiE 'papif?_hl_region_begin' -- "$path"
}

# papi_build FOLDER PLUGIN_DIR CC FLAG...
papi_build() {
    local folder=$1 source=$2/whole_program.c cc=$3 prefix tool said
    shift 3
    [[ $folder != *[:\;]* ]] || { echo "the loader cannot search $folder for its : or ;: choose another workdir" >&2; return 1; }
    type -P -- "$cc" >/dev/null || { echo "$cc is not on the PATH: load a C compiler, or set [plugins.papi] cc" >&2; return 1; }
    # A module often sets no more than the PATH.
    tool=$(type -P papi_avail) || tool=
    for prefix in "${PAPI_DIR-}" "${PAPI_ROOT-}" "${tool%/bin/papi_avail}"; do
        [[ $prefix && $prefix != /usr && -e $prefix/include/papi.h ]] || continue
        set -- "$@" -I"$prefix/include" -L"$prefix/lib" -L"$prefix/lib64" -Wl,-rpath,"$prefix/lib:$prefix/lib64"
        break
    done
    said=$(LC_ALL=C "$cc" -shared -fPIC -o "$folder/libscalerun-papi.so" "$source" "$@" -lpapi -ldl -pthread 2>&1) && return
    said=${said#*error: }
    echo "cannot build against PAPI (${said%%$'\n'*}): install it (Debian: libpapi-dev), load its module, or set [plugins.papi] flags" >&2
    return 1
}

# papi_prepare PRELOAD PROGRAM FOLDER PLUGIN_DIR CC FLAG...
# shellcheck disable=SC2034
papi_prepare() {
    local why
    papi_library=
    papi_wants_library "$1" "$2" || return 0
    why=$(papi_build "${@:3}" 2>&1) || sr_refuse "$why"
    papi_library=libscalerun-papi.so
}

# papi_check PRELOAD PROGRAM EVENTS MULTIPLEX PLUGIN_DIR CC FLAG...
# papi_avail lists events that cannot be counted, so they are tried.
papi_check() (
    local events=$3 event said counted='' absent=''
    if papi_wants_library "$1" "$2"; then
        folder=$(mktemp -d "$PWD/.papi-check.XXXXXX" 2>/dev/null || mktemp -d) || exit
        trap 'rm -rf -- "$folder"' EXIT
        papi_build "$folder" "${@:5}" || exit
        "$5/rank.sh" "$events" "$4" "$folder" libscalerun-papi.so "$BASH" -c : || exit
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
