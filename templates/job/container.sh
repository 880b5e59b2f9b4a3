# Running each rank in a container.

# The paths that a container must see, which the step's text sets.
sr_visible=()

# sr_prepare_container INSIDE NAMES RUNTIME IMAGE STAMP ARG...: sets sr_container to the words that go before the program.
# The paths in sr_visible are the same inside, and the script INSIDE gives the program the variables in NAMES.
sr_prepare_container() {
    local name program=ch-run names=$2 options=() image=("$4")
    [[ -z $5 || $(sr_image_stamp "$4") == "$5" ]] || sr_refuse "the image $4 changed after the run was planned"
    sr_add_link_targets
    [[ $3 != pyxis ]] || { sr_prepare_pyxis "${@:6}"; return 0; }
    if [[ $3 == apptainer ]]; then
        # Singularity is the same program under its older name.
        program=apptainer
        type -P apptainer >/dev/null || ! type -P singularity >/dev/null || program=singularity
    fi
    sr_find_program "$program" || sr_refuse "$program is not on the PATH: load its module, or choose another runtime for the container"
    if [[ $3 == apptainer ]]; then sr_prepare_apptainer "${@:6}"; else sr_prepare_charliecloud; fi
    options+=("${@:6}")
    sr_add_container_names
    sr_container=(bash -p "$1" "$program" "$names" "${#options[@]}" "${options[@]}" "${image[@]}")
}

# Adds to the `names` of sr_prepare_container.
sr_add_container_names() {
    local name
    # What is inherited for the host's MPI and GPU libraries does not overrule the image's choice for its own.
    sr_find_tuning
    for name in "${sr_tuning[@]}"; do
        [[ $name =~ ^(UCX|OMPI|I_MPI|MPIR_CVAR|FI|MPICH|[NR]?CCL|CUDA|HIP|HSA|ROCR|ZE)_ ]] || names+=,$name
    done
    for name in "${sr_gpu_variables[@]}"; do names+=,$name; done
}

# An input that lives on the site may hold links to what lies beside it.
sr_add_link_targets() {
    local path
    ((${#sr_visible[@]} > 1)) || return 0
    while IFS= read -r -d '' path; do
        [[ $path == "$sr_root"/* || $path == / ]] || sr_visible+=("$path")
    done < <(find -H "${sr_visible[@]:1}" -type l -print0 | xargs -0r readlink -ez -- | sort -zu)
}

# Ranks in user namespaces of their own cannot reach into each other's memory, which MPI would otherwise try.
sr_keep_ranks_apart() {
    ((${sr_rank_facts[0]-1} > 1)) || return 0
    export UCX_POSIX_USE_PROC_LINK=${UCX_POSIX_USE_PROC_LINK-n} UCX_TLS=${UCX_TLS-^cma} \
        OMPI_MCA_btl_vader_single_copy_mechanism=${OMPI_MCA_btl_vader_single_copy_mechanism-none} OMPI_MCA_smsc=${OMPI_MCA_smsc-^cma}
}

# This function and the next work on the variables of sr_prepare_container.
sr_prepare_apptainer() {
    local path name
    options=("$program" exec --pwd "$sr_dir")
    for path in "${sr_visible[@]}"; do
        # --bind takes a comma for the end of a path, and older versions have no --mount.
        if [[ $path == *,* ]]; then
            options+=(--mount "type=bind,\"src=${path//\"/\"\"}\",\"dst=${path//\"/\"\"}\"")
        else
            options+=(--bind "${path//:/\\:}")
        fi
    done
    sr_remember "$sr_program" "$program" buildcfg || :
    if sr_has_word '^(-u|--userns|-f|--fakeroot)$' "$@" || [[ $EUID != 0 && $sr_said == *SUID_INSTALL=0* ]]; then sr_keep_ranks_apart; fi
    # A thread count that the image sets follows `threads`, as an inherited one does.
    sr_remember "${image[0]}" "$program" inspect --environment "${image[0]}" || :
    for name in $sr_thread_counts; do
        [[ ${!name+set} || $sr_said != *" $name="* || $name == BLIS_??_NT || $name == MKL_DOMAIN_* ]] || export "$name=$OMP_NUM_THREADS"
    done
}

sr_prepare_charliecloud() {
    local path
    # It refuses to start without this, which a batch job may lack.
    export USER=${USER:-$(id -un)}
    options=(ch-run --cd "$sr_dir")
    image+=(--)
    sr_keep_ranks_apart
    # Without this, which older versions lack, the image must have a folder at each path that is bound.
    sr_remember "$sr_program" ch-run --help || :
    [[ $sr_said != *--write-fake* ]] || options+=(--write-fake)
    for path in "${sr_visible[@]}"; do
        if [[ $path != /tmp/* ]]; then
            options+=(--bind "$path")
        elif [[ ${options[0]} == ch-run ]]; then
            # It shows TMPDIR at /tmp and binds nothing below that, so only the host's own /tmp keeps this path.
            options=(env -u TMPDIR "${options[@]}")
        fi
    done
}

# srun itself enters the container, so a rank's probes and wrappers run inside too.
sr_prepare_pyxis() {
    local path name mounts='' kept=''
    for path in "${sr_visible[@]}"; do
        [[ $path != *[,:]* ]] || sr_refuse "Pyxis cannot mount $path, which has a comma or a colon"
        mounts+=${mounts:+,}$path:$path
    done
    sr_add_container_names
    for name in ${names//,/ }; do
        [[ -z ${!name+set} || $name =~ ^(PATH|LD_LIBRARY_PATH|HOME)$ ]] || kept+=${kept:+,}$name
    done
    srun_options+=("--container-image=${image[0]}" "--container-mounts=$mounts" "--container-workdir=$sr_dir" ${kept:+"--container-env=$kept"} "$@")
    sr_container=(env)
}
