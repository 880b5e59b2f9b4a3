//! Runs in real containers, from an image that has one MPI program with its libraries, and no shell.

use crate::mpi::{output, with_mpi};
use crate::support::{Study, repository};

const PROGRAM: &str = r#"
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **words) {
    int size, input = 0;
    FILE *out = fopen("out.txt", "w");
    MPI_Init(&count, &words);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Bcast(calloc(1 << 22, 1), 1 << 22, MPI_CHAR, 0, MPI_COMM_WORLD);
    if (fscanf(fopen("input", "r"), "%d", &input) != 1) return 1;
    printf("size=%d input=%d word=%s threads=%s bash=%d\n", size, input, getenv("WORD"), getenv("OMP_NUM_THREADS"), !access("/bin/bash", F_OK));
    fputs("finished\n", out);
    return fclose(out) || MPI_Finalize();
}
"#;

const MAKE_IMAGE: &str = r#"
mkdir -p image/{opt,dev,proc,sys,tmp,etc,home,root,var/tmp}
touch image/etc/{passwd,group,hosts,resolv.conf}
mpicc.mpich -o image/opt/program program.c
ldd image/opt/program | grep -o '/[^ ]*' | xargs cp --parents -L -t image
ln -s /opt/program image/program
"#;

const SPEC: &str = r#"
[run]
command = "/program"
container = { image = "image", runtime = "RUNTIME" }
inputs = "input"
env.WORD = "a b"
timeout = "2m"
matrix.ranks = 2

[analyze]
expect = { regex = "finished", file = "out.txt" }
"#;

fn study(runtime: &str) -> Study {
    study_in("it's a study", runtime)
}

fn study_in(folder: &str, runtime: &str) -> Study {
    let path = format!("{}:{}/target/apptainer/bin", std::env::var("PATH").unwrap(), repository().display());
    let study = Study::in_folder(folder, &SPEC.replace("RUNTIME", runtime));
    let study = with_mpi(study.with_env("PATH", &path), "mpich");
    study.write("program.c", PROGRAM);
    study.write("input", "42");
    assert!(study.program("bash").args(["-ec", MAKE_IMAGE]).status().unwrap().success());
    // With TCP among its transports, this MPICH now and then hangs in MPI_Finalize.
    study.with_env("UCX_TLS", "posix,self")
}

fn runs_two_ranks_inside(study: &Study) {
    study.ok("run study.toml --yes");
    let run = &study.view("runs")[0];
    assert_eq!(output(study, run), ["size=2 input=42 word=a b threads=1 bash=0"; 2]);
    assert_eq!(run["facts"]["ranks"], "2");
    study.ok("plan study.toml").says("Nothing to run");
}

#[test]
#[ignore = "needs Charliecloud and MPICH; run tests/run"]
fn charliecloud_runs_mpi_ranks_and_a_changed_image_is_noticed() {
    let study = study("charliecloud");
    runs_two_ranks_inside(&study);
    study.write("image/opt/more", "");
    study.scalerun("resume study.toml --add ranks=1").exits(1).says("changed after the run was planned");
    study.ok("plan study.toml").says("image changed");
}

#[test]
#[ignore = "needs Apptainer and MPICH; run tests/run"]
fn apptainer_runs_mpi_ranks_from_a_folder_and_from_an_image_that_a_step_makes() {
    let study = study("apptainer");
    // This is how it runs for a plain user. As root it would want every capability, which a CI machine may not give.
    study.edit("runtime =", "args = '--userns', runtime =");
    runs_two_ranks_inside(&study);
    let step = format!(
        "[prepare.image]\ncommand = {:?}\n[run]\nneeds = 'image'",
        format!("cp -a \"{}/image\" made", study.dir.display())
    );
    study.edit("[run]", &step);
    study.edit("image = \"image\"", "image = \"{{prepare.image}}/made\"");
    runs_two_ranks_inside(&study);
}

#[test]
#[ignore = "needs Apptainer, Charliecloud and MPICH; run tests/run"]
fn variables_reach_the_program_whatever_the_image_sets_and_apptainer_or_charliecloud_clears() {
    let image_sets = "export OMP_NUM_THREADS=9 WORD=theirs\n";
    for (runtime, args) in [
        ("apptainer", "--userns"),
        ("apptainer", "--userns --cleanenv"),
        ("charliecloud", "--unset-env=\\* --set-env=WORD=theirs"),
    ] {
        // Apptainer cannot build an image in a folder with a quote in its name.
        let study = study_in("study", runtime);
        study.edit("runtime =", &format!("args = '{args}', runtime ="));
        study.edit("\"a b\"", "'$(a) \\b'");
        if runtime == "apptainer" {
            // Only an image with a shell and Apptainer's own scripts has its environment read.
            let finish = "mkdir image/bin; cp -L /bin/sh /bin/cat image/bin; mv image root; apptainer -s build --sandbox image root";
            assert!(study.program("bash").args(["-ec", finish]).status().unwrap().success());
            study.write("image/.singularity.d/env/90-environment.sh", image_sets);
        }
        study.ok("run study.toml --dir 'a,b'");
        let run = &study.ok("results a,b --view runs --format json").json()[0];
        assert_eq!(output(&study, run), ["size=2 input=42 word=$(a) \\b threads=1 bash=0"; 2], "{args}");
    }
}

#[test]
fn an_image_that_is_absent_or_in_a_registry_is_refused() {
    let refused = |image: &str| {
        Study::new(&format!("[run]\ncommand = 'x'\ncontainer = '{image}'"))
            .scalerun("plan study.toml")
            .exits(2)
    };
    refused("absent.sif").says("has no image at").says("study.toml:3");
    refused("docker://ubuntu").says("prepare step");
}
