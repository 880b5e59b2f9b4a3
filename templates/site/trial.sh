# shellcheck shell=bash
# The build of the launcher's trial: an MPI program where there is a compiler for one, else a script.

if type -P "$1" >/dev/null; then
    "$1" -x c -o trial - <<'END'
#include <mpi.h>
#include <stdio.h>
int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("rank %d of %d\n", rank, size);
    return MPI_Finalize();
}
END
else
    cat >trial <<'END'
#!/bin/sh
echo "rank ${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PALS_RANKID:-${SLURM_PROCID:-$$}}}}} started, without MPI"
END
    chmod +x trial
fi
