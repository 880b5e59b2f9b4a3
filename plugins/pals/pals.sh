# shellcheck shell=bash disable=SC2034,SC2154
# Chooses the placement that PALS is asked for. Options of the study take the place of ours.

# pals_prepare RANKS_PER_NODE CPUS_PER_RANK BIND LAUNCHER_ARG...
pals_prepare() {
    local bind=$3
    pals_options=()
    sr_has_word '^--?ppn(=|$)' "${@:4}" || pals_options+=(--ppn "$1")
    sr_has_word '^(-d|--depth)(=|$)' "${@:4}" || pals_options+=(--depth "$2")
    ! sr_has_word '^--?cpu-bind(=|$)' "${@:4}" || bind=launcher
    sr_fit_binding "$bind" $(($1 * $2))
    case $sr_binding in
        # This deals out CPUs by their numbers, and Linux numbers one hardware thread of every core first.
        cores | threads) pals_options+=(--cpu-bind depth) ;;
        none) pals_options+=(--cpu-bind none) ;;
    esac
}
