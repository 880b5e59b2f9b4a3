/* solver MESH_FOLDER: each rank smooths its part of the mesh, and trades its end cells with its neighbours. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#include "smooth.h"

enum { STEPS = 200 };

static void give_up(const char *path) {
    fprintf(stderr, "solver: cannot read %s\n", path);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

int main(int count, char **words) {
    int rank, ranks;
    long cells = 0, all_cells;
    char path[4096];
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);

    snprintf(path, sizeof path, "%s/part.%d", count > 1 ? words[1] : ".", rank);
    FILE *part = fopen(path, "rb");
    if (!part || fread(&cells, sizeof cells, 1, part) != 1) give_up(path);
    double *from = calloc(cells + 2, sizeof *from), *to = calloc(cells + 2, sizeof *to);
    if (!from || !to || fread(from + 1, sizeof *from, cells, part) != (size_t)cells) give_up(path);

    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int step = 0; step < STEPS; step++) {
        double *done = to;
        MPI_Sendrecv(&from[1], 1, MPI_DOUBLE, left, 0, &from[cells + 1], 1, MPI_DOUBLE, right, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&from[cells], 1, MPI_DOUBLE, right, 1, &from[0], 1, MPI_DOUBLE, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        smooth(from, to, cells);
        to = from;
        from = done;
    }
    MPI_Reduce(&cells, &all_cells, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("cells: %ld\nsolve time: %.6f s\n", all_cells, MPI_Wtime() - began);
    return MPI_Finalize();
}
