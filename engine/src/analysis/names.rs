//! The names by which people call a problem, its size, and the resources that it runs on.

/// What people call the size of a problem.
const SIZE_NAMES: [&str; 19] = [
    "steps",
    "nsteps",
    "timesteps",
    "natoms",
    "nparticles",
    "ncells",
    "nelements",
    "n",
    "nx",
    "ny",
    "nz",
    "size",
    "problem_size",
    "grid",
    "mesh",
    "cells",
    "atoms",
    "particles",
    "elements",
];
/// What people call an axis whose values are different problems.
const PROBLEM_NAMES: [&str; 12] = [
    "in",
    "input",
    "matrix",
    "graph",
    "dataset",
    "problem",
    "deck",
    "case",
    "testcase",
    "class",
    "workload",
    "benchmark",
];
/// What people call a count of resources that is not one of scalerun's own parameters.
const RESOURCE_NAMES: [&str; 16] = [
    "np",
    "nproc",
    "nprocs",
    "procs",
    "processes",
    "tasks",
    "ntasks",
    "nt",
    "nthreads",
    "num_threads",
    "workers",
    "nworkers",
    "num_workers",
    "cpus",
    "ncpus",
    "gpus",
];

pub fn is_size_name(name: &str) -> bool {
    SIZE_NAMES.contains(&name.to_lowercase().as_str())
}

pub fn names_the_work(name: &str) -> bool {
    is_size_name(name) || PROBLEM_NAMES.contains(&name.to_lowercase().as_str())
}

pub fn is_resource_name(name: &str) -> bool {
    RESOURCE_NAMES.contains(&name.to_lowercase().as_str())
}
