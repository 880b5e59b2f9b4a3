//! Getting in over SSH: the choice of client, host keys, and every way to log in.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::sshd::{CLIENTS, PASSWORD, Sshd};
use crate::support::{Outcome, Study, wait_until};

const SPEC: &str = "[run]\ncommand = 'echo ran >>\"$LEDGER\"'\n";
const DOCTOR: &str = "doctor study.toml --site far";
const RUN: &str = "run study.toml --site far";

/// Runs the study on a terminal, and types each answer once its prompt has appeared.
fn on_terminal(study: &Study, dialogue: &[(&str, &str)]) -> Outcome {
    let screen = study.dir.with_file_name("screen");
    let mut command = study.program("script");
    command
        .args(["-qec", &format!("exec \"$SCALERUN\" {RUN}"), "/dev/null"])
        .env("SCALERUN", env!("CARGO_BIN_EXE_scalerun"));
    let mut child = command
        .env("SHELL", "/bin/sh")
        .stdin(Stdio::piped())
        .stdout(std::fs::File::create(&screen).unwrap())
        .spawn()
        .unwrap();
    let mut seen = 0;
    for (prompt, answer) in dialogue {
        wait_until(prompt, || {
            study.read(&screen)[seen..].contains(prompt) || child.try_wait().unwrap().is_some()
        });
        assert!(study.read(&screen)[seen..].contains(prompt), "no {prompt:?} in {}", study.read(&screen));
        seen = study.read(&screen).len();
        // Nobody types in the instant between a prompt and the end of echoing.
        std::thread::sleep(std::time::Duration::from_millis(300));
        writeln!(child.stdin.as_ref().unwrap(), "{answer}").unwrap();
    }
    wait_until("scalerun ends", || child.try_wait().unwrap().is_some());
    Outcome {
        status: child.wait().unwrap().code().unwrap_or(-1),
        stdout: study.read(&screen),
        stderr: String::new(),
    }
}

/// Also checks that the secret is neither on the screen nor in any file of the study.
fn logs_in_with(sshd: &Sshd, dialogue: &[(&str, &str)]) {
    for client in CLIENTS {
        let (study, logins) = (sshd.study(client, SPEC), sshd.logins());
        on_terminal(&study, dialogue).exits(0);
        assert_eq!((study.ledger().len(), sshd.logins() - logins), (1, 1), "{client}");
        assert_eq!(
            study.program("grep").args(["-rqF", PASSWORD, ".."]).status().unwrap().code(),
            Some(1),
            "{client}"
        );
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_password_is_asked_for_again_and_never_kept() {
    let sshd = Sshd::up("PasswordAuthentication yes\nPubkeyAuthentication no");
    logs_in_with(&sshd, &[("password: ", "a slip"), ("password: ", PASSWORD)]);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_key_and_a_second_factor() {
    let sshd = Sshd::up(
        "UsePAM yes\nKbdInteractiveAuthentication yes\nAuthenticationMethods publickey,keyboard-interactive",
    );
    logs_in_with(&sshd, &[("Password: ", PASSWORD)]);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn only_a_key_that_the_server_knows_is_unlocked() {
    let sshd = Sshd::up("");
    sshd.make_key("unrelated", "ed25519", "another");
    sshd.write("authorized_keys", &sshd.make_key("locked", "rsa", PASSWORD));
    sshd.configure("IdentityFile DIR/unrelated\nIdentityFile DIR/locked");
    logs_in_with(&sshd, &[("locked': ", "a slip"), ("locked': ", PASSWORD)]);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_wrong_password_is_not_tried_with_the_other_client() {
    let sshd = Sshd::up("PasswordAuthentication yes\nPubkeyAuthentication no");
    sshd.configure("NumberOfPasswordPrompts 1");
    on_terminal(&sshd.study("auto", SPEC), &[("password: ", "a slip")]).exits(3).says("cannot log in to far");
    assert_eq!(sshd.read("log").matches("Failed password").count(), 1);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_refused_key_is_tried_once() {
    let sshd = Sshd::up("LogLevel VERBOSE");
    sshd.write("authorized_keys", "");
    sshd.configure("BatchMode yes");
    for (tries, client) in (1..).zip(CLIENTS) {
        sshd.study(client, SPEC).scalerun(RUN).exits(3).says("cannot log in to far").says("publickey");
        assert_eq!(sshd.read("log").matches("Failed publickey").count(), tries, "{client}");
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn the_agent_signs() {
    let sshd = Sshd::up("");
    sshd.write("authorized_keys", &sshd.make_key("held", "ecdsa", ""));
    sshd.configure("IdentityAgent SSH_AUTH_SOCK");
    let study = sshd.study("builtin", SPEC);
    // The agent lives as long as the command that it is given.
    let script = format!("ssh-add -q \"$1\" && rm \"$1\" && \"$0\" {RUN}");
    let mut agent = study.program("ssh-agent");
    agent.arg("-a").arg(sshd.dir.join("agent")).args(["sh", "-c", &script, env!("CARGO_BIN_EXE_scalerun")]);
    let output = agent.arg(sshd.dir.join("held")).output().unwrap();
    assert_eq!(study.ledger(), ["ran"], "{output:?}");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn an_unknown_changed_or_revoked_host_key_is_refused_with_its_fingerprint() {
    let sshd = Sshd::up("");
    // Even where the user's own ssh would go on.
    sshd.configure("StrictHostKeyChecking no");
    let (known, listing) = (sshd.read("known_hosts"), sshd.run("ssh-keygen", &["-lf", "host.pub"]));
    let changed = format!("[127.0.0.1]:{} {}", sshd.port, sshd.read("key.pub"));
    let revoked = format!("{known}@revoked * {}", sshd.read("host.pub"));
    let mut connections = 1;
    for (known_hosts, problem, remedy) in [
        ("", "is unknown", "accept it"),
        (&changed, "has changed", "ssh-keygen -R"),
        (&revoked, "is revoked", "administrators"),
    ] {
        sshd.write("known_hosts", known_hosts);
        for client in ["auto", "openssh"] {
            sshd.study(client, SPEC)
                .scalerun(RUN)
                .exits(3)
                .says(problem)
                .says(listing.split(' ').nth(1).unwrap())
                .says(remedy);
            connections += 1;
            let ended = || sshd.read("log").lines().filter(|line| line.starts_with("Connection ")).count();
            wait_until("sshd notes the connection's end", || ended() >= connections);
            assert_eq!(ended(), connections, "{client} tried again: {}", sshd.read("log"));
            assert_eq!(sshd.read("known_hosts"), known_hosts);
        }
    }
    assert_eq!(sshd.logins(), 0);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_hashed_entry_of_a_less_preferred_kind_is_found() {
    let sshd = Sshd::up("");
    sshd.write("my hosts", &format!("an-alias {}", sshd.read("host-ecdsa.pub")));
    sshd.run("ssh-keygen", &["-Hf", "my hosts"]);
    assert!(sshd.read("my hosts").starts_with("|1|"));
    sshd.configure("UserKnownHostsFile DIR/none \"DIR/my hosts\"\nHostKeyAlias an-alias");
    sshd.study("auto", SPEC).ok(DOCTOR).says("the builtin client");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn auto_takes_the_systems_ssh_for_a_jump_host_or_a_certificate() {
    let sshd = Sshd::up("TrustedUserCAKeys DIR/key.pub");
    let study = sshd.study("auto", SPEC);
    sshd.configure("Host far\nProxyJump gate");
    study.ok(DOCTOR).says("the system's ssh").says("ProxyJump");
    sshd.study("builtin", SPEC).scalerun(RUN).exits(3).says("ProxyJump").says("ssh_client = \"openssh\"");

    sshd.write("authorized_keys", "");
    sshd.make_key("signed", "ed25519", "");
    sshd.run("ssh-keygen", &["-qs", "key", "-I", "test", "-n", "me", "signed.pub"]);
    sshd.configure("IdentityFile DIR/signed");
    study.ok(DOCTOR).says("the system's ssh").says("has a certificate");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn auto_falls_back_when_ssh2_agrees_on_no_key_exchange() {
    let sshd = Sshd::up("KexAlgorithms sntrup761x25519-sha512@openssh.com");
    sshd.study("auto", SPEC).ok(DOCTOR).says("the system's ssh").says("key exchange");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_live_master_needs_no_login_and_stays() {
    let sshd = Sshd::up("");
    sshd.configure("ControlPath DIR/master");
    let mut ssh = Command::new("ssh");
    let mut master = ssh
        .args(["-F", "ssh_config", "-MN", "far"])
        .current_dir(&sshd.dir)
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    wait_until("the master is up", || sshd.dir.join("master").exists());
    sshd.write("authorized_keys", "");
    let study = sshd.study("auto", SPEC);
    study.ok(RUN);
    study.ok(DOCTOR).says("ControlPath");
    assert_eq!((study.ledger().len(), sshd.logins(), master.try_wait().unwrap()), (1, 1, None));
    master.kill().unwrap();
    master.wait().unwrap();
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_profile_that_leaves_and_a_missing_configuration_are_named() {
    let sshd = Sshd::up("");
    sshd.write("home/.bash_profile", "echo 'closed for maintenance' >&2; exit 1");
    for client in CLIENTS {
        sshd.study(client, SPEC)
            .scalerun(RUN)
            .exits(3)
            .says("cannot start bash on far: closed for maintenance");
    }
    assert_eq!(sshd.logins(), 2);
    std::fs::remove_file(sshd.dir.join("ssh_config")).unwrap();
    sshd.study("auto", SPEC).scalerun(RUN).exits(2).says("study.toml:").says("No such file");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_persistent_master_carries_one_password_from_command_to_command() {
    let sshd = Sshd::up("PasswordAuthentication yes\nPubkeyAuthentication no");
    sshd.configure("ControlMaster auto\nControlPath DIR/master\nControlPersist 60");
    let study = sshd.study("auto", SPEC);
    on_terminal(&study, &[("password: ", PASSWORD)]).exits(0);
    study.ok(&format!("{RUN} --redo 'repeat == 1'"));
    assert_eq!((study.ledger().len(), sshd.logins()), (2, 1));
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn ctrl_c_on_a_terminal_leaves_the_job_running() {
    let sshd = Sshd::up("");
    for client in CLIENTS {
        let study = sshd.study(client, SPEC);
        study.edit("echo ran", "until [[ -e $LEDGER.go || ! -d ~ ]]; do sleep 0.1; done; echo ran");
        on_terminal(&study, &[("0/1", "\x03")]).exits(130).says("go on");
        study.write("../ledger.go", "");
        wait_until("the run ends", || study.ledger() == ["ran"]);
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn auto_falls_back_when_only_ssh_can_log_in() {
    let sshd = Sshd::up("PasswordAuthentication yes\nPubkeyAuthentication no");
    sshd.write("askpass", &format!("#!/bin/sh\necho '{PASSWORD}'"));
    let askpass = sshd.dir.join("askpass").display().to_string();
    let mut study =
        sshd.study("auto", SPEC).with_env("SSH_ASKPASS", &askpass).with_env("SSH_ASKPASS_REQUIRE", "force");
    // Away from the terminal on which the tests may have been started.
    study.wrapper = vec!["setsid".to_owned(), "--wait".to_owned()];
    study.ok(DOCTOR).says("the system's ssh").says("asks me for password");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_password_and_then_a_key() {
    let sshd = Sshd::up("PasswordAuthentication yes\nAuthenticationMethods password,publickey");
    logs_in_with(&sshd, &[("password: ", "a slip"), ("password: ", PASSWORD)]);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_host_key_that_is_listed_without_a_port_serves_every_port() {
    let sshd = Sshd::up("");
    for client in CLIENTS {
        let study = sshd.study(client, SPEC);
        sshd.write("known_hosts", &format!("127.0.0.1 {}", sshd.read("key.pub")));
        study.scalerun(RUN).exits(3).says("is unknown").says("UserKnownHostsFile");
        sshd.write("known_hosts", &format!("127.0.0.1 {}", sshd.read("host.pub")));
        study.ok(RUN);
    }
}
