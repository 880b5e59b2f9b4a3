//! The code that a sample fell in: whose it is, what its author called it, and how it was compiled.

use regex::regex;

/// Distributions strip their libraries, so the module's name decides first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Category {
    /// This includes every library that is none of the others, such as BLAS.
    Program,
    Mpi,
    OpenMp,
    System,
}

impl Category {
    pub const ALL: [Self; 4] = [Self::Program, Self::Mpi, Self::OpenMp, Self::System];

    pub fn of(module: &str, function: &str) -> Self {
        let mpi = regex!(
            r"(?x) ^ (?: (?: mca | pmix_mca ) _ .* \.so
              | lib (?: mpi | mpich | mpifort | mpichfort | mpicxx | open-pal | open-rte | pmi[x2]? | uc[cmpst] | hcoll
                      | fabric | psm2 | psm_infinipath | ibverbs | mlx[45] | mca_common | \w+-fi ) [._-] )"
        );
        let system =
            regex!(r"^(\[(kernel|vdso|vsyscall|[a-z0-9_]+\]$)|vmlinux|ld-|lib(c|pthread|dl|rt)[.-])");
        if mpi.is_match(module) {
            Self::Mpi
        } else if regex!(r"^lib(gomp|omp|iomp5|nvomp|craymp|xlsmp)[.-]").is_match(module) {
            Self::OpenMp
        } else if module != "[unknown]" && system.is_match(module) {
            Self::System
        // A runtime that was linked statically is known only by its functions.
        } else if regex!(r"^(P?MPI_|MPI[DR]\w*_|ompi_|opal_)").is_match(function) {
            Self::Mpi
        } else if regex!(r"^(GOMP_|gomp_|__kmpc?_)").is_match(function) {
            Self::OpenMp
        } else {
            Self::Program
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Program => "program",
            Self::Mpi => "mpi",
            Self::OpenMp => "openmp",
            Self::System => "system",
        }
    }

    pub fn is_waiting(self) -> bool {
        matches!(self, Self::Mpi | Self::OpenMp)
    }
}

/// Undoes the names that compilers give to a function's OpenMP regions and clones, and to a Fortran module's procedures.
pub fn source_name(symbol: &str) -> String {
    let suffix = regex!(
        r"(?x) ^ ([^.].*?) (?: \ \[clone\ \. | \#omp_
                             | \. (?: _omp_fn | omp_outlined\w* | extracted | constprop | isra | part | cold | lto_priv | llvm ) \b )"
    );
    let of_intel = regex!(r"^L_(.+?)_\d+__par_(?:region|loop)");
    let found = suffix.captures(symbol).or_else(|| of_intel.captures(symbol));
    let name = found.map_or(symbol, |found| found.extract::<1>().1[0]);
    regex!(r"^__(\w+?)_MOD_(\w+)$").replace(name, "$1::$2").into_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Compiled {
    Unoptimised,
    /// Optimised, but without the vector instructions of any recent CPU.
    Generic,
    Tuned,
    Unknown,
}

impl Compiled {
    /// Reads a compiler's record of itself and its flags. Only gcc and clang are known to optimise nothing unasked, and
    /// clang records its flags only on request.
    pub fn by(record: &str) -> Self {
        let flags = Vec::from_iter(record.split_whitespace().filter(|word| word.starts_with('-')));
        let is_known =
            regex!(r"^GNU (C|Fortran|GIMPLE)|clang version").is_match(record) && !record.contains("Intel");
        let last = |prefix: &str| flags.iter().rev().find_map(|flag| flag.strip_prefix(prefix));
        let names_a_cpu = last("-march=")
            .is_some_and(|cpu| !["x86-64", "x86-64-v2", "armv8-a"].contains(&cpu))
            || last("-mcpu=").or(last("-mavx")).is_some();
        match last("-O") {
            _ if !is_known || flags.is_empty() => Self::Unknown,
            // With link-time optimisation, each function keeps the level at which it was compiled.
            None if record.starts_with("GNU GIMPLE") => Self::Unknown,
            None | Some("0") => Self::Unoptimised,
            Some(_) if names_a_cpu => Self::Tuned,
            Some(_) => Self::Generic,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Unoptimised => "unoptimised",
            Self::Generic => "generic",
            Self::Tuned => "tuned",
            Self::Unknown => "unknown",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compilers_name_for_code_leads_back_to_the_programmers() {
        for (symbol, name) in [
            ("rhs_._omp_fn.0", "rhs_"),
            ("solve.constprop.0.isra.0", "solve"),
            ("solve.omp_outlined_debug__.3", "solve"),
            ("app::solve(int) [clone ._omp_fn.1]", "app::solve(int)"),
            ("__ocean_MOD_mix._omp_fn.2", "ocean::mix"),
            ("L_solve_12__par_region0_2_0", "solve"),
            (".omp_outlined..140", ".omp_outlined..140"),
            ("main.partition", "main.partition"),
        ] {
            assert_eq!(source_name(symbol), name);
        }
    }

    #[test]
    fn the_last_flag_counts_and_a_record_without_flags_says_nothing() {
        for (record, compiled) in [
            ("GNU C17 12.2.0 -mtune=generic -march=x86-64 -g", Compiled::Unoptimised),
            ("GNU C++17 12.2.0 -march=znver3 -g -O3 -O0", Compiled::Unoptimised),
            ("GNU Fortran2008 12.2.0 -mtune=generic -march=x86-64 -g -O2", Compiled::Generic),
            ("GNU C17 12.2.0 -mavx2 -march=x86-64 -g -O2", Compiled::Tuned),
            ("Debian clang version 14.0.6 /usr/bin/clang -O3 -march=native a.c", Compiled::Tuned),
            ("Debian clang version 14.0.6", Compiled::Unknown),
            ("clang based Intel(R) oneAPI DPC++/C++ Compiler clang version 17 -g", Compiled::Unknown),
            ("GNU AS 2.40 -g", Compiled::Unknown),
        ] {
            assert_eq!(Compiled::by(record), compiled, "{record}");
        }
    }
}
