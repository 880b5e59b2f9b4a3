//! C++ names, short enough for a sentence.

use std::collections::HashMap;

use crate::analysis::labels;

/// Names that differ only in their arguments keep the parts that tell them apart, within so many letters.
const LONGEST: usize = 70;

/// Drops the parameters and the return type, and puts `<…>` for the arguments of a template.
pub fn shortened(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "");
    let operator = regex::regex!(r"^operator ?(\(\)|\[\]|[-+*/%^&|~!=<>,]+|new|delete)");
    let mut short = String::new();
    let mut depth = 0;
    let mut has_brackets = false;
    let mut rest = name.as_str();
    while let Some(letter) = rest.chars().next() {
        let token = operator.find(rest).map_or(&rest[..letter.len_utf8()], |found| found.as_str());
        rest = &rest[token.len()..];
        match token {
            "<" | "(" => {
                short += if depth == 0 && token == "<" { "<…>" } else { "" };
                depth += 1;
                has_brackets = true;
            }
            ">" | ")" if depth > 0 => depth -= 1,
            _ if depth == 0 => short += token,
            _ => {}
        }
    }
    if !has_brackets || depth > 0 || short.trim().is_empty() {
        return name;
    }
    let short = short.replace(" const::", "::");
    let bare = regex::regex!(r"( const| &&?| \[clone [^\]]*\])*$").replace(short.trim_end(), "");
    // Only a template's name has its return type before it.
    let typed =
        regex::regex!(r"^[^{]* ([^ ]*<…>.*)$").captures(&bare).filter(|_| !bare.contains("operator "));
    typed.map_or(&*bare, |found| found.extract::<1>().1[0]).to_owned()
}

/// Shortens names that are shown together, so that different ones stay different.
pub fn all_shortened(names: &[&str]) -> Vec<String> {
    let mut short = Vec::from_iter(names.iter().map(|name| shortened(name)));
    let mut namesakes: HashMap<String, Vec<usize>> = HashMap::new();
    short.iter().enumerate().for_each(|(place, name)| namesakes.entry(name.clone()).or_default().push(place));
    for places in namesakes.values().filter(|places| places.len() > 1) {
        let longer = labels::within(places.iter().map(|&place| names[place].to_owned()).collect(), LONGEST);
        places.iter().zip(longer).for_each(|(&place, name)| short[place] = name);
    }
    short
}

#[test]
fn a_name_keeps_what_a_developer_would_search_for() {
    for (name, short) in [
        ("solve", "solve"),
        ("unknown kernel region", "unknown kernel region"),
        ("LAMMPS_NS::PairLJCut::compute(int, int)", "LAMMPS_NS::PairLJCut::compute"),
        (
            "void miniFE::cg_solve<miniFE::CSRMatrix<double, int>, Vec<double> >(Mat&, int)",
            "miniFE::cg_solve<…>",
        ),
        ("matvec<A, B<C> >::operator()(A&) const [clone .isra.0]", "matvec<…>::operator()"),
        ("(anonymous namespace)::Grid::operator<(Grid const&) const", "Grid::operator<"),
        ("step(int)::{lambda(int)#1}::operator()(int) const", "step::{lambda#1}::operator()"),
        ("a < b", "a < b"),
    ] {
        assert_eq!(shortened(name), short);
    }
    assert_eq!(
        all_shortened(&["f<float>(int)", "f<double>(int)", "g(int)"]),
        ["f<float>(int)", "f<double>(int)", "g"]
    );
}
