//! A source is the same files whether this machine lists it or the site does, and whenever it is listed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use proptest::prelude::*;

use super::resolve::Resolver;
use crate::error::SourceFile;
use crate::model::files::{Pin, Pins, Request};
use crate::testing::seeded;
use crate::transport::Site;

fn resolve(dir: &Path, exclude: &str, request: &Request, previous: Option<&Pins>) -> Pins {
    let spec =
        format!("run.command = 'true'\nbuild = {{ command = 'true', source = 'x', exclude = [{exclude}] }}");
    let file = SourceFile::new("study.toml", &spec);
    let study = crate::testing::study(&spec, "local").unwrap();
    let mut resolver = Resolver {
        study: &study,
        spec_dir: dir,
        never: Vec::new(),
        previous,
        has_copies: true,
        checkouts: Vec::new(),
    };
    let (requests, site) =
        (BTreeMap::from([(request.clone(), file.whole())]), Site::new(&study.site, dir, dir));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(resolver.resolve(requests, &site)).unwrap()
}

fn listed(pins: &Pins) -> Vec<String> {
    let Some(Pin::Source { files, .. }) = pins.0.values().next() else { panic!("{pins:?}") };
    files.entries.iter().map(|entry| format!("{} {:?}", entry.path, entry.content)).collect()
}

#[test]
fn a_commit_that_is_known_is_listed_again_when_exclude_changes() {
    let dir = tempfile::tempdir().unwrap();
    let script = "git init -q repo; cd repo; touch a b; git add .
        git -c user.name=test -c user.email=test@localhost commit -qm v; git rev-parse HEAD";
    let made = Command::new("bash").args(["-ec", script]).current_dir(&dir).output().unwrap();
    let rev = String::from_utf8(made.stdout).unwrap().trim().to_owned();
    let request = Request::GitSource { url: "repo".to_owned(), rev };
    let whole = resolve(dir.path(), "", &request, None);
    let part = resolve(dir.path(), "'b'", &request, Some(&whole));
    assert_eq!((listed(&whole).len(), listed(&part).len()), (2, 1));
    fs::remove_dir_all(dir.path().join("repo")).unwrap();
    assert_eq!(listed(&resolve(dir.path(), "'b'", &request, Some(&part))), listed(&part));
}

#[test]
fn on_the_site_too_a_nearer_gitignore_takes_a_rule_back() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("a")).unwrap();
    for (name, text) in
        [(".gitignore", "*.o\n.*"), ("a/.gitignore", "!kept.o"), ("a/kept.o", ""), ("a/other.o", "")]
    {
        fs::write(dir.path().join(name), text).unwrap();
    }
    let files =
        listed(&resolve(dir.path(), "", &Request::RemoteSource(dir.path().display().to_string()), None));
    assert!(files.len() == 2 && files[1].starts_with("a/kept.o File"), "{files:?}");
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn the_site_lists_a_folder_as_this_machine_does(
        files in prop::collection::vec("(a/|b c/){0,2}[xé \\\\\n*'-]{1,2}\\.[oc]", 0..8),
        rules in prop::collection::vec(("(a/)?", r"((!?(\*\.o|\*\.c|a/|/b c|a/\*))\n){0,3}"), 0..4),
        exclude in "('b c'|'a/\\*\\.o')?",
    ) {
        let dir = tempfile::tempdir().unwrap();
        let rules = rules.into_iter().map(|(folder, rules)| (format!("{folder}.gitignore"), rules));
        for (name, text) in files.into_iter().chain(["main".to_owned()]).map(|name| (name.clone(), name)).chain(rules) {
            let path = dir.path().join("my src").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let source = dir.path().join("my src").display().to_string();
        let here = resolve(dir.path(), &exclude, &Request::Source(vec![source.clone()]), None);
        let there = resolve(dir.path(), &exclude, &Request::RemoteSource(source), None);
        prop_assert_eq!(listed(&there), listed(&here));
    }
}
