# Running each rank in a container, and knowing its image. An image is a file, or a folder whose links mean something only inside.

# The paths that a container must see, which the step's text sets.
sr_visible=()

# Prints a checksum of an image's names, sizes and times. It reads no file.
sr_image_stamp() {
    find -H "$1" ! -type d -printf '%P %s %T@ %l\n' | LC_ALL=C sort | cksum
}

# sr_describe_image PATH STAMP: prints its stamp, its digest unless it still has that stamp, and its absolute path.
sr_describe_image() {
    local path=$1 stamp digest=
    [[ $path != \~/* ]] || path=$HOME${path:1}
    { [[ -e $path ]] && path=$(readlink -f -- "$path"); } || return 0
    stamp=$(sr_image_stamp "$path")
    if [[ $stamp != "$2" && -d $path ]]; then
        digest=$(cd -- "$path" && { find . -printf '%P %y %m %l\n'; find . -type f -exec sha256sum -- {} +; } | LC_ALL=C sort | sha256sum)
    elif [[ $stamp != "$2" ]]; then
        digest=$(sha256sum <"$path")
    fi
    printf '%s\n' "$stamp" "${digest%% *}" "$path"
}

# sr_prepare_container RUNTIME IMAGE STAMP ARG...: sets sr_container to the words that go before the program.
# The paths in sr_visible are the same inside. Both runtimes pass the variables on.
sr_prepare_container() {
    local path program=ch-run
    [[ -z $3 || $(sr_image_stamp "$2") == "$3" ]] || sr_refuse "the image $2 changed after the run was planned"
    if [[ $1 == apptainer ]]; then
        # Singularity is the same program under its older name.
        program=apptainer
        type -P apptainer >/dev/null || ! type -P singularity >/dev/null || program=singularity
        sr_container=("$program" exec --pwd "$sr_dir")
        for path in "${sr_visible[@]}"; do sr_container+=(--bind "${path//:/\\:}"); done
        sr_container+=("${@:4}" "$2")
    else
        # It refuses to start without this, which a batch job may lack.
        export USER=${USER:-$(id -un)}
        sr_container=(ch-run --cd "$sr_dir")
        # Without this, which older versions lack, the image must have a folder at each path that is bound.
        [[ $(ch-run --help 2>&1) != *--write-fake* ]] || sr_container+=(--write-fake)
        for path in "${sr_visible[@]}"; do
            if [[ $path != /tmp/* ]]; then
                sr_container+=(--bind "$path")
            elif [[ ${sr_container[0]} == ch-run ]]; then
                # It shows TMPDIR at /tmp and binds nothing below that, so only the host's own /tmp keeps this path.
                sr_container=(env -u TMPDIR "${sr_container[@]}")
            fi
        done
        sr_container+=("${@:4}" "$2" --)
    fi
    type -P "$program" >/dev/null || sr_refuse "$program is not on the PATH: load its module, or choose another runtime for the container"
}
