//! Grid Engine and PBS beyond the contract: what a job asks for and gets, how it can end, and a server that fails.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::lab::Lab;
use crate::support::{Study, is_alive, wait_until};

fn study(lab: &Lab, scheduler: &str, spec: &str, site: &str) -> Study {
    lab.serve(Study::new(&format!("{spec}\n[sites.s]\nscheduler = {scheduler:?}\npoll = '1s'\n{site}")))
}

/// Each run notes its process, and goes on until the file `ledger.go` is there.
const WAITS: &str = r#"[run]
command = 'echo $BASHPID >>"$LEDGER"; until [[ -e $LEDGER.go ]]; do sleep 0.1; done'
timeout = "2m"
allocations = 1
repeat = 2"#;

fn first_process(study: &Study) -> u32 {
    wait_until("a run starts", || !study.ledger().is_empty());
    study.ledger()[0].parse().unwrap()
}

fn job_gets_the_environment_of_its_submission(lab: &Lab, scheduler: &str) {
    let spec = r#"run.command = '''
        { echo "$LD_LIBRARY_PATH ${#LONG} ${PATH%%:*}"; printf '%q\n' "$ODD"; greet; } >>"$LEDGER"'''"#;
    let mut study = study(lab, scheduler, spec, "");
    let path = format!("/first:{}", study.env["PATH"]);
    let variables = [
        ("PATH", path.as_str()),
        ("LD_LIBRARY_PATH", "/my/lib"),
        ("LONG", &"x".repeat(30_000)),
        ("ODD", "a,b='c\n\"d\\"),
        ("BASH_FUNC_greet%%", "() { echo hello\n}"),
        // scalerun itself runs in a task of an array.
        ("PBS_ARRAY_INDEX", "7"),
        ("SGE_TASK_ID", "7"),
    ];
    study.env.extend(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    study.ok("run study.toml --site s");
    assert_eq!(study.ledger(), ["/my/lib 30000 /first", r#"$'a,b=\'c\n"d\\'"#, "hello"]);
}

/// The jobs are held, so that they can be looked at while they wait.
fn environment_is_private_and_goes_with_the_last_job(lab: &Lab, scheduler: &str, show: &str) {
    let spec = "run = { command = 'echo \"$CLOUD\" >>\"$LEDGER\"', matrix.n = [1, 2], retries = 0 }";
    let submitted = || {
        let study = study(lab, scheduler, spec, "pack = 1\nexclusive = false\nsubmit_args = ['-h']");
        let study = study.with_env("CLOUD", &"made-up".repeat(3));
        study.ok("run study.toml --site s --detach");
        let batch =
            fs::read_dir(study.dir.join("campaigns/study/s/batches")).unwrap().next().unwrap().unwrap();
        (study, batch.path().join("environment"))
    };
    let release = || lab.slurm(if scheduler == "pbs" { "qrls $(qselect)" } else { "qalter -h U '*'" });

    let (study, file) = submitted();
    let shown = lab.slurm(show);
    // In base64, the repeated word has one of these three forms.
    let forms = ["CLOUD", "made-up", "bWFkZS11", "YWRlLXVw", "ZGUtdXBt"];
    assert!(shown.contains("SCALERUN_LOAD") && !forms.iter().any(|form| shown.contains(form)), "{shown}");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    release();
    wait_until("the jobs have removed the environment", || !file.exists());
    assert_eq!(study.ledger(), ["made-upmade-upmade-up"; 2]);

    let (study, file) = submitted();
    study.ok("cancel study.toml");
    assert!(!file.exists());

    let (study, file) = submitted();
    fs::remove_file(&file).unwrap();
    release();
    let log = || fs::read_to_string(file.with_file_name("log.1")).unwrap_or_default();
    wait_until("the job gives up", || log().contains("cannot read the environment"));
    assert_eq!(study.ledger(), [""; 0]);
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn gridengine_shows_nobody_the_environment() {
    environment_is_private_and_goes_with_the_last_job(&Lab::with("gridengine"), "gridengine", "qstat -j '*'");
}

#[test]
#[ignore = "needs the PBS that TEST_PBS names"]
fn real_pbs_shows_nobody_the_environment() {
    environment_is_private_and_goes_with_the_last_job(&Lab::with("pbs"), "pbs", "qstat -f -w");
}

fn lost_answer_submits_nothing_twice(lab: &Lab, scheduler: &str, complaint: &str) {
    let spec = "[run]\ncommand = 'echo {{n}} >>\"$LEDGER\"'\nmatrix.n = [1, 2, 3]\nretries = 0";
    let mut study = study(lab, scheduler, spec, "pack = 1\nexclusive = false");
    let lose = format!("PATH=${{PATH#*:}} qsub \"$@\" >>\"$LEDGER.jobs\"; echo '{complaint}' >&2; exit 1");
    study.stand_in("qsub", &lose);
    study.ok("run study.toml --site s");
    assert_eq!(study.take_ledger(), ["1", "2", "3"]);
    assert_eq!(study.read("../ledger.jobs").lines().count(), 1);
}

fn qdel_from_outside_cancels_the_pack(lab: &Lab, scheduler: &str) {
    let spec = WAITS.replace("echo $BASHPID", r#"echo "$JOB_ID$PBS_JOBID" >"$LEDGER.job"; echo $BASHPID"#);
    let study = study(lab, scheduler, &spec, "");
    let run = study.start("run study.toml --site s");
    let process = first_process(&study);
    lab.slurm(&format!("qdel {}", study.read("../ledger.job")));
    run.finish().exits(1);
    assert_eq!((study.states(), study.ledger().len()), ("cancelled=2".to_owned(), 1));
    assert!(!is_alive(process));
}

/// The lab writes its accounts at once, which by default Grid Engine does every 15 s.
#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn gridengines_late_verdict_is_awaited() {
    let lab = Lab::with("gridengine");
    let spec = WAITS.replace("echo $BASHPID", r#"echo "$JOB_ID" >"$LEDGER.job"; echo $BASHPID"#);
    let mut study = study(&lab, "gridengine", &spec, "");
    let late = r#"echo >>"$LEDGER.asked"; (($(wc -l <"$LEDGER.asked") > 6)) && PATH=${PATH#*:} qacct "$@""#;
    study.stand_in("qacct", late);
    let run = study.start("run study.toml --site s");
    first_process(&study);
    lab.slurm(&format!("qdel {}", study.read("../ledger.job")));
    run.finish().exits(1);
    assert_eq!(study.states(), "cancelled=2");
}

/// The site's header gives the job less time than its run may take. With no scalerun there, only the job can clean up.
fn time_limit_is_a_timeout(lab: &Lab, scheduler: &str, header: &str) {
    let study = study(lab, scheduler, &WAITS.replace("repeat = 2", ""), "template = 'header.hbs'");
    study.write("header.hbs", header);
    study.ok("run study.toml --site s --detach");
    let process = first_process(&study);
    wait_until("the run has ended", || !is_alive(process));
    wait_until("the job's end is seen", || study.states() != "running=1");
    assert_eq!(study.states(), "timed_out=1");
}

fn queue_limits_and_refusals_are_told(lab: &Lab, scheduler: &str, short: &str) {
    let study = study(
        lab,
        scheduler,
        "run = { command = 'true', timeout = '5m' }",
        &format!("partition = {short:?}"),
    );
    study.scalerun("run study.toml --site s").exits(2).says("a job here may last at most 2m");
    study.edit(&format!("{short:?}"), "'nowhere'");
    study.scalerun("run study.toml --site s").exits(2).says("unknown queue `nowhere`");
    study.edit("partition = 'nowhere'", "submit_args = ['-l unheard_of=1']");
    study.scalerun("run study.toml --site s").exits(2).says("refused a job").says("unheard_of");
    study.edit("submit_args = ['-l unheard_of=1']", "");
    study.ok("run study.toml --site s");
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn gridengine_submits_once_and_with_the_environment() {
    let lab = Lab::with("gridengine");
    job_gets_the_environment_of_its_submission(&lab, "gridengine");
    lost_answer_submits_nothing_twice(&lab, "gridengine", "error: failed receiving gdi request response");
    queue_limits_and_refusals_are_told(&lab, "gridengine", "short.q");
}

#[test]
#[ignore = "needs the PBS that TEST_PBS names"]
fn real_pbs_submits_once_and_with_the_environment() {
    let lab = Lab::with("pbs");
    job_gets_the_environment_of_its_submission(&lab, "pbs");
    lost_answer_submits_nothing_twice(&lab, "pbs", "qsub: Communication failure");
    queue_limits_and_refusals_are_told(&lab, "pbs", "short");
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn gridengine_endings_are_told_apart() {
    let lab = Lab::with("gridengine");
    qdel_from_outside_cancels_the_pack(&lab, "gridengine");
    time_limit_is_a_timeout(&lab, "gridengine", "#$ -l h_rt=20\n");
}

#[test]
#[ignore = "needs the PBS that TEST_PBS names"]
fn real_pbs_endings_are_told_apart() {
    let lab = Lab::with("pbs");
    qdel_from_outside_cancels_the_pack(&lab, "pbs");
    deleted_build_holds_nothing_up(&lab, "pbs");
    time_limit_is_a_timeout(&lab, "pbs", "#PBS -l walltime=20\n");
}

/// The runs of both builds share a job, which must not wait for ever for the build that was deleted.
fn deleted_build_holds_nothing_up(lab: &Lab, scheduler: &str) {
    let spec = r#"build = { command = "true", matrix.o = [1, 2], memory = "{{o}}G" }
        run = { command = 'echo {{o}} >>"$LEDGER"', timeout = "1m" }"#;
    let mut study = study(lab, scheduler, spec, "");
    // The first job is submitted with a hold.
    let hold = r#"[[ -e $LEDGER.held ]] || { PATH=${PATH#*:} qsub -h "$@" | tee "$LEDGER.held"; exit; }
        PATH=${PATH#*:} qsub "$@""#;
    study.stand_in("qsub", hold);
    study.ok("run study.toml --site s --detach");
    lab.slurm(&format!("qdel {}", study.read("../ledger.held")));
    study.scalerun("resume study.toml");
    assert!(study.ledger().contains(&"2".to_owned()), "{:?}", study.ledger());
    assert_eq!(study.ledger().len(), study.values("wall_time").len());
}

#[test]
#[ignore = "needs the PBS that TEST_PBS names"]
fn real_pbs_gives_each_run_its_own_host_list() {
    let spec = r#"[run]
        command = '''echo "{{ranks}}: $(uniq -c "$PBS_NODEFILE" | awk '{ print $1 }' | xargs)" >>"$LEDGER"'''
        matrix = { nodes = 2, ranks = [2, 4], launcher = "none" }
        timeout = "1m""#;
    let lab = Lab::with("pbs");
    let study = study(&lab, "pbs", spec, "");
    study.ok("run study.toml --site s");
    assert_eq!(study.take_ledger(), ["2: 1 1", "4: 2 2"]);
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn gridengine_gets_slots_memory_and_gpus_in_the_sites_own_words() {
    let spec = r#"[run]
        command = '''bash -c 'echo $PE $NSLOTS $(ulimit -v) $(qstat -j $JOB_ID | grep "^hard resource_list" | grep -oE "(gpu|exclusive)=[^,]*" | sort) >>"$LEDGER"' '''
        matrix = { ranks = 2, threads = 2, gpus = 1 }
        memory = "8G"
        timeout = "1m""#;
    let lab = Lab::with("gridengine");
    let asks = |site: &str, line: &str| {
        let study = crate::gpus::with_gpus(study(&lab, "gridengine", spec, site), 1);
        study.ok("run study.toml --site s");
        assert_eq!(study.ledger(), [line; 2]);
    };
    asks("exclusive = false", "smp 4 8388608 gpu=0.250000");
    asks("exclusive = false\nsubmit_args = ['-pe fill']", "fill 8 8388608 exclusive=true gpu=0.125000");
    asks("submit_args = ['-pe', 'smp', '8', '-l gpu=0']", "smp 8 8388608 exclusive=true gpu=0");
    let narrow = study(&lab, "gridengine", spec, "submit_args = ['-pe pairs']");
    narrow
        .scalerun("run study.toml --site s")
        .exits(2)
        .says("no parallel environment named pairs gives 4 slots");
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn gridengine_never_starts_a_run_on_too_few_hosts() {
    let spec = "run = { command = 'echo run >>\"$LEDGER\"', retries = 0, matrix = { nodes = 2, ranks = 4 } }";
    let lab = Lab::with("gridengine");
    let crowded = study(&lab, "gridengine", spec, "submit_args = ['-pe fill 4']");
    crowded.scalerun("run study.toml --site s").exits(1);
    crowded.ok("logs study.toml --failed").says("needs 2 hosts");
    assert_eq!(crowded.ledger(), [""; 0]);
    let waiting = study(&lab, "gridengine", spec, "");
    waiting.ok("run study.toml --site s --detach").says("fits no queue");
    assert!(lab.slurm("qstat -r").contains("pairs 4"));
    waiting.ok("cancel study.toml");
    assert_eq!((waiting.states(), lab.slurm("qstat")), ("cancelled=1".to_owned(), String::new()));
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn gridengine_kills_a_job_over_its_memory_and_the_next_size_is_tried() {
    // Each process stays below the limit, which their sum exceeds.
    let spec = r#"[run]
        command = '''
        for part in 1 2 3 4 5 6 7 8; do dd if=/dev/zero bs=60M count=1 | { until (($(ulimit -v) > 500000)); do sleep 1; done; cat >/dev/null; } & done
        wait; ulimit -v >>"$LEDGER"'''
        memory = ["400M", "2G"]
        retries = 0
        timeout = "1m""#;
    let lab = Lab::with("gridengine");
    let study = study(&lab, "gridengine", spec, "");
    study.ok("run study.toml --site s");
    assert_eq!(study.ledger(), ["2097152"]);
}

/// The stand-in gives a qdel the record that Open Cluster Scheduler's qacct has for any kill, with a peak of 500 MB.
#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn open_cluster_schedulers_kill_is_told_from_a_qdel_by_the_peak_of_memory() {
    let spec = r#"[run]
        command = 'ulimit -v >>"$LEDGER"; echo "$JOB_ID" >"$LEDGER.job$(wc -l <"$LEDGER")"; sleep 100'
        memory = ["400M", "2G", "4G"]
        timeout = "2m""#;
    let lab = Lab::with("gridengine");
    let mut study = study(&lab, "gridengine", spec, "");
    let qacct =
        r#"PATH=${PATH#*:} qacct "$@" | sed '/^category/d; s/^maxvmem .*/maxvmem      500000000   /'"#;
    study.stand_in("qacct", qacct);
    let run = study.start("run study.toml --site s");
    for attempt in 1..=2 {
        let job =
            || fs::read_to_string(study.dir.join(format!("../ledger.job{attempt}"))).unwrap_or_default();
        wait_until("the attempt starts", || !job().is_empty());
        lab.slurm(&format!("qdel {}", job()));
    }
    run.finish().exits(1);
    assert_eq!(
        (study.states().as_str(), study.ledger().join(" ").as_str()),
        ("cancelled=1", "409600 2097152")
    );
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn gridengine_may_be_full_or_silent_and_nothing_is_lost() {
    let lab = Lab::with("gridengine");
    let limited = lab.slurm("qconf -sconf").replace("max_u_jobs ", "max_u_jobs 1 #");
    let lines: Vec<&str> = limited.lines().filter_map(|line| line.split('#').next()).collect();
    fs::write(lab.dir.join("global"), lines.join("\n") + "\n").unwrap();
    lab.slurm("qconf -Mconf global");
    let spec = WAITS.replace("repeat = 2", "retries = 0\nmatrix.n = [1, 2]");
    let mut study = study(&lab, "gridengine", &spec, "account = 'team{{n}}'");
    study.ok("run study.toml --site s --detach").says("Grid Engine's submit limit");
    let process = first_process(&study);
    // The server takes a minute to come back from a real stop, so the commands get a port on which it does not listen.
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let port = study.env.insert("SGE_QMASTER_PORT".to_owned(), closed.to_string()).unwrap();
    study.scalerun("status study.toml").exits(3).says("cannot ask Grid Engine");
    study.env.insert("SGE_QMASTER_PORT".to_owned(), port);
    assert_eq!(study.states(), "pending=1 running=1");
    assert!(is_alive(process));
    study.write("../ledger.go", "");
    study.ok("resume study.toml");
    assert_eq!((study.states(), study.ledger().len()), ("succeeded=2".to_owned(), 2));
}

#[test]
fn options_that_scalerun_depends_on_are_refused_at_their_line() {
    let cases = [
        ("pbs", "'-Nmine'", "-N"),
        ("pbs", "'-W', 'depend=afterok:1'", "depend"),
        ("pbs", "'-l filesystems=home,walltime=9'", "`job_time`"),
        ("pbs", "'-lselect=2'", "`constraint`"),
        ("gridengine", "'-t 1-9'", "-t"),
        ("gridengine", "'-l', 'h_rt=9'", "`job_time`"),
    ];
    let study = |scheduler: &str, items: &str| {
        Study::new(&format!(
            "run.command = 'true'\n[sites.s]\nscheduler = {scheduler:?}\nsubmit_args = [{items}]"
        ))
    };
    for (scheduler, items, says) in cases {
        study(scheduler, items).scalerun("plan study.toml --site s").exits(2).says("study.toml:4").says(says);
    }
    study("gridengine", "'-tc 4', '-p', '-5', '-P', 'h_rt'")
        .ok("plan study.toml --site s --scripts")
        .says("-tc 4 -p -5 -P h_rt");
}

#[test]
fn a_value_adds_no_option_unless_the_spec_asks_for_that() {
    let plan = |scheduler: &str, arguments: &str, value: &str| {
        let spec = format!(
            "run = {{ command = 'true', matrix.x = [{value}] }}\nsites.{scheduler}.submit_args = {arguments}"
        );
        Study::new(&spec).scalerun(&format!("plan study.toml --site {scheduler} --scripts"))
    };
    for (scheduler, arguments, value) in [
        ("pbs", "['-A {{x}}']", "'fast -m be'"),
        ("pbs", "['-A{{x}}']", r#"'fast ""-m be'"#),
        ("pbs", "'-A {{x}}'", "['fast', '-m', 'be']"),
        ("gridengine", "['-A', '{{x}}']", "'-a -m be'"),
        ("gridengine", "['-pe', 'mpi', '{{x}}']", "['4', '-V']"),
        ("gridengine", "['{{#if x}}-l a={{x}}{{/if}}']", "'1 -V'"),
        ("slurm", "['--exclusive {{x}}']", "'--uid=0'"),
        ("slurm", "['--comment', '{{x}}']", "['a', '--mail-type=ALL']"),
        ("slurm", "'--comment {{x}}'", "['a', '--mail-type=ALL']"),
    ] {
        plan(scheduler, arguments, value).exits(2).says("study.toml:2").says("a value would add options");
    }
    for (scheduler, arguments, value, words) in [
        ("pbs", "['-A', '{{x}}']", "'fast -m be'", "-A 'fast -m be'"),
        ("pbs", "['-A {{x}}']", "''", "-A '' "),
        ("gridengine", "['-A {{x}}']", "''", "-A '' "),
        ("pbs", "['-A {{{x}}}']", "'fast -m be'", "-A fast -m be"),
        ("gridengine", "['-p {{x}} -m e']", "-5", "-p -5 -m e"),
        ("gridengine", "['-A a', '{{x}}']", "'-m e -M me'", "-A a -m e -M me"),
        ("slurm", "['--comment={{x}}']", "'-O3 -g'", "\"--comment=-O3 -g\""),
        ("slurm", "['{{x}}']", "['--nice', '--hold']", "--nice\n#SBATCH --hold"),
    ] {
        plan(scheduler, arguments, value).exits(0).says(words);
    }
}

#[test]
fn a_site_has_the_scheduler_that_it_is_named_after_unless_it_states_another() {
    for name in ["pbs", "gridengine"] {
        let study = Study::new("run.command = 'echo here >>\"$LEDGER\"'\n");
        study.ok(&format!("plan study.toml --site {name} --scripts")).says("\nsr_qsub ");
        study.edit("run.", &format!("sites.{name}.scheduler = 'direct'\nrun."));
        study.ok(&format!("run study.toml --site {name}"));
        assert_eq!(study.ledger(), ["here"]);
    }
}
