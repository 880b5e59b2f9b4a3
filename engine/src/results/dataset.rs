//! From the database to the `Dataset` that views, comparisons and the report read.

use super::cases;
use super::loader::{Digests, Loader, parameter};
use super::selection::Selection;
use crate::decide::repeats::Repeats;
use crate::decide::standing::Standings;
use crate::error::Result;
use crate::model::dataset::{Build, Dataset, Point};
use crate::model::graph::{Graph, Node};
use crate::model::ledger::Ledger;
use crate::model::outline::Outline;
use crate::model::state::State;
use crate::model::step::StepKind;
use crate::store::Store;
use crate::store::archive::StepFiles;

/// Records and readings are loaded for about this many runs at a time, which bounds the memory that they take.
const RUNS_AT_ONCE: usize = 500;

/// All that a dataset is made from.
#[derive(Clone, Copy)]
pub struct StoredCampaign<'a> {
    pub outline: &'a Outline,
    pub graph: &'a Graph,
    pub store: &'a Store,
    pub ledger: &'a Ledger,
    pub files: &'a StepFiles,
}

impl StoredCampaign<'_> {
    /// Returns a dataset for each case of which `only` selects anything. `history` adds the results that edits and
    /// `--redo` have replaced. The datasets have yet to go through `analysis::annotate`.
    pub async fn datasets(self, only: Option<&Selection>, history: bool) -> Result<Vec<Dataset>> {
        self.datasets_with(&self.repeats(&|_| true).await?, only, history).await
    }

    pub(super) async fn datasets_with(
        self,
        repeats: &Repeats,
        only: Option<&Selection>,
        history: bool,
    ) -> Result<Vec<Dataset>> {
        let whole = self.whole(repeats, only, history).await?;
        Ok(if self.outline.cases.is_empty() {
            vec![whole]
        } else {
            cases::split(whole, self.outline, self.graph)
        })
    }

    async fn whole(self, repeats: &Repeats, only: Option<&Selection>, history: bool) -> Result<Dataset> {
        let Self { outline, graph, ledger, .. } = self;
        let mut loader = Loader::new(self).await?;
        let mut dataset = Dataset {
            name: outline.name.clone(),
            site: outline.site.clone(),
            spec_text: outline.spec_text.clone(),
            more_spec: outline.more_spec.clone(),
            question: outline.question.clone(),
            axes: outline.axes.clone(),
            points: Vec::with_capacity(outline.points.len()),
            ..Dataset::default()
        };
        let standings = Standings::new(graph, ledger, outline.analysis);
        for (index, entry) in (0..).zip(&outline.prerequisites) {
            let digests = Digests {
                binary: None,
                source: entry.source.map(|digest| digest.to_string()),
                revision: entry.revision.clone(),
            };
            let attempt = ledger.counting(graph.slot_of_prerequisite(index));
            let outcome = loader.outcome(attempt, standings.of_prerequisite(index), &digests);
            let step = Build { params: entry.params.clone(), outcome };
            match entry.step.kind {
                StepKind::Build => dataset.builds.push(step),
                _ => dataset.prepared.push((entry.step.name.clone(), step)),
            }
        }
        let points_at_once =
            RUNS_AT_ONCE.div_ceil(repeats.iter().max().map_or(1, |most| *most.max(&1) as usize));
        for points in Vec::from_iter(graph.points()).chunks(points_at_once) {
            let slots = |point: u32| {
                (1..=repeats[point as usize]).map(move |repeat| graph.slot_of_run(point, repeat))
            };
            let stand_in = |slot| ledger.stand_in(slot, outline.analysis);
            let attempt = |slot| stand_in(slot).or_else(|| ledger.counting(slot));
            loader.load(points.iter().flat_map(|point| slots(*point)).filter_map(attempt)).await?;
            for &point in points {
                let entry = &outline.points[point as usize];
                let build =
                    graph.build_of(Node::Point(point)).map(|build| &outline.prerequisites[build as usize]);
                let digests = Digests {
                    binary: entry.program.map(|digest| digest.to_string()),
                    source: build.and_then(|build| build.source).map(|digest| digest.to_string()),
                    revision: build.and_then(|build| build.revision.clone()),
                };
                let mut runs = Vec::new();
                for slot in slots(point) {
                    let standing = match stand_in(slot) {
                        Some(_) => (State::Succeeded, None),
                        None => standings.of_wanted_run(repeats, point, slot.repeat),
                    };
                    let scope = |name: &str| Ok(parameter(entry, name));
                    if only.map_or(Ok(true), |only| only.holds(&scope, slot.repeat, standing.0))? {
                        runs.push(loader.run(slot.repeat, attempt(slot), standing, &digests));
                    }
                }
                if !runs.is_empty() {
                    runs.shrink_to_fit();
                    let (params, profiler) = (entry.params.clone(), entry.profiler.clone());
                    dataset.points.push(Point {
                        shape: entry.shape,
                        params,
                        profiler,
                        superseded: false,
                        runs,
                    });
                }
            }
        }
        if history {
            dataset.points.extend(loader.superseded(only, repeats).await?);
        }
        if let Some(only) = only
            && dataset.points.is_empty()
        {
            return Err(only.matches_nothing());
        }
        Ok(dataset)
    }
}
