//! Finds the axes that choose among a run's inputs, and whose values are therefore different problems.

use std::collections::HashSet;
use std::path::Path;

use crate::model::value::Value;
use crate::spec::Study;
use crate::spec::matrix::Axis;
use crate::spec::steps::Deck;
use crate::spec::template::Template;

pub fn input_axes(study: &Study) -> Vec<String> {
    let run = &study.run;
    let paths: Vec<&Template> = run.inputs.iter().flat_map(|input| input.templates()).collect();
    let mut used: HashSet<&str> = paths.iter().flat_map(|path| path.names()).map(String::as_str).collect();
    for derived in run.step.derived.iter().rev() {
        if used.contains(&*derived.name) {
            used.extend(derived.expr.names().iter().map(String::as_str));
        }
    }
    // An axis may also pick one of the inputs by its name, with or without the ending, in the command.
    let mut files: HashSet<String> = HashSet::new();
    let decks =
        run.files.iter().filter(|(_, deck)| matches!(deck, Deck::File(_))).map(|(name, _)| name.as_str());
    let literal = paths.iter().filter_map(|path| path.text(&|_: &str| Ok(None)).ok());
    for path in literal.chain(decks.map(str::to_owned)) {
        let path = Path::new(&path);
        let parts = [Some(path.as_os_str()), path.file_name(), path.file_stem()];
        files.extend(parts.into_iter().flatten().map(|part| part.to_string_lossy().into_owned()));
    }
    let is_file = |value: &Value| files.contains(&value.to_string());
    let selects = |axis: &&Axis| {
        let fields = || axis.variants.iter().flat_map(|variant| &variant.fields);
        let named = HashSet::<String>::from_iter(
            fields().map(|(_, value, _)| value).filter(|it| is_file(it)).map(Value::to_string),
        );
        used.contains(&*axis.name)
            || fields().any(|(name, ..)| used.contains(&**name))
            || axis.values.iter().all(is_file)
            || named.len() > 1
    };
    run.step.axes.iter().filter(selects).map(|axis| axis.name.to_string()).collect()
}
