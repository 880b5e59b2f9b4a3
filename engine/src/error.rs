//! Errors that say what failed, where, and what to do next, and the exit status each one gives.

use std::fmt;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// A step failed, a run is invalid, or `compare` found a regression.
    Failed = 1,
    /// The spec or the command line is at fault. Nothing was changed.
    BadInput = 2,
    /// The site, the disk or the campaign cannot be had now. Nothing is lost.
    Unavailable = 3,
    /// A regression or a missed reference is neither shown nor ruled out.
    Inconclusive = 4,
    Interrupted = 130,
}

#[derive(Debug)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
}

impl SourceFile {
    /// Editors on Windows add a byte order mark and carriage returns, and bash chokes on both.
    pub fn new(name: impl Into<String>, text: &str) -> Arc<Self> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
        Arc::new(Self { name: name.into(), text })
    }

    pub fn read(path: &Path) -> Result<Arc<Self>> {
        const MAX_BYTES: u64 = 64 << 20;
        let name = path.display().to_string();
        let unreadable = |cause| Error::input(format!("cannot read {name}: {cause}"));
        // A pipe or a device has no length to ask for.
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(unreadable)?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::input(format!("{name} is over 64 MiB, the limit for a spec or template")));
        }
        match String::from_utf8(bytes) {
            Ok(text) => Ok(Self::new(name, &text)),
            Err(cause) => {
                let good = &cause.as_bytes()[..cause.utf8_error().valid_up_to()];
                let line = good.iter().filter(|byte| **byte == b'\n').count() + 1;
                Err(Error::input(format!("{name}:{line}: this file is not UTF-8 text"))
                    .help("save it as UTF-8"))
            }
        }
    }

    pub fn whole(self: &Arc<Self>) -> Place {
        Place { file: self.clone(), span: 0..self.text.len() }
    }
}

#[derive(Clone, Debug)]
pub struct Place {
    pub file: Arc<SourceFile>,
    pub span: Range<usize>,
}

impl Place {
    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::input(message).at(self)
    }

    pub fn text(&self) -> &str {
        self.file.text.get(self.span.clone()).unwrap_or_default()
    }

    /// The first `word` inside this place, or all of it when escapes hide the word.
    pub fn narrowed(&self, word: &str) -> Self {
        let text = self.text();
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let standing_alone = |start: &usize| {
            !text[..*start].ends_with(is_name) && !text[*start + word.len()..].starts_with(is_name)
        };
        let starts = || text.match_indices(word).map(|(start, _)| start).filter(standing_alone);
        match starts().find(|start| text[..*start].ends_with("{{")).or_else(|| starts().next()) {
            Some(start) => {
                let start = self.span.start + start;
                Self { file: self.file.clone(), span: start..start + word.len() }
            }
            None => self.clone(),
        }
    }
}

#[derive(Debug)]
pub struct Error {
    pub exit: Exit,
    pub message: String,
    /// The site did not answer, and may if it is asked again.
    pub is_transient: bool,
    /// A disk or a quota is full.
    pub is_out_of_room: bool,
    /// The parameter at fault, for a caller that knows where the spec sets it.
    pub parameter: Option<&'static str>,
    place: Option<Place>,
    help: Option<String>,
}

impl Error {
    pub fn new(exit: Exit, message: impl Into<String>) -> Self {
        Self {
            exit,
            message: message.into(),
            is_transient: false,
            is_out_of_room: false,
            parameter: None,
            place: None,
            help: None,
        }
    }

    pub fn input(message: impl Into<String>) -> Self {
        Self::new(Exit::BadInput, message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Exit::Unavailable, message)
    }

    pub fn transient(message: impl Into<String>) -> Self {
        Self { is_transient: true, ..Self::unavailable(message) }
    }

    pub fn out_of_room(self) -> Self {
        Self { is_out_of_room: true, ..self }
    }

    /// Keeps a place that is already known, which is the more exact one.
    pub fn at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    pub fn about(self, parameter: &'static str) -> Self {
        Self { parameter: Some(parameter), ..self }
    }

    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Names the point at which a spec that is fine elsewhere goes wrong.
    pub fn when(mut self, circumstances: &str) -> Self {
        if !circumstances.is_empty() {
            self.message = format!("{} (at {circumstances})", self.message);
        }
        self
    }

    pub fn unknown(what: &str, name: &str, known: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut known: Vec<String> = known.into_iter().map(|name| name.as_ref().to_owned()).collect();
        known.dedup();
        let error = Self::input(format!("unknown {what} `{name}`"));
        match nearest(name, &known) {
            Some(near) => error.help(format!("did you mean `{near}`?")),
            None if known.is_empty() => error,
            None => error.help(format!("known here: {}", known[..known.len().min(40)].join(", "))),
        }
    }
}

/// The known name that `name` is most likely a slip for.
pub fn nearest<'a>(name: &str, known: &'a [String]) -> Option<&'a String> {
    let name = name.to_lowercase();
    let likeness = |other: &String| {
        let other = other.to_lowercase();
        let edits = strsim::damerau_levenshtein(&name, &other);
        let close = edits <= name.len().max(other.len()).div_ceil(3);
        let extends =
            name.len().min(other.len()) >= 3 && (other.starts_with(&name) || name.starts_with(&other));
        (close || extends).then_some(edits)
    };
    known
        .iter()
        .filter_map(|other| Some((likeness(other)?, other)))
        .min_by_key(|pair| pair.0)
        .map(|pair| pair.1)
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Some(Place { file, span }) => {
                let first_line =
                    file.text.get(span.clone()).unwrap_or_default().lines().next().unwrap_or_default();
                // A long line is shortened, after which a secret in it could no longer be told.
                let text = crate::secrets::hide_in_place(&file.text);
                let snippet = Snippet::source(&*text)
                    .path(file.name.as_str())
                    .annotation(AnnotationKind::Primary.span(span.start..span.start + first_line.len()));
                let group =
                    Group::with_title(Level::ERROR.primary_title(self.message.as_str())).element(snippet);
                out.write_str(&Renderer::plain().render(&[group]))?;
            }
            None => write!(out, "error: {}", self.message)?,
        }
        self.help.iter().try_for_each(|help| write!(out, "\nhelp: {help}"))
    }
}

/// Turns a failure of the disk into a message with the path in it.
pub trait OnDisk<T> {
    fn on(self, action: &str, path: &Path) -> Result<T>;
}

impl<T> OnDisk<T> for std::io::Result<T> {
    fn on(self, action: &str, path: &Path) -> Result<T> {
        use std::io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        self.map_err(|cause| {
            let error = Error::unavailable(format!("cannot {action} {}: {cause}", path.display()));
            match cause.kind() {
                StorageFull | QuotaExceeded => {
                    error.out_of_room().help("free some space and try again; finished runs are kept")
                }
                PermissionDenied | ReadOnlyFilesystem => {
                    error.help("make the folder writable, or keep the campaign elsewhere with --dir")
                }
                _ => error,
            }
        })
    }
}

/// `1 run`, `2 runs`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
