# Compiling C on the site: the timer, and what plugins preload. A campaign keeps each product in its tools/ folder.

# sr_compile NAME TEST COMPILER ARG...: sets sr_compiled to a file called NAME for which the command TEST succeeds, or
# fails with the reason in sr_compile_fault. COMPILER may be `auto`. The flag in sr_wished_flag is used if it works.
# What was built on another system may not work on this one, so a kept file is tested too.
# A caller whose product is the same for every campaign names a file in sr_cached, which saves the next one the build.
sr_compile() {
    local sr_key sr_made sr_compiler sr_flag sr_said sr_compilers=("$3")
    # On a Cray, `cc` would link MPI.
    [[ $3 != auto ]] || sr_compilers=(gcc cc clang)
    sr_key=$(printf '%s\n' "${@:3}" | cksum)
    sr_compiled=$sr_root/tools/${sr_key%% *}.$HOSTTYPE/$1
    { [[ ! -e $sr_compiled ]] || ! "$2" "$sr_compiled" &>/dev/null; } || return 0
    sr_made=$sr_compiled.$HOSTNAME.$BASHPID
    [[ ! -O ${sr_cached-} ]] || ! sr_install "$sr_cached" "$sr_compiled" "$2" || return 0
    sr_said="no C compiler is on the PATH, of ${sr_compilers[*]}"
    for sr_compiler in "${sr_compilers[@]}"; do
        type -P -- "$sr_compiler" >/dev/null || continue
        for sr_flag in ${sr_wished_flag-} ''; do
            # Steps that start side by side may each build it, so it gets its name only when it is whole.
            sr_said=$(exec 2>&1 </dev/null; mkdir -p -- "${sr_made%/*}" &&
                LC_ALL=C TMPDIR=${sr_made%/*} "$sr_compiler" -pipe ${sr_flag:+"$sr_flag"} -o "$sr_made" "${@:4}") || continue
            sr_said='it does not work on this machine'
            { "$2" "$sr_made" &>/dev/null && mv -f -- "$sr_made" "$sr_compiled"; } || continue
            [[ -z ${sr_cached-} ]] || sr_install "$sr_compiled" "$sr_cached" "$2" || :
            return 0
        done
    done
    rm -f -- "$sr_made"
    sr_said=${sr_said#*error: }
    sr_compile_fault="cannot build $1 (${sr_said%%$'\n'*})"
    return 1
}

# sr_install PROGRAM COPY TEST: the copy has the mode of any new program, so that a colleague can use it.
sr_install() {
    local sr_copy=$2.$HOSTNAME.$BASHPID
    { mkdir -p -- "${2%/*}" && cat -- "$1" >|"$sr_copy" && chmod +x -- "$sr_copy" && "$3" "$sr_copy" && mv -f -- "$sr_copy" "$2"; } ||
        { rm -f -- "$sr_copy"; return 1; }
} &>/dev/null

# A TEST for a library.
sr_is_loadable() { [[ $(ldd -- "$1" 2>&1) != *'not found'* ]]; }

# sr_find_timer ROOT SOURCE_FOLDER: sets sr_timer to a timer that works on this machine, or to nothing. The folder's name is its digest.
# A static timer starts sooner, and no LD_PRELOAD of the study's reaches it.
sr_find_timer() {
    local sr_root=$1 sr_wished_flag=-static sr_cached=${XDG_CACHE_HOME:-~/.cache}/scalerun/timers/${2##*/}.$HOSTTYPE
    sr_timer=
    ! sr_compile timer command auto -s -pthread "$1/$2/timer.c" || sr_timer=$sr_compiled
}
