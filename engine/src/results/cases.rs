//! Dividing a campaign's results among its cases, each of which is analysed alone.

use crate::model::dataset::{Dataset, Point};
use crate::model::graph::{Graph, Node};
use crate::model::outline::{CaseOutline, Outline};
use crate::model::step::StepKind;
use crate::model::value::Value;

/// Leaves out the cases that have no point. Results from before the study had its present cases go with the first.
pub fn split(mut whole: Dataset, outline: &Outline, graph: &Graph) -> Vec<Dataset> {
    let mut points: Vec<Vec<Point>> = vec![Vec::new(); outline.cases.len()];
    for point in std::mem::take(&mut whole.points) {
        let is_own = |case: &CaseOutline| point.params.get("case") == Some(&Value::Text(case.name.clone()));
        points[outline.cases.iter().position(is_own).unwrap_or(0)].push(point);
    }
    let of_kind = |kind: StepKind| {
        graph.prerequisite_indices().filter(move |index| graph.prerequisite(*index).kind == kind)
    };
    let dataset = |(case, points): (&CaseOutline, Vec<Point>)| {
        let needed = graph.all_needs(case.points.clone().map(Node::Point));
        let builds = of_kind(StepKind::Build).zip(&whole.builds).filter(|(index, _)| needed.contains(index));
        let prepared =
            of_kind(StepKind::Prepare).zip(&whole.prepared).filter(|(index, _)| needed.contains(index));
        Dataset {
            case: Some(case.name.clone()),
            question: case.question.clone(),
            axes: case.axes.clone(),
            builds: builds.map(|(_, build)| build.clone()).collect(),
            prepared: prepared.map(|(_, step)| step.clone()).collect(),
            points,
            ..whole.clone()
        }
    };
    outline.cases.iter().zip(points).filter(|(_, points)| !points.is_empty()).map(dataset).collect()
}
