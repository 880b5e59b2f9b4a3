//! What a spec can say, seen from inside the runs.

use serde_json::json;

use crate::support::Study;

fn ledger_of(spec: &str) -> Vec<String> {
    let study = Study::new(spec);
    study.ok("run study.toml");
    study.take_ledger()
}

#[test]
fn every_form_of_axis_expands_in_the_order_of_the_file() {
    let study = Study::new(
        r#"[run]
        command = "true"
        where = "threads * width <= 8 and x != 0.2"
        derive = { half = "twice // 4", twice = "2 * cores" }
        [run.matrix]
        one = "self,sm"
        x = { from = 0.1, to = 0.3, step = 0.1 }
        layout.wide = { width = 4 }
        layout.narrow = { width = 1 }
        threads = { from = 2, to = 7, factor = 2 }
        env.A = [{ unset = true }]"#,
    );
    study.ok("run study.toml");
    let points: Vec<_> = study.view("runs").iter().map(|row| row["params"].clone()).collect();
    let point = |x: f64, layout: &str, width: u32, threads: u32| json!({ "one": "self,sm", "x": x, "layout": layout, "threads": threads, "env.A": null, "width": width, "half": threads / 2, "twice": 2 * threads });
    let expected = [0.1, 0.3]
        .map(|x| [point(x, "wide", 4, 2), point(x, "narrow", 1, 2), point(x, "narrow", 1, 4)])
        .concat();
    assert_eq!(points, expected);
}

#[test]
fn any_value_reaches_the_program_byte_for_byte() {
    let values = [
        "self,sm",
        "0-95",
        "{0}:4:2",
        "{%A}",
        "a b",
        "it's \"x\"",
        "$(touch no) `id` $n",
        "two\nlines\n",
        "é🦀\\",
        "",
        "-n",
        "*",
        "{ {x} }",
    ];
    let spec = r#"[run]
        command = '''printf '%s\0' {{v}} "{{v}}" '{{v}}' "$(printf '<%s>' {{v}})" "$V" "$(cat deck; echo .)" '${n} {%A}' >seen'''
        env.V = "{{v}}"
        files.deck = "{{v}}"
        "#;
    let study = Study::new(&format!("{spec}matrix.v = {}", json!(values)));
    study.ok("run study.toml");
    for (row, value) in study.view("runs").iter().zip(values) {
        let seen = study.read(format!("{}/seen", row["dir"].as_str().unwrap()));
        assert_eq!(seen, format!("{value}\0{value}\0{value}\0<{value}>\0{value}\0{value}.\0${{n}} {{%A}}\0"));
        assert_eq!(row["env"]["V"], value);
    }
}

#[test]
fn arrays_raw_code_and_blocks_fill_in_as_documented() {
    let spec = r#"[run]
        command = '''printf '[%s]' {{words}} "{{words}}" {{{code}}} {{#if gpus}}gpu{{else}}{{text}}{{/if}} {{#each words}}-{{this}} {{/each}}\{{x}} >>"$LEDGER"'''
        matrix = { words = [["a b", 2]], code = "$((1 + 1)) x", text = "c d" }"#;
    assert_eq!(ledger_of(spec), ["[a b][2][a b 2][2][x][c d][-a b][-2][{{x}}]"]);
}

#[test]
fn unset_empty_and_the_word_none_differ() {
    let study = Study::new(
        r#"[run]
        command = 'echo "${A-unset}|${B-unset}|$OMP_NUM_THREADS" >>"$LEDGER"'
        env.B = { unset = true }
        matrix.env.A = ["", "None", { unset = true }]"#,
    );
    let study = study.with_env("A", "inherited").with_env("B", "inherited").with_env("OMP_NUM_THREADS", "9");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["None|unset|1", "unset|unset|1", "|unset|1"]);
}

#[test]
fn later_layers_of_the_environment_win() {
    let spec = r#"
        sites.local = { setup = "export A=setup B=setup", env = { B = "site", C = "site" } }
        [build]
        command = 'echo "build $A $B $C $D ${E-}" >>"$LEDGER"'
        env.D = "build"
        matrix.cc.one = { env = { C = "variant", D = "variant", E = "variant" } }
        [run]
        command = 'echo "run $A $B $C $D $E" >>"$LEDGER"'
        env = { D = "run", E = "run" }
        matrix.mode.one = { env = { E = "mode" } }"#;
    assert_eq!(
        ledger_of(spec),
        ["build setup site variant build variant", "run setup site variant run mode"]
    );
}

#[test]
fn before_after_and_warm_up_surround_the_command_untimed() {
    let study = Study::new(
        r#"[run]
        before = 'ls -A >>"$LEDGER"; x=shared; echo before >>"$LEDGER"; sleep 1.5'
        command = 'echo "command $x" | tee -a "$LEDGER"; echo "n=$(wc -l <"$LEDGER")"'
        after = 'echo "after $x" >>"$LEDGER"; sleep 1.5'
        warmup = 2
        [metrics]
        n = { regex = 'n=(\d+)' }"#,
    );
    study.ok("run study.toml");
    assert_eq!(
        study.ledger(),
        ["before", "command shared", "command shared", "command shared", "after shared"]
    );
    assert_eq!(study.values("n"), [4.0]);
    assert!(study.values("wall_time")[0] < 1.5);
}

#[test]
fn the_command_may_be_a_function_from_a_sourced_file() {
    let study = Study::new("run = { command = 'greet you', before = 'source lib.sh', inputs = 'lib.sh' }");
    study.write("lib.sh", "greet() { echo \"hello $1\" >>\"$LEDGER\"; }");
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["hello you"]);
}

#[test]
fn inputs_are_linked_or_copied_and_decks_are_filled_in() {
    let study = Study::new(
        r#"[run]
        command = 'echo changed >>own.txt; echo $(cat a.dat data/b.dat mesh/m own.txt sub/deck) $(stat -Lc %a a.dat) >>"$LEDGER"'
        inputs = ["data/*.dat", "mesh", { path = "own.txt", copy = true }]
        files."sub/deck" = { template = "deck.hbs" }
        repeat = 2
        matrix.n = "it's""#,
    );
    for (path, text) in [
        ("data/a.dat", "a\n"),
        ("data/b.dat", "b\n"),
        ("mesh/m", "m\n"),
        ("own.txt", "own\n"),
        ("deck.hbs", "{{n}} {{repeat}}"),
    ] {
        study.write(path, text);
    }
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["a b m own changed it's 1 444", "a b m own changed it's 2 444"]);
    assert_eq!(study.read("own.txt"), "own\n");
}

#[test]
fn a_source_leaves_out_what_is_ignored_and_a_build_gets_its_own_copy() {
    let study = Study::new(
        r#"[build]
        source = "."
        exclude = ["*.log"]
        command = 'echo {{o}} $(find . -type f | sort) >>"$LEDGER"; echo {{o}} >>src/main.c'
        matrix.o = [1, 2]
        [run]
        command = "true""#,
    );
    for path in ["src/main.c", "big.log", "src/main.o"] {
        study.write(path, "");
    }
    study.write(".gitignore", "*.o\n");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["1 ./.gitignore ./src/main.c", "2 ./.gitignore ./src/main.c"]);
    assert_eq!(study.read("src/main.c"), "");
    assert_eq!(study.ok("plan study.toml --json").json()["pending_builds"], 0);
}

#[test]
fn a_product_left_in_the_source_is_not_taken_for_this_variants() {
    let study = Study::new(
        "build = { source = 'src', command = 'make N={{n}}', binary = 'p', matrix.n = [1, 2] }\nrun.command = 'cat {{binary}} >>\"$LEDGER\"'",
    );
    study.write("src/Makefile", "p: Makefile\n\techo $(N) >p\n");
    study.write("src/p", "stale\n");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["1", "2"]);
}

#[test]
fn a_compiled_program_left_in_the_source_is_built_again() {
    let study = Study::new(
        "build = { source = 'src', command = 'make CFLAGS=-DV={{v}} helper', matrix.v = 3 }\nrun.command = '{{build_dir}}/helper || echo $? >>\"$LEDGER\"'",
    );
    study.write("src/helper.c", "int main() { return V; }");
    assert!(
        study.program("cc").args(["-DV=9", "src/helper.c", "-o", "src/helper"]).status().unwrap().success()
    );
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["3"]);
}

#[test]
fn a_run_never_counts_with_other_input_than_its_key_says() {
    let study = Study::new(
        "run = { command = 'echo t=$(cat in); chmod u+w in; echo 2 >in', inputs = 'in', repeat = 2 }\nmetrics.t.regex = 't=(.)'",
    );
    study.write("in", "1");
    study.scalerun("run study.toml").exits(1).says("copy = true");
    study.edit("; chmod u+w in; echo 2 >in", "");
    study.ok("run study.toml");
    assert_eq!(study.values("t"), [1.0, 1.0]);

    study.write("in", "2");
    study.edit("'in'", &format!("{{ remote = {:?}, copy = false }}", study.dir.join("in")));
    study.ok("run study.toml --only 'repeat == 1'");
    study.write("in", "3");
    study.scalerun("resume study.toml").exits(2).says("has changed since");
    study.edit("$(cat in)", "$(cat in); echo 4 >>in");
    study.scalerun("run study.toml").exits(1).says("2 runs failed").says("changed after the run was planned");
}

#[test]
fn a_git_source_is_built_at_its_revision() {
    let study = Study::new(
        "build = { source = { git = 'repo', rev = '{{rev}}' }, command = 'cat v >>\"$LEDGER\"', matrix.rev = ['old', 'main'] }\nrun.command = 'true'",
    );
    let commit = |text: &str, more: &str| {
        study.write("repo/v", text);
        let script = format!(
            "cd repo; git init -qb main; git add v; git -c user.name=test -c user.email=test@localhost commit -qm v; {more}"
        );
        assert!(study.program("bash").args(["-ec", &script]).output().unwrap().status.success());
    };
    commit("one\n", "git tag old");
    commit("two\n", "echo uncommitted >v");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["one", "two"]);
    commit("three\n", "");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["three"]);
    study.edit("'old'", "'olde'");
    study.scalerun("plan study.toml").exits(2).says("no revision `olde`");
}

#[test]
fn a_prebuilt_program_is_found_on_the_path_and_counts_by_its_contents() {
    let mut study = Study::new("run = { binary = 'tool', command = '{{binary}}' }");
    study.stand_in("tool", "echo one >>\"$LEDGER\"");
    study.ok("run study.toml");
    study.ok("run study.toml");
    study.stand_in("tool", "echo two >>\"$LEDGER\"");
    study.ok("run study.toml").says("program changed");
    assert_eq!(study.ledger(), ["one", "two"]);
}

#[test]
fn a_rebuild_cannot_change_a_queued_run() {
    for snapshot in ["snapshot = ['lib/*.so']", ""] {
        let gate = "before = 'echo waiting >>\"$LEDGER\"; until [[ -e $LEDGER.go ]]; do sleep 0.05; done'";
        let study = Study::new(&format!(
            "[run]\nbinary = 'bin/p'\ncommand = '{{{{binary}}}}'\n{gate}\n{snapshot}\n[metrics]\nv.regex = 'v(.)'"
        ));
        let build = |version: u32| {
            study.write("l.c", &format!("int version(void) {{ return {version}; }}"));
            study.write("p.c", &format!("#include <stdio.h>\nint version(void); int main() {{ printf(\"v%d\", version() * {version}); }}"));
            let script = "mkdir -p bin lib; cc -shared -fPIC l.c -o lib/libl.so; cc p.c -Llib -ll -Wl,--enable-new-dtags,-rpath,\"$PWD/lib\" -o bin/p";
            assert!(study.program("bash").args(["-ec", script]).status().unwrap().success());
        };
        build(1);
        let running = study.start("run study.toml");
        crate::support::wait_until("the run waits", || !study.ledger().is_empty());
        build(2);
        study.write("../ledger.go", "");
        if snapshot.is_empty() {
            running.finish().exits(1).says("libl.so changed while it was in use");
            study.ok("resume study.toml");
        } else {
            running.finish().exits(0);
        }
        // Without `snapshot` only the program is kept, and it finds the new library.
        assert_eq!(study.values("v"), [if snapshot.is_empty() { 2.0 } else { 1.0 }]);
    }
}

#[test]
#[ignore = "needs Lmod; run tests/run"]
fn modules_load_with_real_lmod() {
    let study = Study::new(
        r#"[run]
        command = 'echo "$TOOL $OTHER" >>"$LEDGER"'
        modules = ["tool/{{version}}"]
        env.OTHER = "spec"
        matrix.version = ["1.0", "2.0", "9.9"]"#,
    );
    for version in ["1.0", "2.0"] {
        study.write(
            &format!("modules/tool/{version}.lua"),
            &format!("setenv('TOOL', '{version}')\nsetenv('OTHER', 'module')"),
        );
    }
    let (modules, home) = (study.dir.join("modules").display().to_string(), study.dir.display().to_string());
    let study = study.with_env("MODULEPATH", &modules).with_env("HOME", &home);
    study.scalerun("run study.toml").exits(1).says("a module could not be loaded").says("tool/9.9");
    assert_eq!(study.take_ledger(), ["1.0 spec", "2.0 spec"]);
    assert_eq!(study.view("runs")[1]["modules"], json!(["tool/2.0"]));
}

#[test]
fn a_study_adds_to_a_site_of_the_users_configuration() {
    let study = Study::new("run.command = 'echo $A $B \"$PWD\" >>\"$LEDGER\"'\nsites.box.env.B = 'study'");
    study.write(
        "../config/scalerun/sites.toml",
        "[sites.box]\nworkdir = 'scratch'\nenv = { A = 'user', B = 'user' }",
    );
    study.ok("run study.toml --site box");
    let line = study.ledger().remove(0);
    assert!(line.starts_with("user study ") && line.contains("/config/scalerun/scratch/study-"), "{line}");
    std::fs::remove_dir_all(study.dir.join("../config")).unwrap();
    assert_eq!(study.states(), "succeeded=1");
    study.ok("logs study.toml").says("succeeded");
}

#[test]
fn the_jobs_own_variables_and_descriptors_never_reach_a_command() {
    let names = ["mode", "timeout", "memory", "build", "status", "pid", "began", "file", "TIMEFORMAT"];
    let print = format!("printenv {} >>\"$LEDGER\"", names.join(" "));
    for rest in [format!("'{print}'"), format!("'{print}'\nwarmup = 1"), format!("'true; {print}'")] {
        let study = names.iter().fold(Study::new(&format!("[run]\ncommand = {rest}")), |study, name| {
            study.with_env(name, "mine")
        });
        study.ok("run study.toml");
        assert!(
            study.ledger().len() >= names.len() && study.ledger().iter().all(|value| value == "mine"),
            "{:?}",
            study.ledger()
        );
    }
    let study = Study::new("run.command = 'time ls -l /proc/self/fd'\nanalyze.expect = ['^real']");
    study.ok("run study.toml");
    let open = study.ok("logs study.toml").stdout;
    assert!(
        open.contains(" 2 -> ") && [7, 8, 9, 19].iter().all(|fd| !open.contains(&format!(" {fd} -> "))),
        "{open}"
    );
}
