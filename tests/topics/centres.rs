//! What large centres have and we do not: PALS and Pyxis, as stand-ins written from their users' guides.

use crate::mpi::{output, warned, with_mpi};
use crate::support::{Study, repository};

/// Notes its options in the ledger, and starts the ranks with the variables of PALS.
const PALS: &str = r#"options=()
while [[ $1 == -* ]]; do
    case $1 in
        --no-transfer) options+=("$1"); shift; continue ;;
        -n) ranks=$2 ;;
        --ppn | --depth | --cpu-bind) ;;
        *) echo "mpiexec: unknown option $1" >&2; exit 1 ;;
    esac
    options+=("$1" "$2"); shift 2
done
echo "${options[*]}" >>"$LEDGER"
for ((rank = 0; rank < ranks; rank++)); do PALS_RANKID=$rank PALS_LOCAL_RANKID=$rank "$@" || exit; done"#;

#[test]
fn pals_starts_ranks_that_each_get_a_gpu() {
    let spec = "sites.local.launcher = 'pals'\n[run]\ncommand = 'printenv CUDA_VISIBLE_DEVICES'\n\
                wrappers = ['gpu-per-rank']\nmatrix = { ranks = 2, gpus = 2 }";
    let mut study = Study::new(spec).with_env("CUDA_VISIBLE_DEVICES", "3,2,1");
    study.stand_in("mpiexec", PALS);
    study.ok("run study.toml");
    assert_eq!(output(&study, &study.view("runs")[0]), ["2", "3"]);
    assert_eq!(study.take_ledger(), ["-n 2 --no-transfer --ppn 2 --depth 1 --cpu-bind depth"]);
    study.edit("[run]", "[run]\nlauncher_args = '--cpu-bind list:24:16'");
    study.ok("run study.toml --yes");
    assert_eq!(study.ledger(), ["-n 2 --no-transfer --ppn 2 --depth 1 --cpu-bind list:24:16"]);
}

#[test]
fn a_prepare_step_with_its_own_ranks_is_made_once_for_all_points() {
    let spec = "sites.local.launcher = 'pals'\n\
                prepare.mesh = { command = 'touch {{ranks}}x{{threads}}', ranks = 3, threads = 2 }\n\
                run = { command = 'ls {{prepare.mesh}}/3x2', needs = 'mesh', matrix.ranks = [1, 2] }";
    for (spec, launches) in [(spec.to_owned(), 3), (spec.replace(", matrix.ranks = [1, 2]", ""), 1)] {
        let mut study = Study::new(&spec);
        study.stand_in("mpiexec", PALS);
        study.ok("run study.toml");
        let ledger = study.ledger();
        assert!(
            ledger.len() == launches && ledger[0].starts_with("-n 3 --no-transfer --ppn 3 --depth 2"),
            "{ledger:?}"
        );
        study.edit("ranks = 3", "nodes = 4, ranks = 3");
        study.scalerun("plan study.toml").exits(2).says("some of the 4 nodes empty");
    }
}

#[test]
fn pyxis_gets_the_image_the_folders_and_the_studys_variables_through_srun() {
    let spec = "[run]\ncommand = 'true'\ncontainer = { image = 'a.sqsh', runtime = 'pyxis', args = '--container-writable' }\n\
                env.NCCL_ALGO = 'Ring'\nmatrix = { ranks = 1, launcher = 'srun' }";
    let mut study = Study::new(spec).with_env("CUDA_HOME", "/of/the/host");
    study.write("a.sqsh", "");
    let srun = r#"while [[ $1 == -* ]]; do echo "$1" >>"$LEDGER"; shift; done; exec "$@""#;
    study.stand_in("srun", srun);
    study.ok("run study.toml");
    let ledger = study.ledger();
    let option = |name: &str| ledger.iter().find_map(|word| word.strip_prefix(name)).unwrap();
    assert!(option("--container-image=").ends_with("/a.sqsh") && option("--container-writable").is_empty());
    assert!(
        option("--container-workdir=").starts_with(option("--container-mounts=").split(':').next().unwrap())
    );
    assert!(
        option("--container-env=").contains("NCCL_ALGO") && !option("--container-env=").contains("CUDA_HOME")
    );
    study.edit("'srun'", "'mpirun'");
    study.scalerun("plan study.toml").exits(2).says("only through srun");
}

/// Under Slurm's `MpiDefault=pmix`, Hydra's ranks inherit the number that srun gave their daemon.
#[test]
#[ignore = "needs MPICH; run tests/run"]
fn hydras_ranks_are_not_taken_for_their_daemon() {
    let study = with_mpi(Study::new("run = { command = 'true', matrix.ranks = 2 }"), "mpich")
        .with_env("PMIX_RANK", "0");
    study.ok("run study.toml");
    assert_eq!(warned(&study.view("runs")[0], "wrong_rank_count"), "");
}

#[test]
fn a_tolerance_may_differ_by_point_and_an_optional_reference_may_be_absent() {
    let spec = "run = { command = 'echo v=107', matrix.cc = ['gcc', 'icx'], env.CC = '{{cc}}' }\n\
                [metrics.v]\nregex = 'v=(\\d+)'\nreference = { value = '100', within = \"'9%' if cc == 'icx' else 0.05\" }";
    let study = Study::new(spec);
    study.scalerun("run study.toml").exits(1);
    let verdicts = Vec::from_iter(study.view("references").into_iter().map(|row| row["verdict"].clone()));
    assert_eq!(verdicts, ["missed", "met"]);
    study.edit("'100'", "'site.v'");
    study.scalerun("run study.toml").exits(2).says("has no value `v`");
    study.edit("within =", "optional = true, within =");
    study.ok("run study.toml");
    study.edit("run =", "sites.local.params.v = 50\nrun =");
    study.scalerun("run study.toml").exits(1);
}

/// GitHub retires a runner's image a few years after it came, and a job that names one never starts.
#[test]
fn the_release_workflow_names_only_runners_that_exist() {
    const RUNNERS: [&str; 3] = ["ubuntu-24.04", "ubuntu-24.04-arm", "macos-15"];
    let workflow = std::fs::read_to_string(repository().join(".github/workflows/release.yml")).unwrap();
    let lists =
        workflow.lines().filter_map(|line| line.split_once("runs-on:").or(line.split_once(" runner:")));
    let names = lists.flat_map(|(_, list)| list.split(['[', ',', ']'])).map(str::trim);
    let names = Vec::from_iter(names.filter(|name| !["", "${{ matrix.runner }}"].contains(name)));
    assert!(!names.is_empty() && names.iter().all(|name| RUNNERS.contains(name)), "{names:?}");
}
