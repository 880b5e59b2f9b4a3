"""MPI launchers and HyperQueue bind every address, so scripts that start them get a network that has only loopback."""

import os
import sys

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
}


def enter_loopback_network() -> None:
    """Starts the script again inside that network, unless it is there already."""
    if "IS_ON_LOOPBACK" not in os.environ:
        privileges = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
        enter = 'ip link set lo up; ip address add 127.0.0.2/8 dev lo; exec "$@"'
        environment = {**os.environ, **OPEN_MPI, "IS_ON_LOOPBACK": "1", "SLURM_CONF": "/dev/null"}
        os.execvpe("unshare", ["unshare", "--net", *privileges, "sh", "-ec", enter, "sh", sys.executable, *sys.argv], environment)
