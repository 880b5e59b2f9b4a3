/* Losses between threads, in C. See work.h. */
#include <omp.h>

#include "work.h"

static APART void smooth(void) {
#pragma omp parallel /* place: serial */
    WORK(6.0 / omp_get_num_threads());
}

static APART void refine(double part) { WORK(4 * part); } /* cause: uneven cause: serial */

static APART void adapt(void) {
#pragma omp parallel /* place: uneven */
    {
        WORK(1.0 / omp_get_num_threads());
        refine(part_of(omp_get_thread_num(), omp_get_num_threads()));
    }
}

static APART void gather(void) {
#pragma omp parallel
    if (omp_get_thread_num() == 0) WORK(0.5);
}

int main(int count, char **words) {
    read_arguments(count, words);
    for (int number = 0; number < STEPS; number++) {
        if (strcmp(words[1], "uneven") == 0 || is_mended) {
            adapt();
        } else {
            refine(1.25);
        }
        smooth();
        gather();
    }
    return 0;
}
