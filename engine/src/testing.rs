//! What the unit tests of every parser share.

use proptest::test_runner::{Config, RngSeed};
use tempfile::NamedTempFile;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}

pub fn study(spec: &str, site: &str) -> crate::error::Result<crate::spec::Study> {
    let file = crate::error::SourceFile::new("study.toml", spec);
    let mut read = |path: &str| Err(crate::error::Error::input(format!("no file {path}")));
    let spec = crate::spec::Spec::parse(
        (&file, &[], &mut read),
        None,
        site,
        &crate::scheduler::rules(),
        crate::model::migration::Language::Current,
    )?;
    Ok(spec.studies(&Default::default())?.remove(0))
}
