//! Whose code a sample fell in. Distributions strip their libraries, so the module's name decides first.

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
        let mpi = pattern!(
            r"(?x) ^ (?: (?: mca | pmix_mca ) _ .* \.so
              | lib (?: mpi | mpich | mpifort | mpichfort | mpicxx | open-pal | open-rte | pmi[x2]? | uc[cmpst] | hcoll
                      | fabric | psm2 | psm_infinipath | ibverbs | mlx[45] | mca_common | \w+-fi ) [._-] )"
        );
        let system =
            pattern!(r"^(\[(kernel|vdso|vsyscall|[a-z0-9_]+\]$)|vmlinux|ld-|lib(c|pthread|dl|rt)[.-])");
        if mpi.is_match(module) {
            Self::Mpi
        } else if pattern!(r"^lib(gomp|omp|iomp5|nvomp|craymp|xlsmp)[.-]").is_match(module) {
            Self::OpenMp
        } else if module != "[unknown]" && system.is_match(module) {
            Self::System
        // A runtime that was linked statically is known only by its functions.
        } else if pattern!(r"^(P?MPI_|MPI[DR]\w*_|ompi_|opal_)").is_match(function) {
            Self::Mpi
        } else if pattern!(r"^(GOMP_|gomp_|__kmpc?_)").is_match(function) {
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
