# shellcheck shell=bash disable=SC2154
# Keeping a read-only copy of files that are on the site already. The functions of disk.sh come before these.

set -eo pipefail

# sr_begin_copy FOLDER: enters the unfinished copy.
sr_begin_copy() {
    sr_begin_partial "$1"
    mkdir -- "$sr_partial"
    cd -- "$sr_partial"
}

sr_make_folders() { mkdir -p -- "$@"; }

# sr_make_link TARGET PATH
sr_make_link() { ln -sT -- "$1" "$2"; }

# sr_copy_files FOLDER ORIGINAL...
sr_copy_files() { cp -L --reflink=auto --preserve=timestamps -t "$1" -- "${@:2}"; }

# Gives the files times in the recent past, by the rule of `ages` in engine/src/snapshot/freeze.rs.
sr_order_times() {
    local time path tenths previous='' stamp same=()
    stamp=$(($(date +%s) - 60))
    while IFS=' ' read -r -d '' time path; do
        [[ $time =~ ^(-?[0-9]+)\.([0-9]) ]] || continue
        tenths=$((BASH_REMATCH[1] * 10 + BASH_REMATCH[2]))
        if ((${#same[@]} == 500 || ${previous:-tenths} - tenths > 2)); then
            touch -d "@$stamp" -- "${same[@]}"
            same=()
        fi
        ((${previous:-tenths} - tenths <= 2)) || stamp=$((stamp - 1))
        same+=("$path") previous=$tenths
    done < <(find . -type f -printf '%T@ %p\0' | LC_ALL=C sort -z -r -n)
    ((${#same[@]} == 0)) || touch -d "@$stamp" -- "${same[@]}"
}

# sr_end_copy FOLDER SUMS: checks the copy against what was hashed, and gives it its name.
sr_end_copy() {
    [[ -z $2 ]] || printf %s "$2" | sha256sum --quiet -c - >&2
    sr_order_times
    find . -type f -exec chmod +rX,a-w -- {} +
    cd ..
    sr_put "$sr_partial" "$1"
}
