//! Keeping a campaign's review of its stale steps up to date.

use crate::campaign::{Campaign, points_by_key};
use crate::error::Result;
use crate::stale::{Policy, Review, Subject};
use crate::study::{plan_with_new_points, search};

impl Campaign {
    /// Replaces `self.review`. Its changes are still to be committed, once the study has been stored with its log.
    pub async fn review(&mut self, policy: Policy) -> Result<()> {
        let root = self.site.root(self.workplace().await?.as_deref());
        // The old one goes first, since a large study has room for only one.
        let written = std::mem::take(&mut self.review.survey.taken_for_outputs);
        self.review = Review::default();
        let subject =
            Subject { plan: &self.plan, ledger: &self.ledger, site: &self.site, store: Some(&self.store) };
        self.review = Review::of(subject, &root, &mut self.stored.uses, policy).await?;
        self.review.survey.taken_for_outputs.extend(written);
        if policy != Policy::Hold && search::replace_outdated(&mut self.stored, &self.plan)? {
            (self.plan, self.checkouts) =
                plan_with_new_points(&mut self.stored, &self.dir, &self.site).await?;
            self.points = points_by_key(&self.plan);
            return Box::pin(self.review(policy)).await;
        }
        Ok(())
    }

    pub async fn commit_review(&mut self) -> Result<()> {
        self.store_study().await?;
        let changes = std::mem::take(&mut self.review.changes);
        self.commit(changes).await
    }

    /// Learns what the steps have made or written meanwhile, and what has changed under them.
    pub async fn look_again(&mut self) -> Result<()> {
        self.review(Policy::Hold).await?;
        self.commit_review().await
    }
}
