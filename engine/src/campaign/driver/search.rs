//! Giving each search its next round.

use crate::analysis::search::Points;
use crate::campaign::Campaign;
use crate::decide::search::{self, Evidence};
use crate::error::{Result, count};
use crate::model::graph::Node;
use crate::model::state::State;
use crate::model::step::Slot;
use crate::model::value::Params;
use crate::results::StoredCampaign;
use crate::study::search::blameless_steps;

impl Campaign {
    pub fn is_searched(&self, slot: Slot) -> bool {
        self.point_of(slot).is_some_and(|point| self.plan.tried(Node::Point(point)).is_some())
    }

    /// Stores the next round of each search that is ready for one. Returns a sentence about it, if any was.
    pub async fn advance_searches(&mut self) -> Result<Option<String>> {
        // The next round is made of these values, so no secret may be hidden in them.
        let Self { plan, store, ledger, files, .. } = &*self;
        let source = StoredCampaign { outline: &plan.outline()?, graph: &plan.graph, store, ledger, files };
        let mut datasets = source.datasets(None, false).await?;
        datasets.iter_mut().for_each(crate::analysis::judge);
        let mut stored = self.stored.clone();
        let (mut highest_round, mut runs, mut all_confirm) = (None, 0, true);
        let graph = &self.plan.graph;
        let blameless = blameless_steps(&self.plan, &self.ledger);
        let is_tried_again = |step: u32| {
            let state = self.ledger.counting(graph.slot_of_prerequisite(step)).map(|attempt| attempt.state);
            matches!(state, Some(State::Lost | State::Cancelled))
                || state.is_some_and(State::is_failure) && blameless.contains(&step)
        };
        for (dataset, (case, range)) in datasets.iter().zip(self.plan.ranges()) {
            let points = Points::new(dataset);
            let highest_repeat = |params: &Params| {
                let Some(point) = points.index(params).map(|index| range.start + index as u32) else {
                    return 0;
                };
                (1..)
                    .take_while(|repeat| {
                        self.ledger.counting(self.plan.graph.slot_of_run(point, *repeat)).is_some()
                    })
                    .count() as u32
            };
            let may_be_unblocked = |params: &Params| {
                let point = points.index(params).map(|index| Node::Point(range.start + index as u32));
                graph.all_needs(point).into_iter().any(is_tried_again)
            };
            let evidence = Evidence {
                points: &points,
                may_be_unblocked: &may_be_unblocked,
                highest_repeat: &highest_repeat,
            };
            for search in stored.searches.iter_mut().filter(|search| search.case == case.study.case) {
                let began = std::time::Instant::now();
                if let Some(round) =
                    search::next_round(&case.study, search, &dataset.question.metric, &evidence)
                {
                    highest_round = highest_round.max(Some(search.rounds.len() + 1));
                    runs += round.trials.iter().map(|trial| trial.runs as usize).sum::<usize>();
                    all_confirm &= round.confirms.is_some();
                    tracing::info!("chose a round in {:.3} s", began.elapsed().as_secs_f64());
                    search.rounds.push(round);
                }
            }
        }
        let Some(number) = highest_round else { return Ok(None) };
        let runs = count(runs, "run");
        let purpose = if all_confirm { ", to confirm the finalists" } else { "" };
        self.take_in(stored).await.map(|()| Some(format!("Search round {number}: {runs}{purpose}.")))
    }
}
