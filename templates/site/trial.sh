# shellcheck shell=bash disable=SC2034,SC2154
# The programs with which `doctor` tries a launcher.

# sr_build_trial MPICC SOURCE: makes `loader`, which takes any MPI library, and `linked`, which has that of MPICC.
# Without an MPI compiler, `linked` is a script that can at least tell what the launcher told it.
sr_build_trial() {
    printf %s "$2" >trial.c
    ! sr_compile loader sr_is_loadable auto -DLOADER "$PWD/trial.c" -ldl || cp -- "$sr_compiled" loader
    if type -P "$1" >/dev/null; then
        "$1" -o linked trial.c
        return
    fi
    cat >linked <<'END'
#!/bin/sh
echo "rank ${SCALERUN_RANK:-$$} started, without MPI"
END
    chmod +x linked
}

# sr_choose_trial FOLDER [BINARY]: links `trial` to the loader if the study's binary shows an MPI library.
sr_choose_trial() {
    local libraries pattern=$'libmpi(ch|_cray|_gnu[_0-9]*|_intel|_nvidia)?\\.so[.0-9]* => (/[^\n]*) \\('
    sr_trial_library=
    if libraries=$(ldd -- "${2-}" 2>/dev/null) && [[ -x $1/loader && $libraries =~ $pattern ]]; then
        sr_trial_library=${BASH_REMATCH[2]}
        # The binary may have found the library's own companions by a path that only it holds.
        export LD_LIBRARY_PATH=${sr_trial_library%/*}${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        ln -s -- "$1/loader" trial
    else
        ln -s -- "$1/linked" trial
    fi
}
