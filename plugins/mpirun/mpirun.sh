# shellcheck shell=bash disable=SC2034
# Every MPI spells placement and variables its own way, and which one `mpirun` is depends on the modules.

mpirun_recognise() {
    local version
    type -P -- "$1" >/dev/null || { echo "$1 is not on the PATH: load an MPI module, or set [plugins.mpirun] program" >&2; return 1; }
    version=$("$1" --version 2>&1) || true
    case $version in
        *'Open MPI'* | *OpenRTE* | *open-mpi.org*) mpirun_family=openmpi ;;
        *HYDRA*) mpirun_family=mpich ;;
        *) echo "$1 is neither Open MPI's nor MPICH's launcher: ${version%%$'\n'*}" >&2; return 1 ;;
    esac
}

# Under another MPI's launcher a program runs as so many copies of rank 0, and succeeds.
mpirun_check_family() {
    local linked
    case $(ldd -- "$1" 2>/dev/null) in
        *libmpi.so.[24]0*) linked=openmpi ;;
        *libmpich* | *libmpi.so.12*) linked=mpich ;;
        *) return 0 ;;
    esac
    [[ $linked == "$mpirun_family" ]] ||
        sr_refuse "the program is linked with $linked but the launcher is $mpirun_family's; set [plugins.mpirun] program"
}

mpirun_prepare() {
    local program=$1 binary=$2 nodes=$3 per_node=$4 threads=$5 bind=$6 variables=$7 unset_variables=$8 name
    mpirun_recognise "$program" || sr_refuse "the launcher $program cannot be used"
    [[ -z $binary ]] || mpirun_check_family "$binary"
    mpirun_options=() mpirun_on_rank=()
    if [[ $mpirun_family == openmpi ]]; then
        case $bind in
            cores) mpirun_options=(--map-by "ppr:$per_node:node:PE=$threads" --bind-to core) ;;
            none) mpirun_options=(--map-by "ppr:$per_node:node" --bind-to none --oversubscribe) ;;
            launcher) ((nodes == 1)) || mpirun_options=(-N "$per_node") ;;
        esac
        # On other nodes Open MPI passes on only the variables that are named.
        ((nodes == 1)) || for name in PATH LD_LIBRARY_PATH $variables; do
            [[ -z ${!name+set} ]] || mpirun_options+=(-x "$name")
        done
    else
        ((nodes == 1)) || mpirun_options=(-ppn "$per_node")
        case $bind in
            cores) mpirun_options+=(-bind-to "core:$threads") ;;
            none) mpirun_options+=(-bind-to none) ;;
        esac
    fi
    # A login on another node may set again what the study removed.
    if ((nodes > 1)) && [[ $unset_variables ]]; then
        mpirun_on_rank=(env)
        for name in $unset_variables; do mpirun_on_rank+=(-u "$name"); done
    fi
}
