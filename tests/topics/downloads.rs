//! Sources and inputs that are given by a URL and a digest, from a real server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::sources::shell;
use crate::support::Study;
use crate::support::sshd::{Sshd, find};

/// Serves a study's folder. Below `/cut/` it hangs up halfway, and below `/moved/` it redirects.
struct Server {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn of(folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = server.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = Vec::from_iter(
                    BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
                );
                let path = lines[0].split([' ', '?']).nth(1).unwrap().to_owned();
                let name = path.rsplit('/').next().unwrap();
                let (status, body) = match std::fs::read(folder.join(name)) {
                    _ if path.starts_with("/moved/") => {
                        (format!("302 Found\r\nLocation: /{name}"), Vec::new())
                    }
                    Ok(body) => ("200 OK".to_owned(), body),
                    Err(_) => ("404 Not Found".to_owned(), Vec::new()),
                };
                let sent = if path.starts_with("/cut/") { body.len() / 2 } else { body.len() };
                requests.lock().unwrap().push(path);
                let head = format!(
                    "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.as_bytes(), &body[..sent]].concat());
            }
        });
        server
    }
}

fn digest(study: &Study, file: &str) -> String {
    hex::encode(Sha256::digest(std::fs::read(study.dir.join(file)).unwrap()))
}

/// A package whose program prints 7.
fn package(study: &Study, pack: &str) {
    study.write("pkg-1.0/configure", "#!/bin/sh\ncp data/value out\n");
    study.write("pkg-1.0/data/real", "7\n");
    shell(study, &format!("ln -s real pkg-1.0/data/value; {pack}"));
}

fn spec(url: &str, sha256: &str) -> String {
    format!(
        "prepare.pkg = {{ source = {{ url = {url:?}, sha256 = {sha256:?} }}, command = './configure', per = ['n'] }}\n\
         run = {{ needs = ['pkg'], command = 'cat {{{{prepare.pkg}}}}/out >>\"$LEDGER\"', matrix.n = [1, 2] }}\n"
    )
}

#[test]
fn a_download_is_fetched_once_and_a_mirror_changes_nothing() {
    let study = Study::new("").with_env("NO_PROXY", "*");
    package(&study, "tar czf pkg.tar.gz pkg-1.0");
    let (server, sha256) = (Server::of(study.dir.clone()), digest(&study, "pkg.tar.gz"));
    let url = format!("{}/moved/pkg.tar.gz", server.url);
    let input =
        format!("inputs = [{{ url = {url:?}, sha256 = {sha256:?} }}], before = 'tar tf pkg.tar.gz', needs");
    study.write("study.toml", &spec(&url, &sha256).replace("needs", &input));
    study.ok("plan study.toml");
    assert!(server.requests.lock().unwrap().is_empty());
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["7", "7"]);
    study.edit("/moved/", "/mirror/");
    study.edit("[1, 2]", "[1, 2, 3]");
    study.ok("run study.toml");
    assert_eq!(study.take_ledger(), ["7"]);
    assert_eq!(*server.requests.lock().unwrap(), ["/moved/pkg.tar.gz", "/pkg.tar.gz"]);
}

#[test]
fn a_download_that_is_cut_off_or_wrong_is_never_used() {
    let study = Study::new("").with_env("NO_PROXY", "*");
    package(&study, "tar cf pkg.tar pkg-1.0; head -c $(($(wc -c <pkg.tar) / 2)) pkg.tar >half");
    let (server, right, wrong) = (Server::of(study.dir.clone()), digest(&study, "pkg.tar"), "ab".repeat(32));
    let cases = [
        ("cut/pkg.tar", &right, 3, vec![right.clone(), digest(&study, "half"), "cut off".to_owned()]),
        ("pkg.tar", &wrong, 2, vec![right.clone(), wrong.clone()]),
        ("absent.tar", &right, 2, vec!["status 404".to_owned()]),
    ];
    for (path, sha256, status, words) in cases {
        study.write("study.toml", &spec(&format!("{}/{path}", server.url), sha256));
        words.iter().fold(study.scalerun("run study.toml").exits(status), |outcome, word| outcome.says(word));
        assert_eq!((study.ledger().len(), find(&study.dir.join("campaigns"), "configure").len()), (0, 0));
    }
    study.write("study.toml", &spec(&format!("{}/pkg.tar", server.url), &right));
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["7", "7"]);
}

fn from_file(study: &Study, name: &str) -> String {
    spec(
        &format!("file://{}/{name}", study.dir.display()).replace(' ', "%20"),
        &digest(study, name).to_uppercase(),
    )
}

#[test]
#[ignore = "needs zip, zstd and xz; run tests/run"]
fn every_usual_archive_is_unpacked() {
    let cases = [
        ("a.tar.bz2", "tar cjf a.tar.bz2 pkg-1.0"),
        ("a.txz", "tar cJf a.txz --format=v7 pkg-1.0"),
        ("a.tar.zst", "tar --zstd -cf a.tar.zst ./pkg-1.0"),
        ("frames.tzst", "tar c pkg-1.0 | split -b 512 --filter='zstd -q' >frames.tzst"),
        ("parallel.tzst", "tar c pkg-1.0 | pzstd -q >parallel.tzst"),
        ("a.zip", "zip -qry a.zip pkg-1.0"),
        ("flat.tgz", "chmod a-w pkg-1.0/data; tar czf flat.tgz -C pkg-1.0 .; chmod u+w pkg-1.0/data"),
        (
            "v1.0",
            "cd pkg-1.0; git init -q; git add .; git -c user.name=t -c user.email=t commit -qm v; git archive --prefix=p/ --format=tgz HEAD >../v1.0",
        ),
    ];
    for (name, pack) in cases {
        let study = Study::new("");
        package(&study, pack);
        study.write("study.toml", &from_file(&study, name));
        study.ok("run study.toml");
        assert_eq!(study.ledger(), ["7", "7"], "{name}");
    }
}

#[test]
fn a_source_that_is_no_archive_stays_a_file() {
    let study = Study::new("");
    study.write("value.txt", "7\n");
    study.write("study.toml", &from_file(&study, "value.txt").replace("./configure", "cp value.txt out"));
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["7", "7"]);
}

#[test]
#[ignore = "needs Python; run tests/run"]
fn an_archive_cannot_write_outside_its_folder() {
    let tar = |members: &str| {
        format!(
            "t = tarfile.open('bad', 'w')\nfor name, kind, link in [{members}]:\n\
             \ti = tarfile.TarInfo(name); i.type = kind; i.linkname = link; t.addfile(i)\nt.close()"
        )
    };
    let zip = |name: &str| format!("z = zipfile.ZipFile('bad', 'w'); z.writestr({name}, 'x'); z.close()");
    let through_link = "z = zipfile.ZipFile('bad', 'w'); i = zipfile.ZipInfo('l'); i.external_attr = 0o120777 << 16\n\
                        z.writestr(i, out); z.writestr('l/escaped', 'x'); z.close()";
    let cases = [
        tar("('../../../../../../outside/escaped', b'0', '')"),
        tar("(out + '/escaped', b'0', '')"),
        tar("('l', b'2', out), ('l/escaped', b'0', '')"),
        tar("('l', b'2', out), ('l/escaped', b'5', '')"),
        tar("('h', b'1', out + '/mine')"),
        zip("'../../../../../../outside/escaped'"),
        through_link.to_owned(),
    ];
    for code in cases {
        let study = Study::new("");
        study.write("outside/mine", "mine");
        study.write(
            "make.py",
            &format!("import os, tarfile, zipfile\nout = os.path.abspath('outside')\n{code}\n"),
        );
        shell(&study, "python3 make.py");
        study.write("study.toml", &from_file(&study, "bad"));
        study.scalerun("run study.toml").exits(2).says("cannot unpack bad");
        assert_eq!(
            shell(&study, "ls outside; stat -c %A.%h outside/mine | cut -c3,12"),
            "mine\nw1\n",
            "{code}"
        );
    }
}

#[test]
#[ignore = "needs sshd; run tests/run"]
fn a_download_is_fetched_here_and_sent_to_the_site() {
    let sshd = Sshd::up("");
    let study = sshd.study("builtin", "THE_SPEC\n");
    package(&study, "tar czf pkg.tgz pkg-1.0");
    study.edit("THE_SPEC", &from_file(&study, "pkg.tgz"));
    study.ok("run study.toml --site far");
    assert_eq!((study.ledger().len(), find(&sshd.workdir(), "pkg.tgz").len()), (2, 0));
}

#[test]
fn the_log_shows_a_download_without_its_credentials() {
    let study = Study::new("").with_env("NO_PROXY", "*");
    package(&study, "tar cf pkg.tar pkg-1.0");
    let url = Server::of(study.dir.clone()).url.replace("//", "//me:hunter2@") + "/pkg.tar?signature=hunter2";
    study.write("study.toml", &spec(&url, &digest(&study, "pkg.tar")));
    let log = study.ok("run study.toml -vv").says("download http://***@127.0.0.1").stderr;
    assert!(!log.contains("hunter2"), "{log}");
}

#[test]
fn downloads_whose_urls_end_alike_are_given_names() {
    let study = Study::new("");
    let entry = |name: &str| {
        let path = format!("{name}/content");
        study.write(&path, &format!("{name}\n"));
        format!("{{ url = \"file://{}/{path}\", sha256 = '{}' }}", study.dir.display(), digest(&study, &path))
    };
    let inputs = [entry("mesh"), entry("table")].join(", ");
    study
        .write("study.toml", &format!("[run]\ncommand = 'cat a content >>\"$LEDGER\"'\ninputs = [{inputs}]"));
    study.scalerun("run study.toml").exits(2).says("a download takes a `name`");
    study.edit("[{ url", "[{ name = '../a', url");
    study.scalerun("run study.toml").exits(2).says("is not a file's name");
    study.edit("../a", "a");
    study.ok("run study.toml");
    assert_eq!(study.ledger(), ["mesh", "table"]);
}

#[test]
#[ignore = "needs curl; run tests/run"]
fn a_proxy_gets_a_plain_request_and_only_those_that_are_for_it() {
    let fetch = |variable: &str, no_proxy: &str, path: &str, status: i32| {
        let study = Study::new("");
        study.write("mesh", &"data".repeat(100));
        let [web, proxy] = [(); 2].map(|()| Server::of(study.dir.clone()));
        let input = format!("{{ url = '{}/{path}', sha256 = '{}' }}", web.url, digest(&study, "mesh"));
        study.write("study.toml", &format!("run = {{ command = 'true', inputs = [{input}] }}"));
        let study = ["http_proxy", "all_proxy", "ALL_PROXY", "NO_PROXY"]
            .iter()
            .fold(study, |it, name| it.with_env(name, ""));
        study
            .with_env(variable, &proxy.url)
            .with_env("no_proxy", no_proxy)
            .scalerun("run study.toml")
            .exits(status);
        [web, proxy].map(|server| server.requests.lock().unwrap().len())
    };
    assert_eq!(fetch("http_proxy", "", "mesh", 0), [0, 1]);
    assert_eq!(fetch("http_proxy", "localhost, 127.0.0.1", "mesh", 0), [1, 0]);
    assert_eq!(fetch("https_proxy", "", "mesh", 0), [1, 0]);
    assert_eq!(fetch("https_proxy", "", "absent", 2), [1, 0]);
    assert_eq!(fetch("https_proxy", "", "cut/mesh", 3), [1, 0]);
}
