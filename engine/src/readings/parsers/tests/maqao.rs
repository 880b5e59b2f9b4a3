//! MAQAO, on invented figures in the layouts of 2.15, 2.20 and 2025.

use proptest::prelude::*;

use super::{Context, Parsed, folder};
use crate::testing::seeded;

const FUNCTIONS_2_15: &str = "function_id;module;function_name;source_info;time_p;time_s;cats;\n\
    1;app;step;a.c:1-9;70;7;\"100,0\";\n2;app;step;b.c:1-9;10;1;\"100,0\";\n-1;kernel;idle;;NA;;\"0,100\";";
const THREADS_2_15: &str = "Node;Process;Thread;Binary (%);MPI (%);Nb Cycle Events;OMP (%);Time (s);libX.so (%);\n\
    n_1;7;8;50;0;9;25;8;25;\n_ALL;_ALL;_ALL;70;5;9;15;10;10;\nn_1;_ALL;_ALL;70;5;9;15;10;10;\n\
    n_1;7;_ALL;70;5;9;15;10;10;\nn_1;7;7;80;10;9;10;10;0;\n";
pub const FUNCTIONS_2025: &str = "function_id;module;function_name;inc_time_p;inc_time_s;exc_time_p;exc_time_s;\n\
    1;app;solve(int, char const*);85.5;1.71e1;0.01;0.002;\n";
pub const LOOPS_2025: &str = "loop_id;module;function_name;function_id;level;inc_time_p;inc_time_s;exc_time_p;exc_time_s;\n\
    4;app;solve;1;Outermost;85;17;5;1;\n5;app;solve;1;Innermost;80;16;80;16;\n";
pub const THREADS_2025: &str = "Metric;Node;Process;Thread;#elapsed_time;Time (s);Exe;#total;OMP;TBB;\n\
    cycles;_ALL;_ALL;_ALL;21;20;3000;4000;1000;0;\ncycles;n;7;7;21;20;3000;4000;1000;0;\n\
    misses;n;7;7;21;20;1;2;1;0;\n";

#[test]
fn version_2_15_gives_percentages() {
    let files = [
        ("xp/shared/lprof_npsu_run_0/lprof_functions.csv", FUNCTIONS_2_15),
        ("xp/shared/lprof_npsu_run_0/lprof_functions_n_1_7_8.csv", FUNCTIONS_2_15),
        ("xp/shared/lprof_npsu_run_0/lprof_categorization.csv", THREADS_2_15),
    ];
    Parsed::ranks("maqao", &files, 1)
        .count(11)
        .has("line_share function=step location=a.c:1 module=app", 70.0)
        .has("function_time function=step module=app", 8.0)
        .has("thread_time node=n_1 pid=7 tid=8", 8.0)
        .has("thread_wait_time node=n_1 pid=7 tid=7", 2.0)
        .has("time_share category=program", 70.0)
        .has("time_share category=libX.so", 10.0)
        .problems(&[]);
    Parsed::ranks("maqao", &files, 2).problems(&["has 1 of 2 ranks"]);
    Parsed::ranks("maqao", &files[1..], 1).problems(&["lprof_functions.csv is missing"]);
}

#[test]
fn version_2_20_has_times_for_each_run() {
    let files = [
        ("shared/lprof_npsu_run_0/lprof_functions.csv", FUNCTIONS_2025),
        ("shared/lprof_npsu_run_0/lprof_categorization.csv", THREADS_2_15),
        ("shared/run_0/lprof_categorization.csv", THREADS_2_15),
        ("shared/run_0/expert_run.csv", "time;profiled_time;ENERGY_PKG;\n21.5;20;0;\n"),
        ("shared/lprof_npsu_run_1/lprof_functions.csv", FUNCTIONS_2_15),
        (
            "shared/run_1/global_metrics.csv",
            "metric;help;value;\nGBs;\"a;b\";\"Not Available\";\napplication_time;;11;",
        ),
    ];
    Parsed::ranks("maqao", &files[..4], 1).has("application_time", 21.5).problems(&[]);
    Parsed::of("maqao", folder(&files).path(), &Context::default())
        .has("application_time run=0", 21.5)
        .has("application_time run=1", 11.0)
        .has("function_share function=step module=app run=1", 80.0)
        .problems(&[]);
}

#[test]
fn version_2025_gives_counts_and_two_kinds_of_time() {
    let files = [
        ("lprof_functions.csv", FUNCTIONS_2025),
        ("lprof_loops.csv", LOOPS_2025),
        ("lprof_categorization.csv", THREADS_2025),
    ];
    Parsed::ranks("maqao", &files, 1)
        .count(11)
        .has("function_time function=solve(int, char const*) module=app", 17.1)
        .has("loop_share function=solve loop=4 module=app", 5.0)
        .has("time_share category=openmp", 25.0)
        .has("thread_wait_time node=n pid=7 tid=7", 5.0)
        .problems(&[]);
}

#[test]
fn one_view_gives_lines_vectors_global_metrics_and_the_build() {
    let functions = "function_id;module;function_name;source_info;time_p;time_s;time_s_max;\n\
        1;app;rhs_;rhs.f90:4-9;10;1;2;\n2;app;rhs_._omp_fn.0;rhs.f90:58-475;50;5;6;\n3;libx.so;f;x.c:3-5;30;3;3;\n";
    let loops = "loop_id;module;function_name;source_info;time_p;time_s;\n\
        7;app;rhs_._omp_fn.0;a.h:1-1,rhs.f90:70-80;40;4;\n8;app;rhs_;rhs.f90:5-6;5;1;\n";
    let expert = "ID;Module;Source Location;Source Function;Time w.r.t. Wall Time (s);Coverage (% app. time);\
        Speedup if fully vectorized;Vectorization Ratio (%)\nLoop 7;app;rhs.f90:70-80;rhs_._omp_fn.0;4;40;3.50;12.5\n";
    let global = "metric;help;value;\napplication_time;;11;\nspeedup_if_fully_vectorised;;1.9;\nGBs;;\"Not Implemented Yet\";\n\
        compilation_flags;;\"+ app: GNU Fortran2008 12 -g  + libx.so: GNU C++17 12 -march=x86-64 -O3 \";\n";
    let files = [
        ("shared/lprof_npsu_run_0/lprof_functions.csv", functions),
        ("shared/lprof_npsu_run_0/lprof_loops.csv", loops),
        ("shared/run_0/expert_loops.csv", expert),
        ("shared/run_0/expert_run.csv", "time;profiled_time;\n11.5;10;\n"),
        ("shared/run_0/global_metrics.csv", global),
    ];
    let parsed = Parsed::of("maqao", folder(&files).path(), &Context::default());
    parsed
        .has("function_longest_time function=rhs_ module=app", 8.0)
        .has("line_share function=rhs_ location=rhs.f90:70 module=app", 40.0)
        .has("line_share function=f location=x.c:3 module=libx.so", 30.0)
        .has("loop_vectorisation function=rhs_ loop=7 module=app", 12.5)
        .has("loop_speedup function=rhs_ if=fully_vectorised loop=7 module=app", 3.5)
        .has("global_metric name=speedup_if_fully_vectorised", 1.9)
        .has("build_share build=unoptimised module=app", 60.0)
        .has("build_share build=generic module=libx.so", 30.0)
        .has("application_time", 11.5)
        .problems(&[]);
    assert!(parsed.find("line_share function=rhs_ location=rhs.f90:58 module=app").is_none());
}

#[test]
fn damage_is_reported_by_line() {
    Parsed::text("maqao", format!("{FUNCTIONS_2025}2;app;f;1.5x;1;1;1;\n3;app;g;1;1;1;1"))
        .count(2)
        .problems(&["stdout:3: `1.5x` is not a number", "stdout:4: the row is cut off"]);
    Parsed::text("maqao", "function_id;module;function_name;\n")
        .problems(&["stdout:1: there is no column `inc_time_p`"]);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn columns_are_read_back_in_any_order(
        time in 0.0..1e6f64,
        name in "[a-z][a-z ,<>()*:]{0,20}[a-z)]",
        order in Just([0, 1, 2, 3, 4]).prop_shuffle(),
    ) {
        let line = |fields: [&str; 5]| order.map(|index: usize| fields[index]).join(";");
        let header = line(["function_id", "module", "function_name", "time_p", "time_s"]);
        let row = line(["1", "app", &name, "100", &format!("{time:e}")]);
        Parsed::text("maqao", format!("{header};\n{row};")).has(&format!("function_time function={name} module=app"), time);
    }
}
