# shellcheck shell=bash disable=SC2034,SC2154
# Finds or builds the preloaded library before the clock starts, and names its addresses after the clock has stopped.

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
        sr_compile libscalerun-efficiency.so efficiency_loads "$3" -std=gnu11 -O1 -shared -fPIC -pthread -static-libgcc "$1"/*.c "${@:4}" -ldl ||
            sr_refuse "$sr_compile_fault: load a C compiler, or set [plugins.efficiency] cc, flags or library"
        efficiency_library=$sr_compiled
    fi
}

# efficiency_name_addresses MODULE OFFSET...: what binutils know of each. The offsets have 16 digits.
efficiency_name_addresses() {
    # At its first sight of an inlined C++ function, addr2line may give the name of the symbol around it.
    printf '%s\n' "${@:2}" "${@:2}" | addr2line --addresses --functions --inlines --demangle -e "$1" || :
    # Without debug information addr2line names the nearest symbol, however far, so nm's sizes are needed too.
    {
        nm --defined-only --print-size --demangle -- "$1" || :
        nm --defined-only --print-size --demangle --dynamic -- "$1" || :
        printf '%s ~\n' "${@:2}"
    } | sort | awk '$2 == "~" && last != "" { print "symbol", $1, last } $3 ~ /^[TtWw]$/ { last = $0 }'
}

# efficiency_name_places FOLDER: writes the file `places`, which stays with the run when the program is gone.
# A module that has another size here, as one inside a container may, is another file and gets no names.
efficiency_name_places() (
    export LC_ALL=C DEBUGINFOD_URLS=
    local size path offsets
    # shellcheck disable=SC2016
    find "$1" -name 'rank-*.times' -exec cat {} + | awk '
        $1 == "module" { path = $0; sub(/^module [0-9]+ [0-9]+ /, "", path); modules["@" $2] = $3 "\t" path; next }
        /@/ {
            for (field = 3; field <= NF; field++) {
                if (split($field, address, ":") != 2 || seen[modules[address[1]], address[2]]++) continue
                offsets[modules[address[1]]] = offsets[modules[address[1]]] " " substr("0000000000000000" address[2], length(address[2]) + 1)
            }
        }
        END { for (module in offsets) print module "\t" offsets[module] }' |
        while IFS=$'\t' read -r size path offsets; do
            [[ $(stat -c %s -- "$path") == "$size" ]] || continue
            echo "module $path"
            IFS=' ' read -ra offsets <<<"$offsets"
            efficiency_name_addresses "$path" "${offsets[@]}"
        done >"$1/places"
) 2>/dev/null
