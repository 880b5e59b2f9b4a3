# shellcheck shell=bash
# Finding, moving, packing and removing files on the site. Each function takes the campaign's folder there first.

unset TAR_OPTIONS

sr_print_home() { printf %s "$HOME"; }

# sr_list_missing ROOT PATH...
sr_list_missing() {
    local path
    for path in "${@:2}"; do [[ -e $1/$path ]] || echo "$path"; done
}

# sr_receive ROOT BYTES FOLDER...: unpacks the tar on stdin. Each FOLDER appears whole or not at all.
sr_receive() {
    local folder
    set -eo pipefail
    mkdir -p -- "$1"
    cd -- "$1"
    sr_arriving=arriving.$$.$RANDOM$RANDOM
    mkdir "$sr_arriving"
    trap 'rm -rf -- "$sr_arriving"' EXIT
    # Tar takes a stream that is cut between two files for a whole one, so the bytes are counted.
    cat >"$sr_arriving/tar"
    (($(wc -c <"$sr_arriving/tar") == $2)) || { echo 'the upload was cut off' >&2; exit 1; }
    tar -xf "$sr_arriving/tar" --no-same-owner --no-same-permissions --warning=no-timestamp -C "$sr_arriving"
    for folder in "${@:3}"; do
        mkdir -p -- "${folder%%/*}"
        [[ -d $folder ]] || mv -T -- "$sr_arriving/$folder" "$folder"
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
    shift
    while (($#)); do
        rm -rf -- "${@:1:500}" || exit
        shift $(($# < 500 ? $# : 500))
    done
}

# sr_archive ROOT ARCHIVE PATH...: replaces the paths by one tar file, unless that is done.
sr_archive() {
    cd -- "$1" 2>/dev/null && [[ -d ${2%/*} && ! -e $2 ]] || return 0
    set -eo pipefail
    printf '%s\0' "${@:3}" | tar -cf "$2.partial" --ignore-failed-read --null -T -
    mv -- "$2.partial" "$2"
    sr_remove . "${@:3}"
}

# sr_unarchive ROOT ARCHIVE PATH...: a step that never started has no logs, of which tar complains.
sr_unarchive() (
    cd -- "$1" && printf '%s\0' "${@:3}" | tar -xf "$2" --null -T -
)
