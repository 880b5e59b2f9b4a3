// Half of the work is in `chemistry`, which is serial and gets inlined. `relax` is as long, and scales.
#include <cstdio>
#include <vector>

namespace app {
template <class T> struct Grid {
    std::vector<T> cells;
    void relax(int steps) {
#pragma omp parallel for
        for (size_t cell = 0; cell < cells.size(); cell++) {
            T x = cells[cell];
            for (int step = 0; step < steps; step++) x = x * 0.999 + 0.001;
            cells[cell] = x;
        }
    }
};
}

static double chemistry(double x, long steps) {
    for (long step = 0; step < steps; step++) x = x * 0.999 + 0.001;
    return x;
}

int main(int count, char **) {
    app::Grid<double> grid;
    grid.cells.assign(1000, count * 2.0);
    grid.relax(100000);
    std::printf("%f\n", chemistry(grid.cells[0], 100000000));
}
