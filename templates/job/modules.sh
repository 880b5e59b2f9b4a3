# shellcheck shell=bash

# `module` is a shell function, which a shell that is not a login shell often lacks.
sr_load_modules() {
    local init name
    for init in "${MODULESHOME:-/nonexistent}/init/bash" /etc/profile.d/{z00_lmod,lmod,modules}.sh \
        /usr/share/{lmod/lmod,Modules,modules}/init/bash; do
        ! type module &>/dev/null || break
        # shellcheck disable=SC1090
        [[ ! -r $init ]] || . "$init"
    done
    type module &>/dev/null || { echo 'scalerun: no module command here; load it in the setup key of the site' >&2; return 1; }
    for name; do
        module load "$name" || return
        # Some versions of Environment Modules return 0 for a module that does not exist.
        [[ ${LOADEDMODULES-} ]] || return
    done
}
