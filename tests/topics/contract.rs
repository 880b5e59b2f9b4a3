//! What holds for every pair of a transport and a scheduler.
//!
//! Over SSH the two sides share no folder: scalerun sees the study at a path that is empty for
//! the site, and an empty folder where the site has its work folder.

use std::fs;
use std::path::PathBuf;

use crate::support::lab::Lab;
use crate::support::sshd::{find, site};
use crate::support::{Study, in_private_mounts, is_alive, signal, wait_until};

const SPEC: &str = r#"
[build]
source = "src"
command = 'echo build >>"$LEDGER"; cp program.sh program'
binary = "program"

[run]
command = "{{binary}} {{n}} {{word}}"
inputs = ["data.txt", { remote = "SCRATCH/there.txt" }]
repeat = 2
timeout = "2m"

[run.matrix]
n = [1, 2]
word = "it's \"$(a b)\" é"
profiler = "hoard"

[metrics]
sum = { regex = 'sum (\d+)' }
"#;

const PROGRAM: &str = r#"#!/bin/bash
echo "run $1" >>"$LEDGER"
echo "sum $(($1 + $(<data.txt) + $(<there.txt)))"
printf %s "$2" >word
echo "$PWD ${SLURM_JOB_ID:+under slurm}${PBS_JOBID:+under pbs}${SGE_TASK_ID:+under gridengine}" >place
case $1 in
    3) echo 'out of luck' >&2; exit 7 ;;
    4 | 5) (until [[ -e $LEDGER.go$1 ]]; do sleep 0.1; done) & echo $! >"$LEDGER.pid$1"; wait ;;
esac
"#;

const HOARD: &str = r#"
kind = "profiler"
description = "Leaves a small file and a large one"
after = "mkdir -p hoard; echo small >hoard/summary; echo large >hoard/trace.bin"
passes_exit_status = true
large = ["*.bin"]
"#;

struct Pair {
    study: Study,
    lab: Lab,
    scratch: PathBuf,
    is_remote: bool,
    scheduler: String,
}

impl Pair {
    fn new(client: Option<&str>, scheduler: &str) -> Self {
        let (lab, mut study) = (Lab::with(scheduler), Study::new(""));
        let scratch = lab.dir.join("it's \"my\" $cratch");
        let table = site(&study, &scratch, client.map(|client| ("lab-login", &*lab.dir, client)));
        let spec = SPEC.replace("\"SCRATCH/there.txt\"", &format!("{:?}", scratch.join("there.txt")));
        study.write("study.toml", &format!("{spec}\n{table}scheduler = {scheduler:?}\n"));
        study.write("src/program.sh", PROGRAM);
        study.write("data.txt", "10\n");
        study.write("plugins/hoard/plugin.toml", HOARD);
        fs::create_dir(&scratch).unwrap();
        fs::write(scratch.join("there.txt"), "100\n").unwrap();
        if client.is_some() {
            fs::create_dir(study.dir.with_file_name("laptop")).unwrap();
            let hidden = shlex::try_quote(scratch.to_str().unwrap()).unwrap();
            study.wrapper = in_private_mounts(&format!(
                "mount --bind . ../laptop; mount -t tmpfs -o ro none {hidden}; cd ../laptop"
            ));
        } else {
            study = lab.serve(study);
        }
        Self { study, lab, scratch, is_remote: client.is_some(), scheduler: scheduler.to_owned() }
    }

    fn here(&self, name: &str) -> Vec<PathBuf> {
        find(&self.study.dir.join("campaigns"), name)
    }

    /// A process that the run with this `n` starts, and waits for.
    fn child_of_run(&self, n: u32) -> u32 {
        let read =
            || fs::read_to_string(format!("{}.pid{n}", self.study.env["LEDGER"])).ok()?.trim().parse().ok();
        wait_until("the run starts", || read().is_some());
        read().unwrap()
    }

    fn builds_and_runs_once_in_its_own_folder(&self) {
        self.study.ok("run study.toml --site far");
        assert_eq!(self.study.take_ledger(), ["build", "run 1", "run 1", "run 2", "run 2"]);
        assert_eq!(self.study.values("sum"), [111.0, 111.0, 112.0, 112.0]);
        assert_eq!(self.study.read(&self.here("word")[0]), "it's \"$(a b)\" é");
        let place = self.study.read(&self.here("place")[0]);
        assert!(place.starts_with(self.scratch.to_str().unwrap()), "{place}");
        assert_eq!(place.split_once(" under ").map_or("direct", |(_, name)| name.trim()), self.scheduler);
        self.study.ok("run study.toml --site far");
        assert_eq!(self.study.take_ledger(), [""; 0]);
    }

    fn leaves_large_files_until_fetch(&self) {
        assert_eq!((self.here("summary").len(), self.here("trace.bin").len()), (4, 0));
        self.study.ok("fetch study.toml --only 'n == 1'");
        assert_eq!((self.here("trace.bin").len(), self.here("*stdout").len()), (2, 5));
        assert_eq!(self.study.read(&self.here("trace.bin")[0]), "large\n");
    }

    fn reports_a_failure_with_its_output(&self) {
        self.study.edit("repeat = 2", "repeat = 1");
        self.study.edit("n = [1, 2]", "n = [1, 3]");
        self.study.scalerun("run study.toml --site far").exits(1).says("out of luck");
        assert_eq!(self.study.take_ledger(), ["run 3"]);
        assert_eq!(self.study.states(), "failed=1 succeeded=1");
        assert_eq!(self.study.values("sum"), [111.0]);
    }

    fn cancels_all_that_a_detached_run_started(&self) {
        self.study.edit("n = [1, 3]", "n = [1, 4]");
        self.study.ok("run study.toml --site far --detach");
        let child = self.child_of_run(4);
        assert_eq!(self.study.states(), "running=1 succeeded=1");
        self.study.ok("cancel study.toml");
        wait_until("the run's child has ended", || !is_alive(child));
        wait_until("the run is cancelled", || self.study.states() == "cancelled=1 succeeded=1");
        assert_eq!(self.study.take_ledger(), ["run 4"]);
    }

    fn adopts_a_run_that_outlived_scalerun(&self) {
        self.study.edit("n = [1, 4]", "n = [1, 5]");
        let run = self.study.start("run study.toml --site far");
        let child = self.child_of_run(5);
        if self.is_remote || self.scheduler != "direct" {
            signal("INT", &[run.pid()]);
            run.finish().exits(130).says("scalerun resume").says("scalerun cancel");
        } else {
            drop(run);
        }
        assert!(is_alive(child));
        let resume = self.study.start("resume study.toml");
        self.study.write("../ledger.go5", "");
        resume.finish().exits(0);
        assert_eq!(self.study.take_ledger(), ["run 5"]);
    }

    fn keeps_results_when_the_site_is_gone(&mut self) {
        self.lab.control("stop", &["sshd"]);
        fs::remove_dir_all(&self.scratch).unwrap();
        fs::create_dir(&self.scratch).unwrap();
        assert_eq!(self.study.values("sum"), [111.0, 115.0]);
        self.study.ok("report study.toml -o report.html");
        assert!(self.study.read("report.html").contains("wall_time"));
        self.study.ok("logs study.toml --only 'n == 5'").says("sum 115");
    }
}

fn contract(client: Option<&str>, scheduler: &str) {
    let mut pair = Pair::new(client, scheduler);
    pair.builds_and_runs_once_in_its_own_folder();
    pair.leaves_large_files_until_fetch();
    pair.reports_a_failure_with_its_output();
    pair.cancels_all_that_a_detached_run_started();
    pair.adopts_a_run_that_outlived_scalerun();
    pair.keeps_results_when_the_site_is_gone();
}

macro_rules! pairs {
    ($($name:ident: $client:expr, $scheduler:literal;)*) => {$(
        #[test]
        #[ignore = "needs its scheduler and sshd; run tests/run"]
        fn $name() {
            contract($client, $scheduler);
        }
    )*};
}

pairs! {
    local_direct: None, "direct";
    local_slurm: None, "slurm";
    builtin_direct: Some("builtin"), "direct";
    builtin_slurm: Some("builtin"), "slurm";
    openssh_direct: Some("openssh"), "direct";
    openssh_slurm: Some("openssh"), "slurm";
    local_gridengine: None, "gridengine";
    builtin_gridengine: Some("builtin"), "gridengine";
    openssh_gridengine: Some("openssh"), "gridengine";
    local_real_pbs: None, "pbs";
    builtin_real_pbs: Some("builtin"), "pbs";
    openssh_real_pbs: Some("openssh"), "pbs";
}
