# shellcheck shell=bash
# Building the timer. Compute nodes often have no compiler, so scalerun also tries this on the login node.

# sr_find_timer ROOT SOURCE_FOLDER: sets sr_timer to a timer that works on this machine, or to nothing.
sr_find_timer() {
    local sr_compiler sr_linking sr_made
    sr_timer=$1/tools/timer-${2##*/}.$HOSTTYPE
    sr_made=$sr_timer.$HOSTNAME.$BASHPID
    ! "$sr_timer" &>/dev/null || return 0
    mkdir -p -- "$1/tools" 2>/dev/null
    # On a Cray, `cc` would link MPI. A static timer starts sooner, and no LD_PRELOAD of the study's reaches it.
    for sr_compiler in gcc cc clang; do
        type -P "$sr_compiler" >/dev/null || continue
        for sr_linking in -static ''; do
            if TMPDIR=$1/tools "$sr_compiler" -pipe -s -pthread $sr_linking -o "$sr_made" "$1/$2/timer.c" </dev/null &&
                "$sr_made" && mv -f -- "$sr_made" "$sr_timer"; then
                return 0
            fi
        done
    done &>/dev/null
    rm -f -- "$sr_made"
    sr_timer=
}

# sr_begin_timer ROOT SOURCE_FOLDER: builds it in the background, while scalerun writes the first job for this machine.
sr_begin_timer() {
    [[ ! -e $1/tools ]] && mkdir -- "$1/tools" && : >"$1/tools/building" || return 0
    { echo "$BASHPID" >"$1/tools/building"; sr_find_timer "$1" "$2"; rm -f -- "$1/tools/building"; } </dev/null &>/dev/null &
}

# sr_await_timer ROOT: a compiler that is still at work would disturb the first runs. One that was killed leaves its
# mark, so after a second the wait goes on only while its process lives, and for a minute at most.
sr_await_timer() {
    local sr_tries sr_builder
    [[ -e $1/tools/building ]] || return 0
    for ((sr_tries = 0; sr_tries < 3500; sr_tries++)); do
        [[ -e $1/tools/building ]] || return 0
        if ((sr_tries < 500)); then
            read -r -t 0.002 -u 236
        else
            { read -r sr_builder <"$1/tools/building" && kill -0 "$sr_builder"; } 2>/dev/null || break
            read -r -t 0.02 -u 236
        fi
    done 236<> <(:)
    rm -f -- "$1/tools/building"
}
