//! Logs that a pattern finds, as `logs/{cc}-{threads}-*.out`, each with the parameters that its path gives.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use regex::Regex;

use super::{Importer, LogParser, MAX_RUNS, points};
use crate::error::{Error, OnDisk, Result, count};
use crate::evaluation::{check_expected, read_rules};
use crate::model::measure::Reading;
use crate::plan::shape::SHAPE_NAMES;
use crate::plugin::manifest::Kind;
use crate::plugin::read::{self, OutputToRead};
use crate::readings::extract::excerpt;
use crate::readings::parsers::Context;
use crate::readings::table::heading;
use crate::spec::analyze::COLUMN_ONLY;
use crate::store::imported::ImportedRow;

const NAME_A_GROUP: &str = r"if that is a parameter, give it a group in --split, as (?<threads>\d+)";

/// The text that a path or a row gives for each name.
pub type Given = IndexMap<String, String>;

/// A part of a pattern.
enum Piece {
    Text(char),
    /// `*`
    Any,
    /// `?`
    One,
    /// `**/`
    Folders,
    /// `{name}`
    Parameter(String),
}

pub fn is_pattern(argument: &str) -> bool {
    argument.contains(['{', '*', '?']) && !Path::new(argument).is_file()
}

impl Importer<'_> {
    /// The parameter that a name in a pattern or in `--split` stands for.
    fn placeholder(&self, name: &str) -> String {
        let size = self.role_given(&heading(name).0).filter(|role| SHAPE_NAMES.contains(role));
        self.parameter_name(size.unwrap_or(name))
    }

    /// The named groups of `--split`, each with its parameter.
    pub(super) fn split_groups(&self) -> IndexMap<String, String> {
        let names = self.split.iter().flat_map(|split| split.capture_names().flatten());
        names.map(|name| (name.to_owned(), self.placeholder(name))).collect()
    }

    fn pieces(&self, pattern: &str) -> Result<Vec<Piece>> {
        let (mut pieces, mut rest) = (Vec::new(), pattern.replace("{{", "{").replace("}}", "}"));
        while let Some(letter) = rest.chars().next() {
            let (piece, length) = match letter {
                '*' if rest.starts_with("**/") => (Piece::Folders, 3),
                '*' => (Piece::Any, 1),
                '?' => (Piece::One, 1),
                '{' => match rest[1..]
                    .split_once('}')
                    .filter(|(name, _)| !name.is_empty() && !name.contains(['{', '/', ',']))
                {
                    Some((name, _)) => (Piece::Parameter(self.placeholder(name)), name.len() + 2),
                    None => {
                        return Err(Error::input(format!(
                            "a `{{` in {pattern} does not start a parameter's name, as in {{threads}}"
                        )));
                    }
                },
                other => (Piece::Text(other), other.len_utf8()),
            };
            pieces.push(piece);
            rest.drain(..length);
        }
        Ok(pieces)
    }

    /// `is_greedy` lets the first parameters take as much as they can, and `is_listed` only the spec's values.
    fn regex(&self, pieces: &[Piece], is_greedy: bool, is_listed: bool) -> Result<Regex> {
        let lazy = if is_greedy { "" } else { "?" };
        let part = |piece: &Piece| match piece {
            Piece::Text(letter) => regex::escape(&letter.to_string()),
            Piece::Any => format!("[^/]*{lazy}"),
            Piece::One => "[^/]".to_owned(),
            Piece::Folders => "(?:[^/]+/)*".to_owned(),
            // A count is never a part of a longer number.
            Piece::Parameter(name) if SHAPE_NAMES.contains(&name.as_str()) => format!(r"(\d+{lazy})"),
            Piece::Parameter(name) => match self.axis(name) {
                Some(axis) if is_listed => format!(
                    "({})",
                    Vec::from_iter(axis.values.iter().map(|it| regex::escape(&it.to_string()))).join("|")
                ),
                _ => format!("([^/]+{lazy})"),
            },
        };
        Regex::new(&format!("^{}$", String::from_iter(pieces.iter().map(part))))
            .map_err(|cause| Error::input(cause.to_string()))
    }

    /// Finds the files that fit the pattern, in the order of their names.
    pub(super) fn matching(&mut self, pattern: &str) -> Result<Vec<(PathBuf, Given)>> {
        let home = std::env::home_dir()
            .zip(pattern.strip_prefix("~/"))
            .map(|(home, rest)| format!("{}/{rest}", home.display()));
        let pattern = PathBuf::from_iter(
            Path::new(home.as_deref().unwrap_or(pattern)).components().filter(|it| it.as_os_str() != "."),
        );
        let pattern = &*pattern.to_string_lossy();
        let pieces = self.pieces(pattern)?;
        for name in pattern.split('{').filter_map(|rest| Some(heading(rest.split_once('}')?.0).0)) {
            let target = self.placeholder(&name);
            self.headings.insert(name, target);
        }
        let mut wildcards = String::new();
        for piece in &pieces {
            match piece {
                Piece::Text(letter) => wildcards += &glob::Pattern::escape(&letter.to_string()),
                Piece::Folders => wildcards += "**/",
                _ => wildcards += if wildcards.ends_with('*') { "" } else { "*" },
            }
        }
        let malformed = |cause| Error::input(format!("cannot search for {pattern}: {cause}"));
        let found = crate::wildcards::find(&wildcards).map_err(malformed)?;
        let ways = [(false, true), (true, true), (false, false), (true, false)];
        let regexes = ways
            .iter()
            .map(|(greedy, listed)| self.regex(&pieces, *greedy, *listed))
            .collect::<Result<Vec<_>>>()?;
        let (mut logs, mut misfits) = (Vec::new(), Vec::new());
        for path in found {
            let path = path.map_err(|cause| Error::input(cause.to_string()))?;
            if !path.is_file() {
                continue;
            }
            match given(&pieces, &regexes, &path.to_string_lossy())? {
                Some(given) => logs.push((path, given)),
                None => misfits.push(path),
            }
            if logs.len() + misfits.len() > MAX_RUNS {
                return Err(Error::input(format!(
                    "{pattern} matches over {MAX_RUNS} files, the limit for an import"
                )));
            }
        }
        let misfit = misfits.first().map(|first| {
            format!(
                "{}, as {}, with no whole number or not the same value where the pattern asks for one",
                count(misfits.len(), "file"),
                first.display()
            )
        });
        if logs.is_empty() {
            let help = misfit.map_or("the pattern starts from the working folder".to_owned(), |misfit| {
                format!("there are {misfit}")
            });
            return Err(Error::input(format!("no file matches {pattern}")).help(help));
        }
        self.warnings.extend(misfit.map(|misfit| format!("left out {misfit}")));
        Ok(logs)
    }

    pub(super) fn can_read_logs(&self) -> bool {
        self.study.analyze.rules.iter().any(|rule| rule.file != COLUMN_ONLY) || !self.parsers.is_empty()
    }

    /// A log is one run. With `--split`, each line that matches begins one and gives its named groups as parameters. The
    /// first run also has the lines before.
    pub(super) async fn rows_of_log(&mut self, path: &Path, given: &Given) -> Result<Vec<ImportedRow>> {
        let folder = path.parent().unwrap_or(path);
        let Some(split) = self.split.clone() else {
            let reading = self.read_log(path, folder, given).await?;
            return Ok(vec![ImportedRow { line: None, given: given.clone(), reading }]);
        };
        let text = std::fs::read(path).on("read", path)?;
        let groups = self.split_groups();
        self.headings.extend(groups.iter().map(|(name, parameter)| (heading(name).0, parameter.clone())));
        let mut parts = vec![(1, given.clone(), Vec::new())];
        let mut beginnings = Vec::new();
        for (number, line) in (1..).zip(text.split_inclusive(|byte| *byte == b'\n')) {
            if let Some(found) = split.captures(line) {
                if !beginnings.is_empty() {
                    parts.push((number, given.clone(), Vec::new()));
                }
                beginnings.push(line.trim_ascii());
                for (name, parameter) in &groups {
                    let text = found.name(name).map_or(&b"(unset)"[..], |it| it.as_bytes().trim_ascii());
                    parts[beginnings.len() - 1]
                        .1
                        .insert(parameter.clone(), String::from_utf8_lossy(text).into());
                }
            }
            parts.last_mut().into_iter().for_each(|(_, _, part)| part.extend_from_slice(line));
        }
        if beginnings.is_empty() && !groups.is_empty() {
            let names = Vec::from_iter(groups.into_keys()).join(" and ");
            return Err(Error::input(format!(
                "no line of {} matches --split, so nothing gives {names}",
                path.display()
            ))
            .help("mend the regex, or leave this log out"));
        }
        // Where each line is a run, the lines differ in their figures.
        let has_headings = text.trim_ascii().split(|byte| *byte == b'\n').count() >= 2 * beginnings.len();
        if let Some(pair) = beginnings.windows(2).find(|pair| pair[0] != pair[1])
            && has_headings
            && groups.is_empty()
            && !self.warnings.iter().any(|warning| warning.ends_with(NAME_A_GROUP))
        {
            let [one, other] = [pair[0], pair[1]].map(|line| excerpt(&String::from_utf8_lossy(line)));
            self.warnings.insert(format!(
                "the runs of {} count as repeats, though they begin with {one} and {other}; {NAME_A_GROUP}",
                path.display()
            ));
        }
        let copy = self.scratch.join("run.log");
        let mut rows = Vec::new();
        for (number, given, part) in parts {
            std::fs::write(&copy, part).on("write", &copy)?;
            let reading = self.read_log(&copy, folder, &given).await?;
            rows.push(ImportedRow { line: Some(number), given, reading });
        }
        Ok(rows)
    }

    /// A log stands for both of a run's streams, and `folder` for the run's.
    async fn read_log(&self, path: &Path, folder: &Path, given: &Given) -> Result<Reading> {
        let output = OutputToRead {
            path: path.to_owned(),
            stdout: path.to_owned(),
            stderr: path.to_owned(),
            folder: folder.to_owned(),
        };
        let analyze = &self.study.analyze;
        let rules = Vec::from_iter(analyze.rules.iter().filter(|rule| rule.file != COLUMN_ONLY));
        let mut reading = read_rules(rules, &output);
        for LogParser { plugin, chosen, folder } in &self.parsers {
            let (params, shape) = points::place(self, given, &Default::default())
                .map_err(|error| error.when(&path.display().to_string()))?;
            let scope = |name: &str| Ok(crate::plan::matrix::look_up(&params, &shape, name));
            let options = plugin
                .manifest
                .options
                .iter()
                .chain(chosen)
                .map(|option| Ok((option.name.clone(), option.value(&scope)?)));
            let options = options.collect::<Result<_>>()?;
            // A probe's parser would look for a file of each rank.
            let shape = (plugin.manifest.kind == Kind::Parser).then_some(shape);
            let context = Context { options, shape, wall_time: None };
            reading.merge(read::read(plugin, folder, &output, &context).await);
        }
        check_expected(analyze, &output, &mut reading);
        Ok(reading)
    }
}

/// `regexes` are pairs of a lazy and a greedy one. A path that the two read differently would be a guess.
fn given(pieces: &[Piece], regexes: &[Regex], path: &str) -> Result<Option<Given>> {
    let read = |regex: &Regex| {
        let names = pieces
            .iter()
            .filter_map(|piece| if let Piece::Parameter(name) = piece { Some(name) } else { None });
        let mut given = Given::new();
        for (name, text) in names.zip(regex.captures(path)?.iter().skip(1).flatten()) {
            if given
                .insert(name.clone(), text.as_str().to_owned())
                .is_some_and(|earlier| earlier != text.as_str())
            {
                return None;
            }
        }
        Some(given)
    };
    let shown =
        |given: &Given| Vec::from_iter(given.iter().map(|(name, text)| format!("{name}={text}"))).join(" ");
    let parameters = |given: &Given| {
        Vec::from_iter(given.clone().into_iter().filter(|(name, _)| !super::is_bookkeeping(name)))
    };
    for pair in regexes.chunks(2) {
        match (read(&pair[0]), read(&pair[1])) {
            (Some(one), Some(other)) if parameters(&one) != parameters(&other) => {
                return Err(Error::input(format!(
                    "{path} can be read as {} or as {}",
                    shown(&one),
                    shown(&other)
                ))
                .help("spell more of the name out in the pattern, or list the values in [run.matrix]"));
            }
            (None, None) => {}
            (one, other) => return Ok(one.or(other)),
        }
    }
    Ok(None)
}
