//! The runs that `stop_below` holds back, from what a campaign has stored.

use super::{StoredCampaign, repeats};
use crate::analysis::{exclusion, stopping};
use crate::decide::repeats::Repeats;
use crate::error::Result;
use crate::model::step::Slot;

impl StoredCampaign<'_> {
    /// The repeats of each point, with the sizes that are skipped. Other sizes wait only for runs that `will_run`.
    pub async fn repeats(self, will_run: &dyn Fn(Slot) -> bool) -> Result<Repeats> {
        let Self { outline, graph, store, ledger, .. } = self;
        let questions = outline.questions();
        let mut repeats = repeats::wanted(graph, &questions, ledger, outline.analysis, Some(store)).await?;
        if questions.iter().all(|(_, question)| question.stop_below.is_none()) {
            return Ok(repeats);
        }
        for mut dataset in self.datasets_with(&repeats, None, false).await? {
            let case = outline.cases.iter().find(|case| Some(&case.name) == dataset.case.as_ref());
            let point = |index: usize| case.map_or(0, |case| case.points.start) + index as u32;
            exclusion::mark(&mut dataset);
            let holds =
                stopping::holds(&dataset, &|index, repeat| will_run(graph.slot_of_run(point(index), repeat)));
            repeats.holds.extend(holds.into_iter().map(|(index, hold)| (point(index), hold)));
        }
        Ok(repeats)
    }
}
