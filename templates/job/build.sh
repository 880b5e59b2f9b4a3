# Giving a build or a prepare step a clean copy of its source, and checking what it made.

# A campaign often lies in the study's repository. There `git apply` would skip every path, `git describe` would
# describe the study, and `git clean` would remove the user's files.
sr_hide_repositories() {
    unset GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_COMMON_DIR GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES \
        GIT_PREFIX GIT_NAMESPACE GIT_GRAFT_FILE GIT_SHALLOW_FILE GIT_IMPLICIT_WORK_TREE GIT_QUARANTINE_PATH
    export GIT_CEILING_DIRECTORIES=${sr_dir%/*}
    # The variable is a list that cannot hold a colon, so such a folder needs another name.
    [[ $sr_dir != *:* ]] || GIT_CEILING_DIRECTORIES=/proc/$BASHPID/cwd/..
}

# sr_copy_source SNAPSHOT [PRODUCT]
sr_copy_source() (
    set -e +f
    unset GLOBIGNORE IFS
    shopt -s nullglob dotglob
    shopt -u failglob nocaseglob nocasematch
    LC_ALL=C sr_product=${2-} sr_stale=()
    cd -- "$sr_dir"
    # Modes and the group are those of any new file, so that a colleague can remove the build.
    cp -RP --reflink=auto --preserve=timestamps -- "$1/." .
    chmod -R u+w,+w .
    sr_freshen . '' ''
    # Products that came along are made old, or make would take them for this variant's.
    for ((sr_first = 0; sr_first < ${#sr_stale[@]}; sr_first += 500)); do
        touch -c -h -d @86400 -- "${sr_stale[@]:sr_first:500}"
    done
)

# sr_freshen FOLDER ORIGINAL UNCONFIGURED: visits a folder of the copy and those in it, never through a link.
# ORIGINAL is the source's path according to a config.status here or above. UNCONFIGURED is set if the files
# that would rebuild the product have been removed.
sr_freshen() {
    local original=$2 unconfigured=$3 path magic
    sr_unconfigure "$1"
    for path in "$1"/*; do
        if [[ -L $path ]]; then
            continue
        elif [[ -d $path ]]; then
            sr_freshen "$path" "$original" "$unconfigured"
        elif [[ $path -ef $sr_product && $unconfigured ]]; then
            # Make has nothing to do for a file that exists and has no rule.
            rm -f -- "$path"
        elif [[ $path -ef $sr_product || $path =~ \.(o|a|so|mod|smod|lo|la)$ ]]; then
            sr_stale+=("$path")
        elif [[ -x $path ]] && read -r -N 4 magic <"$path" && [[ $magic == ?ELF ]]; then
            sr_stale+=("$path")
        fi
    done
}

# What CMake, Meson and configure wrote in the original names the original, so a build with it would compile the
# user's files and write among them. Only that is removed, since such a folder may also hold files of the user's.
# It sets its caller's `original` and `unconfigured`.
sr_unconfigure() {
    local path line generated=()
    if [[ -f $1/CMakeCache.txt && -d $1/CMakeFiles || -f $1/meson-private/coredata.dat ]]; then
        generated+=("$1"/{CMakeCache.txt,meson-private,meson-info,build.ninja,.ninja_deps,.ninja_log})
    fi
    if [[ -d $1/CMakeFiles && (${generated[0]-} || $unconfigured) ]]; then
        generated+=("$1"/{CMakeFiles,cmake_install.cmake,CTestTestfile.cmake})
    fi
    if [[ -f $1/Makefile ]] && read -r line <"$1/Makefile" && [[ $line == '# CMAKE generated file'* ]]; then
        generated+=("$1/Makefile")
    fi
    [[ ! -f $1/config.status ]] || sr_find_original "$1"
    if [[ $original ]]; then
        for path in "$1"/*; do
            [[ -f $path && ($path == */Makefile || -f $path.in) && ! $path =~ (\.(h|pc)|/configure)$ ]] || continue
            ! sr_builds_in "$original" "$path" || generated+=("$path")
        done
    fi
    ((${#generated[@]})) || return 0
    rm -rf -- "${generated[@]}" "$1/config.status"
    unconfigured=1
    echo "scalerun: $1 was configured for another folder, so its generated build files are left out; configure it in the build's command" >&2
}

# Sets `original` from the config.status in a folder.
sr_find_original() {
    local line
    while read -r line; do
        [[ $line == ac_pwd=\'*\' ]] || continue
        original=${line:8:${#line}-9}
        original=${original%"${1#.}"}
        return 0
    done <"$1/config.status"
}

# sr_builds_in FOLDER FILE: whether a file that configure wrote leads into the folder. Automake always defines the
# abs_ variables and names its helper scripts by their full paths, and neither does harm by itself.
sr_builds_in() {
    local line defines='' uses=''
    local helper='/(missing|install-sh|compile|depcomp|ar-lib)([^A-Za-z0-9_./-]|$)' variable='\$[({]abs_(top_)?(src|build)dir'
    while read -r line || [[ $line ]]; do
        if [[ $line == '#'* ]]; then
            continue
        elif [[ $line != *"$1"* ]]; then
            [[ $line != *abs_* || ! $line =~ $variable ]] || uses=1
        elif [[ $line == abs_* ]]; then
            defines=1
        elif [[ ! $line =~ $helper ]]; then
            return 0
        fi
    done <"$2"
    [[ $defines && $uses ]]
}

# sr_list_made [PRODUCT]: records the product's digest, and lists the folder's files. The lane turns that list into the
# mark that later steps look for, once it has judged the step.
sr_list_made() {
    if (($#)); then
        [[ -f $sr_dir/$1 ]] || sr_refuse "the command succeeded but did not make $1"
        sr_digest "$sr_dir/$1"
        sr_note binary "$sr_sum"
    fi
    sr_return_to_folder
    find . ! -type d -print0 >|"$sr_dir.made" || sr_fault 'its files could not be listed'
}
