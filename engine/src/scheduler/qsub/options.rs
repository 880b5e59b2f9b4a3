//! qsub's options. They go on its command line, where no character of a value has a meaning, and where they beat the
//! site's files of defaults. So a job has a header only if the site brings its own.

use std::sync::Arc;

use crate::error::{Error, Result, SourceFile};
use crate::job::script;
use crate::model::allocation::Allocation;
use crate::shell;

/// An option, and the words that follow it.
pub type Setting = Vec<String>;

pub fn setting(option: &str, value: impl Into<String>) -> Setting {
    vec![option.to_owned(), value.into()]
}

/// How one scheduler's qsub spells its options, and which of them a study may not touch.
pub struct Dialect {
    /// What begins a line of a header.
    pub prefix: &'static str,
    /// Whether an option is one letter, to which its value may be glued.
    pub has_letters: bool,
    /// The options, and the names after `-l` or `-W`, that would hide a job from scalerun or break the order of steps.
    pub ours: &'static [&'static str],
    /// The resources that follow from the study, each from the keys beside it.
    pub derived: &'static [(&'static str, &'static str)],
}

impl Dialect {
    /// Groups the items of `submit_args` into settings. People write "-l a=b" as one item too, and even "-m e -M me".
    pub fn settings_in(&self, items: &[String]) -> Vec<Setting> {
        let mut settings: Vec<Setting> = Vec::new();
        for item in &Vec::from_iter(items.iter().flat_map(|item| several_in(item))) {
            let is_option =
                item.strip_prefix('-').is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()));
            match settings.last_mut() {
                Some(last) if !is_option => last.push(item.clone()),
                _ => settings.push(self.split(item)),
            }
        }
        settings
    }

    fn split(&self, item: &str) -> Setting {
        let glued = if self.has_letters && item.starts_with('-') { item.split_at_checked(2) } else { None };
        match glued.or_else(|| item.split_once(' ')) {
            Some(("-pe", rest)) => {
                ["-pe"].into_iter().chain(rest.split_whitespace()).map(str::to_owned).collect()
            }
            // An empty value must keep its place, or the option would take the next word.
            Some((option, value)) if !value.is_empty() || item.ends_with(' ') => {
                setting(option, value.trim())
            }
            _ => vec![item.trim().to_owned()],
        }
    }

    /// The settings on the directive lines of a site's own header.
    pub fn stated_in(&self, header: &str) -> Vec<Setting> {
        let words = |line: &str| {
            let line = line.trim_start().strip_prefix(self.prefix)?;
            shlex::split(line).or_else(|| Some(line.split_whitespace().map(str::to_owned).collect()))
        };
        header.lines().filter_map(words).flat_map(|words| self.settings_in(&words)).collect()
    }

    fn refuse_ours(&self, written: &str, names: &[&str]) -> Result<()> {
        match names.iter().find(|name| self.ours.contains(name)) {
            Some(name) => Err(Error::input(format!(
                "`{written}` would replace scalerun's own choice about {name}, on which its jobs depend"
            ))
            .help("remove it")),
            None => Ok(()),
        }
    }

    /// Refuses an item of `submit_args` that would replace one of our settings. It may be an option, a value or both.
    pub fn check(&self, item: &str) -> Result<()> {
        if let words @ [_, _, ..] = several_in(item).as_slice() {
            return self.settings_in(words).iter().try_for_each(|setting| self.check_one(&setting.join(" ")));
        }
        self.check_one(item)
    }

    fn check_one(&self, item: &str) -> Result<()> {
        let setting = if item.starts_with('-') { self.split(item) } else { setting("-l", item) };
        // A bare word is more likely the name of a queue or a project than of a resource.
        let names = if item.starts_with('-') || item.contains('=') { names_of(&setting) } else { Vec::new() };
        self.refuse_ours(item, &names)?;
        match self.derived.iter().find(|(name, _)| names.contains(name)) {
            Some((name, keys)) => Err(Error::input(format!("`{item}` would replace {name}"))
                .help(format!("it follows from {keys}"))),
            None => Ok(()),
        }
    }

    /// Fills in and checks the site's own header. It can use `settings`, which follow from the study, as `options`.
    pub fn header(
        &self,
        allocation: &Allocation,
        settings: &[Setting],
        own: Option<&Arc<SourceFile>>,
    ) -> Result<String> {
        if let Some((key, _)) = allocation.options.iter().find(|(_, value)| value.contains(char::is_control))
        {
            return Err(Error::input(format!(
                "`{key}` cannot hold a line break or another control character"
            )));
        }
        if let Some(constraint) = allocation.options.get("constraint") {
            self.check(constraint)?;
        }
        let Some(file) = own else { return Ok(String::new()) };
        let lines: Vec<String> = settings.iter().map(shell::words).collect();
        let header = script::own_header(file, allocation, &lines, |value| shell::quote(value).to_string())?;
        for setting in self.stated_in(&header) {
            let place = file.whole().narrowed(&setting[0]);
            self.refuse_ours(&setting.join(" "), &names_of(&setting)).map_err(|error| error.at(&place))?;
        }
        Ok(header)
    }
}

/// The words of an item that holds several options, or else the item itself.
pub fn several_in(item: &str) -> Vec<String> {
    let has_several = |words: &Vec<String>| words.iter().skip(1).any(|word| word.starts_with('-'));
    let words = shlex::split(item).filter(|words| item.starts_with('-') && has_several(words));
    words.unwrap_or_else(|| vec![item.to_owned()])
}

/// What a setting decides: the resources or attributes that it lists, or else its option.
pub fn names_of(setting: &Setting) -> Vec<&str> {
    match setting.as_slice() {
        [option, list, ..] if option == "-l" || option == "-W" => {
            list.split(',').filter_map(|pair| pair.split('=').next()).map(str::trim).collect()
        }
        words => words.iter().take(1).map(String::as_str).collect(),
    }
}

/// The words of the `settings` that the study does not state itself, so that no key is silently lost.
pub fn words_beside(settings: Vec<Setting>, stated: &[Setting]) -> Vec<String> {
    let names: Vec<&str> = stated.iter().flat_map(names_of).collect();
    settings
        .into_iter()
        .filter(|setting| !names_of(setting).iter().all(|name| names.contains(name)))
        .flatten()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::Dialect;

    #[test]
    fn one_item_can_hold_several_options() {
        let dialect = Dialect { prefix: "#$", has_letters: false, ours: &["-N"], derived: &[("h_rt", "")] };
        let settings = dialect.settings_in(&["-m e -A 'a b' -p -5".to_owned(), "-A c d".to_owned()]);
        assert_eq!(settings, [["-m", "e"], ["-A", "a b"], ["-p", "-5"], ["-A", "c d"]]);
        assert!(dialect.check("-m e -N x").is_err() && dialect.check("-m e -l h_rt=1").is_err());
        assert!(dialect.check("-m e -l a=1").is_ok());
    }
}
