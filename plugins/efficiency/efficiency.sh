# shellcheck shell=bash disable=SC2034,SC2154
# Finds or builds the preloaded library before the clock starts.

# efficiency_loads LIBRARY: one that was built on a newer system would stop the program from starting.
efficiency_loads() {
    local said
    [[ -e $1 ]] && said=$("$efficiency_dir/rank.sh" /dev/null "$1" "$BASH" -c : 2>&1) && [[ $said != *"${1##*/}"* ]]
}

# efficiency_prepare PLUGIN_DIR LIBRARY CC FLAG...: sets efficiency_library.
efficiency_prepare() {
    local efficiency_dir=$1
    efficiency_library=$2
    [[ ${2:-$sr_root} != *[:\;]* ]] || sr_refuse "the loader cannot read ${2:-$sr_root} for its : or ;: choose another workdir"
    if [[ $2 ]]; then
        efficiency_loads "$2" || sr_refuse "$2 cannot be preloaded here: build it again, or remove [plugins.efficiency] library"
    else
        sr_compile libscalerun-efficiency.so efficiency_loads "$3" -std=gnu11 -O1 -shared -fPIC -pthread "$1"/*.c "${@:4}" -ldl ||
            sr_refuse "$sr_compile_fault: load a C compiler, or set [plugins.efficiency] cc, flags or library"
        efficiency_library=$sr_compiled
    fi
}
