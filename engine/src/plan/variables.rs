//! The variables that are recorded with a run unasked. Only these are, since the rest of an environment holds secrets.

use std::collections::BTreeSet;

use super::setting::Setting;

/// The prefixes of variables that tune OpenMP, MPI, the network and GPUs.
pub const TUNING_PREFIXES: [&str; 17] = [
    "OMP_",
    "GOMP_",
    "KMP_",
    "UCX_",
    "OMPI_",
    "I_MPI_",
    "MPIR_CVAR_",
    "FI_",
    "MPICH_",
    "NCCL_",
    "RCCL_",
    "CCL_",
    "CUDA_",
    "HIP_",
    "HSA_",
    "ROCR_",
    "ZE_",
];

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

/// The lists of the GPUs that a program may see.
pub const GPU_LISTS: [&str; 5] = [
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "ZE_AFFINITY_MASK",
];

/// The variables that this point sets or unsets, of those that differ between runs. Where a point leaves one alone, a
/// wrapper may choose its value. Thread counts and lists of GPUs have checks of their own,
/// since a program's workers rightly get a share of those.
pub fn swept<'a>(setting: &Setting<'a>) -> BTreeSet<&'a str> {
    let study = setting.study;
    let is_own = |name: &&str| {
        setting.params.contains_key(format!("env.{name}").as_str())
            || setting.layers.iter().flat_map(|layer| &layer.env).any(|variable| variable.name == *name)
    };
    let step = &study.run.step;
    let axes = study.steps().flat_map(|step| &step.axes).filter(|axis| axis.values.len() > 1);
    let of_axes = axes.filter_map(|axis| axis.name.strip_prefix("env."));
    let filled_in = step
        .environment
        .env
        .iter()
        .filter(|variable| variable.value.iter().any(|value| !value.names().is_empty()));
    let of_variants = step.variant_layers().flat_map(|layer| &layer.env);
    of_axes
        .chain(filled_in.chain(of_variants).map(|variable| variable.name.as_str()))
        .filter(|name| *name != "OMP_NUM_THREADS" && !is_about_threads(name) && !GPU_LISTS.contains(name))
        .filter(is_own)
        .collect()
}

/// Further prefixes of tuning variables, whose change makes finished runs stale.
const WATCHED_PREFIXES: [&str; 8] =
    ["GLIBC_TUNABLES", "MALLOC_", "MKL_", "MV2_", "OPENBLAS_", "PSM2_", "PSM3_", "PYTHONOPTIMIZE"];

/// The prefixes of variables that look like tuning, but say only where a login is or what it may do.
const OF_A_LOGIN: [&str; 20] = [
    "CCL_ROOT",
    "CUDA_CACHE_PATH",
    "CUDA_HOME",
    "CUDA_MPS_LOG_DIRECTORY",
    "CUDA_MPS_PIPE_DIRECTORY",
    "CUDA_PATH",
    "CUDA_ROOT",
    "HIP_PATH",
    "I_MPI_HYDRA_BOOTSTRAP",
    "I_MPI_ROOT",
    "MKL_HOME",
    "MKL_ROOT",
    "MPICH_DIR",
    "OMPI_ALLOW_RUN_AS_ROOT",
    "OMPI_COMM_WORLD_",
    "OMPI_MCA_ess",
    "OMPI_MCA_orte_tmpdir",
    "OMPI_MCA_plm_",
    "OPENBLAS_HOME",
    "OPENBLAS_ROOT",
];

pub fn watched_prefixes() -> impl Iterator<Item = &'static str> {
    TUNING_PREFIXES.into_iter().chain(WATCHED_PREFIXES)
}

/// Whether the inherited value of a variable with such a prefix can bear on a run. Thread counts follow `threads`.
pub fn is_watched(name: &str) -> bool {
    name != "OMP_NUM_THREADS"
        && !THREAD_COUNTS.contains(&name)
        && !GPU_LISTS.contains(&name)
        && !OF_A_LOGIN.iter().any(|prefix| name.starts_with(prefix))
}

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
