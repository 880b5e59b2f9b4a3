/* hold MEBIBYTES: the last rank of an MPI job fills so much memory. */

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **words) {
    int rank, size;

    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == size - 1) {
        size_t bytes = (size_t)atoi(words[1]) << 20;
        char *memory = memset(malloc(bytes + 1), 1, bytes + 1);
        printf("ranks %d\n", size * memory[bytes]);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
