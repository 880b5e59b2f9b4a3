/* triad MEBIBYTES: times a[i] = b[i] + 3 c[i] on three arrays of that size in all. */

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

#define PASSES 10

int main(int count, char **words) {
    long length = count == 2 ? (atol(words[1]) << 20) / (3 * (long)sizeof(double)) : 0;
    double *a = length > 0 ? malloc(3 * length * sizeof *a) : NULL;
    if (!a) return fprintf(stderr, "usage: triad MEBIBYTES, which must fit in memory\n"), 2;
    double *b = a + length, *c = b + length;

    /* A page lands on the NUMA node of the thread that first writes it, so this loop is divided as the timed one is. */
#pragma omp parallel for schedule(static)
    for (long i = 0; i < length; i++) a[i] = 0, b[i] = 1, c[i] = 2;

    double began = omp_get_wtime();
    for (int pass = 0; pass < PASSES; pass++) {
#pragma omp parallel for schedule(static)
        for (long i = 0; i < length; i++) a[i] = b[i] + 3 * c[i];
    }
    double seconds = omp_get_wtime() - began;

    if (a[0] != 7 || a[length - 1] != 7) return fprintf(stderr, "the result is wrong\n"), 1;
    printf("time: %.6f s\n", seconds);
    printf("bandwidth: %.1f MB/s\n", PASSES * 3.0 * length * sizeof *a / seconds / 1e6);
    return 0;
}
