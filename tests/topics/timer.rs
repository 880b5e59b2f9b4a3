//! What the timer measures, and the times that it refuses.

use crate::mpi::{MPIS, warned, with_mpi};
use crate::support::lab::Lab;
use crate::support::{Study, in_private_mounts, repository, signal, wait_until};

/// Touches 40 MiB for each of its rank's number plus one, and computes for a quarter of a second.
const HOG: &str = r#"#include <stdlib.h>
#include <time.h>
int main(void) {
    const char *names[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}, *rank = 0;
    for (int i = 0; i < 3 && !rank; i++) rank = getenv(names[i]);
    long size = (40L << 20) * (atoi(rank) + 1);
    volatile char *memory = malloc(size);
    for (long i = 0; i < size; i += 4096) memory[i] = 1;
    while (clock() < CLOCKS_PER_SEC / 4);
}"#;

fn assert_two_ranks_are_summed(study: &Study, flags: &str) {
    study.write("hog.c", HOG);
    assert!(study.program("cc").args(["hog.c", "-o", "hog"]).status().unwrap().success());
    study.ok(&format!("run study.toml {flags}"));
    assert!((80.0..90.0).contains(&study.values("max_rss")[0]), "{:?}", study.values("max_rss"));
    assert!((120.0..140.0).contains(&study.values("total_rss")[0]), "{:?}", study.values("total_rss"));
    assert!(study.values("user_time")[0] + study.values("system_time")[0] >= 0.49);
}

const TWO_RANKS: &str = "[run]\nbinary = './hog'\ncommand = '{{binary}}'\nmatrix.ranks = 2\n";

#[test]
#[ignore = "needs Open MPI, MPICH and Intel MPI; run tests/run"]
fn cpu_time_and_memory_are_summed_over_the_ranks_of_every_mpirun() {
    for mpi in MPIS {
        assert_two_ranks_are_summed(&with_mpi(Study::new(TWO_RANKS), mpi), "");
    }
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn cpu_time_and_memory_are_summed_over_two_nodes_under_srun() {
    let lab = Lab::up(&[]);
    assert_two_ranks_are_summed(
        &lab.serve(Study::new(&format!("{TWO_RANKS}matrix.nodes = 2"))),
        "--site slurm",
    );
}

/// A file stands in for the kernel's counter. tests/emulated-cluster has the real kill.
#[test]
#[ignore = "needs Open MPI and to mount a file; run tests/run"]
fn a_killed_rank_is_said_to_lack_memory_only_if_the_kernel_counted_a_kill() {
    let spec =
        "[run]\nbinary = './die'\ncommand = '{{binary}} {{count}}'\nmatrix = { ranks = 1, count = [3, 4] }";
    for (count, is_for_memory) in [(3, false), (4, true)] {
        let mut study = with_mpi(Study::new(spec), "openmpi");
        study.write("die", "#!/bin/sh\nprintf 'pgfault 9\\noom_kill %s\\n' $1 >/proc/vmstat\nkill -9 $$\n");
        study.write("vmstat", "pgfault 1\noom_kill 3\n");
        study.wrapper = in_private_mounts("mount --bind vmstat /proc/vmstat");
        study.scalerun(&format!("run study.toml --only count=={count}")).exits(1).says("exit status 137");
        let log = study.ok("logs study.toml --failed").stdout;
        assert_eq!(log.contains("a rank ran out of memory"), is_for_memory, "{log}");
    }
}

pub fn without_compiler(mut study: Study) -> Study {
    ["gcc", "cc", "clang"].into_iter().for_each(|compiler| study.stand_in(compiler, "exit 1"));
    study
}

#[test]
fn a_later_campaign_takes_the_timer_from_the_cache_unless_that_is_damaged() {
    let mut study = Study::new("run.command = 'true'");
    study.stand_in("gcc", r#"[[ $* != *timer.c ]] || echo built >>"$LEDGER"; exec /usr/bin/gcc "$@""#);
    for (campaign, damage, builds) in [("a", "", 1), ("b", "", 0), ("c", "exit 1", 1), ("d", "", 0)] {
        let cached = glob::glob(&format!("{}/scalerun/timers/*", study.env["XDG_CACHE_HOME"])).unwrap();
        for file in cached.flatten().filter(|_| !damage.is_empty()) {
            std::fs::write(file, damage).unwrap();
        }
        study.write("../ledger", "");
        study.ok(&format!("run study.toml --dir {campaign}"));
        assert_eq!(study.ledger().len(), builds, "{campaign}");
        let timers = glob::glob(&format!("{}/{campaign}/tools/*/timer", study.dir.display())).unwrap();
        assert_eq!(timers.count(), 1, "{campaign}");
    }
}

#[test]
fn output_beyond_a_pipes_size_arrives_whole_however_soon_it_is_written() {
    let study = Study::new(
        "[run]\ncommand = 'head -c {{size}} /dev/zero'\nafter = 'wc -c <\"$PWD.stdout\" >>\"$LEDGER\"'\nmatrix.size = [1, 3000000]",
    );
    study.ok("run study.toml");
    let mut sizes = study.ledger();
    sizes.sort();
    assert_eq!(sizes, ["1", "3000000"]);
}

#[test]
#[ignore = "needs libfaketime; run tests/run"]
fn a_step_of_the_clock_is_not_in_a_time_with_or_without_a_compiler() {
    let library = glob::glob("/usr/lib/*/faketime/libfaketime.so.1").unwrap().next().unwrap().unwrap();
    for step in ["+3600", "-3600"] {
        let spec =
            format!("run.command = 'echo {step} >\"$FAKETIME_TIMESTAMP_FILE\"; env -u LD_PRELOAD sleep 1'");
        for study in [Study::new(&spec), without_compiler(Study::new(&spec))] {
            study.write("offset", "+0\n");
            let offset = study.dir.join("offset").display().to_string();
            let settings = [
                ("LD_PRELOAD", library.to_str().unwrap()),
                ("FAKETIME_TIMESTAMP_FILE", &offset),
                ("FAKETIME_NO_CACHE", "1"),
                ("DONT_FAKE_MONOTONIC", "1"),
                ("NO_FAKE_STAT", "1"),
            ];
            let study = settings.into_iter().fold(study, |study, (name, value)| study.with_env(name, value));
            study.ok("run study.toml");
            assert!((0.95..100.0).contains(&study.values("wall_time")[0]), "{:?}", study.values("wall_time"));
        }
    }
}

#[test]
#[ignore = "needs GNU time; run tests/run"]
fn without_a_compiler_bash_still_gives_times_and_gnu_time_the_memory() {
    for command in ["sleep 0.2", "true; sleep 0.2"] {
        let study = without_compiler(Study::new(&format!("run.command = '{command}'")));
        study.ok("run study.toml");
        assert!((0.2..100.0).contains(&study.values("wall_time")[0]));
        assert_eq!((study.values("user_time").len(), study.values("max_rss").len()), (1, 1));
    }
}

#[test]
fn a_run_that_was_stopped_gives_no_sample_and_is_tried_again() {
    // The first attempt names itself and its process group, and waits to be let go.
    let program = "#!/bin/bash\nread -ra stat </proc/$$/stat\necho $$ -${stat[4]} >>\"$LEDGER\"\nif mkdir \"$LEDGER.first\"; then echo t=1; until [[ -e $LEDGER.go ]]; do sleep 0.1; done; else echo t=2; fi\n";
    for (command, whom) in [("./p", 0), ("./p; true", 0), ("./p", 1)] {
        let study = Study::new(&format!(
            "run = {{ command = '{command}', inputs = 'p' }}\nmetrics.t.regex = 't=(.)'"
        ));
        study.write("p", program);
        let running = study.start("run study.toml");
        wait_until("it runs", || !study.ledger().is_empty());
        let target = study.ledger()[0].split(' ').nth(whom).unwrap().to_owned();
        let send = |name: &str| {
            assert!(study.program("kill").args([name, "--", &target]).status().unwrap().success())
        };
        send("-STOP");
        std::thread::sleep(std::time::Duration::from_secs(2));
        send("-CONT");
        std::fs::write(format!("{}.go", study.env["LEDGER"]), "").unwrap();
        running.finish().exits(0);
        assert_eq!(study.values("t"), [2.0], "{command} {whom}");
        assert_eq!(study.view("runs")[0]["attempts"], 2);
    }
}

#[test]
fn a_run_that_waited_for_a_cpu_is_disturbed_and_one_that_slept_is_not() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    let cpu = allowed.split([',', '-']).next().unwrap();
    let study = Study::new(&format!(
        "[run]\ncommand = 'taskset -c {cpu} bash -c {{{{work}}}}'\nmatrix.work = ['while ((SECONDS < 2)); do :; done']"
    ));
    let mut rival = study
        .program("taskset")
        .args(["-c", cpu, "bash", "-c", "while ((SECONDS < 100)); do :; done"])
        .spawn()
        .unwrap();
    let outcome = study.scalerun("run study.toml");
    signal("KILL", &[rival.id()]);
    rival.wait().unwrap();
    outcome.exits(0).says("disturbed");
    assert!(warned(&study.view("runs")[0], "disturbed").contains("% of its time"));
    assert!(warned(&study.view("runs")[0], "starved").contains("other work"));

    let study = Study::new("run.command = 'sleep 5'");
    study.ok("run study.toml");
    assert_eq!(warned(&study.view("runs")[0], "disturbed"), "");
}

#[test]
fn the_timer_compiles_without_a_warning() {
    let study = Study::new("");
    let source = repository().join("templates/timer/timer.c");
    let flags = ["-O2", "-Wall", "-Wextra", "-Werror", "-pthread", "-o", "timer"];
    let output = study.program("cc").args(flags).arg(source).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn cpu_time_of_an_orphan_counts_and_that_of_a_child_which_the_kernel_discards_is_warned_of() {
    let work = "pid = os.fork()\nwhile pid == 0 and time.process_time() < 0.5: pass\n";
    for (start, ending, is_missing) in [
        ("", "os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)", false),
        ("signal.signal(signal.SIGCHLD, signal.SIG_IGN)", "os.read(pipe[0], 1)", true),
    ] {
        let study = Study::new("run = { inputs = ['work.py'], command = 'python3 work.py' }");
        let head = format!("import os, signal, time\n{start}\npipe = os.pipe()\n");
        study.write("work.py", &format!("{head}{work}if pid: os.close(pipe[1]); {ending}\n"));
        assert_eq!(study.ok("run study.toml").stderr.contains("uncounted_cpu"), is_missing, "{ending}");
        let times = [study.values("user_time"), study.values("system_time")].concat();
        assert!(if is_missing { times.is_empty() } else { times.iter().sum::<f64>() >= 0.5 }, "{times:?}");
    }
}
