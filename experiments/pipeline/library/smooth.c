#include "smooth.h"

void smooth(const double *from, double *to, long cells) {
    for (long cell = 1; cell <= cells; cell++) to[cell] = 0.25 * (from[cell - 1] + from[cell + 1]) + 0.5 * from[cell];
}
