//! Both ends of the framing, with a pipe in place of the network.

use std::process::Stdio;

use super::*;

/// As sshd would start it, in an account with this shell and this `.bash_profile`.
async fn start(account_shell: &str, profile: &str) -> (Result<Shell, Failure>, tempfile::TempDir) {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join(".bash_profile"), profile).unwrap();
    let mut command = tokio::process::Command::new(account_shell);
    command
        .args(["-c", COMMAND])
        .env("HOME", home.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let (input, output) = (Box::new(child.stdin.take().unwrap()), Box::new(child.stdout.take().unwrap()));
    let ending = Box::pin(async move { Failure::NoShell(child.wait().await.unwrap().to_string()) });
    (Shell::start(Link { input, output, ending }).await, home)
}

async fn run(shell: &mut Shell, script: &str) -> Option<(i32, String, String)> {
    let reply = shell.exchange(Exchange { script, ..Exchange::default() }).await.unwrap()?;
    Some((reply.status, reply.text().into_owned(), reply.stderr))
}

#[tokio::test]
async fn a_profile_gives_its_variables_and_nothing_else() {
    let profile = "echo hello; read -r line; set -euC; cd /; export FROM=profile TMOUT=1 BASH_ENV=~/env\n\
                   echo 'echo chatter' >~/env; (sleep 0.05; echo late) &";
    let (shell, home) = start("sh", profile).await;
    let mut shell = shell.unwrap();
    let reply =
        run(&mut shell, "false; sleep 0.2; printf %s \"é $FROM $PWD $TMOUT$#\"; printf oh >&2; exit 255")
            .await;
    assert_eq!(reply, Some((255, format!("é profile {} 0", home.path().display()), "oh".to_owned())));
    assert_eq!(run(&mut shell, "cat").await, Some((0, String::new(), String::new())));
}

#[tokio::test]
async fn any_bytes_pass_both_ways_at_once_and_unread_input_is_dropped() {
    let (shell, home) = start("bash", "").await;
    let mut shell = shell.unwrap();
    let (input, output) = (home.path().join("in"), home.path().join("out"));
    let bytes: Vec<u8> = (0..3_000_000u32).map(|index| (index % 257) as u8).collect();
    std::fs::write(&input, &bytes).unwrap();
    for (script, expected) in [("cat # é", &bytes[..]), ("head -c 5", &bytes[..5]), ("", &[])] {
        let reply = shell.exchange(Exchange { script, input: Some(&input), output: Some(&output) }).await;
        assert_eq!(reply.unwrap().unwrap().status, 0);
        assert!(std::fs::read(&output).unwrap() == expected, "{script}");
    }
}

#[tokio::test]
async fn a_script_that_is_cut_off_does_not_start() {
    let (shell, home) = start("bash", "").await;
    let mut shell = shell.unwrap();
    shell.input.write_all(b"mark 100 0\ntouch ran\n").await.unwrap();
    drop(shell.input);
    assert_eq!(shell.output.reply("mark", |_| Ok(())).await.unwrap().unwrap().0, 1);
    assert!(!home.path().join("ran").exists());
}

#[tokio::test]
async fn a_profile_that_exits_is_no_shell() {
    assert!(matches!(start("bash", "exit 0").await.0, Err(Failure::NoShell(_))));
}

#[tokio::test]
async fn a_reply_counts_only_when_whole_however_it_is_split() {
    let whole = b"noise mark<\0ma mar\0mark>\x007\0oh\0";
    for length in 0..=whole.len() {
        let (mut far, near) = tokio::io::duplex(1);
        tokio::spawn(async move { far.write_all(&whole[..length]).await });
        let mut output = Vec::new();
        let keep = |bytes: &[u8]| Write::write_all(&mut output, bytes).on("write", std::path::Path::new(""));
        let reply =
            Incoming { stream: Box::new(near), unread: Vec::new() }.reply("mark", keep).await.unwrap();
        assert_eq!(
            reply.map(|ending| (ending, output)),
            (length == whole.len()).then(|| ((7, "oh".to_owned()), b"ma mar\0".to_vec()))
        );
    }
}
