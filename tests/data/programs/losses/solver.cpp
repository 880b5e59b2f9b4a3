/* Losses in C++, between threads or, with -DWITH_MPI, between ranks. See work.h. */
#include <omp.h>

#include <string>
#include <vector>
#ifdef WITH_MPI
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#endif

#include "work.h"

namespace flow {

template <typename Cells> struct Solver {
    APART void sweep(const Cells &) {
#pragma omp parallel /* place: output */
        WORK(6.0 / omp_get_num_threads());
    }

    APART void assemble(const Cells &) {
#pragma omp parallel /* place: critical */
        if (is_mended) {
            WORK(4.0 / omp_get_num_threads());
        } else {
#pragma omp critical
            WORK(4.0 / omp_get_num_threads());
        }
    }

    APART void write(const Cells &) {
        if (!is_mended) return read_slow_file(4);
#pragma omp parallel
        read_slow_file(4.0 / omp_get_num_threads());
    }

    APART void norm(const Cells &) {
#pragma omp parallel
        if (omp_get_thread_num() == 0) WORK(0.5);
    }

#ifdef WITH_MPI
    APART void advance(int ranks) { WORK(10.0 / ranks); }

    APART void factorise(int ranks) { WORK(is_mended ? 4.0 / ranks : 4); } /* cause: repeated */

    /* One rank alone exchanges nothing, so its work lies between other calls than that of two. */
    APART void step(int rank, int ranks) {
        double sent = 0, got;
        advance(ranks);
        factorise(ranks);
        if (ranks > 1)
            MPI_Sendrecv_replace(&sent, 1, MPI_DOUBLE, (rank + 1) % ranks, 0, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); /* place: repeated */
        MPI_Allreduce(&sent, &got, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0) WORK(0.5);
        MPI_Barrier(MPI_COMM_WORLD);
    }
#endif
};

} // namespace flow

int main(int count, char **words) {
    read_arguments(count, words);
    flow::Solver<std::vector<double>> solver;
#ifdef WITH_MPI
    int rank, ranks;
    MPI_Init(&count, &words);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    for (int number = 0; number < STEPS; number++) solver.step(rank, ranks);
    MPI_Finalize();
#else
    const std::vector<double> cells;
    for (int number = 0; number < STEPS; number++) {
        std::string(words[1]) == "critical" ? solver.assemble(cells) : solver.write(cells);
        solver.sweep(cells);
        solver.norm(cells);
    }
#endif
}
