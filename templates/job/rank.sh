# Telling a rank who it is. This runs on each rank while the clock does, so it starts no process.

# sr_identify_rank NEEDS RANKS NODES NODE GROUPS: exports SCALERUN_RANK, SCALERUN_LOCAL_RANK, SCALERUN_RANKS and
# SCALERUN_NODE, or fails if one of the first two is not known though NEEDS names it.
# A group is the variables in which one launcher gives these four, with colons between them and a comma after the last.
# The first group whose variables are all set counts, since a launcher hands down what another one told its daemon.
# NODE is the node's name where no launcher gives one, or "-".
sr_identify_rank() {
    local IFS=' ' sr_group sr_name sr_values=()
    for sr_group in ${5//,/ }; do
        IFS=:
        for sr_name in $sr_group; do
            [[ -z $sr_name || ${!sr_name-} ]] || { sr_values=(); continue 2; }
            sr_values+=("${sr_name:+${!sr_name}}")
        done
        break
    done
    [[ ${sr_values[0]-} || $2 != 1 ]] || sr_values=(0 0)
    [[ ${sr_values[1]-} || $3 != 1 ]] || sr_values[1]=${sr_values[0]-}
    # The kernel knows the node's name, whereas mpirun and srun hand on the first node's HOSTNAME.
    [[ ${sr_values[3]:=$4} != - ]] || read -r 'sr_values[3]' </proc/sys/kernel/hostname
    export SCALERUN_RANK=${sr_values[0]-} SCALERUN_LOCAL_RANK=${sr_values[1]-} SCALERUN_RANKS=${sr_values[2]-} SCALERUN_NODE=${sr_values[3]}
    [[ ($SCALERUN_RANK || :$1: != *:rank:*) && ($SCALERUN_LOCAL_RANK || :$1: != *:local_rank:*) ]] && return
    echo "scalerun: the launcher does not tell a rank its number in a known way; declare rank_variables in the launcher's plugin.toml" >&2
    return 1
}
