//! `sweep` and `init --from`: the specs that they write must run.

use serde_json::json;

use crate::support::Study;

const SOLVER: &str = "#!/bin/bash\nset -e\necho \"$OMP_NUM_THREADS $MODE $1 $(cat \"$2\")\" >>\"$LEDGER\"\n";

fn with_solver() -> Study {
    let study = Study::new("");
    study.write("solver", SOLVER);
    study.write("data/mesh 1.dat", "one");
    study.write("data/mesh 2.dat", "two");
    study
}

#[test]
fn a_sweep_takes_its_program_and_files_from_the_working_folder() {
    let study = with_solver();
    let sweep =
        "sweep --threads 1,2 --param n=1,2 --env MODE=007 --repeat 1 -- ./solver 'a;$b' 'data/mesh {n}.dat'";
    study.ok(sweep).says("Wrote sweep.toml");
    let mut ledger = study.take_ledger();
    ledger.sort();
    assert_eq!(ledger, ["1 007 a;$b one", "1 007 a;$b two", "2 007 a;$b one", "2 007 a;$b two"]);
    let spec = study.read("sweep.toml");
    study.ok(sweep);
    study.scalerun("sweep -- true").exits(2).says("sweep.toml exists already");
    assert_eq!(study.read("sweep.toml"), spec);
    assert!(study.ledger().is_empty());
    study.ok("sweep --name shell --repeat 1 --threads 1 \"MODE=x ./solver {threads} /dev/stdin <'data/mesh 1.dat' | cat\"");
    assert_eq!(study.ledger(), ["1 x 1 one"]);
}

#[test]
fn a_python_script_finds_its_modules_in_a_sweep_and_in_its_export() {
    for command in ["python3 sim.py", "./sim.py"] {
        let study = Study::new("");
        study.write(
            "sim.py",
            "#!/usr/bin/env python3\nimport os, helper as h\nprint(os.environ['MODE'], h.size)\n",
        );
        study.write("helper.py", "from grid.mesh import size\n");
        study.write("grid/mesh.py", "import numbers, units\nsize = units.size\n");
        study.write("units.py", "size = 42\n");
        study.write("out/unused.py", "");
        assert!(study.program("chmod").args(["+x", "sim.py"]).status().unwrap().success());
        study.ok(&format!("sweep --repeat 2 -- 'MODE=a b' {command}"));
        assert!(!study.read("sweep.toml").contains("\"out\""));
        let export = study.ok("export sweep.toml -o ../exported");
        assert!(!export.stderr.contains("lacks"), "{}", export.stderr);
        study.ok("run ../exported/study.toml");
        study.ok("logs ../exported/study.toml").says("a b 42");
        study.ok(&format!("sweep --name other --repeat 1 'MODE=a {command} >out/a.txt'"));
    }
}

#[test]
fn an_export_names_the_modules_that_its_spec_does_not() {
    let study = Study::new("run = { binary = './sim.py', command = '{{binary}}' }");
    study.write("sim.py", "#!/usr/bin/env python3\nimport helper\n");
    study.write("helper.py", "");
    assert!(study.program("chmod").args(["+x", "sim.py"]).status().unwrap().success());
    study.ok("run study.toml");
    study.ok("export study.toml -o ../exported").says("the export lacks helper.py");
}

#[test]
fn a_sweep_that_cannot_be_right_leaves_no_file() {
    let study = with_solver();
    for (flags, message) in [
        ("--param n=1,2 -- ./solver", "write {n} where its value goes"),
        ("--ranks 1,2 -- mpirun -n 2 ./solver", "leave mpirun and its options out"),
        ("--env 1,2 -- ./solver", "write --env NAME=A,B"),
        ("--threads 0 -- ./solver", "`threads` must be a whole number"),
        ("-- ./solve", "solve"),
    ] {
        study.scalerun(&format!("sweep {flags}")).exits(2).says(message);
        assert!(!study.dir.join("sweep.toml").exists(), "{flags}");
    }
}

#[test]
fn repeats_are_added_only_while_their_time_lasts() {
    for (time, runs) in [("1ms", "succeeded=2"), ("1h", "succeeded=4")] {
        let repeat = format!("repeat = {{ min = 2, max = 4, precision = '0.00001%', time = '{time}' }}");
        let study = Study::new(&format!("[run]\ncommand = 'sleep 0.0{{{{repeat}}}}'\n{repeat}"));
        study.ok("run study.toml");
        assert_eq!(study.states(), runs);
    }
}

fn converted(study: &Study, script: &str) -> serde_json::Value {
    study.write("job.sh", script);
    study.ok("init new --from job.sh");
    json!(toml::from_str::<toml::Table>(&study.read("new/study.toml")).unwrap())
}

#[test]
fn a_slurm_script_becomes_a_study() {
    let study = with_solver();
    let spec = converted(
        &study,
        "#!/bin/bash\n#SBATCH -J x -N4 --ntasks=64 # four nodes\n#SBATCH -c 8\n#SBATCH --time=1-2\n#SBATCH -p batch\n##SBATCH -q old\n\
         #SBATCH --gres=gpu:2 --mem 900 --hint nomultithread --mail-type=END\nmodule load gcc openmpi/4\ncd $SLURM_SUBMIT_DIR\n\
         export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK}\nexport OMP_PLACES=cores\nEXE=./solver\necho starting\n\
         time srun -n $SLURM_NTASKS --cpu-bind cores \\\n  $EXE $SLURM_NTASKS 'data/mesh 1.dat' > out.$SLURM_JOB_ID 2>&1\n",
    );
    let run = json!({
        "binary": "../solver", "command": "{{binary}} {{ranks}} './mesh 1.dat'", "inputs": ["../data/mesh 1.dat"],
        "timeout": "1d2h", "memory": "900M", "repeat": 1, "env": { "OMP_PLACES": "cores" },
        "matrix": { "nodes": [4], "ranks_per_node": 16, "threads": 8, "gpus": 2 },
    });
    let site = json!({
        "partition": "batch", "submit_args": ["--hint=nomultithread"], "modules": ["gcc", "openmpi/4"], "launcher_args": "--cpu-bind cores",
    });
    assert_eq!(spec, json!({ "run": run, "sites": { "slurm": site } }));
    assert!(study.read("new/study.toml").contains("#   `--mail-type=END`"));
    study.scalerun("init new --from job.sh").exits(2).says("exists already");
    study.scalerun("init other --from solver").exits(2).says("has no header");
}

#[test]
fn the_largest_launch_is_timed_and_each_change_is_listed() {
    let header = "#SBATCH -N 4 --ntasks-per-node=16\n";
    let whole = json!({ "nodes": [4], "ranks_per_node": 16 });
    for (body, command, matrix, listed) in [
        ("srun ./solver a\nsrun -n 1 data/post", "{{binary}} a", &whole, "`srun -n 1 ./post`"),
        (
            "ONE=1\nsrun -n 64 ./solver a\nsrun -n $ONE lmp\nsrun -N1 lmp",
            "{{binary}} a",
            &whole,
            "`srun -N1 lmp`",
        ),
        ("for x in a; do\nsrun ./solver a\ndone\nsrun -n 1 lmp", "{{binary}} a", &whole, "`for x in a; do`"),
        ("srun ./solver a\nsrun -n 64 ./solver b", "./solver b", &whole, "`srun ./solver a`"),
        ("srun -n 8 ./solver a", "{{binary}} a", &json!({ "nodes": [4], "ranks_per_node": 2 }), "`64 ranks`"),
        ("srun ./solver a 2>&1 | tee out.log", "{{binary}} a", &whole, "`2>&1 | tee out.log`"),
        ("srun -o out.log ./solver a", "{{binary}} a", &whole, "`-o out.log`"),
        (
            "LOG=out.log\nsrun ./solver a >$LOG\ngrep x $LOG",
            "{{binary}} a >out.log",
            &whole,
            "`>out.log`: this is kept",
        ),
        ("srun ./solver a", "{{binary}} a", &whole, "[run]"),
    ] {
        let study = with_solver();
        study.write("data/post", SOLVER);
        let run = &converted(&study, &format!("{header}{body}\n"))["run"];
        assert_eq!((&run["command"], &run["matrix"]), (&json!(command), matrix), "{body}");
        assert_eq!(run["inputs"] == json!(["../data/post"]), body.contains("post"), "{body}");
        let text = study.read("new/study.toml");
        assert!(text.contains(listed) && text.contains("Not carried over") == (listed != "[run]"), "{text}");
    }
}

#[test]
fn a_pbs_script_becomes_a_study() {
    let spec = converted(
        &with_solver(),
        "#PBS -l select=2:ncpus=24:mpiprocs=2:ompthreads=12:model=bro,walltime=30:00\n#PBS -qwork\n#PBS -l filesystems=home\n\
         module purge\nmodule load mpi\ncd $PBS_O_WORKDIR\nmpiexec -np 4 -machinefile $PBS_NODEFILE --mca pml ucx lmp -in x\n",
    );
    let run = json!({
        "command": "lmp -in x", "before": "module purge\nmodule load mpi\n", "timeout": "00:30:00", "repeat": 1,
        "matrix": { "nodes": [2], "ranks_per_node": 2, "threads": 12 },
    });
    let site = json!({ "constraint": "model=bro", "partition": "work", "submit_args": ["-l filesystems=home"], "launcher_args": "--mca pml ucx" });
    assert_eq!(spec, json!({ "run": run, "sites": { "pbs": site } }));
}

#[test]
fn a_converted_script_does_what_the_script_did() {
    let study = with_solver();
    converted(
        &study,
        "#SBATCH --cpus-per-task=2\nexport MODE=a\nif true; then\n  MODE=b # it's later\nfi\nrm absent\n\
         cat >deck <<END\n# {{x}} $MODE\nEND\nOMP_NUM_THREADS=2\n./solver \"$MODE\" deck\necho done >>\"$LEDGER\"\n",
    );
    study.ok("run new/study.toml");
    assert_eq!(study.ledger(), ["2 b b # {{x}} b", "done"]);
}

#[test]
#[ignore = "needs hpcc and Open MPI"]
fn the_template_for_a_new_cluster_gives_a_verdict() {
    let study = Study::new("");
    study.ok("init new --template accept");
    let spec =
        study.read("new/study.toml").replace("# metrics.", "metrics.").replace("repeat = 3", "repeat = 1");
    let spec =
        spec.replace("\"site.cores\"", "1").replace("mib = 64", "mib = 1").replace("mib = 128", "mib = 1");
    study.write("new/study.toml", &spec.replace("300000", "1").replace("2500", "1e9"));
    study.scalerun("run new/study.toml").exits(1).says("3 succeeded");
    let rows = study.ok("results new/study.toml --view references --format json").json();
    let verdicts = rows.as_array().unwrap().iter().map(|row| [&row["metric"], &row["verdict"]]);
    assert_eq!(json!(Vec::from_iter(verdicts)), json!([["triad", "met"], ["gflops", "missed"]]));
}
