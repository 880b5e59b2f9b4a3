# shellcheck shell=bash
# Finding, moving, packing and removing files on the site. Each function takes the campaign's folder there first.
# The functions of disk.sh come before these.

unset TAR_OPTIONS

sr_print_home() { printf %s "$HOME"; }

# sr_list_missing ROOT PATH...
sr_list_missing() {
    local path
    for path in "${@:2}"; do [[ -e $1/$path ]] || echo "$path"; done
}

# sr_list_broken ROOT FOLDER...
sr_list_broken() {
    local folder
    for folder in "${@:2}"; do sr_is_whole "$1/$folder" || echo "$folder"; done
}

# sr_list_unended ROOT: prints the batch's folder for each job that has not said that it is done.
sr_list_unended() {
    local table
    cd -- "$1" 2>/dev/null || return 0
    for table in batches/*/steps.*; do
        [[ ! -e $table || -e ${table%/*}/done.${table##*.} ]] || echo "${table%/*}"
    done
}

# sr_close ROOT CLASS...: takes all rights from `g`, `o` or both. Only the owner can, so a closed folder is left alone.
sr_close() {
    local class
    mkdir -p -- "$1" || exit
    for class in "${@:2}"; do
        [[ -z $(find "$1/" -maxdepth 0 -perm "/$class=rwx") ]] || chmod "$class-rwx" -- "$1" || exit
    done
}

sr_close_to_all() { sr_close "$1" g o; }

# A group on another machine is not known here, so the group stays only in a folder that is set up for sharing.
sr_close_to_strangers() {
    sr_close "$1" o
    [[ -g $1 ]] || sr_close "$1" g
}

# sr_close_like ROOT PATH...: closes it to those who may not read one of these files, or pass one of these folders.
# It prints their letters.
sr_close_like() {
    local shut_out
    mkdir -p -- "$1" || exit
    shut_out=$(find -L "${@:2}" -maxdepth 0 ! \( -type d -perm -o=x -o ! -type d -perm -o=r \) -printf o \
        ! \( -gid "$(stat -L -c %g -- "$1")" \( -type d -perm -g=x -o ! -type d -perm -g=r \) \) -printf g) || exit
    printf '%s\n' "$shut_out"
    case $shut_out in
        *g*) sr_close "$1" g o ;;
        *o*) sr_close "$1" o ;;
    esac
}

# sr_receive ROOT BYTES PATH...: unpacks the tar on stdin. What is there stays, unless its mark shows that it is not whole.
# shellcheck disable=SC2154
sr_receive() {
    local path
    set -eo pipefail
    sr_begin_partial "$1/arriving.$$.$RANDOM$RANDOM"
    mkdir -- "$sr_partial"
    cd -- "$1"
    # Tar takes a stream that is cut between two files for a whole one, so the bytes are counted.
    cat >"$sr_partial/tar"
    (($(wc -c <"$sr_partial/tar") == $2)) || { echo 'the upload was cut off' >&2; exit 1; }
    # The names are relative, since tar takes one with a colon for another host's.
    tar -xf "${sr_partial##*/}/tar" --no-same-owner --no-same-permissions --warning=no-timestamp -C "${sr_partial##*/}"
    for path in "${@:3}"; do
        if [[ ! -e $path ]] || { [[ -e $path.built ]] && ! sr_is_whole "$path"; }; then
            [[ -d ${path%%/*} ]] || mkdir -p -- "${path%%/*}"
            sr_put "$sr_partial/$path" "$path"
        fi
    done
}

# sr_leave_behind GLOB...: what sr_send_files leaves out.
sr_leave_behind() { sr_excluded=("${@/#/--exclude=}"); }

# sr_send_files ROOT PATH...: prints a tar.
sr_send_files() {
    cd -- "$1" 2>/dev/null || exit 0
    # Status 1 is for a file that changed while it was read, which the sizes in the records catch.
    printf '%s\0' "${@:2}" |
        tar -cf - --ignore-failed-read --hard-dereference ${sr_excluded[@]+"${sr_excluded[@]}"} --null -T - || (($? == 1))
}

# sr_remove ROOT PATH...
sr_remove() {
    cd -- "$1" 2>/dev/null || return 0
    sr_take_away "${@:2}" || exit
}

# sr_sweep ROOT: removes what killed processes left unfinished, and the copies that a run has damaged.
sr_sweep() {
    cd -- "$1" 2>/dev/null || return 0
    sr_delete {.,files,{prepared,builds,runs}/*}/*.{partial,gone} files/*.damaged.* || exit
}

# sr_archive ROOT ARCHIVE PATH...: replaces the paths by one tar file, or does what is left of that.
sr_archive() {
    cd -- "$1" 2>/dev/null && [[ -d ${2%/*} ]] || return 0
    set -eo pipefail
    if [[ ! -e $2 ]]; then
        sr_begin_partial "$2"
        printf '%s\0' "${@:3}" | tar -cf "$sr_partial" --ignore-failed-read --null -T -
        sr_put "$sr_partial" "$2"
    fi
    sr_take_away "${@:3}"
}

# sr_unarchive ROOT ARCHIVE PATH...: a step that never started has no logs, of which tar complains.
sr_unarchive() (
    cd -- "$1" && printf '%s\0' "${@:3}" | tar -xf "$2" --null -T -
)
