//! Shortening names that are shown together, so that each keeps what tells it from the others.

use std::collections::{BTreeSet, HashMap};

/// A longer word is cut into pieces, so that a part of it can be kept.
const LONGEST_WORD: usize = 20;
/// No label has room for more words than this, and a C++ function's name can have thousands.
const MAX_WORDS_TRIED: usize = 80;

/// Texts that fit stay whole. Different texts never get the same label.
pub fn shortened(texts: Vec<String>, fits: &dyn Fn(&str) -> bool) -> Vec<String> {
    if texts.iter().all(|text| fits(text)) {
        return texts;
    }
    let sorted = Vec::from_iter(BTreeSet::from_iter(texts.iter().map(String::as_str)));
    let mut users: HashMap<&str, usize> = HashMap::new();
    for word in sorted.iter().flat_map(|text| BTreeSet::from_iter(words(text).into_iter().map(str::trim_end)))
    {
        *users.entry(word).or_default() += 1;
    }
    let (mut labels, mut taken) = (HashMap::new(), HashMap::<String, usize>::new());
    for (place, &text) in sorted.iter().enumerate() {
        // In sorted order, a text's neighbours are those that share the longest start with it.
        let neighbours = [place.checked_sub(1), Some(place + 1)].map(|other| sorted.get(other?));
        let partings = neighbours.map(|other| Some(shared_start(text, other?)));
        let is_common = |word: &str| users[word.trim_end()] == sorted.len();
        let cut = |suffix: &str| {
            cut(text, partings, &is_common, &|label| fits(&format!("{label}{suffix}"))) + suffix
        };
        let label = if fits(text) { text.to_owned() } else { cut("") };
        let count = taken.entry(label.clone()).and_modify(|count| *count += 1).or_insert(1);
        labels.insert(text, if *count > 1 { cut(&format!(" #{count}")) } else { label });
    }
    texts.iter().map(|text| labels[text.as_str()].clone()).collect()
}

fn shared_start(one: &str, other: &str) -> usize {
    one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count()
}

/// Each word keeps the separator that ends it.
fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for mut word in text.split_inclusive([' ', ',', '<', '(', ':', '/', '"']) {
        while let Some((end, _)) = word.char_indices().nth(LONGEST_WORD) {
            words.push(&word[..end]);
            word = &word[end..];
        }
        words.push(word);
    }
    words
}

/// Keeps the words at which the text parts from its neighbours, then those that some text lacks, then the first ones.
fn cut(
    text: &str,
    partings: [Option<usize>; 2],
    is_common: &dyn Fn(&str) -> bool,
    fits: &dyn Fn(&str) -> bool,
) -> String {
    let words = words(text);
    let starts =
        Vec::from_iter(words.iter().scan(0, |end, word| Some(std::mem::replace(end, *end + word.len()))));
    let word_at = |offset: usize| starts.partition_point(|start| *start <= offset).saturating_sub(1);
    let parting_words = partings.map(|offset| offset.map(word_at));
    let priority = |index: usize| match is_common(words[index]) {
        _ if parting_words.contains(&Some(index)) => 0,
        false => 1,
        true => 2,
    };
    let mut order = Vec::from_iter(0..words.len());
    order.sort_by_key(|index| priority(*index));
    let joined = |kept: &BTreeSet<usize>| {
        let (mut label, mut next) = (String::new(), 0);
        for &index in kept {
            label.extend([if index > next { "…" } else { "" }, words[index]]);
            next = index + 1;
        }
        label + if next < words.len() { "…" } else { "" }
    };
    let mut kept = BTreeSet::new();
    for &index in order.iter().take(MAX_WORDS_TRIED) {
        kept.insert(index);
        if !fits(&joined(&kept)) {
            kept.remove(&index);
            if priority(index) == 2 {
                break;
            }
        }
    }
    if !kept.is_empty() {
        return joined(&kept);
    }
    // Not even one word has room, so the label is as many letters as do, from where the text parts.
    let from = text.floor_char_boundary(partings.into_iter().flatten().max().unwrap_or(0).saturating_sub(2));
    let lead = if from > 0 { "…" } else { "" };
    let label = |letters: usize| format!("{lead}{}…", String::from_iter(text[from..].chars().take(letters)));
    (1..=LONGEST_WORD).rev().map(label).find(|label| fits(label)).unwrap_or_else(|| "…".to_owned())
}

/// Shortens the texts as [`shortened`] does, to at most so many letters.
pub fn within(texts: Vec<String>, most: usize) -> Vec<String> {
    shortened(texts, &|text| text.chars().nth(most).is_none())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_part_that_differs_is_kept_wherever_it_is() {
        let flags =
            |level| format!("-march=native -mtune=native -funroll-loops {level} -ffast-math -fopenmp -flto");
        assert_eq!(
            within(vec![flags("-O2"), flags("-O3")], 24),
            ["-march=native …-O2 …", "-march=native …-O3 …"]
        );
        let function = |kind| {
            format!("Kokkos::Impl::ParallelFor<Functor<{kind}>, Kokkos::RangePolicy<OpenMP> >::execute")
        };
        let labels = within(vec![function("float"), function("double"), "main".to_owned()], 30);
        assert!(
            labels[0].contains("float") && labels[1].contains("double") && labels[2] == "main",
            "{labels:?}"
        );
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(200))]

        #[test]
        fn labels_fit_and_differ_where_their_texts_do(texts in prop::collection::vec("[abé ,]{0,60}", 1..12), most in 10..40usize) {
            let labels = within(texts.clone(), most);
            prop_assert!(labels.iter().all(|label| label.chars().count() <= most), "{:?}", labels);
            prop_assert_eq!(BTreeSet::from_iter(&labels).len(), BTreeSet::from_iter(&texts).len(), "{:?}", labels);
        }
    }
}
