/* Heat diffusion on a square plate with cold edges: a five-point stencil, parallel with OpenMP.
 *
 *     heat [SIZE [STEPS]]
 *
 * The plate starts as a product of sines. Each step only scales that shape by a known factor, so the
 * exact answer is known and every cell is checked against it.
 */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

static const double TOLERANCE = 1e-10;

static long argument(int argc, char **argv, int index, long fallback, long most) {
    if (index >= argc) return fallback;
    char *end;
    long value = strtol(argv[index], &end, 10);
    if (argc > 3 || *end != '\0' || value < 1 || value > most) {
        fprintf(stderr, "usage: heat [SIZE [STEPS]], where `%s` should be from 1 to %ld\n", argv[index], most);
        exit(2);
    }
    return value;
}

static double *zeros(long count) {
    double *cells = calloc((size_t)count, sizeof *cells);
    if (cells == NULL) {
        fprintf(stderr, "heat: out of memory\n");
        exit(1);
    }
    return cells;
}

static void diffuse(long size, const double *restrict from, double *restrict to) {
    const long width = size + 2;
#pragma omp parallel for schedule(static)
    for (long row = 1; row <= size; row++)
        for (long cell = row * width + 1; cell <= row * width + size; cell++)
            to[cell] = 0.25 * ((from[cell - 1] + from[cell + 1]) + (from[cell - width] + from[cell + width]));
}

int main(int argc, char **argv) {
    const long size = argument(argc, argv, 1, 768, 100000);
    const long steps = argument(argc, argv, 2, 500, 100000000);
    const long width = size + 2;
    const double angle = acos(-1.0) / (double)(size + 1);

    double *wave = zeros(width), *plate = zeros(width * width), *next = zeros(width * width);
    for (long i = 1; i <= size; i++) wave[i] = sin(angle * (double)i);

    /* The thread that will update a row touches it first, which puts it in that thread's NUMA node. */
    int threads = 0;
#pragma omp parallel reduction(+ : threads)
    {
        threads++;
#pragma omp for schedule(static)
        for (long row = 1; row <= size; row++)
            for (long column = 1; column <= size; column++)
                plate[row * width + column] = next[row * width + column] = wave[row] * wave[column];
    }

    const double start = omp_get_wtime();
    for (long step = 0; step < steps; step++) {
        diffuse(size, plate, next);
        double *old = plate;
        plate = next;
        next = old;
    }
    const double seconds = omp_get_wtime() - start;

    const double decay = pow(cos(angle), (double)steps);
    double error = 0;
    for (long row = 1; row <= size; row++)
        for (long column = 1; column <= size; column++) {
            double gap = fabs(plate[row * width + column] - decay * wave[row] * wave[column]);
            if (gap > error || isnan(gap)) error = gap;
        }
    free(wave);
    free(plate);
    free(next);

    printf("size: %ld\nsteps: %ld\nthreads: %d\n", size, steps, threads);
    printf("error: %.3e\nsolve time: %.6f s\n", error, seconds);
    if (error <= TOLERANCE) return 0;
    fprintf(stderr, "heat: wrong answer: the error is above %g\n", TOLERANCE);
    return 1;
}
