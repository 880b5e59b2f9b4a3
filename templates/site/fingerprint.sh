# shellcheck shell=bash
# Lists files on the site with their digests, as NUL-separated triples: tag, path, detail.

sr_say() { printf '%s\0%s\0%s\0' "$1" "$2" "${3-}"; }

# Prints each file's state, which must differ once the file has been edited. snapshot/remembered.rs gives the reasons.
sr_states() { TZ=UTC LC_ALL=C stat -L -c '%s %i %y %z' -- "$@"; }

# Of an input's large files only the state is told, since the driver may know their digests.
sr_list_files() {
    local file state kind small=()
    [[ ${sr_is_input-} && $# -gt 0 ]] || { sr_hash_files "$@"; return; }
    sr_states "$@" | {
        for file; do
            read -r state
            [[ -r $file && ${state%% *} -ge 1048576 ]] || { small+=("$file"); continue; }
            kind='file'
            [[ ! -x $file ]] || kind=executable
            sr_say "large-$kind" "$file" "$state"
        done
        sr_hash_files ${small[@]+"${small[@]}"}
    }
}

# sr_hash_large FILE...: prints a line for each, with its digest and then its state if that can be relied on.
sr_hash_large() {
    local changed now sums systems states sum system state
    changed=$(stat -L -c %Z -- "$@") && now=$(date +%s) || return
    # An edit within the same tick of the file system's clock would leave the change time as it is.
    for changed in $changed; do ((changed + 2 < now)) || { sleep 2; break; }; done
    # Each of these has a line for every file, or fails.
    sums=$(sha256sum -- "$@") && systems=$(stat -f -c %T -- "$@") && states=$(sr_states "$@") || return
    while read -r sum && read -r -u 4 system && read -r -u 5 state; do
        case $system in fuse* | msdos | exfat | smb* | cifs) state=- ;; esac
        # A backslash comes first where the file's name needed escapes.
        sum=${sum#\\}
        echo "${sum:0:64} $state"
    done < <(printf '%s\n' "$sums") 4< <(printf '%s\n' "$systems") 5< <(printf '%s\n' "$states")
}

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

# Lists a link that leads to nothing. If it points into the source, it must point into each copy.
sr_list_link() {
    local target place
    target=$(readlink -- "$1")
    place=$target
    [[ $place == /* ]] || place=${1%/*}/$place
    place=$(realpath -m -- "${place%/*}/")/${place##*/}
    if [[ $place == "$sr_top"/* ]]; then
        sr_say inner-link "$1" "${1%%/*}/${place#"$sr_top"/}"
    else
        sr_say link "$1" "$target"
    fi
}

# A colleague who does not own the repository must get the same list. Listing runs none of the repository's
# programs once its file system monitor is off.
sr_list_tracked() (
    unset "${!GIT_@}"
    command git -C "$1" -c 'safe.directory=*' -c core.fsmonitor= ls-files -z 2>/dev/null |
        while IFS= read -r -d '' name; do sr_say tracked "$1/$name"; done
)

# Only in a source do links that cannot be followed count, and what git tracks.
sr_list_folder() {
    local path above=$1 files=()
    while [[ $above == */* ]]; do
        above=${above%/*}
        [[ $above -ef $1 ]] || continue
        [[ -z ${sr_is_source-} ]] || sr_say inner-link "$1" "$above"
        return 0
    done
    sr_say folder "$1"
    [[ ! -f $1/.gitignore ]] || sr_say gitignore "$1" "$(<"$1/.gitignore")"
    if [[ ${sr_is_source-} && ($1 != */* || -L $1 || -e $1/.git) ]]; then sr_list_tracked "$1"; fi
    for path in "$1"/*; do
        if [[ -f $path ]]; then
            files+=("$path")
            ((${#files[@]} < 500)) || { sr_list_files "${files[@]}"; files=(); }
        elif [[ -d $path && $path != */.git ]]; then
            sr_list_folder "$path"
        elif [[ ${sr_is_source-} && -L $path && ! -e $path ]]; then
            sr_list_link "$path"
        fi
    done
    sr_list_files "${files[@]}"
}

# Prints a line for each file and folder: its size, its mode, and a `w` if this user can write to it.
sr_list_rights() {
    find -L "./$1" \( -type f -printf '%s' -o -printf 0 \) -printf ' %m' \( -writable -printf ' w\n' -o -printf '\n' \) 2>/dev/null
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
    [[ -z ${sr_is_guarded-} ]] || sr_say rights "$name" "$(sr_list_rights "$name")"
    [[ -z ${sr_is_source-} ]] || sr_top=$(realpath -- "$name")
    if [[ -d $name ]]; then sr_list_folder "$name"; else sr_list_files "$name"; fi
)

sr_list_matches() {
    local pattern=${1/#\~\//$HOME/} path found=
    if [[ -e $pattern ]]; then
        sr_list "$pattern"
        return
    fi
    local IFS=
    # shellcheck disable=SC2086
    set -- "$1" $pattern
    (($# <= 100001)) || { sr_say many "$1"; return; }
    IFS=$' \t\n'
    for path in "${@:2}"; do
        [[ ! -e $path ]] || { found=1; sr_list "$path"; }
    done
    [[ $found ]] || sr_say missing "$1" 'file or folder'
}

sr_list_program() {
    local path
    path=$(type -P -- "${1/#\~\//$HOME/}") || { sr_say missing "$1" program; exit; }
    sr_list "$path"
}

# sr_answer WORD...: begins the answer to one request, and has a command give it.
sr_answer() {
    printf 'request\0'
    ("$@") </dev/null
}

sr_list_input() { sr_is_input=1 sr_list_matches "$1"; }

sr_list_guarded_input() { sr_is_guarded=1 sr_list_input "$1"; }

sr_list_source() { sr_is_source=1 sr_list_matches "$1"; }

# sr_search SETUP PLAIN PROGRAM LIBRARY...: the set-up may change folder and options, and only its variables are wanted.
sr_search() {
    local sr_folder=$PWD sr_words=("$@") sr_library
    eval "${sr_words[0]}" >&2
    builtin eval "${sr_words[1]}"
    cd -- "$sr_folder" || return
    sr_list_program "${sr_words[2]}"
    for sr_library in "${sr_words[@]:3}"; do sr_list_matches "$sr_library"; done
}

# sr_keep_stamp FILE PATH: notes how an input looks now, for sr_check_input in a job.
# shellcheck disable=SC2154
sr_keep_stamp() {
    { sr_begin_partial "$1" && sr_stamp "$2" >"$sr_partial" && sr_put "$sr_partial" "$1"; } || exit
}
