//! Whether two points computed the same thing, by the results that the study reads and does not check.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use serde::Serialize;

use crate::analysis::series::{self, Series, differs_by_run};
use crate::analysis::stats::ratio::are_neighbours;
use crate::analysis::sweeps;
use crate::analysis::views::references::{self, Judgement};
use crate::model::dataset::{Dataset, Point};
use crate::model::measure::{Labels, Measurement};
use crate::model::role::Role;

/// A sum in single precision may differ by this fraction when its terms are added in another order.
const ROUNDING: f64 = 1e-4;
/// Values under this, such as the residual of a direct solver, are nothing but rounding.
const TINY: f64 = 1e-10;
const FAR: f64 = 1e4;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ChangedResult {
    pub metric: String,
    pub labels: Labels,
    pub from: f64,
    pub to: f64,
    /// Other runs show that it does not vary by chance. With one run on each side, that may be unknown.
    pub is_steady: bool,
}

pub struct Results<'a> {
    dataset: &'a Dataset,
    /// The points and metrics that meet a reference, which says what is close enough as a check does.
    met: HashSet<(*const Point, &'a str)>,
    /// Each result's values in all runs, sorted.
    everywhere: OnceCell<HashMap<&'a str, Vec<f64>>>,
}

fn agree(a: f64, b: f64) -> bool {
    // Whole numbers are counts and checksums, which are exact.
    let is_exact = a.fract() == 0.0 && b.fract() == 0.0;
    let size = a.abs().max(b.abs());
    a == b || !is_exact && (size < TINY || (a - b).abs() <= ROUNDING * size || are_neighbours(a, b))
}

fn is_steady(series: &Series) -> bool {
    series.values.len() > 1 && series.values.iter().all(|value| agree(*value, series.values[0]))
}

/// Whether results that scatter differ all the same, by more than a timer without a unit would.
fn are_far_apart(a: &Series, b: &Series) -> bool {
    let is_far = |a: f64, b: f64| !agree(a, b) && !(FAR.recip()..FAR).contains(&(a / b).abs());
    a.values.len() > 1
        && b.values.len() > 1
        && a.values.iter().all(|a| b.values.iter().all(|b| is_far(*a, *b)))
}

/// Whether the metric only repeats how the points were set up, as a block size, the threads or the cells of each rank do.
fn follows_the_setup(dataset: &Dataset, this: (&Point, f64), other: (&Point, f64)) -> bool {
    let numbers = |name: &str| {
        let number = |point: &Point| sweeps::parameter(point, name)?.to_string().parse::<f64>().ok();
        number(this.0).zip(number(other.0)).filter(|(own, others)| own != others)
    };
    let counts = || {
        ["nodes", "ranks", "ranks_per_node", "threads", "cores", "total_gpus"].into_iter().filter_map(numbers)
    };
    let mut settings = counts().chain(dataset.axes.iter().filter_map(|axis| numbers(&axis.name)));
    settings.any(|(own, others)| agree(this.1, own) && agree(other.1, others))
        || counts().any(|(own, others)| agree(this.1 * own, other.1 * others))
}

impl<'a> Results<'a> {
    pub fn new(dataset: &'a Dataset) -> Self {
        let met =
            references::judge(dataset).into_iter().filter(|(_, judgement)| *judgement == Judgement::Met);
        let met =
            met.map(|(it, _)| (std::ptr::from_ref(&dataset.points[it.index]), it.reference.metric.as_str()));
        Self { dataset, met: met.collect(), everywhere: OnceCell::new() }
    }

    /// A plugin's figures about ranks, functions or counters have labels, and say nothing of what was computed.
    fn is_result(&self, value: &Measurement) -> bool {
        let question = &self.dataset.question;
        value.metric != question.metric.as_str()
            && match question.metrics.iter().find(|declared| value.metric == declared.name.as_str()) {
                Some(declared) => {
                    declared.is_unchecked_result && !differs_by_run(&value.metric, &value.labels)
                }
                None => value.labels.is_empty() && value.role() == Role::Result,
            }
    }

    pub fn has_any(&self, point: &Point) -> bool {
        point.samples().flat_map(|run| &run.values).any(|value| self.is_result(value))
    }

    /// The first result that differs between the two, other than by chance. A steady one comes before one that may be.
    pub fn changed(&self, this: &Point, other: &Point) -> Option<ChangedResult> {
        let before = series::of_point(other, |value| self.is_result(value));
        if before.is_empty() {
            return None;
        }
        let before = HashMap::<_, _>::from_iter(before.iter().map(|series| (series.key(), series)));
        let own = series::of_point(this, |value| self.is_result(value));
        let changes = own.iter().filter_map(|own| {
            let before = *before.get(&own.key())?;
            let (from, to) = match (is_steady(before), is_steady(own)) {
                (false, true) => {
                    (*before.values.iter().find(|it| !agree(**it, own.values[0]))?, own.values[0])
                }
                (false, false) if are_far_apart(before, own) => (before.values[0], own.values[0]),
                (false, false) if before.values.len() + own.values.len() > 2 => return None,
                _ => (before.values[0], *own.values.iter().find(|it| !agree(**it, before.values[0]))?),
            };
            let is_excused = self.met.contains(&(std::ptr::from_ref(this), own.metric))
                || follows_the_setup(self.dataset, (this, to), (other, from));
            (!is_excused).then(|| ChangedResult {
                metric: own.metric.to_owned(),
                labels: own.labels.clone(),
                from,
                to,
                is_steady: before.values.len() + own.values.len() > 2 || self.is_common(own.metric, from),
            })
        });
        changes.min_by_key(|change| !change.is_steady)
    }

    /// Whether a third of all runs give this value, which chance would not do.
    fn is_common(&self, metric: &str, value: f64) -> bool {
        let everywhere = self.everywhere.get_or_init(|| {
            let mut all: HashMap<&str, Vec<f64>> = HashMap::new();
            let values =
                self.dataset.current().flat_map(|(_, point)| point.samples()).flat_map(|run| &run.values);
            for value in values.filter(|value| self.is_result(value)) {
                all.entry(&value.metric).or_default().push(value.value);
            }
            all.values_mut().for_each(|values| values.sort_by(f64::total_cmp));
            all
        });
        let all = everywhere.get(metric).map_or(&[][..], Vec::as_slice);
        let margin = ROUNDING * value.abs();
        let same =
            all.partition_point(|it| *it <= value + margin) - all.partition_point(|it| *it < value - margin);
        same > 1 && 3 * same >= all.len()
    }
}
