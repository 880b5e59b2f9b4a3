#!/usr/bin/env bash
# Builds each case under its own name, in the folder of the sources.
set -eu
flags=(-g -O2 -fopenmp)
mpicc "${flags[@]}" -shared -fPIC wrapper.c -o libwrapper.so
# shellcheck disable=SC2016
mpicc "${flags[@]}" ranks.c -o imbalance -L. -lwrapper '-Wl,-rpath,$ORIGIN'
gcc "${flags[@]}" threads.c -o uneven
clang "${flags[@]}" threads.c -o serial
clang++ "${flags[@]}" solver.cpp -o critical
g++ "${flags[@]}" solver.cpp -o output
mpicxx "${flags[@]}" -DWITH_MPI solver.cpp -o repeated
gfortran "${flags[@]}" -ffree-line-length-none ocean.F90 -o barrier
mpif90 "${flags[@]}" -ffree-line-length-none -DWITH_MPI ocean.F90 -o coupling
for name in wrapper polling input; do cp imbalance "$name"; done
cp barrier setup
