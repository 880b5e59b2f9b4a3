//! The `affinity` and `ucx` probes, `nearest-nic`, the record of nodes, and the experiments that use them.

use serde_json::Value;

use crate::mpi::{output, warned, with_mpi};
use crate::support::{Study, repository};

fn short_ucx_experiment(mpi: &str) -> Study {
    let study = with_mpi(Study::experiment("ucx"), mpi);
    study.edit("524288 100", "32 20");
    study.edit("repeat = 3", "repeat = 1");
    study
}

/// Gives the study a made-up sysfs: four sockets of four NUMA nodes with 24 CPUs each, and an adapter on each
/// socket, in skewed order. CPU 0 is in the NUMA node `first`.
fn four_sockets(study: Study, first: u32) -> Study {
    let write = |path: String, text: String| study.write(&format!("sys/{path}"), &(text + "\n"));
    write("devices/system/cpu/online".into(), "0-383".into());
    write("devices/system/node/online".into(), "0-15".into());
    for node in 0..16 {
        let lowest = (node + 16 - first) % 16 * 24;
        let distance = |other: u32| {
            if other == node {
                "10"
            } else if other / 4 == node / 4 {
                "12"
            } else {
                "32"
            }
        };
        write(format!("devices/system/node/node{node}/cpulist"), format!("{lowest}-{}", lowest + 23));
        write(
            format!("devices/system/node/node{node}/distance"),
            (0..16).map(distance).collect::<Vec<_>>().join(" "),
        );
        for cpu in lowest..lowest + 24 {
            write(format!("devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), cpu.to_string());
            write(
                format!("devices/system/cpu/cpu{cpu}/topology/physical_package_id"),
                (node / 4).to_string(),
            );
        }
    }
    write("devices/system/cpu/cpu0/cpufreq/scaling_governor".into(), "performance".into());
    for (adapter, node) in [("mlx5_3", 0), ("mlx5_0", 4), ("mlx5_1", 8), ("mlx5_2", 12)] {
        write(format!("class/infiniband/{adapter}/device/numa_node"), node.to_string());
        write(format!("class/infiniband/{adapter}/ports/1/state"), "4: ACTIVE".into());
        write(format!("class/infiniband/{adapter}/ports/1/link_layer"), "InfiniBand".into());
    }
    let sysfs = study.dir.join("sys").display().to_string();
    study.with_env("SCALERUN_SYSFS", &sysfs)
}

#[test]
fn threads_under_a_narrow_prefix_are_oversubscribed_in_the_plan_and_in_every_table() {
    let study = Study::new(
        "[run]\ncommand = 'true'\nprefix = 'taskset -c 0'\nprobes = ['affinity']\nmatrix.threads = [1, 2]",
    );
    study
        .ok("plan study.toml")
        .says("oversubscribed: 1 point with up to 2 threads on a node, where `prefix` allows 1 CPU");
    study.ok("run study.toml");
    for view in ["runs", "summary", "scaling"] {
        for row in study.view(view) {
            let expected =
                if row["params"]["threads"] == 2 { "2 threads of 1 rank share 1 CPU (0)" } else { "" };
            assert_eq!(warned(&row, "oversubscribed"), expected, "{view}");
        }
    }
}

#[test]
fn the_plan_names_what_it_can_already_see() {
    let spec = "[run]\ncommand = 'true'\nprefix = '/usr/bin/numactl -C 0-95'\nlauncher_args = '-np 4'\n\
        [run.matrix]\nranks = 1\nthreads = [96, 120, 192]\nrails.two = {}\nrails.one = { env = { UCX_MAX_RNDV_RAILS = 1 } }";
    let study = Study::new(spec);
    let plan = study
        .ok("plan study.toml")
        .says("4 points with up to 192 threads on a node, where `prefix` allows 96 CPUs");
    plan.says("wrong_rank_count: `launcher_args` has `-np`").says("add probes = [\"ucx\"]");
}

#[test]
fn a_launcher_that_starts_too_few_ranks_makes_the_run_invalid_unless_the_probe_is_off() {
    let study = Study::new("[run]\ncommand = 'true'\nmatrix = { ranks = [1, 2], launcher = 'once' }");
    study.write("plugins/once/plugin.toml", "kind = 'launcher'\ncommand = 'env'");
    study.scalerun("run study.toml").exits(1).says("the run asked for 2 ranks and got 1");
    assert_eq!(study.states(), "invalid=1 succeeded=1");
    assert_ne!(warned(&study.view("runs")[1], "wrong_rank_count"), "");

    study.edit("'once' }", "'once' }\n[plugins.affinity]\nenabled = false");
    assert_eq!(study.ok("plan study.toml --json").json()["pending_runs"], 0);
    study.ok("run study.toml");
    assert_eq!(study.states(), "succeeded=2");
}

#[test]
#[ignore = "needs Open MPI, MPICH and UCX; run tests/run"]
fn the_ucx_experiment_gets_the_transports_that_it_asks_for() {
    // Over TCP, MPICH now and then hangs in MPI_Finalize.
    let cases =
        [("openmpi", "shared-memory", "sysv"), ("openmpi", "tcp", "tcp"), ("mpich", "shared-memory", "sysv")];
    for (mpi, transport, chosen) in cases {
        let study = short_ucx_experiment(mpi);
        study.ok(&format!("run study.toml --only \"transport == '{transport}'\""));
        let run = study.view("runs").into_iter().find(|run| run["state"] == "succeeded").unwrap();
        let (facts, over_tcp) = (&run["facts"], transport == "tcp");
        assert!(facts["ucx_transports"].as_str().unwrap().contains(chosen), "{run}");
        assert_eq!(facts["ucx_devices"], if over_tcp { "lo" } else { "memory" });
        assert!(warned(&run, "ignored_variable").is_empty() && facts["ucx"].is_string(), "{run}");
        assert_eq!((study.values("latency").len(), study.values("bandwidth").len()), (2, 2));
        let report = study.read("campaigns/ucx/local/report.html");
        assert!(["PU L#0", "node distances", "Memory domain"].iter().all(|listed| report.contains(listed)));
    }
}

#[test]
#[ignore = "needs Open MPI and UCX; run tests/run"]
fn settings_that_ucx_passes_over_are_reported() {
    let study = short_ucx_experiment("openmpi");
    study.edit(
        r#"transport.tcp = { env = { UCX_TLS = "tcp,self" } }"#,
        "transport.misspelt = { env = { UCX_MAX_RNDV_RAIL = 1 } }\ntransport.absent = { env = { UCX_NET_DEVICES = 'mlx5_3:1' } }\n\
         transport.unused = { env = { UCX_TLS = 'tcp,self', OMPI_MCA_pml = 'ob1' } }",
    );
    study.scalerun("run study.toml").exits(1).says("did not get this point's UCX_MAX_RNDV_RAIL");
    assert_eq!(study.states(), "invalid=3 succeeded=1");
    let runs = study.view("runs");
    assert_eq!(
        warned(&runs[1], "ignored_variable"),
        "UCX ignored UCX_MAX_RNDV_RAIL, which it does not know or use"
    );
    assert!(warned(&runs[2], "missing_device").contains("'mlx5_3:1' is not available"), "{}", runs[2]);
    assert!(warned(&runs[3], "ignored_variable").contains("UCX_TLS had no effect"), "{}", runs[3]);
}

#[test]
#[ignore = "needs Open MPI and UCX; run tests/run"]
fn a_run_that_fails_for_want_of_a_device_says_so() {
    let study = short_ucx_experiment("openmpi");
    study.edit(r#"UCX_NET_DEVICES = "lo""#, r#"UCX_NET_DEVICES = "mlx5_3:1""#);
    study
        .scalerun("run study.toml --only \"transport == 'tcp'\"")
        .exits(1)
        .says("'mlx5_3:1' is not available");
    let run = &study.view("runs")[1];
    assert!(run["state"] == "failed" && !warned(run, "missing_device").is_empty(), "{run}");
}

#[test]
fn the_probe_joins_a_profiler_on_each_rank_but_not_one_around_the_launcher() {
    let study = Study::new(
        "[run]\ncommand = 'true'\nmatrix = { launcher = 'once', profiler = ['rank', 'launcher'] }",
    );
    study.write("plugins/once/plugin.toml", "kind = 'launcher'\ncommand = 'env'");
    for place in ["rank", "launcher"] {
        study.write(
            &format!("plugins/{place}/plugin.toml"),
            &format!("kind = 'profiler'\ncommand = 'env'\nwraps = '{place}'"),
        );
    }
    study.ok("run study.toml");
    let seen: Vec<Value> = study.view("runs").iter().map(|run| run["facts"]["ranks"].clone()).collect();
    assert_eq!(seen, ["1".into(), Value::Null]);
}

#[test]
#[ignore = "needs Lmod, Open MPI and MPICH; run tests/run"]
fn the_launcher_and_its_recorded_version_follow_each_runs_modules() {
    let study = Study::new(
        "[run]\ncommand = 'true'\nmodules = ['{{mpi}}']\nmatrix = { ranks = 2, mpi = ['openmpi', 'mpich'] }",
    );
    for mpi in ["openmpi", "mpich"] {
        study.write(&format!("{mpi}/mpirun"), &format!("#!/bin/sh\nexec /usr/bin/mpirun.{mpi} \"$@\"\n"));
        study.write(
            &format!("../modules/{mpi}.lua"),
            &format!("prepend_path('PATH', [[{}/{mpi}]])", study.dir.display()),
        );
    }
    let modules = study.dir.with_file_name("modules").display().to_string();
    let study = study.with_env("MODULEPATH", &modules);
    study.ok("run study.toml");
    for (run, name) in study.view("runs").iter().zip(["Open MPI ", "MPICH "]) {
        assert!(
            run["facts"]["mpi"].as_str().unwrap().starts_with(name) && run["facts"]["ranks"] == "2",
            "{run}"
        );
    }
}

#[test]
#[ignore = "needs UCX; run tests/run"]
fn ucx_perftest_is_read_without_a_launcher() {
    let study = Study::new(
        "[run]\ncommand = 'ucx_perftest -l -t tag_lat -s 8 -n 1000'\n[analyze]\nparsers = ['ucx-perftest']",
    );
    study.ok("run study.toml");
    assert_eq!(study.values("latency").len(), 1);
}

/// The names are OSU's. Its programs are not ours to ship, so Intel's benchmarks stand behind them.
#[test]
#[ignore = "needs Intel MPI; run tests/run"]
fn the_suite_goes_on_after_a_benchmark_crashes_and_names_it() {
    let study = with_mpi(Study::experiment("mpi-suite"), "intel");
    study.edit("timeout = ", "where = \"benchmark in ['pt2pt/osu_latency', 'pt2pt/osu_mbw_mr', 'collective/osu_barrier']\"\ntimeout = ");
    study.edit(r#"["osu"]"#, r#"["imb"]"#);
    study.write("osu/pt2pt/osu_latency", "#!/bin/sh\nexec IMB-MPI1 PingPong -msglog 3 -iter 10\n");
    study.write("osu/collective/osu_barrier", "#!/bin/sh\nexec IMB-MPI1 Barrier -iter 10\n");
    study.write("osu/pt2pt/osu_mbw_mr", "#!/bin/sh\nkill -SEGV $$\n");
    study.scalerun("run study.toml").exits(1).says("pt2pt/osu_mbw_mr");
    assert_eq!((study.states().as_str(), study.values("latency").len()), ("failed=1 succeeded=2", 6));
}

#[test]
fn the_cluster_experiment_gives_each_variant_its_adapter() {
    let mut study = four_sockets(Study::experiment("ucx"), 5);
    study.write("study.toml", &study.read("cluster.toml"));
    study.edit("nodes = 2", "ranks = 1\nlauncher = 'none'");
    study.stand_in("osu_bibw", r#"printf '# OSU MPI Bi-Directional Bandwidth Test v5.9\n# Size      Bandwidth (MB/s)\n1   2.50\n'; echo "$UCX_NET_DEVICES" >>"$LEDGER"
        sleep 0.2  # The timer then sees the variables that the program has.
        echo '[1.0] [n:1 :0] ucp_worker.c:1763 UCX  INFO    ep_cfg[1]: tag(rc_mlx5/mlx5_0:1)' >&2"#);
    study.edit("repeat = 3", "repeat = 1");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["lo", "lo", "mlx5_0:1", "mlx5_3:1"]);
    assert_eq!(study.values("bandwidth"), [2.5; 4]);
}

#[test]
fn the_nearest_adapter_follows_the_numa_distances() {
    let study = four_sockets(Study::new(""), 0);
    let choose = |cpus: &str, local_rank: &str| {
        let script = r#". "$1"; nic_choose sys "$2" "$3"; printf %s "$nic_chosen""#;
        let mut bash = study.program("bash");
        bash.args(["-c", script, "bash"])
            .arg(repository().join("plugins/nearest-nic/rank.sh"))
            .args([cpus, local_rank]);
        String::from_utf8(bash.output().unwrap().stdout).unwrap()
    };
    let nearest =
        [("0", "3"), ("95", "3"), ("96-119", "0"), ("200,230-231", "1"), ("383", "2"), ("90-120", "0")];
    for (cpus, adapter) in nearest {
        assert_eq!(choose(cpus, "1"), format!("mlx5_{adapter}:1"), "{cpus}");
    }
    let unbound = ["0", "1", "2", "3", "4"].map(|rank| choose("0-383", rank));
    assert_eq!(unbound, ["mlx5_0:1", "mlx5_1:1", "mlx5_2:1", "mlx5_3:1", "mlx5_0:1"]);
    study.write("sys/class/infiniband/mlx5_3/ports/1/state", "1: DOWN\n");
    study.write("sys/class/infiniband/mlx5_0/ports/1/link_layer", "Ethernet\n");
    assert_eq!([choose("0", "0"), choose("96", "1")], ["mlx5_1:1", "mlx5_2:1"]);
}

#[test]
#[ignore = "needs MPICH; run tests/run"]
fn each_rank_gets_the_adapter_of_its_own_cpu_or_a_warning() {
    let spec = "[run]\ncommand = 'printenv UCX_NET_DEVICES'\nwrappers = ['nearest-nic']\nmatrix.ranks = 2";
    let study = with_mpi(four_sockets(Study::new(spec), 0), "mpich");
    study.write("sys/devices/system/node/node0/cpulist", "0\n");
    study.write("sys/devices/system/node/node9/cpulist", "1-23\n");
    study.ok("run study.toml");
    let run = &study.view("runs")[0];
    assert_eq!(output(&study, run), ["mlx5_1:1", "mlx5_3:1"]);
    assert_eq!(run["facts"]["nearest_nic"], "rank 0: mlx5_3:1, rank 1: mlx5_1:1");

    std::fs::remove_dir_all(study.dir.join("sys/class")).unwrap();
    study.ok("run study.toml --redo 'ranks == 2'");
    assert!(warned(&study.view("runs")[0], "missing_device").contains("no adapter"));
}

#[test]
fn a_node_is_recorded_and_a_change_within_a_curve_is_reported() {
    let study = four_sockets(Study::new("[run]\ncommand = 'true'\nmatrix.threads = [1]"), 0);
    study.ok("run study.toml");
    let facts = &study.view("runs")[0]["facts"];
    assert_eq!(
        [&facts["sockets"], &facts["numa_nodes"], &facts["cores"], &facts["governor"]],
        ["4", "16", "384", "performance"]
    );
    assert!(facts["adapters"].as_str().unwrap().ends_with("mlx5_2 (NUMA node 12), mlx5_3 (NUMA node 0)"));

    study.write("sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "powersave\n");
    study.edit("[1]", "[1, 2]");
    study.ok("run study.toml");
    assert!(
        warned(&study.view("scaling")[1], "mixed_provenance").contains("governor (performance, powersave)")
    );
}

#[test]
fn the_compiler_on_record_is_that_of_each_build() {
    let spec = "[build]\ncommand = 'gcc x.c'\nmatrix.version = [1, 2]\nenv.PATH = 'TOOLS/{{version}}:/usr/bin:/bin'\n[run]\ncommand = 'true'";
    let study = Study::new(spec);
    study.edit(
        "'TOOLS/{{version}}:/usr/bin:/bin'",
        &format!("\"{}/{{{{version}}}}:/usr/bin:/bin\"", study.dir.display()),
    );
    for version in [1, 2] {
        study.write(&format!("{version}/gcc"), &format!("#!/bin/sh\necho 'gcc (made up) {version}.0'\n"));
    }
    study.ok("run study.toml");
    let compilers: Vec<Value> =
        study.view("runs").iter().map(|run| run["facts"]["compiler"].clone()).collect();
    assert_eq!(compilers, ["gcc (made up) 1.0", "gcc (made up) 2.0"]);
}

#[test]
#[ignore = "needs hwloc and strace; run tests/run"]
fn describing_a_node_connects_to_no_port() {
    let mut study = Study::new("run.command = 'true'");
    study.wrapper = ["strace", "-f", "-o", "../calls", "-e", "connect,execve"].map(str::to_owned).to_vec();
    study.ok("run study.toml");
    let calls = study.read("../calls");
    assert!(calls.contains("lstopo-no-graphics") && !calls.contains("sin_port"), "{calls}");
}
