# shellcheck shell=bash
# Finds or builds the preloaded library before the clock starts. A campaign builds it once, in its tools/ folder.

# efficiency_locate PLUGIN_DIR LIBRARY CC FLAG...: sets efficiency_library to where the library is, or will be.
efficiency_locate() {
    local settings
    settings=$(cksum <<<"${*:3}")
    efficiency_library=${2:-${1%/*/*}/tools/efficiency-${1##*/}-${settings%% *}.$HOSTTYPE/libscalerun-efficiency.so}
}

# efficiency_loads PLUGIN_DIR LIBRARY: one that was built on a newer system would stop the program from starting.
efficiency_loads() {
    local said
    [[ -e $2 ]] && said=$("$1/rank.sh" /dev/null "$2" "$BASH" -c : 2>&1) && [[ $said != *"${2##*/}"* ]]
}

# efficiency_compiler CC. On a Cray, `cc` would link MPI, so gcc goes first.
efficiency_compiler() {
    local name names=("$1")
    [[ $1 != auto ]] || names=(gcc cc clang)
    for name in "${names[@]}"; do ! type -P -- "$name" || return 0; done
    echo "the efficiency probe needs a C compiler, and found no ${names[*]} on the PATH: load one, or set [plugins.efficiency] cc or library" >&2
    return 1
}

# efficiency_check PLUGIN_DIR LIBRARY CC FLAG...
efficiency_check() {
    efficiency_locate "$@"
    if [[ $efficiency_library == *[:\;]* ]]; then
        echo "the loader cannot read $efficiency_library for its : or ;: choose another workdir" >&2
        return 1
    fi
    ! efficiency_loads "$1" "$efficiency_library" || return 0
    [[ -z $2 ]] || { echo "$2 cannot be preloaded here: build it again, or remove [plugins.efficiency] library" >&2; return 1; }
    efficiency_compiler "$3" >/dev/null
}

# efficiency_build PLUGIN_DIR LIBRARY CC FLAG...
efficiency_build() {
    local folder=${efficiency_library%/*} made=$efficiency_library.$HOSTNAME.$BASHPID compiler said
    efficiency_check "$@" && compiler=$(efficiency_compiler "$3") && mkdir -p -- "$folder" || return
    # Runs that start side by side may each build it, so it gets its name only when it is whole.
    if said=$(LC_ALL=C TMPDIR=$folder "$compiler" -std=gnu11 -O1 -shared -fPIC -pthread -o "$made" "$1"/*.c "${@:4}" -ldl 2>&1 </dev/null); then
        mv -f -- "$made" "$efficiency_library" && efficiency_loads "$1" "$efficiency_library" && return
        said='it cannot be preloaded'
    fi
    rm -f -- "$made"
    said=${said#*error: }
    echo "cannot build the efficiency probe's library (${said%%$'\n'*}): change [plugins.efficiency] cc or flags" >&2
    return 1
}

# efficiency_prepare PLUGIN_DIR LIBRARY CC FLAG...
efficiency_prepare() {
    local why
    efficiency_locate "$@"
    efficiency_loads "$1" "$efficiency_library" || why=$(efficiency_build "$@" 2>&1) || sr_refuse "$why"
}
