//! A study in a temporary folder, and the real binary to drive it with.

pub mod browser;
pub mod lab;
pub mod qsub;
pub mod sshd;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;

pub struct Study {
    pub dir: PathBuf,
    /// Every command gets these variables. `LEDGER` names a file in which runs can note that they ran.
    pub env: BTreeMap<String, String>,
    /// Words that go before `scalerun`.
    pub wrapper: Vec<String>,
    _temporary: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Study {
    /// The spec is `study.toml`, in a folder whose name needs quoting.
    pub fn new(spec: &str) -> Self {
        Self::in_folder("it's a study", spec)
    }

    pub fn in_folder(name: &str, spec: &str) -> Self {
        let temporary = tempfile::tempdir().unwrap();
        let (top, dir) = (temporary.path(), temporary.path().join(name));
        std::fs::create_dir(top.join("tmp")).unwrap();
        let env = [
            ("LEDGER", top.join("ledger").display().to_string()),
            ("XDG_CACHE_HOME", top.join("cache").display().to_string()),
            ("XDG_CONFIG_HOME", top.join("config").display().to_string()),
            // In a shared one, an mpirun of Open MPI 4 that ends removes the folder that another has just made.
            ("TMPDIR", top.join("tmp").display().to_string()),
            // Without a file to read, Slurm's clients would ask DNS.
            ("SLURM_CONF", "/dev/null".to_owned()),
            ("OMPI_ALLOW_RUN_AS_ROOT", "1".to_owned()),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1".to_owned()),
            ("OMPI_MCA_btl_tcp_if_include", "lo".to_owned()),
            ("OMPI_MCA_oob_tcp_if_include", "lo".to_owned()),
            ("HYDRA_IFACE", "lo".to_owned()),
            ("UCX_NET_DEVICES", "lo".to_owned()),
        ];
        let study = Self {
            dir,
            env: env.map(|(name, value)| (name.to_owned(), value)).into(),
            wrapper: Vec::new(),
            _temporary: temporary,
        };
        study.write("study.toml", spec);
        study
    }

    /// A copy of one of the repository's experiments.
    pub fn experiment(name: &str) -> Self {
        let study = Self::in_folder(name, "");
        let source = repository().join("experiments").join(name);
        for entry in
            std::fs::read_dir(source).unwrap().flatten().filter(|entry| entry.file_name() != "campaigns")
        {
            assert!(
                Command::new("cp").arg("-R").arg(entry.path()).arg(&study.dir).status().unwrap().success()
            );
        }
        study
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Self {
        self.env.insert(name.to_owned(), value.to_owned());
        self
    }

    /// A file that starts with `#!` is made executable.
    pub fn write(&self, path: &str, text: &str) {
        let path = self.dir.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text).unwrap();
        if text.starts_with("#!") {
            std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.dir.join(path);
        std::fs::read_to_string(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
    }

    pub fn edit(&self, old: &str, new: &str) {
        let spec = self.read("study.toml");
        assert!(spec.contains(old), "the spec has no {old:?}");
        self.write("study.toml", &spec.replace(old, new));
    }

    /// Puts a stand-in command first on the `PATH`.
    pub fn stand_in(&mut self, name: &str, script: &str) {
        self.write(&format!("../bin/{name}"), &format!("#!/bin/bash\n{script}\n"));
        let path = self.env.get("PATH").cloned().unwrap_or_else(|| std::env::var("PATH").unwrap());
        self.env.insert("PATH".to_owned(), format!("{}:{path}", self.dir.with_file_name("bin").display()));
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).envs(&self.env).stdin(Stdio::null());
        command
    }

    /// `words` are split as a shell would.
    pub fn command(&self, words: &str) -> Command {
        let mut program = self.wrapper.iter().map(String::as_str).chain([binary()]);
        let mut command = self.program(program.next().unwrap());
        command.args(program).args(shlex::split(words).unwrap());
        command
    }

    pub fn scalerun(&self, words: &str) -> Outcome {
        self.start(words).finish()
    }

    #[track_caller]
    pub fn ok(&self, words: &str) -> Outcome {
        self.scalerun(words).exits(0)
    }

    pub fn start(&self, words: &str) -> Background {
        let (stdout, stderr) =
            (tempfile::NamedTempFile::new().unwrap(), tempfile::NamedTempFile::new().unwrap());
        let child = self
            .command(words)
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .process_group(0)
            .spawn()
            .unwrap();
        Background { child, stdout, stderr }
    }

    #[track_caller]
    pub fn view(&self, view: &str) -> Vec<Value> {
        self.ok(&format!("results study.toml --view {view} --format json")).json().as_array().unwrap().clone()
    }

    /// How many runs are in each state, as `failed=1 succeeded=2`.
    #[track_caller]
    pub fn states(&self) -> String {
        let status = self.ok("status study.toml --json").json();
        let counts: BTreeMap<&String, &Value> =
            status["runs"].as_object().unwrap().iter().filter(|(_, count)| **count != 0).collect();
        counts.iter().map(|(state, count)| format!("{state}={count}")).collect::<Vec<_>>().join(" ")
    }

    /// One metric's values, in the order of points and repeats.
    #[track_caller]
    pub fn values(&self, metric: &str) -> Vec<f64> {
        self.view("values")
            .iter()
            .filter(|row| row["metric"] == metric)
            .map(|row| row["value"].as_f64().unwrap())
            .collect()
    }

    /// The lines that runs appended to `$LEDGER`, in order.
    pub fn ledger(&self) -> Vec<String> {
        std::fs::read_to_string(&self.env["LEDGER"]).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    /// The same lines sorted, and the file emptied.
    pub fn take_ledger(&self) -> Vec<String> {
        let mut lines = self.ledger();
        std::fs::write(&self.env["LEDGER"], "").unwrap();
        lines.sort();
        lines
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "\nstdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that stdout or stderr has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\nstdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|cause| panic!("{cause}: {}", self.stdout))
    }
}

/// A scalerun that is still going. It is killed if the test ends first.
pub struct Background {
    child: Child,
    stdout: tempfile::NamedTempFile,
    stderr: tempfile::NamedTempFile,
}

impl Background {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// A process that a signal ended has the status -1.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let began = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(began.elapsed() < 2 * PATIENCE, "scalerun did not end:\n{}", self.stderr());
            std::thread::sleep(Duration::from_millis(5));
        }
        let stdout = String::from_utf8_lossy(&std::fs::read(&self.stdout).unwrap()).into_owned();
        Outcome { status: self.child.wait().unwrap().code().unwrap_or(-1), stdout, stderr: self.stderr() }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

const PATIENCE: Duration = Duration::from_secs(120);

pub fn repository() -> &'static Path {
    Path::new(MOVED_TO.as_deref().unwrap_or(env!("CARGO_MANIFEST_DIR")))
}

/// tests/newer-slurm runs these tests on another system, where a copy of the repository has the binary at its top.
static MOVED_TO: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("SCALERUN_TESTS_MOVED_TO").ok());

pub fn binary() -> &'static str {
    static MOVED: LazyLock<Option<String>> =
        LazyLock::new(|| Some(format!("{}/scalerun", MOVED_TO.as_ref()?)));
    MOVED.as_deref().unwrap_or(env!("CARGO_BIN_EXE_scalerun"))
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn signal(name: &str, pids: &[u32]) {
    Command::new("kill")
        .arg(format!("-{name}"))
        .args(pids.iter().map(u32::to_string))
        .stderr(Stdio::null())
        .status()
        .unwrap();
}

pub fn is_alive(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

/// Words that run the command after them with mounts of its own, which `script` makes.
pub fn in_private_mounts(script: &str) -> Vec<String> {
    let script = format!("{script}\nexec \"$@\"");
    let as_user: &[&str] =
        if rustix::process::getuid().is_root() { &[] } else { &["--map-current-user", "--keep-caps"] };
    [&["unshare", "--mount"], as_user, &["sh", "-ec", &script, "sh"]]
        .concat()
        .into_iter()
        .map(str::to_owned)
        .collect()
}
