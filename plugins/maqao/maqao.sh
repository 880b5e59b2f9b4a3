# shellcheck shell=bash disable=SC2154
# What stands before and after MAQAO. Each function's first argument is the plugin's output folder.

# MAQAO empties the experiment folder, and hands its path to a shell, where a part of it could name another.
maqao_prepare() {
    [[ $1 != *[][[:space:]\'\"\\\$\`\;\&\|\<\>\(\)\*\?\{\}]* ]] ||
        sr_refuse "MAQAO needs a path without spaces or shell characters, unlike $1: set the site's workdir, or use --dir"
    [[ ! -e $1/xp ]] || sr_refuse "$1/xp exists, and MAQAO would delete what is in it"
}

# maqao_configure FOLDER RANKS NODES THREADS LIBRARY...
maqao_configure() {
    local library libraries=
    for library in "${@:5}"; do
        library=${library//\\/\\\\}
        libraries+="${libraries:+, }\"${library//\"/\\\"}\""
    done
    cat >"$1/config.json" <<END
{ "config": {
    "number_processes": $2,
    "number_nodes": $3,
    "number_processes_per_node": $(($2 / $3)),
    "envv_OMP_NUM_THREADS": $4,
    "external_libraries": [$libraries],
    "keep_executable_location": true
} }
END
}

# maqao_watch_exits FOLDER PLUGIN_DIR PROGRAM. Without a compiler the run goes on, and gets a warning.
maqao_watch_exits() {
    mkdir -- "$1/exits"
    sr_compile note-exit.so sr_is_loadable auto -shared -fPIC "$2/note_exit.c" || return 0
    maqao_preload=$sr_compiled
    export SCALERUN_EXITS=$1/exits SCALERUN_PROGRAM=${3##*/} LD_PRELOAD=$maqao_preload${LD_PRELOAD:+:$LD_PRELOAD}
}

# maqao_check_exits FOLDER RANKS
maqao_check_exits() {
    local file status seen=0
    [[ -z ${maqao_preload-} ]] || { LD_PRELOAD=${LD_PRELOAD#"$maqao_preload"} && LD_PRELOAD=${LD_PRELOAD#:}; }
    for file in "$1"/exits/*; do
        [[ -e $file ]] || continue
        read -r status <"$file" || sr_refuse 'the program was killed by a signal, though MAQAO returned 0'
        ((status == 0)) || sr_refuse "the program returned $status, though MAQAO returned 0"
        seen=$((seen + 1))
    done
    rm -rf -- "$1/exits"
    ((seen >= $2)) ||
        sr_warn unchecked_exit 'MAQAO hides how the program ended, and not every rank noted it'
}

# maqao_finish_lprof FOLDER MAQAO. If a table cannot be exported, the parser reports that it is missing.
maqao_finish_lprof() {
    [[ -e $1/xp/done ]] || sr_refuse 'MAQAO returned without finishing its experiment; see the output of the run'
    (
        cd -- "$1" || exit
        export LC_ALL=C
        "$2" lprof -df -of=csv xp="$1/xp" && "$2" lprof -dl -of=csv xp="$1/xp"
    ) &>"$1/export.log" || cat -- "$1/export.log" >&2
}

# ONE View saves each process's whole environment, which may hold secrets.
maqao_finish_oneview() {
    rm -f -- "$1"/xp/shared/run_*/env_*.txt
}
