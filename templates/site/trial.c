/* Joins an MPI job, and prints this rank's place in it. */

#include <stdio.h>

#ifdef LOADER
#include <dlfcn.h>
#include <stdint.h>

/* MPICH and all that share its binary interface have this number for MPI_COMM_WORLD. Open MPI has an address. */
#define MPICH_WORLD 0x44000000

typedef int Start(int *, char ***);
typedef int Ask(intptr_t, int *);
typedef int Meet(intptr_t);
typedef int End(void);

/* The argument is the library to load. */
int main(int count, char **words) {
    void *library = dlopen(words[1], RTLD_LAZY | RTLD_GLOBAL);
    intptr_t world;
    int rank = -1, size = -1;

    if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
    world = (intptr_t)dlsym(library, "ompi_mpi_comm_world");
    if (!world) world = MPICH_WORLD;
    printf("library %s\n", words[1]);
    ((Start *)dlsym(library, "MPI_Init"))(&count, &words);
    ((Ask *)dlsym(library, "MPI_Comm_rank"))(world, &rank);
    ((Ask *)dlsym(library, "MPI_Comm_size"))(world, &size);
    ((Meet *)dlsym(library, "MPI_Barrier"))(world);
    printf("rank %d of %d\n", rank, size);
    return ((End *)dlsym(library, "MPI_Finalize"))();
}

#else
#include <mpi.h>

int main(int count, char **words) {
    int rank, size;

    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Barrier(MPI_COMM_WORLD);
    printf("rank %d of %d\n", rank, size);
    return MPI_Finalize();
}
#endif
