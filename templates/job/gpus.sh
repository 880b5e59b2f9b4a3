# Giving a step its share of a job's GPUs. A GPU is a card, however many tiles it has.

# Sets sr_gpu_models to a name for each of this node's GPUs, and sr_gpu_driver, sr_gpu_variable (the list that their
# runtime obeys) and sr_gpu_tiles. It starts no process.
sr_survey_gpus() {
    local path name value vendor tiles
    sr_gpu_models=() sr_gpu_driver='' sr_gpu_variable=CUDA_VISIBLE_DEVICES sr_gpu_tiles=1
    for path in "$sr_sysfs"/../proc/driver/nvidia/gpus/*/information; do
        read -r _ value 2>/dev/null <"$path" && sr_gpu_models+=("$value")
    done
    if ((${#sr_gpu_models[@]})); then
        read -r sr_gpu_driver 2>/dev/null <"$sr_sysfs/module/nvidia/version" || :
        return 0
    fi
    # Intel's come last, since many a CPU has a small one built in.
    for vendor in 0x1002 0x8086; do
        for path in "$sr_sysfs"/class/drm/renderD*/device; do
            { read -r value 2>/dev/null <"$path/vendor" && [[ $value == "$vendor" ]]; } || continue
            { read -r name 2>/dev/null <"$path/product_name" && [[ $name ]]; } || { read -r value <"$path/device"; name=$vendor:$value; }
            sr_gpu_models+=("$name")
            sr_gpu_variable=ROCR_VISIBLE_DEVICES
            [[ $vendor == 0x8086 ]] || continue
            sr_gpu_variable=ZE_AFFINITY_MASK tiles=("$path"/tile[0-9])
            [[ -e ${tiles[0]} ]] || tiles=("$path"/drm/card*/gt/gt[0-9])
            sr_gpu_tiles=${#tiles[@]}
        done
        ((${#sr_gpu_models[@]})) || continue
        for name in amdgpu xe i915; do read -r sr_gpu_driver 2>/dev/null <"$sr_sysfs/module/$name/version" && break; done
        break
    done
    return 0
}

sr_describe_gpus() {
    local model models=
    sr_survey_gpus
    ((${#sr_gpu_models[@]})) || return 0
    for model in "${sr_gpu_models[@]}"; do [[ ", $models, " == *", $model, "* ]] || models+=${models:+, }$model; done
    sr_node_line node gpu "$models"
    sr_node_line node gpus "${#sr_gpu_models[@]}"
    sr_node_line node gpu_driver "$sr_gpu_driver"
}

# sr_read_gpus VARIABLE: sets sr_devices to the GPUs in a list, or fails if there is none. Commas join a GPU's tiles.
sr_read_gpus() {
    local entry entries=() each=1 index=0
    sr_devices=()
    [[ ${!1+set} && ${!1} != NoDevFiles ]] || return 1
    # Level Zero alone takes an empty list to mean all.
    [[ $1 != ZE_AFFINITY_MASK ]] || { [[ ${!1} ]] || return 1; each=${SCALERUN_GPU_TILES:-1}; }
    IFS=', ' read -r -a entries <<<"${!1}"
    for entry in ${entries[@]+"${entries[@]}"}; do
        # An entry such as -1 hides the devices from there on.
        [[ $entry != -* ]] || break
        # Level Zero writes a card's tile as 0.1.
        if [[ $1$entry == ZE_*.* ]] && ((index > 0)) && [[ ${sr_devices[index - 1]%%.*} == "${entry%%.*}" ]]; then
            sr_devices[index - 1]+=,$entry
            continue
        fi
        sr_devices[index / each]+=${sr_devices[index / each]:+,}$entry
        index=$((index + 1))
    done
}

# sr_keep_gpus POSITION...: leaves these of each list visible, and sets sr_gpu_lists to the assignments.
sr_keep_gpus() {
    local name list position
    sr_gpu_lists=()
    for name in "${sr_gpu_variables[@]}"; do
        sr_read_gpus "$name" || continue
        list=
        for position; do list+=${sr_devices[position]:+${list:+,}${sr_devices[position]}}; done
        # These count within ROCm's own list, where that has been cut.
        [[ $name == ROCR_* || $name == ZE_* || ! -e /dev/kfd || -z ${ROCR_VISIBLE_DEVICES-} ]] || { unset "$name"; continue; }
        sr_gpu_lists+=("$name=$list")
        export "$name=$list"
    done
}

# sr_cut_gpus COUNT: leaves the first so many GPUs visible.
sr_cut_gpus() {
    local positions=()
    while ((${#positions[@]} < $1)); do positions+=("${#positions[@]}"); done
    sr_keep_gpus ${positions[@]+"${positions[@]}"}
}

# Sets sr_gpus to the GPUs of the shortest list, or fails if there is no list.
sr_find_listed_gpus() {
    local name found=
    for name in "${sr_gpu_variables[@]}"; do
        sr_read_gpus "$name" || continue
        [[ $found ]] && ((${#sr_gpus[@]} <= ${#sr_devices[@]})) || sr_gpus=(${sr_devices[@]+"${sr_devices[@]}"})
        found=1
    done
    [[ $found ]]
}

# Lists all of the node's GPUs in their variable. Under WSL only NVIDIA's tool knows of them.
sr_list_all_gpus() {
    local count=$((${#sr_gpu_models[@]} * ${SCALERUN_GPU_TILES:-1})) index list=
    ((count)) || count=$(nvidia-smi -L 2>/dev/null | grep -c '^GPU [0-9]') || :
    for ((index = 0; index < count; index++)); do list+=${list:+,}$index; done
    export "$sr_gpu_variable=$list"
}

# sr_limit_gpus COUNT NODES: NODES is `whole` or `shared` under a scheduler, and `local` without one.
sr_limit_gpus() {
    local is_granted=
    if (($1 == 0)); then
        export CUDA_VISIBLE_DEVICES='' ROCR_VISIBLE_DEVICES=''
        sr_keep_gpus
        return 0
    fi
    sr_survey_gpus
    if ((sr_gpu_tiles > 1)) && [[ ${ZE_FLAT_DEVICE_HIERARCHY-} != COMPOSITE ]]; then export SCALERUN_GPU_TILES=$sr_gpu_tiles; fi
    if sr_find_listed_gpus; then
        [[ $2 == local ]] || is_granted=1
    elif sr_find_granted_gpus; then
        export "$sr_gpu_variable=$sr_granted_gpus"
        is_granted=1
    else
        sr_list_all_gpus
    fi
    sr_find_listed_gpus || sr_gpus=()
    ((${#sr_gpus[@]} >= $1)) || sr_refuse "the run asks for gpus = $1, but ${#sr_gpus[@]} can be seen here"
    [[ $is_granted || $2 != shared ]] || ((${#sr_gpus[@]} == $1)) ||
        sr_refuse "the job shares a node with ${#sr_gpus[@]} GPUs, and the scheduler has not said which are its own; set exclusive = true"
    if [[ $is_granted ]]; then sr_cut_gpus "$1"; else sr_take_gpus "$1"; fi
}

# For a study that lists its devices itself, where no scheduler keeps runs apart.
sr_take_listed_gpus() { ! sr_find_listed_gpus || sr_take_gpus "${#sr_gpus[@]}"; }

# sr_take_gpus COUNT: waits until so many of sr_gpus are held by no other run of this user's, and holds them until the
# step ends. It holds none while it waits.
sr_take_gpus() {
    local folder=${XDG_CACHE_HOME:-${HOME-}/.cache}/scalerun/gpus position descriptor held taken
    type -P flock >/dev/null || { sr_cut_gpus "$1"; return 0; }
    { mkdir -p -- "$folder" && [[ -w $folder ]]; } 2>/dev/null || { folder=$sr_root/gpus; mkdir -p -- "$folder"; }
    while :; do
        held=() taken=()
        # Runs choose one at a time, so that each gets neighbouring devices.
        {
            flock -w 5 9 2>/dev/null || :
            for ((position = 0; position < ${#sr_gpus[@]} && ${#taken[@]} < $1; position++)); do
                exec {descriptor}>>"$folder/$HOSTNAME.${sr_gpus[position]//\//-}"
                # Any other failure is that of a file system without locks.
                flock -n -E 75 "$descriptor" 2>/dev/null || (($? != 75)) || { exec {descriptor}>&-; continue; }
                held+=("$descriptor") taken+=("$position")
            done
            ((${#taken[@]} < $1)) || break
            for descriptor in ${held[@]+"${held[@]}"}; do exec {descriptor}>&-; done
        } 9>>"$folder/$HOSTNAME"
        sleep "0.$((RANDOM % 3 + 1))"
        # The wait is no part of the step's timeout.
        builtin echo again >&232
    done
    sr_keep_gpus ${taken[@]+"${taken[@]}"}
}
