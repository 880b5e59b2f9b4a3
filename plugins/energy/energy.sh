# shellcheck shell=bash
# Finds out where energy can be read, and fetches Slurm's figure after a run.

# Sets energy_zones to the readable zones below $1. The mmio ones repeat the packages.
energy_find_zones() {
    local zone
    energy_zones=()
    for zone in "$1"/*:*; do
        [[ ${zone##*/} == *mmio* ]] || ! read -r _ 2>/dev/null <"$zone/energy_uj" || energy_zones+=("$zone")
    done
}

# Only under srun is a run a step of its own in Slurm's accounts.
energy_is_accounted() {
    [[ $1 == srun && $(scontrol show config 2>/dev/null) =~ AcctGatherEnergyType\ *=\ *([^[:space:]]+) ]] &&
        [[ ${BASH_REMATCH[1]} != *none && ${BASH_REMATCH[1]} != '(null)' ]]
}

# energy_check POWERCAP INTERVAL LAUNCHER OPTIONAL
energy_check() {
    local counters=("$1"/*:*/energy_uj) why="$1 has no energy counter"
    [[ $2 != -* && $2 == *[1-9]* ]] || { echo '[plugins.energy] interval must be above 0' >&2; return 1; }
    energy_find_zones "$1"
    ((${#energy_zones[@]} == 0)) && ! energy_is_accounted "$3" || return 0
    [[ ! -e ${counters[0]} ]] || why="${counters[0]} cannot be read (an administrator can allow it)"
    if [[ $4 == true ]]; then
        echo "$why, so energy will be absent" >&2
    else
        echo "$why, and no srun step has its energy accounted: set [plugins.energy] optional = true to go on without" >&2
        return 1
    fi
}

# energy_finish FOLDER LAUNCHER
energy_finish() {
    local step tries state joules
    rm -f -- "$1"/*.{ranks,reader}
    read -r step 2>/dev/null <"$1/step" && energy_is_accounted "$2" || return 0
    # The accounts hear of a step's end a moment after srun does.
    for ((tries = 0; tries < 10; tries++)); do
        IFS='|' read -r state joules < <(sacct -n -P -j "$step" -o State,ConsumedEnergyRaw) || true
        [[ $state != COMPLETED ]] || { echo "$joules" >"$1/slurm.joules"; break; }
        sleep 1
    done
}
