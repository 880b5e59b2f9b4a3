//! A figure with a metric on each axis, which shows their trade-off.

use super::data::Y;
use super::{Figure, FigureRequest, NamedDataset, ScaleKind, compose};
use crate::analysis::cost::Hours;
use crate::analysis::views::tradeoffs;
use crate::analysis::{series, sweeps};
use crate::error::{Error, Result};
use crate::model::value::describe;
use crate::report::chart::{self, Spacing};
use crate::report::doubts::{self, Doubts, Scope};
use crate::report::tradeoffs::{axis_titles, draw, held, title};

/// Whether a name is that of a metric, and of no parameter or label.
pub fn is_metric(datasets: &[NamedDataset], name: &str) -> bool {
    let points = || datasets.iter().flat_map(|(_, dataset)| dataset.current().map(|(_, point)| point));
    let mut values = points().flat_map(|point| point.samples()).flat_map(|run| &run.values);
    (Hours::named(name).is_some() || datasets.iter().any(|(_, it)| series::metrics(it).contains(name)))
        && points().all(|point| sweeps::parameter(point, name).is_none())
        && values.all(|value| !value.labels.contains_key(name))
}

pub fn figure(
    datasets: &[NamedDataset],
    cost: &str,
    request: &FigureRequest,
    mut notes: Vec<String>,
) -> Result<Figure> {
    let [(_, dataset)] = datasets else {
        return Err(Error::input("a front is drawn for one campaign and case at a time"));
    };
    let metric = match &request.y {
        Y::Main => &dataset.question.metric,
        Y::Metric(name) => name,
        Y::Speedup | Y::Efficiency => {
            return Err(Error::input(format!("`{cost}` is a metric, so --y must name one too")));
        }
    };
    let fronts = tradeoffs::fronts(dataset, metric, cost);
    let front = fronts.iter().rev().max_by_key(|front| front.candidates.len());
    let front = front.ok_or_else(|| Error::input(format!("no point has both `{metric}` and `{cost}`")))?;
    if fronts.len() > 1 {
        notes.push(format!(
            "This is one of {} fronts, since the work differs; choose with --only.",
            fronts.len()
        ));
    }
    let own_titles = axis_titles(front);
    let axes = [0, 1].map(|axis| {
        let spacing =
            if request.scales[axis] == Some(ScaleKind::Log) { Spacing::Base10 } else { Spacing::Close };
        (spacing, request.axis_titles[axis].unwrap_or(&own_titles[axis]))
    });
    let title = request.title.map_or_else(|| format!("{}: {}", dataset.name, title(front)), str::to_owned);
    let centre = chart::centre(dataset, front.fastest().series.better);
    let mut caption =
        vec![format!("Each point is the {centre} of its runs. No point beats one on the front in both.")];
    caption.extend(dataset.provisos());
    let held = held(dataset, front);
    caption.extend(doubts::sentence(&Doubts::of(dataset).phrases(&Scope::from(&held))));
    let texts = [title, describe(&held), caption.join(" ")];
    let canvas = compose(texts, request, |room| draw(dataset, front, room, axes, &|_| String::new()))?;
    Ok(Figure { canvas, size: request.size, notes })
}
