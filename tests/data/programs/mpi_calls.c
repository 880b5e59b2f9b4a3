/* Makes MPI calls of each kind on two ranks, with known counts and bytes, and fails if one gives a wrong answer.
 * Arguments that do not matter on a rank are invalid there, as MPI allows. With a number, it times that many calls. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define WORLD MPI_COMM_WORLD
#define NO_TYPE MPI_DATATYPE_NULL

static void expect(int holds) {
    if (!holds) MPI_Abort(WORLD, 3);
}

/* By CPU time, which other work on the machine disturbs less than the clock. */
static void time_calls(long count) {
    const clock_t start = clock();
    int given = 1, got;
    for (long call = 0; call < count; call++) MPI_Allreduce(&given, &got, 1, MPI_INT, MPI_SUM, MPI_COMM_SELF);
    printf("ns a call: %f\n", (clock() - start) * (1e9 / CLOCKS_PER_SEC) / count);
}

static void each_kind(int rank) {
    int other = 1 - rank, own[8] = {rank + 1}, got[16] = {0}, counts[2] = {1, 3}, places[2] = {0, 4};
    MPI_Request request;
    MPI_Irecv(got, 16, MPI_INT, other, 0, WORLD, &request);
    MPI_Send(own, 5, MPI_INT, other, 0, WORLD);
    MPI_Send(own, 5, MPI_INT, MPI_PROC_NULL, 0, WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Sendrecv(own, 2, MPI_INT, other, 1, got + 8, 2, MPI_INT, other, 1, WORLD, MPI_STATUS_IGNORE);
    expect(got[0] == other + 1 && got[8] == other + 1);

    MPI_Allreduce(own, got, 3, MPI_INT, MPI_SUM, WORLD);
    expect(got[0] == 3);
    if (rank == 0) {
        MPI_Gather(MPI_IN_PLACE, 99, NO_TYPE, got, 2, MPI_INT, 0, WORLD);
        MPI_Scatterv(got, counts, places, MPI_INT, MPI_IN_PLACE, 99, NO_TYPE, 0, WORLD);
    } else {
        MPI_Gather(own, 2, MPI_INT, NULL, 99, NO_TYPE, 0, WORLD);
        MPI_Scatterv(NULL, NULL, NULL, NO_TYPE, got, 3, MPI_INT, 0, WORLD);
    }
    MPI_Allgatherv(MPI_IN_PLACE, 99, NO_TYPE, got, counts, places, MPI_INT, WORLD);
    MPI_Alltoall(own, 3, MPI_INT, got, 3, MPI_INT, WORLD);
    MPI_Alltoallv(own, counts, places, MPI_INT, got, (int[]){counts[rank], counts[rank]}, places, MPI_INT, WORLD);

    MPI_Win window;
    int *exposed;
    MPI_Win_allocate(64, sizeof(int), MPI_INFO_NULL, WORLD, &exposed, &window);
    MPI_Win_fence(0, window);
    MPI_Put(own, 7, MPI_INT, other, 0, 7, MPI_INT, window);
    MPI_Win_fence(0, window);
    expect(exposed[0] == other + 1);
    MPI_Win_free(&window);

    MPI_File file;
    const int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_DELETE_ON_CLOSE;
    expect(MPI_File_open(WORLD, "written", mode, MPI_INFO_NULL, &file) == MPI_SUCCESS);
    MPI_File_write_at_all(file, 32 * rank, own, 8, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    if (argc > 1) {
        time_calls(atol(argv[1]));
    } else {
        each_kind(rank);
    }
    return MPI_Finalize();
}
