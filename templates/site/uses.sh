# shellcheck shell=bash disable=SC2030,SC2031,SC2154
# Looks at what steps would use, and prints it as NUL-separated triples: tag, label, detail. It writes nothing.
#   dependency NUMBER      what follows belongs to this dependency
#   fact LABEL VALUE
#   code LABEL PATH        a file that is executed, which no step is expected to write
#   data LABEL PATH        any other file

sr_tell() { printf '%s\0%s\0%s\0' "$1" "$2" "${3-}"; }

sr_print_time() { printf '%s\0' "${EPOCHREALTIME:-$(date +%s.%N)}"; }

# sr_look_in SETUP PLAIN CALLS KIND: makes the calls in the environment that SETUP gives, or not at all if that fails.
sr_look_in() {
    local sr_scratch=
    # A site's setup expects a folder of its own to write in.
    [[ $4 == bare ]] || sr_scratch=$(mktemp -d) || return 0
    (
        sr_words=("$@") sr_modules_before=${LOADEDMODULES-}
        set --
        cd -- "${sr_scratch:-/}" || exit
        { eval "${sr_words[0]}"; } >/dev/null
        builtin eval "${sr_words[1]}"
        LC_ALL=C
        cd / && eval "${sr_words[2]}"
    ) </dev/null 2>/dev/null
    [[ -z $sr_scratch ]] || rm -rf -- "$sr_scratch"
}

# sr_see NUMBER FUNCTION WORD...
sr_see() {
    sr_tell dependency "$1"
    sr_followed=$'\n' sr_python=
    "${@:2}"
}

# The system's files change with every update, and are no part of a study.
sr_is_system() {
    case $1 in
        /usr/local/* | /dev/shm/*) return 1 ;;
        /usr/* | /bin/* | /sbin/* | /lib/* | /lib32/* | /lib64/* | /etc/* | /dev/* | /proc/* | /sys/*) return 0 ;;
    esac
    return 1
}

# sr_tell_file TAG LABEL PATH: fails for what is not watched. Keys cover the campaign's own folder.
sr_tell_file() {
    [[ $3 == /* && $3 != "$sr_campaign"/* && -f $3 && -r $3 ]] && ! sr_is_system "$3" && sr_tell "$@"
}

sr_see_cpu_model() {
    local name value
    while IFS=: read -r name value; do
        [[ ! $name =~ ^(model name|cpu|CPU part)[[:space:]]*$ ]] || { sr_tell fact 'the kind of CPU' "${value# }"; break; }
    done </proc/cpuinfo
}

sr_see_cpu_count() {
    local name list range count=0
    while read -r name list && [[ $name != Cpus_allowed_list: ]]; do :; done </proc/self/status
    for range in ${list//,/ }; do count=$((count + ${range#*-} - ${range%-*} + 1)); done
    ((count == 0)) || sr_tell fact 'the number of CPUs' "$count"
}

# A module that the login happens to have counts only by the programs and libraries that it brings.
sr_see_modules() {
    local module IFS=:
    for module in ${LOADEDMODULES-}; do
        [[ :$sr_modules_before: == *:"$module":* && :${sr_got_modules[*]-}: != *:"$module":* ]] ||
            sr_tell fact "module ${module%/*}" "$module"
    done
}

sr_see_variables() {
    local sr_name
    sr_tell fact variables seen
    for sr_name; do [[ -z ${!sr_name+set} ]] || sr_tell fact "variable $sr_name" "${!sr_name}"; done
}

sr_see_tuning_variables() {
    local sr_prefix sr_names=()
    for sr_prefix in "${sr_tuning_prefixes[@]}"; do eval "sr_names+=(\"\${!$sr_prefix@}\")"; done
    sr_see_variables "${sr_names[@]}"
}

sr_see_build_variables() { sr_see_variables CC CXX FC CFLAGS CXXFLAGS FFLAGS CPPFLAGS LDFLAGS CMAKE_BUILD_TYPE; }

# sr_find_program NAME: sets sr_path to where the PATH leads, and sr_real to the file behind any links.
sr_find_program() {
    sr_path=$1
    if [[ $1 != */* ]]; then
        hash -r
        hash -- "$1" || return
        sr_path=${BASH_CMDS[$1]-}
    fi
    sr_real=$sr_path
    [[ $sr_path == /* && -f $sr_path ]] || return
    [[ ! -L $sr_path ]] || sr_real=$(readlink -f -- "$sr_path")
}

# sr_see_program NAME [TAG]. After a starter such as `numactl`, NAME may turn out to be a file for the program.
sr_see_program() {
    local sr_path sr_real tag=${2-code}
    sr_find_program "$1" || return 0
    [[ -x $sr_path ]] || { sr_see_file "$sr_path"; return; }
    if ! sr_is_system "$sr_real"; then
        sr_is_system "$sr_path" && sr_path=$sr_real
        sr_tell_file "$tag" "program $1" "$sr_path" || return 0
        case ${1##*/} in
            python*) sr_see_python "$1" "$sr_path" "$tag" ;;
            *) sr_follow "$sr_real" "$tag" ;;
        esac
        return
    fi
    sr_tell fact "program $1" "the system's"
    # The shell's tools would load the ncurses or the zlib of any environment that a login has.
    case ${1##*/} in bash | sh | env | awk | cat | cmake | cp | grep | make | sed | tar | git) return ;; esac
    [[ -z ${LD_LIBRARY_PATH-}${LD_PRELOAD-} ]] || sr_see_libraries "$sr_real" "$tag"
}

# A version manager's `python` is a script that stays the same whichever version it starts.
sr_see_python() {
    local magic real=$2
    read -r -n 2 magic <"$2"
    if [[ $magic == '#!' ]]; then
        real=$("$2" -S -c 'import sys; print(sys.executable)') || return 0
        sr_tell_file "$3" "the interpreter behind $1" "$real" || sr_tell fact "the interpreter behind $1" "the system's"
    fi
    sr_see_libraries "$real" "$3"
}

# An update of the system may mend its compiler, so only a new major version of that one counts.
sr_see_compiler() {
    local sr_path sr_real said name version='([0-9]+)\.[0-9]+[.0-9]*'
    sr_find_program "$1" || return 0
    said=$("$sr_path" --version)
    if ! sr_is_system "$sr_real"; then
        [[ ! $said =~ [^$'\n']*${version}[^$'\n']* ]] || sr_tell fact "compiler $1" "${BASH_REMATCH[0]}"
        sr_tell_file data "program $1" "$sr_path"
        return 0
    fi
    case $said in
        *clang*) name=Clang ;;
        *'Free Software Foundation'*) name=GCC ;;
        *) name=${sr_real##*/} ;;
    esac
    said=${said%%$'\n'*}
    [[ ! ${said/(*)/} =~ [[:space:]]$version ]] || sr_tell fact "compiler $1" "the system's $name ${BASH_REMATCH[1]}"
}

# The compilers that make, CMake and their like choose.
sr_see_default_compilers() {
    local name
    for name in "${CC:-cc}" "${CXX:-c++}" "${FC:-gfortran}"; do sr_see_compiler "${name%% *}"; done
    [[ ${CC-} ]] || sr_see_compiler gcc
    [[ ${CXX-} ]] || sr_see_compiler g++
    sr_see_program mpicc data
}

# sr_see_script PATH [INTERPRETER]
sr_see_script() {
    sr_tell_file code "script $1" "$1" || return 0
    case ${2-} in
        *python* | *pypy*) sr_python=$2 sr_see_imports "$1" code ;;
        *sh | source | .) sr_see_started "$1" ;;
        *) sr_follow "$1" code ;;
    esac
}

sr_see_file() {
    sr_tell_file data "file $1" "$1" && [[ -x $1 ]] && sr_follow "$1" data
    return 0
}

# sr_see_loaded PROGRAM FROZEN...: the libraries that are FROZEN have a copy in the campaign.
sr_see_loaded() {
    local sr_frozen
    printf -v sr_frozen '/%s/' "${@:2}"
    [[ ! -f $1 ]] || sr_follow "$1" code
}

# sr_follow PATH TAG: what a program loads or starts.
sr_follow() {
    local first interpreter
    [[ $sr_followed != *$'\n'"$1"$'\n'* ]] || return 0
    sr_followed+=$1$'\n'
    IFS= read -r -n 200 first <"$1"
    if [[ $first == ?ELF* ]]; then
        sr_see_libraries "$1" "$2"
    elif [[ $first == '#!'*python* ]]; then
        interpreter=${first##*[ !]}
        [[ $interpreter == *python* ]] && sr_see_program "$interpreter" "$2"
        sr_python=$interpreter sr_see_imports "$1" "$2"
    elif [[ $1 == *.py ]]; then
        sr_see_imports "$1" "$2"
    elif [[ $first == '#!'*sh* ]]; then
        sr_see_started "$1"
    fi
}

sr_see_libraries() {
    local listed line name path
    listed=$(ldd -- "$1") || return 0
    sr_tell fact libraries seen
    while read -r line; do
        name=${line%% *} path=${line#* => }
        name=${name##*/} path=${path% (0x*}
        if [[ ${sr_frozen-} == */"$name"/* ]]; then
            continue
        elif [[ $path == 'not found' ]]; then
            # It may be there on the nodes.
            sr_tell fact "library $name" '?'
        else
            sr_tell_file "$2" "library $name" "$path"
        fi
    done <<<"$listed"
    return 0
}

# The programs and scripts that a shell script names by a path, or that lie beside it, with the libraries and modules
# that its own settings lead to. The script may build them itself, so they count as data.
sr_see_started() {
    local word path sr_named=() sr_run_modules=() depth=$((${depth-0} + 1))
    ((depth <= 2)) || return 0
    local -A sr_values=([sr_here]=${1%/*} [PWD]=${1%/*})
    local -x LD_LIBRARY_PATH=${LD_LIBRARY_PATH-} PYTHONPATH=${PYTHONPATH-}
    sr_read_script "$1"
    while IFS= read -r word; do
        word=${word#./}
        for path in "$word" "${1%/*}/${word#/}" "${1%/*}/${word##*/}"; do
            [[ $path == /* && -f $path && (-x $path || $path == *.py || $path == *.sh) ]] || continue
            [[ $path -ef $1 ]] || { sr_tell_file data "file ${path#"${1%/*}"/}" "$path" && sr_follow "$path" data; }
            break
        done
    done < <({
        printf '%s\n' "${sr_named[@]}"
        head -c 65536 -- "$1" | grep -av '^[[:space:]]*#' | grep -aoE '[A-Za-z0-9_.+-]*/[A-Za-z0-9_.+/-]+'
    } | sort -u)
    for path in "${sr_run_modules[@]}"; do sr_see_modules_named "${path%/*}" data "${path##*/}"; done
}

# sr_read_script PATH [sourced]: follows its assignments and `cd`s as text, and executes nothing. It sets the
# search paths, and adds to sr_named and sr_run_modules.
sr_read_script() {
    local sr_word sr_before='' sr_value sr_name
    while IFS= read -r sr_word; do
        if [[ $sr_word =~ ^([A-Za-z_][A-Za-z0-9_]*)=(.*) ]]; then
            sr_name=${BASH_REMATCH[1]}
            sr_expand "${BASH_REMATCH[2]}"
            sr_values[$sr_name]=$sr_value
            [[ $sr_name != LD_LIBRARY_PATH && $sr_name != PYTHONPATH ]] || sr_set_search_path "$sr_name"
        elif [[ $sr_before == -m ]]; then
            sr_run_modules+=("${sr_values[PWD]}/${sr_word%%[!A-Za-z0-9_]*}")
        elif [[ $sr_before == cd || $sr_word == *[/\$]* || $sr_word =~ \.(py|sh)[\"\']?$ ]]; then
            sr_expand "$sr_word"
            [[ $sr_value == /* ]] || sr_value=${sr_values[PWD]}/${sr_value#./}
            sr_named+=("$sr_value")
            case $sr_before in
                cd) [[ ! -d $sr_value ]] || sr_values[PWD]=$sr_value ;;
                . | source) [[ ${2-} || ! -f $sr_value ]] || sr_read_script "$sr_value" sourced ;;
            esac
        fi
        [[ $sr_word == -- ]] || sr_before=$sr_word
    done < <(sr_print_words "$1")
}

# Prints a shell script's words, with ${sr_here} for the usual ways of naming its own folder.
# shellcheck disable=SC2016
sr_print_words() {
    local resolved='s/\$\((readlink -[fe]|realpath)( --)? "?([^"()]*)"?\)/\3/g'
    head -c 65536 -- "$1" | sed -E -e '/^[[:space:]]*#/d' -e 's/\$\{(0|BASH_SOURCE(\[0\])?)\}|\$BASH_SOURCE/$0/g' -e "$resolved" \
        -e 's/(\$\(|`) *dirname( --)? "?\$0"? *[)`]|\$\{(0|BASH_SOURCE(\[0\])?)%\/\*\}/${sr_here}/g' -e "$resolved" \
        -e 's/\$\( *cd( --)? "?([^"();& ]*)[^()]*pwd( -P)? *\)/\2/g' -e 's/\$\(pwd\)/${PWD}/g' \
        -e 's/\$\{[A-Za-z0-9_]+:?\+(([^{}]|\{[^{}]*\})*)\}/\1/g' | grep -aoE "(\"[^\"]*\"|'[^']*'|[^[:space:];&|()<>\"'])+"
}

# sr_expand WORD: sets sr_value to the word without its quotes, and with the values of its variables.
# shellcheck disable=SC2016
sr_expand() {
    local sr_rest=${1//[\"\']/} sr_key='([A-Za-z_][A-Za-z0-9_]*)' sr_part
    local sr_variable='^([^$]*)\$(\{'$sr_key'(:?-([^}]*))?\}|'$sr_key')(.*)'
    sr_value=
    [[ $1 != \~/* ]] || sr_rest=\$HOME${sr_rest:1}
    while [[ $sr_rest =~ $sr_variable ]]; do
        sr_key=${BASH_REMATCH[3]}${BASH_REMATCH[6]}
        sr_part=${sr_values[$sr_key]-${!sr_key-}}
        sr_value+=${BASH_REMATCH[1]}$sr_part
        sr_rest=${BASH_REMATCH[7]}
        [[ $sr_part ]] || sr_rest=${BASH_REMATCH[5]}$sr_rest
    done
    sr_value+=$sr_rest
    # A variable that is set to twice itself, again and again, would fill the memory.
    sr_value=${sr_value:0:16384}
}

# sr_set_search_path VARIABLE: sets it to those folders in sr_value that exist.
sr_set_search_path() {
    local folder folders list=
    IFS=: read -r -a folders <<<"$sr_value"
    for folder in "${folders[@]}"; do
        [[ $folder == /* || -z $folder ]] || folder=${sr_values[PWD]}/$folder
        [[ ! -d $folder ]] || list+=$folder:
    done
    printf -v "$1" %s "${list%:}"
}

# sr_see_python_module [FOLDER/]NAME [INTERPRETER]
sr_see_python_module() {
    local folder='' name=${1##*/}
    [[ $1 != /* ]] || folder=${1%/*}
    sr_python=${2-} sr_see_modules_named "$folder" code "${name%%.*}"
}

# sr_see_imports SCRIPT TAG
sr_see_imports() {
    local script=$1 sr_added=''
    [[ ! -L $script ]] || script=$(readlink -f -- "$script")
    ! grep -q 'sys\.path' -- "$script" || sr_added=$(sr_print_added_folders "$script")
    # shellcheck disable=SC2046
    sr_see_modules_named "${script%/*}" "$2" $(sr_print_imports "$script")
}

# Prints, each after a colon, the folders that a Python script may add to sys.path: the one above its own, and
# those that its strings name. Strings that follow each other, as in os.path.join, count as one path too.
sr_print_added_folders() {
    local text folder
    printf ':%s' "${1%/*}/.."
    while IFS= read -r text; do
        for folder in "$text" "${1%/*}/${text#/}" "${1%/*}/../${text#/}"; do
            [[ $folder != /?* || ! -d $folder ]] || printf ':%s' "$folder"
        done
    done < <(tr "'" '"' <"$1" | sed -E 'p; s|" *[,/] *"|/|g' | grep -aoE '"[^"]*"' | tr -d '"' | grep -a '[^/]' | sort -u)
}

# Prints the first part of each name that these Python files import.
sr_print_imports() {
    sed -nE -e 's/^[[:space:]]*from[[:space:]]+([A-Za-z_][A-Za-z0-9_]*).* import.*/\1/p' \
        -e '/^[[:space:]]*import[[:space:]]/{s/[#;].*//; s/^[[:space:]]*import//; s/\.[A-Za-z0-9_.]*| as +[A-Za-z0-9_]*//g; s/[^A-Za-z0-9_]+/ /gp}' -- "$@"
}

# sr_see_modules_named FOLDER TAG NAME...: the user's own modules by their files, with all that they import in
# turn, and installed packages by the description that the installer left, which has the version.
sr_see_modules_named() {
    local sr_path sr_real root name file line label folder=$1 tag=$2 known=' ' names=("${@:3}") roots=() sites=() files
    IFS=: read -r -a roots <<<"$1:${PYTHONPATH-}${sr_added-}"
    sr_find_program "${sr_python:-python3}" && sites=("${sr_path%/bin/*}"/lib/python*/site-packages)
    [[ -e ${sr_path%/bin/*}/pyvenv.cfg ]] || sites+=("${HOME-}"/.local/lib/python*/site-packages)
    # An editable install names the folder of its source in one of these.
    for root in "${sites[@]}"; do
        for file in "$root"/*.pth; do
            while read -r line || [[ $line ]]; do [[ $line != /* ]] || roots+=("$line"); done <"$file"
        done
    done
    while ((${#names[@]})); do
        files=()
        for name in "${names[@]}"; do
            [[ $known != *" $name "* ]] || continue
            known+="$name "
            for root in "${roots[@]}"; do
                [[ $root == /* ]] || continue
                set -- "$root/$name"*
                [[ -e $1 ]] || continue
                while IFS= read -r -d '' file; do
                    label=${file#"$root"/}
                    [[ ${sr_added-}: != *:"$root":* ]] || label=${file#"$folder"/}
                    sr_tell_file "$tag" "Python module $label" "$file" || continue
                    if [[ $file == *.py ]]; then files+=("$file"); else sr_see_libraries "$file" "$tag"; fi
                done < <(sr_print_module "$root/$name")
            done
            for root in "${sites[@]}"; do
                for file in "$root/$name"-[0-9]*.dist-info/METADATA; do sr_tell_file data "Python package $name" "$file"; done
            done
        done
        # shellcheck disable=SC2207
        if ((${#files[@]})); then names=($(sr_print_imports "${files[@]}")); else names=(); fi
    done
}

sr_print_module() {
    local file
    for file in "$1".py "$1".so "$1".*.so; do [[ ! -f $file ]] || printf '%s\0' "$file"; done
    [[ ! -d $1 ]] || find -H "$1" -type f \( -name '*.py' -o -name '*.so' \) -print0
}

# Prints each file that is still there, and its size, inode and times.
sr_print_states() {
    stat -L --printf '%n\0%s %i %.9Y %.9Z\0' -- "$@" 2>/dev/null
    return 0
}

sr_print_digests() {
    local file sum
    sha256sum -- "$@" 2>/dev/null | cut -c 1-65 | tr -dc '0-9a-f\n' | for file; do
        [[ -r $file ]] && read -r sum && printf '%s\0%s\0' "$file" "$sum"
    done
    return 0
}
