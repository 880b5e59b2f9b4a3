# Environment modules: finding the `module` command, loading them, and seeing that they stay loaded.

sr_find_module_scripts() {
    sr_module_scripts=("${MODULESHOME:-/nonexistent}/init/bash" /etc/profile.d/{z00_lmod,lmod,modules}.sh
        /usr/share/{lmod/lmod,Modules,modules}/init/bash)
}

sr_start_modules() {
    local sr_script sr_was=$-
    unset -f module ml
    sr_find_module_scripts
    set +u
    for sr_script in "${sr_module_scripts[@]}"; do
        ! type module &>/dev/null || break
        # shellcheck disable=SC1090
        [[ ! -r $sr_script ]] || . "$sr_script" || true
    done
    [[ $sr_was != *u* ]] || set -u
    type module &>/dev/null || { echo 'scalerun: no module command here; load it in the setup key of the site' >&2; return 1; }
}

# `module` is a shell function, which a shell that is not a login shell often lacks. The real one is loaded at its
# first use, since that takes a while and changes the environment.
# shellcheck disable=SC2317
sr_offer_module() {
    local sr_script
    ! type module &>/dev/null || return 0
    sr_find_module_scripts
    for sr_script in "${sr_module_scripts[@]}"; do
        [[ -r $sr_script ]] || continue
        module() { sr_start_modules && module "$@"; }
        ml() { sr_start_modules && ml "$@"; }
        break
    done
}

# sr_find_module NAME: sets sr_module to the loaded module that NAME asks for, as `gcc` and `gcc/13` do for gcc/13.2.
sr_find_module() {
    local IFS=:
    for sr_module in ${LOADEDMODULES-}; do
        [[ $sr_module != "$1" && $sr_module != "${1%/}"/* && ($1 != */* || $sr_module != "$1"[.-]*) ]] || return 0
    done
    sr_module=
    return 1
}

# Sets sr_families to the names of the modules that stand for a family, such as the compiler, under Lmod.
sr_find_families() {
    local sr_name
    sr_families=' '
    for sr_name in "${!LMOD_FAMILY_@}"; do sr_families+="${!sr_name} "; done
}

# A site's module is a default. The study replaces it by naming another version, or another of its family.
sr_forget_replaced_modules() {
    local sr_index sr_old sr_before=$sr_families
    sr_find_families
    for ((sr_index = 0; sr_index < ${sr_site_modules:-0}; sr_index++)); do
        sr_old=${sr_got_modules[sr_index]-}
        [[ $sr_old && :$LOADEDMODULES: != *:"$sr_old":* ]] || continue
        if [[ ${sr_old%/*} == "${1%/*}" || ($sr_before == *" ${sr_old%/*} "* && $sr_families == *" ${1%/*} "*) ]]; then
            sr_got_modules[sr_index]=
        fi
    done
}

# Leaves what each name gave in sr_got_modules.
sr_load_modules() {
    local sr_name sr_before sr_newest
    sr_asked_modules=("$@") sr_got_modules=()
    type module &>/dev/null || sr_start_modules || return
    for sr_name; do
        sr_before=:${LOADEDMODULES-}:
        sr_find_families
        module load "$sr_name" || return
        if ! sr_find_module "$sr_name" && [[ $sr_name != -* ]]; then
            # An alias loads a module of another name. Some versions return 0 for a module that does not exist.
            sr_newest=:${LOADEDMODULES-}
            [[ $sr_before == *:"${sr_newest##*:}":* ]] || sr_module=${sr_newest##*:}
            [[ $sr_module ]] || { [[ ${LOADEDMODULES-} ]] && module is-loaded "$sr_name" &>/dev/null; } ||
                { echo "scalerun: loading the module $sr_name did nothing" >&2; return 1; }
        fi
        ((${#sr_got_modules[@]} < ${sr_site_modules:-0})) || sr_forget_replaced_modules "$sr_module"
        sr_got_modules+=("$sr_module")
    done
}

# sr_check_modules SUSPECT: a later module, or a hook, may have swapped one out without a word.
sr_check_modules() {
    local sr_index sr_got
    for sr_index in "${!sr_got_modules[@]}"; do
        sr_got=${sr_got_modules[sr_index]}
        { [[ $sr_got && :${LOADEDMODULES-}: != *:"$sr_got":* ]] && ! sr_find_module "${sr_asked_modules[sr_index]}"; } || continue
        if sr_find_module "${sr_got%/*}"; then sr_got="replaced it with $sr_module"; else sr_got='unloaded it'; fi
        sr_refuse "the module ${sr_asked_modules[sr_index]} was asked for, but $1 $sr_got"
    done
}
