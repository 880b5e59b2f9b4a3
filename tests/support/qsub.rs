//! A lab with Grid Engine or PBS. Its sshd is that of the Slurm lab.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use super::lab::Lab;
use super::repository;

pub fn control_gridengine(lab: &Path, action: &str) -> Result<(), String> {
    let mut command = Command::new(repository().join("tests/gridengine-lab"));
    let output = command.arg(action).arg(lab.join("gridengine")).output().unwrap();
    output.status.success().then_some(()).ok_or_else(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

impl Lab {
    /// Grid Engine is started for the test. PBS is the one whose commands are in the folder `$TEST_PBS`.
    pub fn with(scheduler: &str) -> Self {
        static STARTING: Mutex<()> = Mutex::new(());
        let lab = Self::up(&[]);
        let exports = match scheduler {
            "gridengine" => {
                let _turn = STARTING.lock();
                control_gridengine(&lab.dir, "up").unwrap();
                fs::read_to_string(lab.dir.join("gridengine/env")).unwrap()
            }
            "pbs" => {
                let commands =
                    std::env::var("TEST_PBS").expect("TEST_PBS names the folder of PBS's commands");
                format!("export PATH={commands}:$PATH\n")
            }
            _ => return lab,
        };
        let known = fs::read_to_string(lab.dir.join("env")).unwrap();
        fs::write(lab.dir.join("env"), known + &exports.replace("$PATH", &std::env::var("PATH").unwrap()))
            .unwrap();
        fs::write(lab.dir.join("home/.bash_profile"), exports).unwrap();
        lab
    }
}
