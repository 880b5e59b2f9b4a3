# inside.sh RUNTIME NAMES COUNT WORD...: becomes the words, which start a container, after seeing to it that the variables
# in NAMES reach the program, whatever the image sets and the runtime clears. The first COUNT words are the runtime's
# options. It runs on each rank, since that is where GPUs and rank numbers get their values.

sr_runtime=$1 sr_options=("${@:4:$3}")
# shellcheck disable=SC2206
sr_names=(${2//,/ })
shift $((3 + $3))

# A rank that loses its launcher's variables takes itself for the only one.
if [[ " ${sr_options[*]} " =~ \ (--(cleanenv|containall|compat|unset-env[^ ]*)|-[a-zA-Z]*[eC][a-zA-Z]*)\  ]]; then
    sr_names+=("${!OMPI_@}" "${!PMI_@}" "${!PMIX_@}" "${!MPI_LOCAL@}" "${!HYDRA_@}" "${!I_MPI_@}" "${!PALS_@}" "${!SLURM_@}" "${!UCX_@}")
fi

sr_lines=
for sr_name in "${sr_names[@]}"; do
    # The image's own search paths lead to its programs and libraries.
    [[ ${!sr_name+set} && ! $sr_name =~ ^(PATH|LD_LIBRARY_PATH|HOME)$ ]] || continue
    sr_lines+="$sr_name='${!sr_name}'"$'\n'
    [[ $sr_runtime != ch-run ]] || continue
    export "${sr_runtime^^}ENV_$sr_name=${!sr_name}"
    # The runtime would take these characters for shell code.
    [[ ${!sr_name} != *[\$\`\\]* ]] || export "${sr_runtime^^}_NO_EVAL=1"
done

# Charliecloud passes all variables on, unless its options say otherwise. The values stay out of its command line.
if [[ $sr_runtime == ch-run && ${sr_options[*]} == *set-env* ]]; then
    exec -- "${sr_options[@]}" --env-no-expand --set-env=/dev/fd/236 "$@" 236<<<"$sr_lines"
fi
exec -- "${sr_options[@]}" "$@"
