# shellcheck shell=bash
# The one way to put a file or folder in place, the one way to take it away, and the one test of wholeness.
# engine/src/disk.rs does the same in the campaign's folder.

# sr_begin_partial PATH: sets sr_partial to the name under which to make it. That goes if the shell ends first.
sr_begin_partial() {
    sr_partial=$1.partial
    trap 'sr_delete "$sr_partial"' EXIT
    sr_delete "$sr_partial" && mkdir -p -- "${1%/*}"
}

# sr_put FINISHED PATH: puts a file or folder in the place of whatever is there.
sr_put() {
    [[ ! -d $2 ]] || sr_take_away "$2" || return
    mv -fT -- "$1" "$2"
}

# sr_take_away PATH...: all lose their names before the slow part begins.
# Files go first, which makes room for the renaming on a full disk.
sr_take_away() {
    local path files=() folders=()
    for path; do
        if [[ -d $path && ! -L $path ]]; then folders+=("$path"); else files+=("$path"); fi
    done
    sr_delete ${files[@]+"${files[@]}"} "${@/%/.gone}" || return
    ((${#folders[@]})) || return 0
    for path in "${folders[@]}"; do mv -T -- "$path" "$path.gone" || return; done
    sr_delete "${folders[@]/%/.gone}"
}

# Some builds protect their folders against writing, as Go does with its modules.
sr_delete() {
    local path present=()
    for path; do [[ ! -e $path && ! -L $path ]] || present+=("$path"); done
    ((${#present[@]})) || return 0
    printf '%s\0' "${present[@]}" | xargs -0 rm -rf -- 2>/dev/null && return
    for path in "${present[@]}"; do
        [[ -L $path ]] || chmod -R u+rwX -- "$path" 2>/dev/null || :
        rm -rf -- "$path" || return
    done
}

# sr_is_whole FOLDER: whether it has its mark, and all that the mark lists with a NUL after each path.
# A purge often takes files and leaves their folders.
sr_is_whole() {
    local sr_listed
    [[ -d $1 && -f $1.built ]] || return
    while LC_ALL=C IFS= read -r -d '' sr_listed; do
        [[ -e $1/$sr_listed || -L $1/$sr_listed ]] || return
    done <"$1.built"
}
