//! Commits: what a campaign records of them, `run --against`, and `track`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use crate::slurm::SITE;
use crate::support::lab::Lab;
use crate::support::sshd::Sshd;
use crate::support::{Study, signal};

/// The program reports its source's cost, with a little noise, times what the file `speed` says of the machine.
const SPEC: &str = r#"
[build]
source = "src"
command = 'echo build >>"$LEDGER"; test ! -e broken'

[run]
command = '''
built={{build_dir}}
note=$(<"$built/note") cost=$(<"$built/cost") speed=$(cat "$LEDGER.speed" || echo 10)
echo "run $note {{n}} {{repeat}} ${SLURM_JOB_ID-}" >>"$LEDGER"
t=$(( ({{n}} < 8 ? 1000 : cost) * speed + {{repeat}} * 7 % 5 ))
echo "t=$t"; echo "phase setup 500"; echo "phase solve $((t - 500))"
'''
matrix.n = [8]

[metrics]
t = { regex = 't=(\d+)', unit = "s" }
phase = { regex = 'phase (?<phase>\w+) (?<value>\d+)', unit = "s" }

[analyze]
metric = "t"
"#;

fn git(study: &Study, words: &str) -> String {
    let mut command = study.program("git");
    command
        .args(["-c", "user.name=A", "-c", "user.email=a@example.invalid"])
        .args(shlex::split(words).unwrap());
    let output = command.output().unwrap();
    assert!(output.status.success(), "git {words}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

fn commit(study: &Study, subject: &str, cost: u32) -> String {
    study.write("src/cost", &cost.to_string());
    study.write("src/note", &subject.replace(' ', "_"));
    git(study, "add -A src");
    git(study, &format!("commit -qm '{subject}'"));
    git(study, "rev-parse HEAD")
}

/// Makes the study's folder a repository with a commit for each cost, and returns their hashes.
fn with_commits(study: &Study, costs: impl IntoIterator<Item = u32>) -> Vec<String> {
    git(study, "init -q");
    git(study, "checkout -qb main");
    (0..).zip(costs).map(|(number, cost)| commit(study, &format!("change {number}"), cost)).collect()
}

fn step_at(planted: usize, commits: usize) -> impl Iterator<Item = u32> {
    (0..commits).map(move |number| if number < planted { 1000 } else { 1100 })
}

fn changes(study: &Study) -> serde_json::Value {
    study
        .view("changes")
        .iter()
        .map(|it| json!([it["after"], it["commit"], it["candidates"], it["verdict"]]))
        .collect()
}

fn builds(study: &Study) -> usize {
    study.take_ledger().iter().filter(|line| *line == "build").count()
}

#[test]
fn a_campaign_records_its_commit_and_whether_the_source_was_dirty() {
    let study = Study::new(SPEC);
    let hashes = with_commits(&study, [1000]);
    study.write("notes.txt", "no part of the source");
    study.ok("run study.toml");
    let run = &study.view("runs")[0];
    assert_eq!(json!([run["commit"], run["dirty"]]), json!([hashes[0], false]));
    assert!(study.read("campaigns/study/local/report.html").contains(&hashes[0]));

    let second = commit(&study, "second", 1000);
    study.write("src/new", "");
    study.ok("run study.toml --dir b");
    let said = format!("commit: {:.10} → {second:.10} (dirty)", hashes[0]);
    study.ok("compare study.toml b --no-strict").says(&said).says("source digest: sha256:");

    let outside = Study::new(SPEC);
    outside.write("src/cost", "1000");
    outside.write("src/note", "");
    outside.ok("run study.toml");
    assert_eq!(outside.view("runs")[0]["commit"], json!(null));
}

#[test]
fn against_gives_the_verdict_of_compare_and_leaves_the_repository_alone() {
    let study = Study::new(SPEC);
    with_commits(&study, [1000, 1000]);
    study.write("src/cost", "1100");
    git(&study, "add src/cost");
    study.write("src/untracked", "");
    let state = || (std::fs::read(study.dir.join(".git/index")).unwrap(), git(&study, "show-ref --head"));
    let before = state();
    study.scalerun("run study.toml --against main~1 -o comment").exits(1).says("A is main~1");
    assert!(study.read("comment").starts_with("### 1 regression beyond 5%"));
    assert!(
        state() == before && study.read("src/cost") == "1100" && !study.dir.join(".git/worktrees").exists()
    );
    assert_eq!(study.take_ledger().len(), 2 + 2 * 5);
    study.ok("run study.toml --against main~1 --threshold 20%");
    study.ok("resume study.toml").says("No regression beyond 20%");
    assert!(study.ledger().is_empty());

    // The revision's earlier runs were not beside these, and on a faster machine.
    study.write("src/cost", "1000");
    study.write("../ledger.speed", "15");
    study.ok("run study.toml --against main~1").says("No regression");
    assert_eq!(study.take_ledger().len(), 1 + 2 * 5);
    study.write("src/broken", "");
    study.scalerun("run study.toml --against main").exits(1).says("B fails at 1 point");
}

#[test]
fn against_adds_repeats_until_the_verdict_is_clear_or_the_most_are_spent() {
    let study = Study::new(
        &SPEC
            .replace("* 7 % 5", "% 2 * 1000")
            .replace("matrix.n", "repeat = { min = 2, max = 40, precision = '1%' }\nmatrix.n"),
    );
    with_commits(&study, [1000]);
    study.ok("run study.toml --against HEAD").says("Round 2");
    assert!((5..40).contains(&(study.view("runs").len() / 2)));
    study.edit("max = 40", "max = 3");
    study.scalerun("run study.toml --against HEAD --dir few").exits(4).says("Inconclusive");
    assert_eq!(study.ok("results few --view runs --format json").json().as_array().unwrap().len(), 6);
    study.ok("run study.toml --against HEAD --dir few --no-strict");
}

#[test]
fn what_cannot_be_a_history_is_refused_before_anything_runs() {
    let study = Study::new(SPEC);
    study.write("src/cost", "1");
    study.scalerun("track study.toml").exits(2).says("in no git repository");
    with_commits(&study, [1000, 1000]);
    let empty = git(&study, "commit-tree -m empty 4b825dc642cb6eb9a060e54bf8d69288fbee4904");
    git(&study, &format!("tag v1 {empty}"));
    for (command, why) in [
        ("run study.toml --against v1", "`v1` has none of the files"),
        ("run study.toml --against nowhere", "no revision `nowhere`"),
        ("run study.toml --against=--all", "no revision"),
        ("run study.toml -o comment.md", "--against"),
        ("track study.toml main..main~1", "the older one first"),
        ("track study.toml main~1...main", "no range"),
        ("track study.toml --budget 5", "--budget 12 or more"),
        ("track study.toml --set run.matrix.commit=[1]", "rename"),
        ("track study.toml --set search.budget.runs=20 --set run.matrix.n=[1,2]", "search"),
    ] {
        study.scalerun(command).exits(2).says(why);
    }
    study.write("study.toml", "run.command = 'true'");
    study.scalerun("track study.toml").exits(2).says("`source`");
    assert!(study.ledger().is_empty() && !study.dir.join("campaigns").exists());
}

#[test]
fn track_names_the_commit_the_points_and_the_phase() {
    let study = Study::new(&SPEC.replace("[8]", "[4, 8, 16]"));
    let hashes = with_commits(&study, step_at(13, 30));
    study
        .scalerun(&format!("track study.toml {}..main", hashes[0]))
        .exits(1)
        .says(&format!("Commit {:.10} \"change 13\" made t 10% slower", hashes[13]))
        .says("from n=8 on")
        .says("the phase solve");
    assert_eq!(changes(&study), json!([[hashes[12], hashes[13], 1, "worse"]]));
    assert!(builds(&study) < 18);
    let commits = study.view("commits");
    assert_eq!(
        json!([commits[0]["commit"], commits.last().unwrap()["subject"]]),
        json!([hashes[0], "change 29"])
    );
    assert_eq!(study.view("findings")[0]["kind"], "change");
    study.ok("plot study.toml --x commit -o history.svg");
    for file in ["history.svg", "campaigns/study/local/report.html"] {
        assert!(study.read(file).contains("confirmed change"), "{file}");
    }
    study.ok(&format!("track study.toml {}..main", hashes[0])).says("Reported before: 1 change");
    assert!(study.ledger().is_empty());

    study.ok(r#"track study.toml --set 'metrics.t.better="higher"' --dir rate"#).says("made t 10% ");
    let of_rate = study.ok("results rate --view changes --format json").json();
    assert!(of_rate[0]["verdict"] == "better" && of_rate[0]["ratio"].as_f64() > Some(1.09), "{of_rate}");
}

#[test]
fn commits_that_do_not_build_widen_the_candidates_and_others_cost_nothing() {
    let study = Study::new(SPEC);
    with_commits(&study, [1000, 1000]);
    study.write("README", "words");
    git(&study, "add README");
    git(&study, "commit -qm words");
    let after = git(&study, "rev-parse HEAD");
    study.write("src/broken", "");
    commit(&study, "breaks", 1200);
    std::fs::remove_file(study.dir.join("src/broken")).unwrap();
    let mended = commit(&study, "mends", 1200);
    let undone = commit(&study, "undoes", 1000);
    study.scalerun("track study.toml").exits(1).says("One of 2 commits").says("Passed over");
    assert_eq!(changes(&study), json!([[after, mended, 2, "worse"], [mended, undone, 1, "better"]]));
    assert_eq!(builds(&study), 5);
}

#[test]
fn the_export_of_a_history_runs_its_newest_commit() {
    let study = Study::new(SPEC);
    let hashes = with_commits(&study, [1000, 1000, 900]);
    study.ok("track study.toml");
    study.ok("export study.toml -o ../exported").says(&format!("other commits than {:.10}", hashes[2]));
    study.ok("run ../exported/study.toml").says("9002");
}

#[test]
fn a_history_says_how_large_a_change_its_noise_could_hide() {
    let study = Study::new(SPEC);
    with_commits(&study, [1000; 3]);
    let quiet = study.ok("track study.toml").says("No change in t");
    assert!(!quiet.stdout.contains("could hide"), "{}", quiet.stdout);
    study.edit("{{repeat}} * 7 % 5", "{{repeat}} * 7 % 5 * 2000");
    study.ok("track study.toml").says("No change in t").says("The noise could hide one of up to ");
}

#[test]
fn each_night_measures_what_is_new_and_never_blames_the_machine() {
    let study = Study::new(SPEC);
    with_commits(&study, [1000; 3]);
    study.ok("track study.toml").says("No change in t");
    study.take_ledger();
    study.ok("track study.toml");
    assert!(study.ledger().is_empty());

    study.write("../ledger.speed", "12");
    let harmless = commit(&study, "harmless", 1000);
    study.ok("track study.toml");
    assert_eq!(builds(&study), 1);

    // A plain run in between must not make it forget.
    study.ok("run study.toml");
    let slower = commit(&study, "slower", 1100);
    study.scalerun("track study.toml").exits(1);
    study.ok("track study.toml");
    assert_eq!(changes(&study), json!([[harmless, slower, 1, "worse"]]));

    study.write("src/more", "");
    git(&study, "add src");
    git(&study, "commit -q --amend --no-edit");
    git(&study, "reflog expire --expire=now --all");
    git(&study, "gc -q --prune=now");
    study.ok("track study.toml").says("Reported before");
    assert_eq!(changes(&study), json!([[harmless, git(&study, "rev-parse HEAD"), 1, "worse"]]));

    study.take_ledger();
    study.edit("echo \"t=$t\"", "echo \"t=$t \"");
    study.ok("track study.toml").says("starts with the first");
    let measured =
        BTreeSet::from_iter(study.take_ledger().iter().map(|line| line.split(' ').nth(1).map(str::to_owned)));
    assert_eq!(measured.len(), 2, "{measured:?}");
}

/// The points are n = 1, 8 and 64. A commit's `cost` has one digit for each, and a run fails where that is 0.
fn with_three_points() -> Study {
    let cost = "digits=$(<\"$built/cost\") place=$(( ({{n}} > 1) + ({{n}} > 8) )); cost=${digits:place:1}000; \
                [[ $cost != 0000 ]] || exit 3\nt=$(( cost";
    Study::new(&SPEC.replace("[8]", "[1, 8, 64]").replace("t=$(( ({{n}} < 8 ? 1000 : cost)", cost))
}

/// Each change's commit, candidates, rounded ratio and extent.
fn sized_changes(study: &Study) -> serde_json::Value {
    let ratio = |it: &serde_json::Value| (it.as_f64().unwrap() * 10.0).round() / 10.0;
    let changes = study.view("changes");
    changes
        .iter()
        .map(|it| json!([it["commit"], it["candidates"], ratio(&it["ratio"]), it["extent"]]))
        .collect()
}

#[test]
fn each_point_is_held_against_its_last_commit_with_a_result() {
    let study = with_three_points();
    with_commits(&study, [222, 220]);
    study.ok("track study.toml").says("for lack of results: n=64.");
    let slower = commit(&study, "slower", 230);
    study.scalerun("track study.toml").exits(1).says(" at n=8.").says("for lack of results: n=64.");
    let mended = commit(&study, "mended", 234);
    let night = study.scalerun("track study.toml").exits(1).says("One of 3 commits").says(" at n=64.");
    assert!(!night.stdout.contains("Not compared"), "{}", night.stdout);
    assert_eq!(
        sized_changes(&study),
        json!([[slower, 1, 1.5, {"at": [{"n": 8}]}], [mended, 3, 2.0, {"at": [{"n": 64}]}]])
    );
    let table = study.ok("results study.toml --view changes").says("at n=64").says(&mended[..10]);
    assert!(!table.stdout.contains(&mended), "{}", table.stdout);
    study.ok("results study.toml --view changes --format csv").says(&mended);
}

#[test]
fn points_that_fail_at_different_commits_have_their_own_candidates() {
    let study = with_three_points();
    let hashes = with_commits(&study, [222, 230]);
    study.scalerun("track study.toml").exits(1);
    let mended = commit(&study, "mended", 234);
    let expected = json!([[hashes[1], 1, 1.5, {"at": [{"n": 8}]}], [mended, 2, 2.0, {"at": [{"n": 64}]}]]);
    study.scalerun(&format!("track study.toml {}..main", hashes[0])).exits(1).says("Reported before: 1");
    assert_eq!(sized_changes(&study), expected);
}

#[test]
fn a_reworded_commit_is_reported_once_and_a_call_that_measures_nothing_says_so() {
    let study = Study::new(SPEC);
    let hashes = with_commits(&study, [1000, 1100]);
    study.scalerun("track study.toml").exits(1);
    git(&study, "commit -q --amend -m reworded");
    study.ok("track study.toml").says("Reported before: 1");
    git(&study, "revert --no-edit HEAD");
    study.ok("track study.toml").says("faster");
    git(&study, "revert --no-edit HEAD");
    study.scalerun("track study.toml").exits(1);

    let idle = |hash: &str| {
        format!("No commit after {hash:.10} on main changes the source, so nothing was measured.")
    };
    let last = git(&study, "rev-parse HEAD");
    git(&study, "commit -q --allow-empty -m words");
    study.ok("track study.toml").says(&idle(&last));
    git(&study, &format!("reset -q --hard {}", hashes[0]));
    study.ok("track study.toml").says(&idle(&hashes[0]));
}

#[test]
fn track_stays_on_its_branch_and_on_the_commits_that_it_measured() {
    let study = Study::new(SPEC);
    let hashes = with_commits(&study, [1000, 1100]);
    study.scalerun("track study.toml").exits(1).says(" on main");
    git(&study, &format!("checkout -qb side {}", hashes[0]));
    study.write("src/more", "");
    git(&study, "add src");
    git(&study, "commit -qm aside");
    study.ok("track study.toml").says("on main changes the source, so nothing was measured");

    git(&study, "merge -q --no-edit main");
    git(&study, "checkout -q main");
    git(&study, "merge -q --ff-only side");
    study.ok("track study.toml").says("where 1 commit changes the source");
    let merge = git(&study, "rev-parse HEAD");
    let later = commit(&study, "later", 1300);
    study.scalerun("track study.toml").exits(1);
    let expected = json!([[hashes[0], hashes[1], 1, "worse"], [merge, later, 1, "worse"]]);
    assert_eq!(changes(&study), expected);
    study.ok(&format!("track study.toml {}..main", hashes[0]));
    assert_eq!(changes(&study), expected);
}

#[test]
fn commits_that_come_during_a_detached_round_wait_for_it() {
    let study =
        Study::new(&SPEC.replace("test ! -e broken", "until [[ -e $LEDGER.go ]]; do sleep 0.1; done"));
    let hashes = with_commits(&study, step_at(5, 14));
    study.ok("track study.toml --every --detach");
    study.scalerun("run study.toml").exits(3).says("jobs under way");
    let later = commit(&study, "later", 1300);
    study.write("../ledger.go", "");
    study.scalerun("track study.toml").exits(1);
    assert_eq!(changes(&study), json!([[hashes[4], hashes[5], 1, "worse"], [hashes[13], later, 1, "worse"]]));
    assert_eq!((study.view("commits").len(), builds(&study)), (15, 15));
}

#[test]
fn a_repository_elsewhere_has_one_mirror_and_kills_repeat_no_run() {
    let origin = Study::new("");
    let hashes = with_commits(&origin, step_at(9, 20));
    let source = format!("source = {{ git = {:?} }}", format!("file://{}", origin.dir.display()));
    let study =
        Study::new(&SPEC.replace("source = \"src\"", &source).replace("{{build_dir}}", "{{build_dir}}/src"));
    for wait in 1.. {
        let track = study.start("track study.toml");
        std::thread::sleep(Duration::from_millis(500 * wait));
        signal("KILL", &[track.pid()]);
        let status = track.finish().status;
        if status != -1 {
            assert!(status <= 1);
            break;
        }
    }
    assert_eq!(changes(&study), json!([[hashes[8], hashes[9], 1, "worse"]]));
    let runs = Vec::from_iter(study.take_ledger().into_iter().filter(|line| line != "build"));
    assert_eq!(BTreeSet::from_iter(&runs).len(), runs.len());
    commit(&origin, "later", 1300);
    study.scalerun("track study.toml").exits(1).says("\"later\"");
    study.ok("run study.toml --against main~1 --threshold 50%");
    assert_eq!(
        std::fs::read_dir(format!("{}/scalerun/mirrors", study.env["XDG_CACHE_HOME"])).unwrap().count(),
        1
    );
}

#[test]
#[ignore = "needs Slurm; run tests/run"]
fn under_a_scheduler_both_sides_share_their_jobs() {
    let lab = Lab::up(&[]);
    // Without a timeout, every run would fill a job of its own.
    let study = lab.serve(Study::new(&format!("{}{SITE}", SPEC.replace("matrix.n", "repeat = 3\nmatrix.n"))));
    let hashes = with_commits(&study, step_at(1, 2));
    study.scalerun("run study.toml --site slurm --against main~1").exits(1);
    let mut sides = BTreeMap::<String, BTreeSet<String>>::new();
    for line in study.take_ledger().iter().filter(|line| *line != "build") {
        let words = Vec::from_iter(line.split(' '));
        sides.entry(words[4].to_owned()).or_default().insert(words[1].to_owned());
    }
    assert_eq!(Vec::from_iter(sides.values().map(BTreeSet::len)), [2, 2, 2]);

    study.edit("repeat = 3", "timeout = '20s'");
    study.ok("track study.toml --site slurm --detach");
    study.scalerun("resume study.toml").exits(1);
    assert_eq!(changes(&study), json!([[hashes[0], hashes[1], 1, "worse"]]));
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_history_is_tracked_over_ssh() {
    let sshd = Sshd::up("");
    let study = sshd.study("auto", &SPEC.replace("$LEDGER", "ledger"));
    let hashes = with_commits(&study, step_at(2, 4));
    study.scalerun("track study.toml --site far").exits(1);
    assert_eq!(changes(&study), json!([[hashes[1], hashes[2], 1, "worse"]]));
}
