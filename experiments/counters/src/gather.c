/* Sums a table at a stride: the same instructions whatever its size, but ever more cache and TLB misses.
 *
 *     gather KIB STRIDE MILLIONS_OF_LOADS
 */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static long argument(const char *text) {
    char *end;
    const long value = strtol(text, &end, 10);
    return *end == '\0' && value >= 1 && value <= 1000000000 ? value : 0;
}

int main(int argc, char **argv) {
    if (argc != 4 || !argument(argv[1]) || !argument(argv[2]) || !argument(argv[3])) {
        fprintf(stderr, "usage: gather KIB STRIDE MILLIONS_OF_LOADS, each from 1 to 1000000000\n");
        return 2;
    }
    const long cells = argument(argv[1]) * 1024 / (long)sizeof(long);
    const long stride = argument(argv[2]) % cells, loads = argument(argv[3]) * 1000000;
    long *table = malloc((size_t)cells * sizeof *table), sum = 0;
    if (table == NULL) {
        fprintf(stderr, "gather: out of memory\n");
        return 1;
    }
#pragma omp parallel for
    for (long cell = 0; cell < cells; cell++) table[cell] = 1;

    const double start = omp_get_wtime();
#pragma omp parallel reduction(+ : sum)
    {
        long cell = cells / omp_get_num_threads() * omp_get_thread_num();
#pragma omp for
        for (long load = 0; load < loads; load++) {
            sum += table[cell];
            cell += stride;
            if (cell >= cells) cell -= cells;
        }
    }
    printf("sum: %ld\nkernel time: %.6f s\n", sum, omp_get_wtime() - start);
    free(table);
    return sum != loads;
}
