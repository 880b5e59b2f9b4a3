//! A build is the one that the user would get in a clean copy of the source.

use sha2::{Digest, Sha256};

use crate::support::Study;
use crate::support::sshd::{CLIENTS, Sshd};

const COMMIT: &str = "git -c user.name=test -c user.email=test@localhost commit -qm v";

#[track_caller]
pub fn shell(study: &Study, script: &str) -> String {
    let output = study.program("bash").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The build writes the file `out`, and the run puts that in the ledger.
fn spec(source: &str, command: &str) -> String {
    format!(
        "run.command = 'cat {{{{binary}}}} >>\"$LEDGER\"'\n\
         [build]\nsource = {source}\ncommand = '''{command}'''\nbinary = 'out'\n"
    )
}

fn built(study: &Study) -> String {
    study.ok("run study.toml");
    study.take_ledger().join(" ")
}

#[test]
fn what_git_tracks_is_kept_although_it_is_ignored() {
    for source in ["'repo/src'", "{ remote = 'repo/src' }", "'tree/src'", "{ remote = 'tree/src' }"] {
        let study = Study::new(&(spec(source, "find . -name '*.inc' >out") + "exclude = ['no.inc']"));
        shell(
            &study,
            &format!(
                "git init -q dep; cd dep; echo '*.inc' >.gitignore; touch d.inc; git add -f .; {COMMIT}; cd ..
                git init -q repo; cd repo; mkdir -p src/gen; printf '*.inc\\ngen/\\n' >src/.gitignore
                touch src/{{a,no,gone}}.inc src/gen/b.inc; git add -f .
                git -c protocol.file.allow=always submodule -q add -f ../dep src/gen/dep; {COMMIT}
                git worktree add -q ../tree; git -C ../tree -c protocol.file.allow=always submodule -q update --init
                for top in . ../tree; do rm $top/src/gone.inc; touch $top/src/{{.,gen,gen/dep}}/untracked.inc; done"
            ),
        );
        let study = study.with_env("GIT_DIR", "/nonexistent").with_env("GIT_INDEX_FILE", "/nonexistent");
        assert_eq!(built(&study), "./a.inc ./gen/b.inc ./gen/dep/d.inc", "{source}");
    }
}

#[test]
fn a_source_without_files_is_refused_at_its_line() {
    for source in ["'src'", "{ remote = 'src' }"] {
        let study = Study::new(&(spec(source, "true") + "exclude = ['*.c']"));
        study.write("src/sub/a.c", "");
        study.scalerun("run study.toml").exits(2).says("this source holds no files").says("study.toml:3");
    }
}

const LINKS: &str = r#"mkdir -p src/include; cd src; echo api >api.h; echo '*.tmp' >.gitignore
    ln -s gen/config.h config.h; ln -s "$PWD/gen/log" include/log; ln -s .. include/up; ln -s "$PWD" include/top
    ln -s ping pong; ln -s pong ping; ln -s nothing ignored.tmp; ln -s me@host '.#api.h'"#;
const USE_LINKS: &str = "mkdir gen; echo config >gen/config.h; echo log >include/log; touch include/top/made
    test -L ping; test ! -L ignored.tmp; test ! -L .#api.h; cat config.h include/up/api.h gen/log made >out";

#[test]
fn links_that_cannot_be_followed_stay_links_and_lead_into_the_copy() {
    for source in ["'src'", "{ remote = 'src' }"] {
        let study = Study::new(&spec(source, USE_LINKS));
        shell(&study, LINKS);
        assert_eq!(built(&study), "api config log", "{source}");
        assert!(!study.dir.join("src/made").exists());
        shell(&study, "ln -sfn gen/log src/config.h");
        assert_eq!(built(&study), "api log log", "{source}");
    }
    let study = Study::new(&spec("{ git = 'src', rev = 'HEAD' }", "echo made >b; cat a here/b >out"));
    shell(&study, &format!("git init -q src; cd src; ln -s b a; ln -s . here; git add .; {COMMIT}"));
    assert_eq!(built(&study), "made made");
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn links_stay_links_on_their_way_to_a_site() {
    let sshd = Sshd::up("");
    let study = sshd.study(CLIENTS[0], &spec("'src'", USE_LINKS));
    shell(&study, LINKS);
    study.ok("run study.toml --site far");
    assert_eq!(study.take_ledger(), ["api", "config", "log"]);
}

#[test]
fn a_link_that_the_first_release_left_out_runs_nothing_again() {
    let study = Study::new("");
    let format = crate::support::repository().join("tests/formats/1/.");
    assert!(study.program("cp").arg("-R").arg(format).arg(".").status().unwrap().success());
    shell(&study, "ln -s nothing src/link");
    for _ in 0..2 {
        study.ok("run study.toml --dir campaign");
        assert!(study.ledger().is_empty());
    }
    shell(&study, "ln -sfn other src/link");
    study.ok("plan study.toml --dir campaign").says("link changed");
}

#[test]
fn git_in_a_build_finds_no_repository_of_the_users() {
    for folder in ["study", "a:b"] {
        let command = "git apply tune.patch; cp kernel out; git describe --always >>out || echo none >>out";
        let study = Study::in_folder(folder, &spec("'src'", command));
        study.write("src/kernel", "plain\n");
        study.write(
            "src/tune.patch",
            "diff --git a/kernel b/kernel\n--- a/kernel\n+++ b/kernel\n@@ -1 +1 @@\n-plain\n+tuned\n",
        );
        shell(&study, &format!("git init -q; git add .; {COMMIT}"));
        let top = study.dir.display().to_string();
        let study = study.with_env("GIT_DIR", &format!("{top}/.git")).with_env("GIT_WORK_TREE", &top);
        assert_eq!(built(&study), "none tuned", "{folder}");
        assert_eq!(study.read("src/kernel"), "plain\n");
    }
}

#[test]
#[ignore = "needs CMake, Meson and Automake; run tests/run"]
fn a_tree_that_was_configured_by_hand_never_builds_the_original() {
    // How it was configured, the product, a command that relies on that, whether that may work, and one that does not.
    let cases = [
        ("cmake -B b; make -C b", "b/a", "make -C b a", false, "cmake -B b; make -C b"),
        ("cmake .", "a", "make", false, "cmake .; make"),
        ("meson setup b", "b/a", "ninja -C b", false, "meson setup b; ninja -C b"),
        (
            "autoreconf -i; mkdir b; cd b; $OLDPWD/configure",
            "b/a",
            "make -C b",
            false,
            "cd b; ../configure; make",
        ),
        ("autoreconf -i; ./configure --prefix=$PWD/i", "a", "make install", false, "./configure; make"),
        ("autoreconf -i; ./configure; make", "a", "make", true, "./configure; make"),
    ];
    for (by_hand, product, relying, works, afresh) in cases {
        let study = Study::in_folder("study", "");
        study.write("src/a.c", "#include <stdio.h>\nint main(void) { puts(\"v=0\"); }\n");
        study.write(
            "src/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.10)\nproject(a C)\nadd_executable(a a.c)\n",
        );
        study.write("src/meson.build", "project('a', 'c')\nexecutable('a', 'a.c')\n");
        study.write(
            "src/configure.ac",
            "AC_INIT(a, 1)\nAM_INIT_AUTOMAKE(foreign)\nAC_PROG_CC\nAC_OUTPUT(Makefile)\n",
        );
        study.write("src/Makefile.am", "bin_PROGRAMS = a\n");
        shell(&study, &format!("cd src; {by_hand}"));
        let listing = || shell(&study, "find src -printf '%p %s %T@\\n' | sort");
        let before = listing();
        for (command, works) in [(relying, works), (afresh, true)] {
            let build =
                format!("source = 'src', command = 'sed -i s/v=0/v=1/ a.c; {command}', binary = '{product}'");
            study.write(
                "study.toml",
                &format!("build = {{ {build} }}\nrun.command = '{{{{binary}}}} >>$LEDGER'"),
            );
            study.scalerun("run study.toml").exits(if works { 0 } else { 1 });
            assert_eq!(study.take_ledger().concat(), if works { "v=1" } else { "" }, "{by_hand}: {command}");
            // Meson's folder has a .gitignore of its own, and never reaches the copy.
            if !works && !by_hand.contains("meson") {
                study.ok("logs study.toml").says("was configured for another folder");
            }
        }
        assert_eq!(listing(), before, "{by_hand}");
    }
}

#[test]
fn a_build_that_holds_its_old_path_is_made_again_after_a_move_or_a_copy() {
    let rpath = r#"echo 'int main() { return 0; }' >a.c; cc a.c -Wl,-rpath,"$PWD" -o tool"#;
    let cases = [
        (rpath, "mv", ""),
        (r#"printf 'exec %q' "$PWD/real" >wrapper"#, "cp -a", ""),
        (r#"ln -s "$PWD/real" link"#, "cp -a", ""),
        (rpath, "mv", "sites.local.workdir = 'scratch'\n"),
    ];
    for (command, how, site) in cases {
        let command = format!("{command}; echo run >out; echo build >>\"$LEDGER\"");
        let mut study = Study::new(&format!("{site}run.repeat = 1\n{}", spec("'src'", &command)));
        study.write("src/real", "");
        assert_eq!(built(&study), "build run");
        shell(&study, &format!("{how} \"$PWD\" ../elsewhere"));
        study.dir.set_file_name("elsewhere");
        assert_eq!(built(&study), "", "{command}");
        study.edit("repeat = 1", "repeat = 2");
        assert_eq!(built(&study), "build run", "{command}");
        study.edit("repeat = 2", "repeat = 3");
        assert_eq!(built(&study), "run", "{command}");
    }
}

#[test]
fn a_setup_that_changes_folder_and_options_does_not_misdirect_the_search_for_a_program() {
    let study = Study::new(
        r#"sites.local.setup = 'cd "${LEDGER%/*}/other"; set -f; trap "echo bye" EXIT'
        run = { binary = { remote = "bin/tool" }, snapshot = ["lib*"], command = "{{binary}}" }"#,
    );
    study.write("bin/tool", "#!/bin/sh\necho asked >>\"$LEDGER\"\n");
    study.write("libx.so", "");
    study.write("../other/bin/tool", "#!/bin/sh\necho other >>\"$LEDGER\"\n");
    assert_eq!(built(&study), "asked");
}

#[test]
fn a_generated_file_that_is_out_of_date_is_made_again_and_no_other() {
    for source in ["'src'", "{ remote = 'src' }"] {
        let study = Study::new(&spec(source, "make -s stale fresh; cat stale fresh >out"));
        study.write("src/Makefile", "%: %.in\n\tcp $< $@\n");
        for (file, text) in [("stale", "old"), ("stale.in", "new"), ("fresh", "kept"), ("fresh.in", "remade")]
        {
            study.write(&format!("src/{file}"), &format!("{text}\n"));
        }
        shell(&study, "cd src; touch -d @1000 stale; touch -d @5000.01 fresh; touch -d @5000.02 fresh.in");
        assert_eq!(built(&study), "kept new", "{source}");
    }
}

/// The cache gains a line whenever a large file is read. These are the digests on those lines.
fn remembered_digests(study: &Study) -> Vec<String> {
    let cache = study.read(format!("{}/scalerun/digests", study.env["XDG_CACHE_HOME"]));
    cache.lines().map(|line| line[65..].to_owned()).collect()
}

#[test]
fn large_inputs_on_the_site_each_get_their_own_digest_whatever_the_site_is_called() {
    let study =
        Study::new("run = { command = 'true', inputs = [{ remote = 'in' }] }\nsites.other.poll = '1s'");
    let contents = ["a", "b", "c"].map(|letter| letter.repeat(1 << 20));
    for (name, text) in ["1", "2\\ \n", "3"].into_iter().zip(&contents) {
        study.write(&format!("in/{name}"), text);
    }
    study.ok("plan study.toml");
    study.ok("plan study.toml --site other");
    assert_eq!(remembered_digests(&study), contents.map(|text| hex::encode(Sha256::digest(text))));
}

#[test]
fn a_large_program_is_hashed_once() {
    let study = Study::new("run = { binary = './program', command = '{{binary}}' }");
    let program = format!("#!/bin/sh\nexit\n{}", "#".repeat(1 << 20));
    study.write("program", &program);
    study.ok("run study.toml");
    assert_eq!(remembered_digests(&study), [hex::encode(Sha256::digest(program))]);
}
