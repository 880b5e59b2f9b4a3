# shellcheck shell=bash
# Lists files on the site with their digests, as NUL-separated triples: tag, path, detail.

sr_say() { printf '%s\0%s\0%s\0' "$1" "$2" "${3-}"; }

sr_hash_files() {
    local file line kind
    (($#)) || return 0
    for file; do
        [[ -r $file ]] || { sr_say unreadable "$file"; exit; }
    done
    sha256sum -- "$@" | for file; do
        read -r line
        line=${line#\\}
        kind='file'
        [[ ! -x $file ]] || kind=executable
        sr_say "$kind" "$file" "${line:0:64}"
    done
}

sr_list_folder() {
    local path above=$1 files=()
    # A link to a folder above itself adds no content.
    while [[ $above == */* ]]; do
        above=${above%/*}
        [[ ! $above -ef $1 ]] || return 0
    done
    sr_say folder "$1"
    [[ ! -f $1/.gitignore ]] || sr_say gitignore "$1" "$(<"$1/.gitignore")"
    for path in "$1"/*; do
        if [[ -f $path ]]; then
            files+=("$path")
            ((${#files[@]} < 500)) || { sr_hash_files "${files[@]}"; files=(); }
        elif [[ -d $path && $path != */.git ]]; then
            sr_list_folder "$path"
        fi
    done
    sr_hash_files "${files[@]}"
}

sr_list() (
    local name=${1##*/}
    shopt -s dotglob nullglob
    if [[ -d $1 && ($name == . || $name == .. || -z $name) ]]; then
        cd -- "$1" && sr_list "$PWD"
        return
    fi
    [[ $1 != */* ]] || cd -- "${1%/*}/" || return
    sr_say path "${PWD%/}/$name"
    if [[ -d $name ]]; then sr_list_folder "$name"; else sr_hash_files "$name"; fi
)

sr_list_matches() {
    local pattern=${1/#\~\//$HOME/} path found=
    if [[ -e $pattern ]]; then
        sr_list "$pattern"
        return
    fi
    local IFS=
    for path in $pattern; do
        [[ ! -e $path ]] || { found=1; sr_list "$path"; }
    done
    [[ $found ]] || sr_say missing "$1" 'file or folder'
}

sr_list_program() {
    local path
    path=$(type -P -- "${1/#\~\//$HOME/}") || { sr_say missing "$1" program; exit; }
    sr_list "$path"
}
