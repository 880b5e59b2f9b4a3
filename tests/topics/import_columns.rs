//! `import`: the role of each column, and the files of other tools.

use serde_json::{Value, json};

use crate::support::Study;

const TIME: &str = "[metrics]\ntime = { unit = 's' }\n";
const IMPORT: &str = "import study.toml runs.txt";

fn with_table(spec: &str, table: &str) -> Study {
    let study = Study::new(spec);
    study.write("runs.txt", table);
    study
}

fn scaling(study: &Study, field: &str) -> Vec<Value> {
    study.view("scaling").iter().map(|row| row[field].clone()).collect()
}

#[test]
fn a_column_is_an_axis_only_if_it_was_varied() {
    for (cells, said) in [
        (["1247", "1236", "2439", "2421"], "looks measured: other"),
        (["NaN", "NaN", "0.0224", "0.0211"], "looks measured: other"),
        (["79.11", "79.85", "80.42", "81.07"], "looks measured: other"),
        (
            ["2024-01-05 10:00", "2024-01-06 10:00", "2024-01-05 10:07", "2024-01-06 10:07"],
            "time stamp: other",
        ),
        (["", "", "", ""], "being empty: other"),
        (["4096", "4096", "2048", "2048"], "following from these: other"),
        (["./a -t 1", "./a -t 1", "./a -t 2", "./a -t 2"], "following from these: other"),
        (["1247", "1236", "1247", "1236"], "at 4 points"),
        (["0.001", "0.002", "0.001", "0.002"], "at 4 points"),
        (["1000", "3000", "9000", "27000"], "at 4 points"),
        (["gcc", "gcc", "icc", "icc"], "no scaling curve, since `other` changes"),
    ] {
        let [a, b, c, d] = cells;
        let study =
            with_table(TIME, &format!("threads,time,other\n1,79,{a}\n1,81,{b}\n2,39,{c}\n2,41,{d}\n"));
        study.ok(IMPORT).says(said).says("the size threads: threads").says("the metric time, in s: time");
        if said.ends_with(": other") {
            assert_eq!(scaling(&study, "speedup"), [1.0, 2.0], "{cells:?}");
        }
    }
}

#[test]
fn the_user_can_say_what_a_column_is() {
    let study = with_table(TIME, "P,Solve_ms,noise\n1,8000,1.01\n1,8000,1.02\n2,4000,1.03\n");
    let import = format!("{IMPORT} --column solve_ms=time --column P=ranks");
    study.scalerun(&format!("{import} --column noise=rank")).exits(2).says("did you mean `ranks`");
    study.scalerun(&format!("{import} --column nose=note")).exits(2).says("did you mean `noise`");
    study.ok(&import).says("the size ranks: p").says("at 2 points");
    assert_eq!(scaling(&study, "mean"), [8.0, 4.0]);
    study.ok(&format!("{IMPORT} --column noise=param")).says("3 runs at 3 points");
}

#[test]
fn over_gives_one_curve_or_names_the_column_in_the_way() {
    let spec = format!("{TIME}[analyze]\nover = 'mpi_ranks'");
    let study =
        with_table(&spec, "MPI ranks,Num nodes,rack,time\n1,1,a,640\n4,1,a,160\n8,2,b,80\n16,4,b,50\n");
    study.scalerun(IMPORT).exits(2).says("`rack` changes along with mpi_ranks");
    study.ok(&format!("{IMPORT} --column rack=note"));
    assert_eq!(scaling(&study, "efficiency"), [1.0, 1.0, 1.0, 0.8]);
}

#[test]
fn nodes_without_ranks_have_no_cores() {
    let study = with_table(TIME, "nodes,threads,time\n1,1,100\n2,1,50\n1,4,100\n2,4,50\n");
    study.ok(IMPORT);
    assert_eq!(scaling(&study, "over"), ["nodes"; 4]);
    assert!(scaling(&study, "cores").iter().all(Value::is_null));
    study.scalerun(&format!("{IMPORT} --set 'analyze.over=\"cores\"'")).exits(2).says("but not the ranks");
    study.write("study.toml", &format!("[run.matrix]\nranks_per_node = 8\n{TIME}"));
    study.ok(IMPORT);
    assert!(scaling(&study, "cores").contains(&json!(64)));
}

#[test]
fn the_phases_of_nodes_without_ranks_have_no_cores() {
    let study = Study::new("[metrics]\ntime = { regex = '(?<phase>\\w+) (?<value>\\d+)', unit = 's' }");
    study.write("1.log", "solve 80\nwrite 20\n");
    study.write("2.log", "solve 40\nwrite 20\n");
    study.ok("import study.toml {nodes}.log");
    for view in ["phases", "losses"] {
        let rows = study.view(view);
        assert!(!rows.is_empty() && rows.iter().all(|row| row["cores"].is_null()), "{rows:?}");
    }
}

#[test]
fn the_files_of_other_tools_give_their_curve() {
    let bench = |name: &str, time: u32| json!({ "name": name, "iterations": 9, "real_time": time, "cpu_time": 1.5, "time_unit": "ms" });
    let google = json!({ "benchmarks": [
        bench("sum/threads:1", 8000), bench("sum/threads:1_mean", 8000), bench("sum/threads:1_stddev", 1), bench("sum/threads:2", 4000),
    ] });
    let hyperfine = json!({ "results": [
        { "command": "./a 1 -t 1", "times": [8.0, 0.1], "exit_codes": [0, 1], "parameters": { "threads": "1" } },
        { "command": "./a 1 -t 2", "times": [4.0], "exit_codes": [0], "parameters": { "threads": "2" } },
    ] });
    for (metric, table) in [
        (
            "elapsed",
            "JobID|NCPUS|Elapsed|State\n7|32|00:00:08|COMPLETED\n7.batch|32|00:00:08|COMPLETED\n8|64|00:00:04|COMPLETED\n\
             8.batch|32|00:00:04|COMPLETED\n8.0|64|00:00:03|COMPLETED\n9|128|00:00:01|CANCELLED by 5\n",
        ),
        (
            "elapsed",
            "JobID    Partition NCPUS  Elapsed     State\n-------- --------- ----- -------- ---------\n\
             7             work    32 00:00:08 COMPLETED\n7.batch               32 00:00:08 COMPLETED\n\
             8             work    64 00:00:04 COMPLETED\n",
        ),
        (
            "solve",
            "job_completion_time|jobid|num_tasks|num_gpus_per_node|solve_value|solve_unit|solve_ref|display_name\n\
             2024-01-05T10:00:01|501|1|null|8|s|7|Solver %tasks=1\n2024-01-05T10:00:04|502|2|null|4000|ms|3|Solver %tasks=2\n",
        ),
        ("real_time", &google.to_string()),
        ("time", &hyperfine.to_string()),
        (
            "time",
            "command,mean,stddev,median,user,system,min,max,parameter_threads\n\
             ./a -t 1,8,0.11,8.01,7.9,0.013,7.91,8.21,1\n./a -t 2,4,0.12,4.01,7.8,0.017,3.91,4.21,2\n",
        ),
    ] {
        let study = with_table(&TIME.replace("time", metric), table);
        study.ok(IMPORT).says("Imported 2 runs");
        assert_eq!(scaling(&study, "mean"), [8.0, 4.0], "{table}");
        assert_eq!(study.view("scaling")[1]["warnings"].to_string().find("size_grows"), None);
    }
}

#[test]
fn repeats_side_by_side_are_runs_and_hashes_stay_text() {
    let study = with_table(TIME, "commit,Run 1,Run 2,Run 3,Mean\n1234e56,1,2,3,2\n0012345,4,5,,4.5\n");
    study.ok(IMPORT).says("5 runs at 2 points").says("commit: 1234e56, 0012345");
    assert_eq!(study.values("time"), [1.0, 2.0, 3.0, 4.0, 5.0]);
    study.write("sizes.txt", "cc,time_1,time_2,time_4\ngcc,8,4,2\n");
    study.scalerun("import study.toml sizes.txt").exits(2).says("do not look like repeats");
}

#[test]
fn a_log_may_have_several_runs_and_the_output_of_time() {
    let study = Study::new("[metrics]\ntime = { regex = '^real\\s+(\\S+)', unit = 's' }");
    study.write("solver_1.log", "job 7\nstart\nreal\t2m4.500s\nstart\nreal\t2:03.50\n");
    let import = "import study.toml 'solver_{nodes}.log'";
    study.scalerun(import).exits(2).says("if a log has several runs");
    study.ok(&format!("{import} --split ^start"));
    study.write("solver_1.log", &(study.read("solver_1.log") + "start\nreal 0m9s\n"));
    study.ok(import).says("Imported 1 run");
    assert_eq!(study.values("time"), [124.5, 123.5, 9.0]);
}

#[test]
fn a_workbook_is_read_with_its_clock_times() {
    let study = Study::new(TIME);
    let mut book = rust_xlsxwriter::Workbook::new();
    book.add_worksheet().write(0, 0, "Read me").unwrap();
    for (name, seconds) in [("gcc", 7200.0), ("icc", 3600.0)] {
        let sheet = book.add_worksheet().set_name(name).unwrap();
        sheet.write_row(2, 1, ["Threads", "Time"]).unwrap().write_row(3, 1, [1.0, seconds]).unwrap();
        let clock = rust_xlsxwriter::Format::new().set_num_format("[h]:mm:ss");
        sheet.write(4, 1, 2).unwrap().write_with_format(4, 2, seconds / 2.0 / 86400.0, &clock).unwrap();
    }
    book.save(study.dir.join("runs.xlsx")).unwrap();
    study.ok("import study.toml runs.xlsx").says("sheet: gcc, icc");
    study.ok("import study.toml runs.xlsx").says("Imported 0 runs");
    assert_eq!(study.values("time"), [7200.0, 3600.0, 3600.0, 1800.0]);
    study.write("text.xlsx", "threads,time\n");
    study.scalerun("import study.toml text.xlsx").exits(2).says("cannot read the workbook");
}

#[test]
fn a_problem_that_grows_with_any_resource_may_be_weak_scaling() {
    for size in ["threads", "workers", "total_gpus"] {
        let study = with_table(TIME, &format!("{size},points,time\n1,5000,20\n2,10000,22\n4,20000,30\n"));
        study.ok(IMPORT);
        let finding = &study.view("findings")[0];
        assert_eq!(json!([finding["advice"], finding["withheld"]]), json!([null, ["workload"]]), "{size}");
        study.write("runs.txt", &format!("{size},points,time\n1,5000,20\n2,5000,22\n4,5000,30\n"));
        study.ok(IMPORT);
        assert_eq!(study.view("findings")[0]["advice"], json!({ size: 1 }));
    }
}

#[test]
fn a_column_that_counts_up_numbers_the_repeats() {
    let table =
        |second: u32| format!("threads,epoch,time\n1,1,8.1\n1,{second},7.7\n2,1,4.1\n2,{second},3.9\n");
    with_table(TIME, &table(2)).ok(IMPORT).says("4 runs at 2 points");
    let study = with_table(TIME, &table(10));
    study.ok(IMPORT).says("4 runs at 4 points");
    let said = json!(study.view("findings")).to_string();
    assert!(said.contains("--column NAME=note") && !said.contains("Set `repeat`"), "{said}");
}

#[test]
fn a_heading_may_end_with_a_unit_of_time() {
    for table in ["threads,time_ms\n1,8000\n2,4000\n", "threads,time_us,time\n1,13,8\n2,17,4\n"] {
        let study = with_table(TIME, table);
        study.ok(IMPORT);
        assert_eq!(study.values("time"), [8.0, 4.0], "{table}");
    }
    let study = with_table(TIME, "Runs of May\nthreads,time_min,Time taken\n1,8,9\n");
    study.scalerun(IMPORT).exits(2).says("it has threads, time_min, Time taken");
}

#[test]
fn sizes_may_have_marks_between_thousands() {
    let study =
        with_table(TIME, "N;ranks;time\n500;512;1,5\n500;1.024;0,75\n1.000;512;6,5\n1.000;1.024;3,25\n");
    study.ok(IMPORT).says("n: 500, 1000").says("ranks: 512, 1024");
    assert_eq!(scaling(&study, "efficiency"), [1.0; 4]);
}

#[test]
fn the_groups_of_split_are_parameters() {
    let study = Study::new("[metrics]\ntime = { regex = '^took (\\S+)', unit = 's' }");
    study.write("all.log", "job 7\nP=1\ntook 9\nP=2\ntook 4\nP=1\ntook 7\n");
    study.ok("import study.toml all.log --split ^P= --dir pooled").says("begin with `P=1` and `P=2`");
    study
        .ok("import study.toml all.log --split '^P=(?<P>[0-9]+)' --column P=ranks")
        .says("the size ranks: p");
    assert_eq!(scaling(&study, "mean"), [8.0, 4.0]);
    study.write("other.log", "took 5\n");
    study.scalerun("import study.toml other.log").exits(2).says("no line of other.log matches --split");
}

#[test]
fn a_job_counts_only_if_all_its_launches_succeeded() {
    let table = "JobID|NCPUS|Elapsed|State|ExitCode\n\
                 7|512|00:00:12|COMPLETED|0:0\n7.extern|512|00:00:12|CANCELLED|0:9\n7.0|512|00:00:11|COMPLETED|0:0\n\
                 8|1K|00:00:06|COMPLETED|0:0\n9|1.50K|00:00:04|COMPLETED|0:0\n\
                 10|2K|00:00:01|COMPLETED|0:0\n10.0|2K|00:00:01|OUT_OF_MEMORY|0:125\n\
                 11|2K|00:00:01|FAILED|1:0\n11.0|2K|00:00:01|FAILED|1:0\n12|2K|00:00:01|CANCELLED by 5|0:0\n";
    let study = with_table(&TIME.replace("time", "elapsed"), table);
    study
        .ok(IMPORT)
        .says("3 runs that did not succeed: 1 whose step ended OUT_OF_MEMORY, 1 FAILED, 1 CANCELLED");
    assert_eq!(scaling(&study, "cores"), [512, 1024, 1536]);
    assert_eq!(scaling(&study, "mean"), [12.0, 6.0, 4.0]);
    study.write("runs.txt", &table.replace("1.50K", "1.17K"));
    study.scalerun(IMPORT).exits(2).says("with --noconvert");
    study.write("runs.txt", &table.replace("00:00:06", "31:00"));
    study.scalerun(IMPORT).exits(2).says("write 0:31:00 or 31:00:00");
}

#[test]
fn a_size_in_a_tests_name_does_not_part_its_curve() {
    let lines = [("big", 4, 80), ("big", 8, 40), ("small", 4, 8), ("small", 8, 2)].map(|(case, ranks, time)| {
        format!("2021-03-01T10:00:00|reframe 3.4|Flow_{case}_{ranks}_4 on a:b using gnu|jobid={time}|num_tasks={ranks}|time={time}|ref=0 (l=null, u=null)|s\n")
    });
    let study = with_table(TIME, &lines.concat().replacen("|time=", "|Time=", 1));
    study.ok(IMPORT).says("testcase: Flow_big_{ranks}_4, Flow_small_{ranks}_4");
    assert_eq!(scaling(&study, "speedup"), [1.0, 2.0, 1.0, 4.0]);
}

#[test]
fn a_run_of_reframe_that_only_missed_its_reference_counts() {
    for (header, end) in [("time_value|time_unit", "s"), ("perf_value|perf_unit|perf_var", "s|time")] {
        let rows = [("pass", "10"), ("fail", "30"), ("fail", "null")];
        let rows = (1..)
            .zip(rows)
            .map(|(job, (result, time))| format!("2024-03-01T10:0{job}:00|Flow|{result}|{time}|{end}\n"));
        let study = with_table(
            TIME,
            &format!("job_completion_time|name|result|{header}\n{}", String::from_iter(rows)),
        );
        study.ok(IMPORT).says("left out 1 run that did not succeed");
        assert_eq!(study.values("time"), [10.0, 30.0]);
    }
}

#[test]
fn different_tests_of_reframe_are_not_taken_for_variants() {
    let row = |job: u32| {
        let (test, seconds) = if job.is_multiple_of(2) { ("Small", 10) } else { ("Large", 90) };
        format!(
            "2024-03-01T10:0{job}:00|reframe 3.11.2|{test} on alps:mc using gnu|jobid={job}|time={seconds}.{job}|ref=0 (l=null, u=null)|s\n"
        )
    };
    let study = with_table(TIME, &String::from_iter((1..=6).map(row)));
    study.ok(IMPORT).says("6 runs at 2 points");
    let findings = study.view("findings");
    assert_eq!(Vec::from_iter(findings.iter().map(|finding| &finding["withheld"][0])), ["workload"]);
}

#[test]
fn each_layout_of_reframe_gives_the_same_curve() {
    let spec = "[metrics]\ntriad = { unit = 'MB/s' }\ncopy = { unit = 'MB/s', optional = true }";
    // Each row stands for a run, or with NAME and VALUE for each of its figures.
    for (header, row) in [
        (
            "",
            "TIME|reframe 3.11.2|Mem %threads=SIZE @alps:mc+gnu|jobid=JOB|NAME=VALUE|ref=VALUE (l=-0.1, u=null)|MB/s",
        ),
        (
            "",
            "TIME|reframe 3.1 (rev: 1a)|Mem_SIZE on alps:mc using gnu|jobid=JOB|NAME=VALUE|MB/s|ref=0 (l=None, u=None)|a,num_procs=SIZE",
        ),
        (
            "job_completion_time,version,display_name,jobid,result,Triad_value,Triad_unit,Triad_ref,Triad_lower,Triad_upper",
            "TIME,4.0.JOB,Mem %threads=SIZE,JOB,pass,VALUE,MB/s,0,-0.JOB,None",
        ),
        (
            "result|job_completion_time|descr|environ|job_submit_time|jobid|name|triad_value|triad_unit|short_name|unique_name",
            "pass|TIME|Mem on SIZE|gnu|17085558JOB.61|JOB|Mem %threads=SIZE|VALUE|MB/s|Mem_SIZEc0ffee|Mem_SIZE",
        ),
        (
            "job_completion_time|version|info|jobid|perf_var|perf_value|perf_ref|perf_unit",
            "TIME|reframe 4.3.2|Mem %threads=SIZE /SIZEbadcafe @alps:mc+gnu|JOB|NAME|VALUE|VALUE|MB/s",
        ),
        ("name,sysenv,pvar,punit,pval,result", "Mem %threads=SIZE,alps:mc+gnu,NAME,MB/s,VALUE,pass"),
        ("threads,metric,value", "SIZE,NAME,VALUE"),
    ] {
        let mut table = format!("{header}\n");
        for (job, size, triad) in [(1, 1, 900), (2, 1, 1100), (3, 2, 2000)] {
            let figures = [("Triad", triad), ("Copy", 70), ("Add", 50 + job)];
            for (name, value) in figures.into_iter().take(if row.contains("NAME") { 3 } else { 1 }) {
                let line = row.replace("TIME", "2024-03-01T10:0JOB:00").replace("JOB", &job.to_string());
                table += &line
                    .replace("SIZE", &size.to_string())
                    .replace("NAME", name)
                    .replace("VALUE", &value.to_string());
                table += "\n";
            }
        }
        let study = with_table(spec, &table);
        study.ok(IMPORT).says("3 runs at 2 points");
        assert_eq!(study.values("triad"), [900.0, 1100.0, 2000.0], "{table}");
        assert_eq!(scaling(&study, "cores"), [1, 2], "{table}");
        assert_eq!(study.values("copy").len(), if row.contains("NAME") { 3 } else { 0 }, "{table}");
        if row.contains("NAME") {
            with_table(TIME, &table).scalerun(IMPORT).exits(2).says("it has Triad, Copy, Add");
        }
        if header.is_empty() {
            let last = table.lines().last().unwrap();
            for broken in [last[..30].to_owned(), last.repeat(2)] {
                study.write("runs.txt", &format!("{table}{broken}"));
                study.scalerun(IMPORT).exits(2).says("runs.txt:11: this is no line of a perflog");
            }
        }
    }
}
