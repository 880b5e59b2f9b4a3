//! A program that runs without the `efficiency` probe must run with it.

use serde_json::json;

use super::efficiency::probed;
use crate::mpi::with_mpi;
use crate::support::repository;

#[test]
#[ignore = "needs Open MPI, MPICH and mpi4py; run tests/run"]
fn mpi4py_runs_whether_or_not_its_mpi_has_large_counts() {
    for mpi in ["openmpi", "mpich"] {
        let python = repository().join("target/mpi4py/bin/python");
        // The wheel asks for MPICH's library under its usual name, which Debian has changed.
        let build = "ln -s \"$(gcc -print-file-name=libmpich.so.12)\" libmpi.so.12";
        let rest = "matrix.ranks = 2\nenv.LD_LIBRARY_PATH = '{{build_dir}}'";
        let study = with_mpi(probed(build, "app.py", rest), mpi).with_env("MPI4PY_MPIABI", mpi);
        study.edit(
            "command = '{{build_dir}}",
            &format!("command = '\"{}\" {{{{build_dir}}}}", python.display()),
        );
        study.write(
            "src/app.py",
            "from mpi4py import MPI\n\
             world = MPI.COMM_WORLD\n\
             data = bytearray([world.rank + 7] * 5)\n\
             world.Bcast(data)\n\
             assert data[0] == 7 and world.allreduce(1) == 2\n",
        );
        study.ok("run study.toml");
        assert!(study.view("efficiency")[0]["parallel"].is_number(), "{mpi}");
        let calls = study.view("mpi");
        assert!(
            calls.iter().any(|row| row["call"] == "MPI_Bcast" && row["bytes"].as_f64() >= Some(10.0)),
            "{mpi}"
        );
    }
}

#[test]
#[ignore = "needs Open MPI and MPICH; run tests/run"]
fn a_weak_function_exists_only_where_it_would_without_the_probe() {
    let build = "gcc -fPIC plain.c -o plain
                 for mpi in openmpi mpich; do mpicc.$mpi -fPIC -Wl,-z,now,-z,relro optional.c -o $mpi; done";
    let study = probed(build, "{{program}}", "matrix.program = ['plain', 'openmpi', 'mpich']");
    study.write(
        "src/plain.c",
        "void MPI_Barrier(void) __attribute__((weak)), GOMP_barrier(void) __attribute__((weak));
         int main(void) { return MPI_Barrier || GOMP_barrier; }",
    );
    study.write(
        "src/optional.c",
        "#include <mpi.h>
         int MPI_Bcast_c(void *, MPI_Count, MPI_Datatype, int, MPI_Comm) __attribute__((weak));
         int main(void) {
             int value = 0;
             MPI_Init(0, 0);
             if (!MPI_Bcast_c != (MPI_VERSION < 4)) return 1;
             if (MPI_Bcast_c) MPI_Bcast_c(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
         #if MPI_VERSION >= 4
             MPI_Request request;
             MPI_Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &request);
             MPI_Request_free(&request);
         #endif
             return MPI_Finalize();
         }",
    );
    study.ok("run study.toml");
    let mut calls =
        Vec::from_iter(study.view("mpi").iter().map(|row| json!([row["params"]["program"], row["call"]])));
    calls.sort_by_key(|call| call.to_string());
    assert_eq!(calls, [json!(["mpich", "MPI_Barrier_init"]), json!(["mpich", "MPI_Bcast"])]);
}

#[test]
#[ignore = "needs MPICH; run tests/run"]
fn mvapich_is_known_and_calls_that_were_missed_leave_no_figure() {
    let build = "mpicc.mpich -shared -fPIC late.c -o late.so; gcc -shared -fPIC version.c -o libversion.so
                 mpicc.mpich host.c -o host -ldl -L. -Wl,--no-as-needed,-rpath,'$ORIGIN' -lversion";
    let study = probed(build, "host {{module}}", "matrix.module = ['none.so', 'late.so']");
    // No package has MVAPICH, which differs from MPICH in this text.
    study.write(
        "src/version.c",
        r#"#include <stdio.h>
        int PMPI_Get_library_version(char *text, int *length) { return *length = sprintf(text, "MVAPICH2 Version : 2.3.7"), 0; }"#,
    );
    study.write(
        "src/late.c",
        "#include <mpi.h>\nint share(int *value) { return MPI_Bcast_c(value, 1, MPI_INT, 0, MPI_COMM_WORLD); }",
    );
    study.write(
        "src/host.c",
        "#include <dlfcn.h>\n#include <mpi.h>
         int main(int count, char **words) { return MPI_Init(&count, &words), dlopen(words[1], RTLD_NOW), MPI_Finalize(); }",
    );
    study.ok("run study.toml");
    let rows =
        study.ok("results study.toml --view efficiency --format json").says("loaded after MPI_Init").json();
    assert_eq!(rows.as_array().unwrap().len(), 1);
    assert!(rows[0]["params"]["module"] == "none.so" && rows[0]["parallel"].is_number(), "{rows:#}");
}

#[test]
fn nested_locks_work_under_an_old_glibc_and_a_forked_child_may_use_openmp() {
    let study = probed("gcc -fopenmp locks.c -o locks", "locks", "matrix.threads = 2");
    // Before 2.36, dlsym gave the oldest version of a symbol.
    study.write(
        "old.c",
        r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        void *__real_dlsym(void *, const char *);
        void *__wrap_dlsym(void *library, const char *name) {
            void *oldest = dlvsym(library, name, "OMP_1.0");
            return oldest ? oldest : __real_dlsym(library, name);
        }"#,
    );
    let flags = json!(["-Wl,--wrap=dlsym", study.dir.join("old.c")]);
    study
        .write("study.toml", &format!("{}\n[plugins.efficiency]\nflags = {flags}", study.read("study.toml")));
    study.write(
        "src/locks.c",
        "#include <omp.h>\n#include <sys/wait.h>\n#include <unistd.h>
         int main(void) {
             omp_nest_lock_t lock;
             int status = 0, turns = 0;
             const pid_t child = fork();
             alarm(60);
             omp_init_nest_lock(&lock);
         #pragma omp parallel for
             for (int turn = 0; turn < 1000; turn++) {
                 omp_set_nest_lock(&lock);
                 omp_set_nest_lock(&lock);
                 turns++;
                 omp_unset_nest_lock(&lock);
                 omp_unset_nest_lock(&lock);
             }
             if (child) wait(&status);
             return status || turns != 1000;
         }",
    );
    study.ok("run study.toml");
    assert_eq!(study.view("efficiency").len(), 1);
}
