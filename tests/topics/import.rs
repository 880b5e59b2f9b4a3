//! `import`: tables as people save them, logs as they lie around, and what must never count twice.

use serde_json::json;

use crate::support::Study;

const METRICS: &str = "[metrics]\ntime = { unit = 's' }\n";
const CLEAN: &str = "cc,threads,time\ngcc,1,1200.5\ngcc,1,1199.5\ngcc,2,600.25\ngcc,2,599.75\n";

fn with_table(spec: &str, table: &str) -> Study {
    let study = Study::new(spec);
    study.write("runs.csv", table);
    study
}

#[test]
fn a_table_gives_the_same_result_however_it_was_saved() {
    for table in [
        CLEAN,
        "\u{feff}CC;Threads;Time (s)\r\ngcc;1;1200,5\r\n;;\r\ngcc;1;1.199,5\r\n\r\ngcc;2;600,25\r\ngcc;2;599,75\r\n",
        "Run time on the old cluster,,\n,,\ncc,threads,TIME\ngcc,1,\"1,200.5\"\ngcc,1,1199.5\ngcc,2.0,600.25\ngcc,2,599.75",
        ",cc,threads,repeat,date,time,energy\n0,gcc,1,2,May 3,1199.5,3.1\n1,gcc,1,1,May 2,1200.5,3.2\n2,gcc,2,1,,600.25,3.3\n3,gcc,2,2,,599.75,3.4\n",
        "# cc threads time\ngcc 1 1200.5\ngcc 1 1199.5s\n# a remark\ngcc 2 600.25\ngcc 2 599.75\n",
        "cc,threads,time,efficiency\ngcc,1,20m0.5s,100%\ngcc,1,19:59.50,100%\ngcc,2,0:10:00.25,100%\ngcc,2,599.75,100%",
        "cc\tthreads\ttime\rgcc\t1\t1200.5\rgcc\t1\t1199.5\rgcc\t2\t600.25\rgcc\t2\t599.75\r",
    ] {
        let study = with_table(METRICS, table);
        study.ok("import study.toml runs.csv").says("Imported 4 runs");
        assert_eq!(study.values("time"), [1200.5, 1199.5, 600.25, 599.75], "{table}");
        let row = &study.view("scaling")[1];
        assert_eq!(
            (&row["params"], &row["speedup"]),
            (&json!({ "cc": "gcc", "threads": 2 }), &json!(2.0)),
            "{table}"
        );
    }
}

#[test]
fn a_bad_table_is_named_by_line_and_leaves_nothing() {
    for (table, message) in [
        ("threads,time\n1,8\n\n2,crashed\n", "runs.csv:4: in the column `time`, `crashed` is not a number"),
        ("threads,time\n1,8\n2,\n", "runs.csv:3: `time` is empty"),
        ("threads,time\n1,8,5\n", "runs.csv:2: this row has 3 cells, and the header 2"),
        ("threads,time\n1,8\n2 4\n", "runs.csv:3: this row has 1 cell, and the header 2"),
        ("cores,time\n1.5,8\n", "runs.csv:2: `cores` must be a whole number"),
        ("threads,time\n1,8\nmany,8\n", "runs.csv:3: `threads` must be a whole number"),
        ("cc,threads,time\ngcc,1,8\n,2,4\n", "runs.csv:3: `cc` is empty"),
        (
            "threads,time (J)\n1,8\n",
            "runs.csv:1: the column `time (J)` is in J, but the spec has `time` in s",
        ),
        ("threads,time,Time\n1,8,9\n", "two columns are named `time`"),
        ("threads,run,time\n1,1,10\n1,Average,10\n", "runs.csv:3: `Average` looks like a row that sums up"),
        ("cc,threads,time\ngcc,1,10\nTotal,1,10\n", "runs.csv:3: `Total` looks like a row that sums up"),
        ("threads,time\n1,-1\n", "runs.csv:2: `time` is -1, which no time can be"),
        ("threads,time\n1,10 kB\n", "`10 kB` is not a number"),
        ("threads,seconds\n1,8\n", "no header line with a column that is named as a metric: time"),
        ("ranks,threads,cores,time\n2,2,3,8\n", "runs.csv:2: `cores` = 3 is not `ranks` times `threads`"),
    ] {
        let study = with_table(METRICS, table);
        study.scalerun("import study.toml runs.csv").exits(2).says(message);
        assert!(!study.dir.join("campaigns").exists(), "{table}");
    }
}

#[test]
fn no_run_counts_twice() {
    let study = with_table(METRICS, CLEAN);
    study.ok("import study.toml runs.csv");
    study.ok("import study.toml runs.csv").says("Imported 0 runs");
    study.write("copy.csv", &CLEAN.replace(',', ";").replace('.', ","));
    study.ok("import study.toml copy.csv").says("Imported 0 runs");
    study.write("runs.csv", &format!("{CLEAN}gcc,4,300\n").replace("599.75", "598"));
    study.ok("import study.toml runs.csv").says("Imported 2 runs").says("Replaced 1 run");
    study.write("more.csv", "cc,threads,time\ngcc,4,300\ngcc,4,301\n");
    study.write("bad.csv", "cc,threads,time\ngcc,8,x\n");
    study.scalerun("import study.toml more.csv bad.csv").exits(2);
    assert_eq!(study.values("time"), [1200.5, 1199.5, 600.25, 598.0, 300.0]);
    study.ok("import study.toml more.csv").says("Imported 2 runs");
    assert_eq!(study.states(), "succeeded=7");
    study.ok("results study.toml --view values --history").says("599.8");
}

#[test]
fn columns_that_follow_the_ranks_do_not_break_the_curve() {
    let study = with_table(METRICS, "nodes,ranks,size,time\n1,24,100,8\n1,48,200,8\n2,96,400,10\n");
    study.ok("import study.toml runs.csv").says("following from these: size, nodes");
    assert_eq!(study.view("scaling")[2]["warnings"][0]["code"], "size_grows");
    study.write("study.toml", &format!("{METRICS}[analyze]\nscaling = 'weak'"));
    study.ok("results study.toml").says("`scalerun import` brings them up to date");
    study.ok("import study.toml runs.csv");
    assert_eq!(study.view("scaling")[2]["efficiency"], 0.8);
}

const STUDY: &str = r#"
[run]
command = "echo time $((800 / {{threads}} + {{repeat}})); echo residual 0"
repeat = 3
matrix.cc = ["gcc-12", "clang"]
matrix.threads = [1, 2]
derive.work = "100 * threads"

[metrics]
time = { regex = '^time (\S+)', unit = "s" }
residual = { regex = 'residual (\S+)' }
rate = { expr = "work / time", better = "higher" }

[analyze]
metric = "time"
checks = ["residual < 1"]
"#;

#[test]
fn logs_are_read_by_the_studys_metrics_and_every_command_works_on_them() {
    let study = Study::new(STUDY);
    for (cc, threads, repeat) in (0..12).map(|n| (["gcc-12", "clang"][n / 6], 1 + n / 3 % 2, n % 3)) {
        let time = 400 / threads + repeat / 2;
        study.write(&format!("logs/{cc}-{threads}-{repeat}.out"), &format!("time {time}\nresidual 0\n"));
    }
    study.write("logs/clang-2-crash.out", "Segmentation fault\n");
    let import = "import study.toml 'logs/{cc}-{threads}-*.out'";
    study.scalerun(import).exits(1).says("Imported 13 runs").says("logs/clang-2-crash.out: ");
    assert_eq!(study.values("time")[..6], [400.0, 400.0, 401.0, 200.0, 200.0, 201.0]);
    assert_eq!(study.values("rate")[3], 1.0);
    std::fs::rename(study.dir.join("logs"), study.dir.join("moved")).unwrap();
    study.scalerun(&import.replace("logs", "moved")).says("Imported 0 runs");
    assert_eq!(study.states(), "invalid=1 succeeded=12");

    study.ok("run study.toml");
    let imported = "campaigns/study/imported";
    for view in ["summary", "runs", "scaling", "variants", "ranking", "effects", "fits", "hotspots"] {
        study.ok(&format!("results {imported} --view {view} --format csv")).says("imported from 13 files");
    }
    study.scalerun(&format!("compare {imported} campaigns/study/local")).exits(1).says("A was imported");
    study.ok(&format!("plot {imported} campaigns/study/local -o both.svg"));
    assert!(study.read("both.svg").contains("Imported data."));
    study.ok(&format!("report {imported}"));
    assert!(study.read(format!("{imported}/report.html")).contains("This data was imported"));
    for command in ["resume", "cancel", "logs", "clean"] {
        study.scalerun(&format!("{command} {imported}")).exits(2).says("holds imported data");
    }
    study.scalerun(&format!("run study.toml --dir {imported}")).exits(2).says("holds imported data");
    study.scalerun(&format!("results {imported} -o moved/clang-1-0.out")).exits(2).says("was imported");
}

#[test]
fn a_name_that_can_be_read_in_two_ways_is_refused() {
    let study = Study::new("[metrics]\nwall_time = { regex = 'real (\\S+)', unit = 's' }");
    study.write("logs/gcc-12-4-1.out", "real 3.5\n");
    study
        .scalerun("import study.toml 'logs/{cc}-{threads}-*.out'")
        .exits(2)
        .says("as cc=gcc threads=12 or as cc=gcc-12 threads=4");
    study.scalerun("import study.toml 'logs/{cc}.log'").exits(2).says("no file matches");
    study.ok("import study.toml 'logs/gcc-{version}-{threads}-{repeat}.out'");
    assert_eq!(
        (study.values("wall_time"), &study.view("runs")[0]["params"]),
        (vec![3.5], &json!({ "version": 12, "threads": 4 }))
    );
}

#[test]
fn hidden_copies_of_logs_are_imported_only_if_the_pattern_names_them() {
    let study = Study::new("[metrics]\ntime = { regex = 'took (\\S+)' }");
    for path in ["old/a-1.out", "old/may/a-2.out", "old/._a-1.out", "old/.snapshot/may/a-2.out"] {
        study.write(path, "took 5\n");
    }
    study.ok("import study.toml 'old/**/*-{ranks}.out'").says("Imported 2 runs");
    study.ok("import study.toml '../*/old/.snapshot/*/a-{ranks}.out' --dir hidden").says("Imported 1 run");
}

#[test]
fn a_parser_reads_logs_and_an_edit_reaches_the_earlier_ones() {
    let study = Study::new("[analyze]\nparsers = ['osu']");
    let log = |factor: u32| {
        format!("# OSU MPI Latency Test v7.1\n# Size Latency (us)\n1 {factor}.5\n2 {factor}.75\n")
    };
    study.write("tcp/1.log", &log(9));
    study.write("ib/1.log", &log(1));
    study.ok("import study.toml '{net}/*.log'");
    assert_eq!(study.values("latency"), [1.5, 1.75, 9.5, 9.75]);
    study.edit("[analyze]", "[metrics]\nns = { expr = '1000 * latency' }\n[analyze]");
    study.write("sm/1.log", &log(0));
    study.ok("import study.toml 's{kind}/*.log' --ignore kind");
    assert_eq!(study.values("ns"), [1500.0, 1750.0, 9500.0, 9750.0, 500.0, 750.0]);
}

#[test]
fn joined_and_rewritten_tables_add_nothing() {
    let study = with_table(METRICS, "threads,time,date\n1,10.13,2025-01-02\n2,5.17,2025-01-02\n");
    study.write("g-icc.csv", "threads,time\n1,9.125\n2,4.875\n");
    study.write("excel.csv", "threads,time,date,notes\n1,10.13,1/2/2025,\n2,5.17,1/2/2025,fine\n");
    study.write("all.csv", "threads,time\n1,10.13\n2,5.17\nthreads,time\n1,9.125\n2,4.875\n");
    study.ok("import study.toml runs.csv g-icc.csv excel.csv all.csv runs.csv");
    assert_eq!(study.values("time"), [10.13, 9.125, 5.17, 4.875]);
    study.write("rounded.csv", "threads,time\n1,10.1\n2,5.2\n1,9.1\n2,4.9\n");
    study.ok("import study.toml rounded.csv").says("differ only by rounding");

    study.ok("import study.toml 'g-{cc}.csv' --dir by-name");
    study.ok("import study.toml g-icc.csv --dir by-name").says("cc: icc");
}

#[test]
fn a_log_that_was_renamed_corrected_or_removed_is_followed() {
    let study = Study::new("[metrics]\ntime = { regex = 'took (\\S+)' }");
    for folder in ["logs", "copy"] {
        [("1-a", 10), ("1-b", 99), ("2-a", 5)]
            .into_iter()
            .for_each(|(name, time)| study.write(&format!("{folder}/{name}.out"), &format!("took {time}\n")));
        study.ok(&format!("import study.toml '{folder}/{{ranks}}-*.out'"));
    }
    study.write("logs/1-b.out", "took 11\n");
    std::fs::rename(study.dir.join("logs/2-a.out"), study.dir.join("logs/4-a.out")).unwrap();
    std::fs::remove_file(study.dir.join("logs/1-a.out")).unwrap();
    study.ok("import study.toml 'logs/{ranks}-*.out'").says("1 log that no longer exist");
    assert_eq!(
        (study.values("time"), &study.view("runs")[2]["params"]["ranks"]),
        (vec![10.0, 11.0, 5.0], &json!(4))
    );
}

#[test]
fn a_problem_that_changes_on_the_way_makes_another_curve() {
    for name in ["size", "gpus"] {
        let study = with_table(METRICS, &format!("{name},threads,time\n1,1,10\n1,2,5\n4,4,30\n4,8,20\n"));
        study.ok("import study.toml runs.csv");
        assert_eq!(
            Vec::from_iter(study.view("scaling").iter().map(|row| row["speedup"].clone())),
            [1.0, 2.0, 1.0, 1.5]
        );
    }
}

#[test]
fn a_column_of_gpus_may_count_those_of_a_node_or_of_all() {
    for table in [
        "nodes,gpus,time\n1,4,8\n2,4,4\n4,4,2\n",
        "nodes,gpus,time\n1,4,8\n2,8,4\n4,16,2\n",
        "total_gpus,time\n4,8\n8,4\n16,2\n",
    ] {
        let study = with_table(METRICS, table);
        study.ok("import study.toml runs.csv");
        let last = &study.view("scaling")[2];
        assert_eq!(json!([last["total_gpus"], last["efficiency"]]), json!([16, 1.0]), "{table}");
    }
}
