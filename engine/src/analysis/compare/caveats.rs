//! What a reader should know before trusting the verdict on two campaigns.

use crate::analysis::stats::verdicts::Contrast;
use crate::analysis::{exclusion, jobs, words};
use crate::model::dataset::{Dataset, Point};

pub fn caveats<'c>(
    a: &Dataset,
    b: &Dataset,
    deciding: impl IntoIterator<Item = &'c Contrast>,
) -> Vec<String> {
    let one_job =
        deciding.into_iter().find_map(|contrast| jobs::one_allocation(&contrast.this, &contrast.baseline));
    let excluded =
        [("A", a), ("B", b)].map(|(side, of)| Some(format!("In {side}, {}", exclusion::note(of)?)));
    let one_job = one_job.map(|warning| format!("{}: {}.", warning.code, warning.message));
    let imported = [("A", a), ("B", b)]
        .map(|(side, of)| Some(format!("{side} was imported from {}.", of.imported_from.as_ref()?)));
    [partial_failures(b), one_job, disturbance(a, b)]
        .into_iter()
        .chain(excluded)
        .chain(imported)
        .flatten()
        .collect()
}

/// Names the points at which only some of B's runs failed, since those that are left may be the lucky ones.
fn partial_failures(b: &Dataset) -> Option<String> {
    let failed = |point: &Point| point.runs.iter().filter(|run| run.outcome.state.is_failure()).count();
    let points = b.current().map(|(_, point)| point).filter(|point| point.has_result() && failed(point) > 0);
    let named = points
        .map(|point| format!("{} of {} at {}", failed(point), point.runs.len(), words::point(b, point)));
    let named = Vec::from_iter(named);
    (!named.is_empty()).then(|| {
        format!(
            "Some of B's runs failed, and only the others are compared: {}.",
            words::some_of(named.into_iter(), 3)
        )
    })
}

/// Other work that comes and goes between two campaigns looks like a true difference, however many repeats there are.
fn disturbance(a: &Dataset, b: &Dataset) -> Option<String> {
    let [(in_a, of_a), (in_b, of_b)] = [a, b].map(|dataset| {
        let runs = || dataset.current().flat_map(|(_, point)| point.samples());
        let disturbed = runs().filter(|run| run.warnings.iter().any(|warning| warning.code == "disturbed"));
        (disturbed.count(), runs().count())
    });
    (in_a + in_b > 0).then(|| {
        format!(
            "{in_a} of {of_a} runs in A and {in_b} of {of_b} in B were disturbed, so a difference may come from \
             other work on the machine."
        )
    })
}
