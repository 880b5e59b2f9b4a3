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
