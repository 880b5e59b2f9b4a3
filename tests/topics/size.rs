//! What can grow: each either works at size or meets a stated limit, and large files are read once.

use std::fs::File;
use std::os::unix::fs::FileExt;

use crate::support::Study;

#[test]
fn a_deck_of_many_placeholders_is_filled_in_whole() {
    let study = Study::new(
        "[run]\ncommand = 'sort in | uniq -c >>$LEDGER'\nmatrix.a = [7]\nfiles.in.template = 'd.hbs'",
    );
    study.write("d.hbs", &"atom {{a}}\n{{#if a}}\nbond {{a}}\n{{/if}}\n".repeat(10_000));
    study.ok("run study.toml");
    assert_eq!(study.ledger().concat(), "  10000 atom 7  10000 bond 7");
}

#[test]
fn what_would_fill_the_memory_or_the_stack_is_refused_with_its_limit() {
    let chain = |links: usize, first: &str, link: &str| {
        let line = |n: usize| format!("derive.d{} = '{}'\n", n + 1, link.replace('X', &format!("d{n}")));
        format!(
            "command = 'echo {{{{d{links}}}}}'\nmatrix.d0 = [{first}]\n{}",
            String::from_iter((0..links).rev().map(line))
        )
    };
    let command = |text: String| format!("derive.a = '{:?}'\ncommand = '{text}'", [1; 150]);
    let cases = [
        (chain(1000, "0", "X + 1"), "more than 200 derived values"),
        (chain(40, "'xx'", "X + X"), "1,000,000 characters or items"),
        (chain(40, "1", "[X, X]"), "1,000,000 characters or items"),
        (command("{{#each @root.a}}".repeat(3) + &"{{/each}}".repeat(3)), "more than 1,000,000 times"),
        (
            command(format!("{{{{#if a}}}}{}{{{{/if}}}}", "{{else if a}}".repeat(5000))),
            "more than 200 `else if`",
        ),
        (
            command(format!("{{{{#if {}a{}}}}}{{{{/if}}}}", "(not ".repeat(5000), ")".repeat(5000))),
            "more than 32 deep",
        ),
        (command(format!("{{{{#if a}}}}{}{{{{/if}}}}", "{{a}} ".repeat(50_000))), "a block is too long"),
    ];
    for (run, limit) in cases {
        Study::new(&format!("[run]\n{run}")).scalerun("plan study.toml").exits(2).says(limit);
    }
    // Each value is computed once, however often the others use it.
    Study::new(&format!("[run]\n{}", chain(40, "1", "X + X")))
        .ok("plan study.toml --scripts")
        .says("1099511627776");
}

#[test]
fn includes_that_multiply_or_nest_and_a_file_without_end_are_refused_with_their_limit() {
    for (files, times, limit) in [(12, 10, "1000 times"), (20, 1, "more than 16 deep")] {
        let study = Study::new("include = '0.toml'\nrun.command = 'true'");
        for number in 0..files {
            let next = vec![format!("{}.toml", number + 1); times];
            study.write(&format!("{number}.toml"), &format!("include = {next:?}"));
        }
        study.write(&format!("{files}.toml"), "");
        study.scalerun("plan study.toml").exits(2).says(limit);
    }
    Study::new("include = '/dev/zero'").scalerun("plan study.toml").exits(2).says("over 64 MiB");
}

#[test]
fn a_glob_of_many_inputs_is_placed_whole_and_guarded() {
    let study = Study::new(
        "[run]\ncommand = 'cat in/*.dat *.dat *.own | wc -l >>$LEDGER'\ninputs = ['in/*.dat', { path = '*.own', copy = true }]",
    );
    for number in 0..1100 {
        study.write(&format!("in/{number}.dat"), &format!("{number}\n"));
    }
    for number in 0..250 {
        study.write(&format!("{number}.own"), &format!("{number}\n"));
    }
    study.ok("plan study.toml").says("About 5161 files");
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["2450"]);
    (0..250).for_each(|number| study.write(&format!("{number}.own"), "other"));
    study.ok("plan study.toml").says("and 242 more");
    study.edit("cat in", "chmod u+w in/999.dat; echo >>in/999.dat; cat in");
    study.scalerun("run study.toml").exits(1).says("the run changed an input");
}

#[test]
fn a_large_input_is_hashed_once_and_an_edit_that_keeps_its_size_and_time_is_seen() {
    for input in ["'mesh'", "{ remote = 'DIR/mesh' }"] {
        let study = Study::in_folder("study", "");
        let input = input.replace("DIR", study.dir.to_str().unwrap());
        study
            .write("study.toml", &format!("[run]\ncommand = 'head -c 1 mesh >>$LEDGER'\ninputs = [{input}]"));
        study.write("mesh", &"a".repeat(2 << 20));
        study.ok("run study.toml");
        let cache = format!("{}/scalerun/digests", study.env["XDG_CACHE_HOME"]);
        let remembered = study.read(&cache);
        study.ok("plan study.toml").says("Nothing to run");
        assert_eq!((remembered.lines().count(), study.read(&cache)), (1, remembered.clone()));

        // A planted digest shows that the file is not read again.
        std::fs::write(&cache, format!("{} {}\n", &remembered[..64], "0".repeat(64))).unwrap();
        assert!(!study.ok("plan study.toml").stdout.contains("Nothing to run"));
        std::fs::write(&cache, remembered).unwrap();

        let mesh = File::options().write(true).open(study.dir.join("mesh")).unwrap();
        let time = mesh.metadata().unwrap().modified().unwrap();
        mesh.write_all_at(b"b", 0).and_then(|()| mesh.set_modified(time)).unwrap();
        study.ok("run study.toml");
        assert_eq!(study.ledger(), ["ab"]);
    }
}

#[test]
fn a_slow_download_shows_its_progress() {
    let study = Study::in_folder("study", "");
    let (url, digest) =
        (study.dir.join("pipe"), "fb8e20fc2e4c3f248c60c39bd652f3c1347298bb977b8b4d5903b85055620603");
    let input = format!("{{ url = 'file://{}', sha256 = '{digest}' }}", url.display());
    study.write("study.toml", &format!("[run]\ncommand = 'true'\ninputs = [{input}]"));
    assert!(study.program("mkfifo").arg("pipe").status().unwrap().success());
    let mut server =
        study.program("bash").args(["-c", "{ printf a; sleep 3; printf b; } >pipe"]).spawn().unwrap();
    study.ok("run study.toml").says("Downloading file://").says("pipe: 2 B");
    server.wait().unwrap();
}

#[test]
fn a_curve_of_thousands_of_sizes_is_drawn_thinned_and_listed_whole() {
    let study = Study::new(
        "run = { command = 'seq -f %g:{{n}} 2000', matrix.n = [1, 2] }\nmetrics.v.regex = '(?<size>.+):(?<value>.+)'",
    );
    study.ok("run study.toml");
    let page = study.read("campaigns/study/local/report.html");
    assert!(page.contains("all but 12 sizes for each doubling") && page.contains("v against n=1"));
    assert_eq!(study.values("v").len(), 4000);
}

#[test]
fn a_slip_in_a_long_template_is_shown_in_its_line() {
    let study = Study::new("run = { command = 'true', matrix.a = [1], files.in.template = 'd.hbs' }");
    for (slip, message) in [("{{a}", "malformed placeholder"), ("{{#if a}}", "never closed")] {
        for after in [0, 20_000] {
            study.write(
                "d.hbs",
                &format!("{}x {slip} y\n{}", "atom {{a}}\n".repeat(3000), "atom {{a}}\n".repeat(after)),
            );
            study.scalerun("plan study.toml").exits(2).says(message).says("d.hbs:3001:");
        }
    }
}

#[test]
fn a_point_keeps_its_key_when_its_study_grows_large() {
    let study = Study::new("run = { command = 'echo {{n}}', matrix.n = [1, 6000, 6001, 12000] }");
    study.ok("run study.toml");
    study.edit("[1, 6000, 6001, 12000]", "{ from = 1, to = 12000 }");
    assert_eq!(study.ok("plan study.toml --json").json()["pending_runs"], 11_996);
    study.ok("run study.toml --only 'n in [1, 6000, 6001, 12000]'").says("4 succeeded");
}

#[test]
fn sizes_that_multiply_are_refused_with_their_limit() {
    let run = |values: u32, more: &str| {
        format!("[run]\ncommand = 'true'\nmatrix.a = {{ from = 1, to = {values} }}\n{more}\n")
    };
    let prepared = |steps: usize, values: u32| {
        let names = Vec::from_iter((0..steps).map(|step| format!("p{step}")));
        let tables =
            names.iter().map(|name| format!("[prepare.{name}]\ncommand = 'echo {name} {{{{a}}}}'\n"));
        run(values, &format!("needs = {names:?}")) + &String::from_iter(tables)
    };
    let cases = |count: usize| String::from_iter((0..count).map(|case| format!("[cases.c{case}]\n")));
    for (spec, limit) in [
        (prepared(200, 100_000), "`needs` that lead to a run; the limit is 10000000"),
        (prepared(3, 70_000), "builds and prepare steps; the limit is 200000"),
        (run(1000, "repeat = 1000") + &cases(6), "runs in all its cases; the limit is 5000000"),
        (
            run(1000, "matrix.b = { from = 1, to = 1000 }\nwhere = 'a == b'") + &cases(21),
            "combinations in all",
        ),
        (run(1000, "repeat = 1000\ninputs = ['*.in']"), "inputs in all its runs; the limit is 50000000"),
        (run(100_000, "files.deck.template = 'deck'"), "bytes of `files` in all its runs"),
    ] {
        let study = Study::new(&spec);
        (0..51).for_each(|number| study.write(&format!("{number}.in"), ""));
        study.write("deck", &"atom\n".repeat(30_000));
        study.scalerun("plan study.toml").exits(2).says(limit);
    }
    assert_eq!(Study::new(&prepared(20, 50)).ok("plan study.toml --json").json()["pending_runs"], 50);
}

#[test]
fn an_archive_that_unpacks_to_too_much_is_refused_and_leaves_nothing() {
    // The second has one file under many names, each of which would be a copy of its own in a build.
    for (files, status) in [
        ("truncate -s 2G a", 2),
        ("truncate -s 100M a; for i in {1..11}; do ln a a$i; done", 2),
        ("truncate -s 20M a", 0),
    ] {
        let study = Study::in_folder("study", "");
        let script = format!("mkdir in; (cd in; {files}); tar -cSzf in.tgz in; sha256sum in.tgz");
        let digest = &crate::sources::shell(&study, &script)[..64];
        let source = format!("{{ url = 'file://{}/in.tgz', sha256 = '{digest}' }}", study.dir.display());
        study.write(
            "study.toml",
            &format!("run.command = 'true'\nbuild = {{ command = 'test -s a', source = {source} }}"),
        );
        let outcome = study.scalerun("run study.toml").exits(status);
        if status != 0 {
            outcome.says("unpacks to more than 1073741824 bytes");
            assert_eq!(crate::sources::shell(&study, "find campaigns -name 'a*'"), "");
        }
    }
}
