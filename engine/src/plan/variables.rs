//! The variables that are recorded with a run unasked. Only these are, since the rest of an environment holds secrets.

/// The prefixes of variables that tune OpenMP, MPI and the network.
pub const TUNING_PREFIXES: [&str; 8] =
    ["OMP_", "GOMP_", "KMP_", "UCX_", "OMPI_", "I_MPI_", "MPIR_CVAR_", "FI_"];

/// Thread counts that a library or runtime prefers to `OMP_NUM_THREADS`, or reads in its place.
pub const THREAD_COUNTS: [&str; 24] = [
    "BLIS_IC_NT",
    "BLIS_IR_NT",
    "BLIS_JC_NT",
    "BLIS_JR_NT",
    "BLIS_NT",
    "BLIS_NUM_THREADS",
    "BLIS_PC_NT",
    "CILK_NWORKERS",
    "CRAYBLAS_NUM_THREADS",
    "GOMAXPROCS",
    "GOTO_NUM_THREADS",
    "JULIA_NUM_THREADS",
    "KOKKOS_NUM_THREADS",
    "MKL_DOMAIN_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OPENBLAS_DEFAULT_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "PLASMA_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "VECLIB_MAXIMUM_THREADS",
];

/// Upper limits on threads, which matter only when they are below `threads`.
pub const THREAD_LIMITS: [&str; 4] =
    ["KMP_ALL_THREADS", "KMP_DEVICE_THREAD_LIMIT", "NUMEXPR_MAX_THREADS", "OMP_THREAD_LIMIT"];

pub fn is_recorded(name: &str) -> bool {
    TUNING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) || is_about_threads(name)
}

pub fn is_about_threads(name: &str) -> bool {
    THREAD_COUNTS.contains(&name) || THREAD_LIMITS.contains(&name)
}

/// Whether some library would use another number of threads than `threads` because of this variable.
pub fn overrides_threads(name: &str, value: &str, threads: u32) -> bool {
    let number = value.trim().parse::<u32>().ok();
    if THREAD_LIMITS.contains(&name) {
        return number.is_some_and(|limit| limit > 0 && limit < threads);
    }
    // Libraries take an empty value, or 0, for one that is not set.
    THREAD_COUNTS.contains(&name) && !value.is_empty() && number != Some(0) && number != Some(threads)
}
