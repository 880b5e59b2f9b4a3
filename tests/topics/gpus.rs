//! GPUs where there are none: a made-up tree of the kernel's files, and a stand-in for nvidia-smi.

use serde_json::json;

use crate::mpi::{output, warned};
use crate::support::Study;
use crate::support::lab::Lab;

/// Gives the machine so many GPUs, as NVIDIA's driver shows them.
pub fn with_gpus(study: Study, count: usize) -> Study {
    study.write("../sys/module/nvidia/version", "550.54.15\n");
    for gpu in 0..count {
        let path = format!("../proc/driver/nvidia/gpus/0000:0{gpu}:00.0/information");
        study.write(&path, "Model: \t\t NVIDIA A100-SXM4-40GB\nIRQ:   \t\t 34\n");
    }
    let sysfs = study.dir.with_file_name("sys").display().to_string();
    study.with_env("SCALERUN_SYSFS", &sysfs)
}

#[test]
fn a_run_gets_no_more_gpus_than_exist_and_records_them_with_their_variables() {
    let spec = "run = { command = 'echo {{total_gpus}} $CUDA_VISIBLE_DEVICES', matrix.gpus = [2, 3] }";
    let study = with_gpus(Study::new(spec), 2).with_env("NCCL_ALGO", "Ring").with_env("HSA_XNACK", "1");
    study.scalerun("run study.toml").exits(1).says("asks for gpus = 3, but 2 can be seen here");
    let run = &study.view("runs")[0];
    assert_eq!(output(&study, run), ["2 0,1"]);
    for recorded in ["NCCL_ALGO", "HSA_XNACK", "NVIDIA A100-SXM4-40GB", "550.54.15"] {
        assert!(run.to_string().contains(recorded), "{recorded}: {run}");
    }
}

#[test]
fn runs_side_by_side_never_have_the_same_gpu() {
    let command = r#"mkdir "$LEDGER.$CUDA_VISIBLE_DEVICES"; sleep 0.7; rmdir "$LEDGER.$CUDA_VISIBLE_DEVICES"; echo $CUDA_VISIBLE_DEVICES >>"$LEDGER""#;
    let study =
        with_gpus(Study::new(&format!("run = {{ command = '{command}', repeat = 4, matrix.gpus = 1 }}")), 2);
    study.ok("run study.toml --jobs 4");
    let used = std::collections::BTreeSet::from_iter(study.ledger());
    assert_eq!(
        (study.states().as_str(), Vec::from_iter(used)),
        ("succeeded=4", vec!["0".into(), "1".into()])
    );
}

#[test]
fn a_gpu_of_two_tiles_is_one_gpu_however_level_zero_counts() {
    let spec = "[run]\ncommand = 'printenv ZE_AFFINITY_MASK'\nprobes = ['affinity']\n\
                matrix = { gpus = 2, env.ZE_FLAT_DEVICE_HIERARCHY = ['FLAT', 'COMPOSITE'] }";
    let study = with_gpus(Study::new(spec), 0);
    for card in 0..3 {
        for (file, text) in
            [("vendor", "0x8086\n"), ("device", "0x0bd6\n"), ("tile0/id", ""), ("tile1/id", "")]
        {
            study.write(&format!("../sys/class/drm/renderD{}/device/{file}", 128 + card), text);
        }
    }
    study.ok("run study.toml");
    let masks = Vec::from_iter(study.view("runs").iter().flat_map(|run| output(&study, run)));
    assert_eq!(masks, ["0,1,2,3", "0,1"]);
}

#[test]
#[ignore = "needs Grid Engine; run tests/run"]
fn a_gridengine_job_on_a_shared_node_has_its_granted_gpu_or_none() {
    let lab = Lab::with("gridengine");
    let spec = "run = { command = 'printenv CUDA_VISIBLE_DEVICES', timeout = '1m', matrix.gpus = 1 }\n\
                [sites.s]\nscheduler = 'gridengine'\npoll = '1s'\nexclusive = false\n";
    let study = with_gpus(lab.serve(Study::new(spec)), 2);
    study.scalerun("run study.toml --site s").exits(1).says("has not said which are its own");
    // The lab's version has no resource maps, so the site gives the variable that one would.
    let study = with_gpus(lab.serve(Study::new(&format!("{spec}env.SGE_HGR_gpu = 'gpu1'"))), 2);
    study.ok("run study.toml --site s");
    assert_eq!(output(&study, &study.view("runs")[0]), ["1"]);
}

const NVIDIA_SMI: &str = r#"while [[ $* == *--query-gpu=* ]]; do
    echo '0, GPU-aa11, 90, 6212, 300.00, 0x0000000000000000, NVIDIA A100'
    echo '1, GPU-bb22, 0, 4, 50.00, 0x0000000000000001, NVIDIA A100'
    read -r -t 0.1 <> <(:)
done"#;

#[test]
fn the_probe_finds_the_gpu_that_stayed_idle() {
    let spec = "run = { command = 'sleep 2.1', probes = ['gpu'], matrix.gpus = [1, 2] }";
    let mut study = with_gpus(Study::new(spec), 2);
    study.stand_in("nvidia-smi", NVIDIA_SMI);
    study.ok("run study.toml").says("At gpus=2, 1 of a node's 2 GPUs stayed idle");
    let runs = study.view("runs");
    assert_eq!(json!([warned(&runs[0], "idle_gpu"), warned(&runs[0], "left_running")]), json!(["", ""]));
    let values = study.ok("results study.toml --view summary --format csv");
    values.says("gpu_busy").says("gpu_memory").says("energy");
}

/// A study whose program is this bash, which waits for what the test needs of the sampler.
fn probing(gpus: &str, work: &str) -> Study {
    let run = format!("run = {{ command = 'work', probes = ['gpu'], timeout = '1m', matrix.gpus = {gpus} }}");
    let mut study = Study::new(&run);
    study.stand_in("work", work);
    study
}

#[test]
fn energy_is_that_of_all_gpus_together() {
    let mut study = with_gpus(probing("[1, 2]", "until grep -qs bb22 gpu/*.samples; do sleep 0.05; done"), 2);
    study.stand_in("nvidia-smi", NVIDIA_SMI);
    study.ok("run study.toml");
    let curve = study.ok("results study.toml --metric power --view scaling --format json").json();
    let points =
        Vec::from_iter(curve.as_array().unwrap().iter().map(|row| json!([row["labels"], row["mean"]])));
    assert_eq!(points, [300.0, 350.0].map(|watts| json!([{ "domain": "gpu" }, watts])));
}

#[test]
fn a_sampler_that_fails_gives_no_figures() {
    let work = r#"until [[ -s $LEDGER ]] && ! kill -0 $(<"$LEDGER"); do sleep 0.05; done"#;
    let mut study = with_gpus(probing("1", work), 1);
    study.stand_in(
        "nvidia-smi",
        &NVIDIA_SMI.replace("read -r -t 0.1 <> <(:)", r#"echo $$ >"$LEDGER"; exit 15"#),
    );
    study.ok("run study.toml");
    assert_eq!(warned(&study.view("runs")[0], "no_gpu_figure"), "nvidia-smi ended before the run did");
    assert!(study.values("energy").is_empty());
}

#[test]
fn amds_tool_is_asked_again_and_again_and_leaves_nothing_running() {
    let work = "until (($(cat gpu/*.samples | wc -l) > 1)); do sleep 0.05; done";
    let mut study = probing("1", work).with_env("ROCR_VISIBLE_DEVICES", "0");
    study.stand_in(
        "rocm-smi",
        r#"echo '{"card0": {"GPU use (%)": "75", "Current Socket Graphics Package Power (W)": "500.0"}}'"#,
    );
    study.ok("run study.toml");
    assert_eq!([study.values("gpu_busy"), study.values("power")], [[75.0], [500.0]]);
    assert_eq!(warned(&study.view("runs")[0], "left_running"), "");
}

#[test]
fn a_prepare_step_has_its_own_gpus_or_those_of_the_points_that_it_names() {
    let step = r#"command = 'echo {{gpus}} $CUDA_VISIBLE_DEVICES >>"$LEDGER"'"#;
    let spec = format!(
        "prepare.own = {{ {step}, gpus = 3 }}\nprepare.each = {{ {step}, launch = true, needs = 'own' }}\n\
         run = {{ command = 'true', needs = 'each', matrix.gpus = [1, 2] }}"
    );
    let study = with_gpus(Study::new(&spec), 4);
    study.ok("run study.toml");
    let mut ledger = study.ledger();
    ledger.sort();
    assert_eq!(ledger, ["1 0", "2 0,1", "3 0,1,2"]);
    study.ok("plan study.toml --site slurm --scripts").says("#SBATCH --gres=gpu:3\n#SBATCH --exclusive");
    study.with_env("CUDA_VISIBLE_DEVICES", "0").ok("plan study.toml").says("asks for gpus = 2, but");
}

#[test]
fn an_import_with_a_rank_for_each_gpu_is_one_curve_and_speaks_of_gpus() {
    let rows = "1,1,1,1000\n1,2,2,800\n1,4,4,700\n2,4,8,360\n4,4,16,190\n8,4,32,100\n";
    for headings in ["nodes,gpus,ranks", "nodes,num_gpus_per_node,ntasks"] {
        let study = Study::new("metrics.time = { unit = 's', regex = 'T (.*)' }");
        study.write("runs.csv", &format!("{headings},time\n{rows}"));
        study.ok("import study.toml runs.csv");
        let curve = study.view("scaling");
        assert_eq!(
            json!([curve.len(), curve[5]["total_gpus"], curve[5]["efficiency"]]),
            json!([6, 32, 0.3125])
        );
        study.ok("results study.toml").says("Scales poorly").says("unless GPUs are to spare");
        let fits = study.ok("results study.toml --view fits").says("efficient_gpus");
        assert!(!fits.stdout.contains("core"), "{}", fits.stdout);
        assert_eq!(study.view("fits")[0]["efficient_cores"], 2.0);
    }
}
