//! Everything outside the spec that a study depends on, pinned by content.
//!
//! The plan says what it needs as requests; `resolve` answers each with a pin. Pins are stored with the
//! campaign, so `resume` sees the same files whatever was edited since.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::provenance::Revision;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Deck(String),
    Header,
    Plugin(String),
    Source(Vec<String>),
    GitSource {
        url: String,
        rev: String,
    },
    /// The paths or the repository of a source, as one commit has them.
    Committed {
        source: Box<Request>,
        commit: String,
    },
    RemoteSource(String),
    DownloadedSource(Download),
    /// A prepare step's source, which has an `exclude` of its own. The bare requests have that of `[build]`.
    Excluding {
        source: Box<Request>,
        exclude: Vec<String>,
    },
    DownloadedInput(Download),
    Input(String),
    RemoteInput(String),
    /// An input on the site that the spec gives no `copy`. What a run could write to gets one copy there.
    GuardedInput(String),
    Image(String),
    Program {
        path: String,
        remote: bool,
        libraries: Option<Vec<String>>,
        search: PathLookup,
    },
}

impl Request {
    /// The request itself, and the patterns that it leaves out.
    pub fn with_exclusions<'a>(&'a self, of_build: &'a [String]) -> (&'a Self, &'a [String]) {
        match self {
            Self::Excluding { source, exclude } => (source, exclude),
            _ => (self, of_build),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Download {
    pub url: String,
    pub sha256: Digest,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// How a bundle is made from a download.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetch {
    pub download: Download,
    /// The file's name, for as long as it is one file.
    pub name: String,
    /// For a source: unpack it if it is an archive, and leave out what these patterns match.
    pub unpack_without: Option<Vec<String>>,
}

/// What decides the site's `PATH` when a program is given by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PathLookup {
    pub setup: String,
    pub site_env: BTreeMap<String, Option<String>>,
    pub modules: Vec<String>,
    pub path: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pin {
    Text {
        name: String,
        text: String,
    },
    BuiltInPlugin,
    Plugin {
        manifest: String,
        folder: PathBuf,
        files: Bundle,
    },
    Source {
        files: Bundle,
        commit: Option<String>,
        /// The files differ from that commit's.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_dirty: bool,
        /// The `exclude` with which that commit was listed.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        without: Vec<String>,
        /// Links that cannot be followed were listed, which version 0.1 did not do.
        #[serde(default)]
        has_links: bool,
        /// The digest of a listing with such links, and the one that version 0.1 gave the same files.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        known_as: Option<(Digest, Digest)>,
    },
    Inputs(Vec<Input>),
    Program(Program),
    Image(Image),
}

/// A container's image. It stays where it is on the site.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    /// The image's absolute path.
    pub path: String,
    pub digest: Digest,
    /// A checksum of its names, sizes and times, by which it is seen to be unchanged without being read.
    pub stamp: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    /// The relative path by which the spec named it, if that is more than its name.
    pub relative: Option<String>,
    /// A bundle that holds the input under `name`.
    pub files: Bundle,
    /// Where it already is on the site, if runs use it there and not a copy.
    pub site_path: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    pub name: String,
    pub digest: Digest,
    /// Where it was found. It runs from there while it is unchanged, since programs look beside
    /// themselves for libraries and data.
    pub original: String,
    /// The program and its `snapshot` libraries.
    pub files: Bundle,
    /// `snapshot` was given: it always runs from the copy.
    pub frozen: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(Request, Pin)>", into = "Vec<(Request, Pin)>")]
pub struct Pins(pub BTreeMap<Request, Pin>);

impl From<Vec<(Request, Pin)>> for Pins {
    fn from(pairs: Vec<(Request, Pin)>) -> Self {
        Self(pairs.into_iter().collect())
    }
}

impl From<Pins> for Vec<(Request, Pin)> {
    fn from(pins: Pins) -> Self {
        pins.0.into_iter().collect()
    }
}

impl Pin {
    pub fn source(files: Bundle, commit: Option<String>, without: Vec<String>) -> Self {
        Self::Source { files, commit, is_dirty: false, without, has_links: true, known_as: None }
    }

    pub fn revision(&self) -> Option<Revision> {
        let Self::Source { commit, is_dirty, .. } = self else { return None };
        Some(Revision { commit: commit.clone()?, is_dirty: *is_dirty })
    }

    /// The bundles of which a copy is kept.
    pub fn kept(&self) -> Vec<&Bundle> {
        match self {
            Self::Plugin { files, .. } | Self::Source { files, .. } => vec![files],
            Self::Inputs(inputs) => {
                inputs.iter().filter(|input| input.site_path.is_none()).map(|input| &input.files).collect()
            }
            Self::Program(program) if program.frozen || !program.files.on_site => vec![&program.files],
            _ => Vec::new(),
        }
    }

    pub fn inputs(&self) -> &[Input] {
        if let Self::Inputs(inputs) = self { inputs } else { &[] }
    }
}

impl Input {
    /// One that stays on the site is left beside the modules that it has there.
    pub fn is_python_script(&self) -> bool {
        self.name.ends_with(".py") && self.site_path.is_none()
    }

    /// The file, relative to the campaign's folder on the site, by which a job tells that it is unchanged.
    /// Its name has the stamp's format, since the queued jobs of an earlier release compare with their own.
    pub fn stamp(&self) -> String {
        format!(
            "files/{}.2.stamp",
            Digest::of(format!("{} {}", self.files.digest, self.site_path.as_deref().unwrap_or_default()))
                .short()
        )
    }
}

impl Pins {
    /// The bundles of which a copy is kept.
    pub fn kept(&self) -> Vec<&Bundle> {
        self.0.values().flat_map(Pin::kept).collect()
    }
}

/// A tree of files, known by its names and contents alone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bundle {
    pub digest: Digest,
    pub entries: Vec<Entry>,
    /// Its originals are on the site, and so is its only copy.
    pub on_site: bool,
    /// Names its copy, where `digest` is that of an earlier listing with fewer entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copy: Option<Digest>,
    /// It is known by the digest that the spec gives, and is fetched only when its copy is made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetch: Option<Fetch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    pub content: Content,
    #[serde(skip)]
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    File(Digest),
    Executable(Digest),
    Link(String),
    Folder,
}

/// Where an entry can be copied from. Only the process that resolved it knows.
#[derive(Clone, Debug, Default)]
pub enum Origin {
    #[default]
    Unknown,
    Path(PathBuf),
    Embedded(&'static [u8]),
}

impl Entry {
    pub fn embedded(path: &str, bytes: &'static [u8]) -> Self {
        Self {
            path: path.to_owned(),
            content: Content::Executable(Digest::of(bytes)),
            origin: Origin::Embedded(bytes),
        }
    }

    pub fn digest(&self) -> Option<Digest> {
        match self.content {
            Content::File(digest) | Content::Executable(digest) => Some(digest),
            Content::Link(_) | Content::Folder => None,
        }
    }
}

impl Bundle {
    pub fn new(mut entries: Vec<Entry>) -> Self {
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        entries.dedup_by(|a, b| a.path == b.path);
        let mut listing = String::from("scalerun files 1\n");
        for Entry { path, content, .. } in &entries {
            let _ = match content {
                Content::File(digest) => write!(listing, "file\0{path}\0{digest}\0"),
                Content::Executable(digest) => write!(listing, "executable\0{path}\0{digest}\0"),
                Content::Link(target) => write!(listing, "link\0{path}\0{target}\0"),
                Content::Folder => write!(listing, "folder\0{path}\0"),
            };
        }
        Self { digest: Digest::of(listing), entries, on_site: false, copy: None, fetch: None }
    }

    /// Where its copy is, relative to the campaign's folder, both here and on the site.
    pub fn folder(&self) -> String {
        format!("files/{}", self.copy.unwrap_or(self.digest).short())
    }

    /// A bundle that was read from the stored study does not, and must be listed again to be copied.
    pub fn knows_its_originals(&self) -> bool {
        self.entries.iter().all(|entry| entry.digest().is_none() || !matches!(entry.origin, Origin::Unknown))
    }

    /// Which files differ from `old`, in words.
    pub fn changes_since(&self, old: &Self) -> Vec<String> {
        if let (Some(before), Some(after)) = (&old.fetch, &self.fetch)
            && before.download.sha256 != after.download.sha256
        {
            return vec![format!(
                "{} {:.8} → {:.8}",
                after.name, before.download.sha256, after.download.sha256
            )];
        }
        let by_path = |bundle: &'_ Self| {
            bundle.entries.iter().map(|entry| (entry.path.clone(), entry.clone())).collect()
        };
        let (before, after): (BTreeMap<_, _>, BTreeMap<_, _>) = (by_path(old), by_path(self));
        let changed = after.iter().filter_map(|(path, entry)| match before.get(path) {
            None => Some(format!("{path} added")),
            Some(was) if was.content == entry.content => None,
            Some(was) => Some(match (was.digest(), entry.digest()) {
                (Some(old), Some(new)) if old != new => format!("{path} {old:.8} → {new:.8}"),
                _ => format!("{path} changed its mode or kind"),
            }),
        });
        changed
            .chain(
                before.keys().filter(|path| !after.contains_key(*path)).map(|path| format!("{path} removed")),
            )
            .collect()
    }
}
