//! A real two-node Slurm cluster with an sshd, one for each test that asks.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Mutex;

use super::{Study, repository};

pub struct Lab {
    pub dir: PathBuf,
    _temporary: tempfile::TempDir,
}

impl Lab {
    /// `options` are those of `slurm-lab up`.
    pub fn up(options: &[&str]) -> Self {
        // Two labs that start together could pick the same free port.
        static STARTING: Mutex<()> = Mutex::new(());
        let _turn = STARTING.lock();
        let temporary = tempfile::Builder::new().prefix("lab").tempdir_in("/tmp").unwrap();
        let lab = Self { dir: temporary.path().join("l"), _temporary: temporary };
        lab.control("up", options);
        lab
    }

    /// `stop` or `start` with a daemon's name stages an outage.
    pub fn control(&self, action: &str, arguments: &[&str]) {
        let output = Command::new(repository().join("tests/slurm-lab"))
            .arg(action)
            .arg(&self.dir)
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success(), "slurm-lab {action}: {}", String::from_utf8_lossy(&output.stderr));
    }

    fn env(&self) -> Vec<(String, String)> {
        let text = std::fs::read_to_string(self.dir.join("env")).unwrap();
        let pairs = text.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Makes this the cluster that the study's commands see.
    pub fn serve(&self, mut study: Study) -> Study {
        study.env.extend(self.env());
        study
    }

    /// Runs one of Slurm's commands, which must succeed.
    #[track_caller]
    pub fn slurm(&self, words: &str) -> String {
        let words = shlex::split(words).unwrap();
        let output = Command::new(&words[0])
            .args(&words[1..])
            .envs(self.env())
            .current_dir(&self.dir)
            .output()
            .unwrap();
        assert!(output.status.success(), "{words:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    pub fn queue_is_empty(&self) -> bool {
        self.slurm("squeue -h -a").is_empty()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        // The folder is about to go, and only the daemons can tell why a job never ran.
        if std::thread::panicking() {
            let logs = "tail -n 15 log/*.log gridengine/spool/{qmaster,execd/*}/messages";
            if let Ok(ends) = Command::new("bash").args(["-c", logs]).current_dir(&self.dir).output() {
                eprintln!("{}", String::from_utf8_lossy(&ends.stdout));
            }
        }
        let _ = super::qsub::control_gridengine(&self.dir, "down");
        let _ = Command::new(repository().join("tests/slurm-lab")).arg("down").arg(&self.dir).output();
    }
}
