//! A run is a sample only if it got what its point says.

use crate::mpi::{warned, with_mpi};
use crate::support::Study;
use crate::support::lab::Lab;

const METRIC: &str = "\n[metrics]\nt = { regex = 't=(\\S+)', unit = 's' }\n[analyze]\nmetric = 't'\n";

/// Works for half a second of each thread's time.
const WORKER: &str = "#include <time.h>\nint main(void) { while (clock() < CLOCKS_PER_SEC / 2); }";

fn with_program(spec: &str, compiler: &str, source: &str) -> Study {
    let study = Study::new(spec);
    study.write("app.c", source);
    assert!(study.program(compiler).args(["app.c", "-o", "app"]).status().unwrap().success());
    study
}

#[test]
fn a_script_that_changes_threads_or_a_swept_variable_costs_the_sample() {
    for (script, states, reason) in [
        ("./app", "succeeded=4", ""),
        ("export OMP_NUM_THREADS=1; ./app", "invalid=2 succeeded=2", "its program had OMP_NUM_THREADS=1"),
        ("for _ in $(seq $OMP_NUM_THREADS); do OMP_NUM_THREADS=1 ./app & done; wait", "succeeded=4", ""),
        (
            "export OMP_NUM_THREADS=1; sleep 2; true",
            "invalid=2 succeeded=2",
            "its program had OMP_NUM_THREADS=1",
        ),
        ("OMP_NUM_THREADS=1 sleep 0.1; sleep 2; true", "succeeded=4", ""),
        ("export MKL_NUM_THREADS=1; ./app", "succeeded=4", "a script gave the program MKL_NUM_THREADS=1"),
        ("MODE=a ./app", "invalid=2 succeeded=2", "did not get this point's MODE"),
        ("OTHER=a ./app", "succeeded=4", ""),
    ] {
        let spec = "[run]\ninputs = ['app', 'job.sh']\ncommand = 'bash job.sh'\nmatrix = { threads = [1, 2], env.MODE = ['a', 'b'] }";
        let study = with_program(spec, "cc", WORKER);
        study.write("job.sh", script);
        study.scalerun("run study.toml --jobs 2").says(reason);
        assert_eq!(study.states(), states, "{script}");
    }
}

#[test]
fn a_command_that_works_in_its_own_shell_has_the_points_variables() {
    let study = Study::new(
        "[run]\ncommand = 'for ((i = 0; i < 50000; i++)); do :; done'\nmatrix.env.MODE = ['a', 'b']",
    );
    study.ok("run study.toml");
}

#[test]
#[ignore = "needs Open MPI, MPICH and Slurm; run tests/run"]
fn ranks_that_a_script_leaves_each_alone_give_no_sample() {
    let source = "#include <mpi.h>\n#include <time.h>\nint main(void) { MPI_Init(0, 0); while (clock() < CLOCKS_PER_SEC / 4); return MPI_Finalize(); }";
    let spec =
        "[run]\ninputs = ['app', 'job.sh']\ncommand = 'sh job.sh'\ntimeout = '2m'\nmatrix.ranks = [1, 2]";
    let study = |mpi: &str| {
        let study = with_mpi(with_program(spec, "mpicc.mpich", source), mpi);
        study.write("job.sh", "./app");
        study
    };
    study("mpich").ok("run study.toml");
    let wrong = study("openmpi");
    wrong.scalerun("run study.toml").exits(1).says("wrong launcher");
    assert_eq!(wrong.states(), "failed=1 succeeded=1");

    let lab = Lab::up(&[]);
    let study = lab.serve(study("mpich"));
    study.scalerun("run study.toml --site slurm").exits(1).says("needs srun --mpi=pmi2");
    study.ok("run study.toml --site slurm --yes --set 'plugins.srun.mpi=\"pmi2\"'");
}

#[test]
#[ignore = "needs Open MPI; run tests/run"]
fn a_transport_that_is_missing_costs_the_sample_only_where_it_is_swept() {
    let program = "#!/bin/sh\ncase $UCX_TLS in rc*) echo \"[1.0] [n1:1 :0] ucp_context.c:1049 UCX  WARN  transport 'rc' is not available, please use one or more of: self, tcp\"; esac\n";
    for (setting, states) in [
        ("matrix.env.UCX_TLS = ['tcp', 'rc,tcp']", "invalid=1 succeeded=1"),
        ("env.UCX_TLS = 'rc,tcp'", "succeeded=1"),
    ] {
        let study = with_mpi(
            Study::new(&format!("[run]\ninputs = 'app'\ncommand = './app'\nmatrix.ranks = 1\n{setting}")),
            "openmpi",
        );
        study.write("app", program);
        study.scalerun("run study.toml").says("'rc' is not available");
        assert_eq!(study.states(), states);
    }
}

#[test]
fn fewer_listed_gpus_a_negative_time_or_a_mere_submission_give_no_sample() {
    let study = Study::new(
        "sites.local.env.CUDA_VISIBLE_DEVICES = '0'\nrun = { command = 'true', matrix.gpus = [1, 2] }",
    );
    study.scalerun("run study.toml").exits(1).says("asked for gpus = 2, but had CUDA_VISIBLE_DEVICES=0");
    assert_eq!(study.states(), "invalid=1 succeeded=1");

    let study =
        Study::new(&format!("run = {{ command = 'echo t={{{{t0}}}}', matrix.t0 = [-1, 1] }}{METRIC}"));
    study.scalerun("run study.toml").exits(1).says("which no time can be");
    assert_eq!(study.values("t"), [1.0]);

    Study::new("run.command = 'sbatch job.sh'")
        .scalerun("plan study.toml")
        .exits(2)
        .says("sbatch only submits");
    Study::new("run.command = 'sbatch --wait job.sh'").ok("plan study.toml");
    let mut study = Study::new("run.command = 'cd . && sbatch job.sh'");
    study.stand_in("sbatch", "echo Submitted batch job 7");
    study.scalerun("run study.toml").exits(1).says("only submitted a job with sbatch");
    study.write("study.toml", &format!("run.command = 'echo t=1; sbatch job.sh'{METRIC}"));
    study.ok("run study.toml --yes");
    study.stand_in("sbatch", "echo 7");
    study.write("study.toml", "run.command = 'id=$(sbatch --parsable job.sh)'");
    study.scalerun("run study.toml --yes").exits(1).says("only submitted a job with sbatch");
}

#[test]
fn a_point_with_a_limiting_warning_supports_no_finding() {
    let run = "[run]\ncommand = 'echo t=$((100 / {{threads}})).0{{repeat}}'\nrepeat = 3\nmatrix.threads = [1, 2, 4]\n";
    let study =
        Study::new(&format!("{run}before = '(({{{{threads}}}} < 4)) || export MKL_NUM_THREADS=1'{METRIC}"));
    study
        .ok("run study.toml")
        .says("Nothing is concluded about threads=4")
        .says("but threads=4 has no result to go by");
    Study::new(&format!("{run}{METRIC}")).ok("run study.toml").says("Use 4 threads");
}

const WRITES: &str = r#"
[prepare.case]
command = 'echo made >>"$LEDGER"; mkdir in; echo cells >in/mesh'
[run]
needs = "case"
command = 'cd {{prepare.case}}; echo $(find . ! -name "std*" | sort) $(cat in/mesh) >>"$LEDGER"; CHANGE'
repeat = 3
"#;

#[test]
fn each_run_finds_a_prepared_folder_as_it_was_made() {
    const AS_MADE: &str = ". ./in ./in/mesh cells";
    let adds = WRITES.replace("CHANGE", "mkdir -p out/deep; echo kept >out/deep/result; touch in/checkpoint");
    let study = Study::new(&format!("{adds}warmup = 1"));
    study.ok("run study.toml");
    assert_eq!(study.ledger(), [&["made"], &[AS_MADE; 6][..]].concat());
    for run in study.view("runs") {
        assert_eq!(
            study.read(format!("{}/added-to-prepared/out/deep/result", run["dir"].as_str().unwrap())),
            "kept\n"
        );
    }

    let study = Study::new(&WRITES.replace("CHANGE", "echo refined >in/mesh"));
    study.ok("run study.toml").says("had to be made again");
    assert_eq!(study.ledger(), ["made", AS_MADE].repeat(3));

    let study = Study::new(&WRITES.replace("CHANGE", "true"));
    study.ok("run study.toml --jobs 3");
    assert_eq!(study.ledger(), ["made", AS_MADE, AS_MADE, AS_MADE]);
    assert_eq!(warned(&study.view("runs")[0], "changed_prepared"), "");
}

#[test]
fn no_run_finds_a_checkpoint_that_another_left_beside_the_program() {
    let study = Study::new(
        "build = { source = 'src', command = 'true', binary = 'app' }\nrun = { command = '{{binary}}', repeat = 2, warmup = 1 }",
    );
    study.write("src/app", "#!/bin/sh\nls \"$0\"* | wc -l >>\"$LEDGER\"\ntouch \"$0.checkpoint\"\n");
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["1"; 4]);
}

#[test]
fn doctor_fails_when_the_build_does() {
    let study = Study::new("build.command = 'echo no such header >&2; false'\nrun.command = 'true'");
    study.scalerun("doctor study.toml").exits(1).says("no such header");
    study.edit("; false", "");
    study.ok("doctor study.toml").says("build works");
}
