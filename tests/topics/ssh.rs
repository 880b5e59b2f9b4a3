//! Campaigns over SSH: awkward sites, large outputs, and what goes over the connection.

use std::fs;

use crate::support::sshd::{CLIENTS, Sshd, find};
use crate::support::wait_until;

const RUN: &str = "run study.toml --site far";

/// Has the site note the script of each round trip.
fn count_round_trips(sshd: &Sshd) -> impl Fn() -> usize {
    sshd.write("home/.bash_profile", "export BASH_ENV=~/count");
    sshd.write("home/count", "[[ $BASH_EXECUTION_STRING != printf*sr_script* ]] || echo >>~/trips");
    || sshd.read("home/trips").len()
}

#[test]
#[ignore = "needs sshd, tcsh and Lmod; run tests/run"]
fn a_chatty_tcsh_login_has_modules_and_disturbs_nothing() {
    let sshd = Sshd::with_shell("/usr/bin/tcsh", "Banner DIR/banner");
    sshd.write("home/.tcshrc", "echo -n 'Welcome, quota 93%'\nsetenv ACCOUNT_SHELL $shell\n");
    sshd.write("home/.bash_profile", "echo 42; echo 'a notice' >&2; read -r answer; module use ~/modules");
    sshd.write("home/modules/tool.lua", "setenv('TOOL', '7')");
    let spec = r#"
        [run]
        command = 'echo "tool $TOOL!"; echo "$ACCOUNT_SHELL $PWD" >>"$LEDGER"'
        modules = ["tool"]
        [metrics]
        tool = { regex = 'tool (\d+)!' }
    "#;
    for client in CLIENTS {
        let study = sshd.study(client, spec);
        study.edit(&format!("{:?}", sshd.workdir()), r#""~/it's \"my\" work!""#);
        study.ok(RUN);
        assert_eq!(study.values("tool"), [7.0]);
        let line = study.ledger().concat();
        assert!(line.contains(&format!("tcsh {}/home/it's \"my\" work!/", sshd.dir.display())), "{line}");
    }
}

#[test]
#[ignore = "needs sshd and GNU time; run tests/run"]
fn a_hundred_megabytes_of_binary_output_arrive_intact_in_flat_memory() {
    // New keys are agreed on in the middle of the transfer.
    let sshd = Sshd::up("RekeyLimit 30M");
    let spec = "[run]\ncommand = 'head -c 100000000 /dev/urandom; printf \"\\0\\377\\r\\n\" >\"$(printf \"odd \\377\")\"'";
    for client in CLIENTS {
        let mut study = sshd.study(client, spec);
        study.wrapper = ["time", "-f", "%M", "-o", "../peak"].map(str::to_owned).to_vec();
        study.ok(RUN);
        let peak_kib: u32 = study.read("../peak").trim().parse().unwrap();
        assert!(peak_kib < 80_000, "{client} took {peak_kib} KiB");
        let (here, there) = (&find(&study.dir, "stdout"), &find(&sshd.workdir(), "*.stdout"));
        assert_eq!(here[0].metadata().unwrap().len(), 100_000_000);
        sshd.run("cmp", &[here[0].to_str().unwrap(), there[0].to_str().unwrap()]);
        let odd: &std::ffi::OsStr = std::os::unix::ffi::OsStrExt::from_bytes(b"odd \xff");
        assert_eq!(fs::read(here[0].with_file_name(odd)).unwrap(), b"\0\xff\r\n");
        fs::remove_dir_all(sshd.workdir()).unwrap();
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn links_within_a_runs_folder_come_back() {
    let sshd = Sshd::up("");
    let spec = r#"
        run.command = 'mkdir sub; echo t=3 >out.1; ln -s ../out.1 sub/near; ln -s "$PWD/sub" whole; ln -s ~ home'
        metrics.t = { regex = 't=(\d)', file = "whole/near" }
    "#;
    let study = sshd.study("auto", spec);
    study.ok(RUN);
    study.ok("fetch study.toml");
    assert_eq!(study.values("t"), [3.0]);
    assert!(find(&study.dir, "whole")[0].is_symlink() && find(&study.dir, "home").is_empty());
}

fn a_thousand_runs_take_one_login(client: &str) {
    let sshd = Sshd::up("");
    let round_trips = count_round_trips(&sshd);
    let study = sshd
        .study(client, "[run]\ncommand = 'true {{n}}'\n[run.matrix]\nn = { from = 1, to = 1000, step = 1 }");
    let began = std::time::Instant::now();
    study.ok(RUN);
    // A poll is a look for the job, one at its records, and a download. The first few come quickly.
    let most = (40 + 6 * began.elapsed().as_secs() as usize).min(500);
    println!("{client}: {} round trips in {:?}", round_trips(), began.elapsed());
    assert!((3..most).contains(&round_trips()), "{} round trips in {:?}", round_trips(), began.elapsed());
    assert_eq!((study.values("wall_time").len(), sshd.logins()), (1000, 1));
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_thousand_runs_take_one_login_with_ssh2() {
    a_thousand_runs_take_one_login("builtin");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_thousand_runs_take_one_login_with_openssh() {
    a_thousand_runs_take_one_login("openssh");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn plan_connects_only_for_files_that_are_on_the_site() {
    let sshd = Sshd::up("");
    let round_trips = count_round_trips(&sshd);
    let study = sshd.study(
        "auto",
        "[build]\nsource = 'src'\ncommand = 'cp tool built'\nbinary = 'built'\n[run]\ncommand = '{{binary}}'",
    );
    study.write("src/tool", "#!/bin/sh\n");
    study.ok("plan study.toml --site far");
    assert_eq!(sshd.logins(), 0);

    sshd.write("home/src/tool", "#!/bin/sh\ncat a.txt b.txt >>\"$LEDGER\"");
    sshd.write("home/a.txt", "a\n");
    sshd.write("home/b.txt", "b\n");
    study.edit("source = 'src'", "source = { remote = '~/src' }");
    study.edit("[run]", "[run]\ninputs = [{ remote = '~/a.txt' }, { remote = 'b.txt' }]");
    study.ok("plan study.toml --site far");
    assert_eq!((sshd.logins(), round_trips()), (1, 1));
    assert!(!sshd.workdir().exists());

    study.ok(RUN);
    assert_eq!(study.take_ledger(), ["a", "b"]);
    sshd.write("home/b.txt", "c\n");
    study.ok(RUN);
    assert_eq!(study.take_ledger(), ["a", "c"]);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_prebuilt_program_is_the_sites_own() {
    let sshd = Sshd::up("");
    let study = sshd.study("auto", "[run]\nbinary = 'only-there'\ncommand = '{{binary}}'");
    study.scalerun(RUN).exits(2).says("only-there").says("on site far");
    for version in ["one", "two"] {
        sshd.write("home/bin/only-there", &format!("#!/bin/sh\necho {version} >>\"$LEDGER\""));
        study.ok(RUN);
        study.ok(RUN);
        assert_eq!(study.take_ledger(), [version]);
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn inputs_go_up_once_and_again_after_a_purge() {
    let sshd = Sshd::up("");
    sshd.write(
        "home/bin/tar",
        "#!/bin/bash\n[[ $1 != -xf ]] || wc -c <\"$2\" >>~/uploads\nexec /bin/tar \"$@\"",
    );
    let large_uploads = || {
        sshd.read("home/uploads").lines().filter(|bytes| bytes.parse::<u32>().unwrap() > 1_000_000).count()
    };
    let study =
        sshd.study("auto", "[run]\ncommand = 'wc -c <mesh >>\"$LEDGER\"'\ninputs = ['mesh']\nrepeat = 1");
    study.write("mesh", &"x".repeat(1_000_000));
    study.ok(RUN);
    study.edit("repeat = 1", "repeat = 2");
    study.ok(RUN);
    assert_eq!(large_uploads(), 1);
    fs::remove_dir_all(sshd.workdir()).unwrap();
    study.ok("fetch study.toml").says("no longer has the files of 2 runs");
    study.edit("repeat = 2", "repeat = 3");
    study.ok(RUN);
    assert_eq!(large_uploads(), 2);
    assert_eq!(study.ledger(), ["1000000"; 3]);
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn watching_takes_one_login() {
    let sshd = Sshd::up("");
    let study = sshd.study("auto", "run.command = 'until [[ -e ~/go || ! -d ~ ]]; do sleep 0.1; done'");
    study.ok("run study.toml --site far --detach");
    let round_trips = count_round_trips(&sshd);
    let watch = study.start("status study.toml --watch");
    wait_until("it has looked several times", || round_trips() > 4);
    sshd.write("home/go", "");
    watch.finish().exits(0).says("1 succeeded");
    assert_eq!(sshd.logins(), 2);
}
