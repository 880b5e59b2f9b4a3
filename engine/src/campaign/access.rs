//! Whether a campaign may be written. All that changes the database or acts on jobs goes through a [`Writable`].

use std::ops::Deref;
use std::path::Path;

use super::Campaign;
use crate::error::{Error, Result};
use crate::store::lease::Lease;
use crate::store::{Writes, layout};

pub enum Access {
    Exclusive(Lease),
    /// Changes stay in memory, and nothing is done on the site.
    ReadOnly,
}

impl Access {
    /// Fails if another process holds the campaign.
    pub async fn exclusive(dir: &Path, command: &str, take_over: bool) -> Result<Self> {
        Lease::take(dir, command, take_over).await.map(Self::Exclusive)
    }

    /// Read-only if another process holds the campaign, or its files are protected.
    pub fn best_available(dir: &Path, command: &str) -> Self {
        let database = dir.join(layout::DATABASE);
        if database.exists() && rustix::fs::access(&database, rustix::fs::Access::WRITE_OK).is_err() {
            return Self::ReadOnly;
        }
        match Lease::try_take(dir, command, false) {
            Ok(Ok(lease)) => Self::Exclusive(lease),
            _ => Self::ReadOnly,
        }
    }
}

/// A campaign whose lease this process holds.
pub struct Writable<'a> {
    campaign: &'a Campaign,
    lease: &'a Lease,
}

impl Deref for Writable<'_> {
    type Target = Campaign;

    fn deref(&self) -> &Campaign {
        self.campaign
    }
}

impl Writable<'_> {
    /// One transaction, unless another process has taken the campaign over.
    pub async fn write(&self, writes: Writes<'_>) -> Result<()> {
        self.lease.confirm()?;
        self.campaign.store.write(writes).await
    }
}

impl Campaign {
    pub fn writable(&self) -> Option<Writable<'_>> {
        match &self.access {
            Access::Exclusive(lease) => Some(Writable { campaign: self, lease }),
            Access::ReadOnly => None,
        }
    }

    /// For work that makes no sense in memory alone.
    pub(super) fn must_be_writable(&self) -> Result<Writable<'_>> {
        self.writable().ok_or_else(|| Error::unavailable("this campaign is open only for reading"))
    }

    /// Gives the lease up, for a command that has stored what it learnt and may now sit behind a pager.
    pub fn release(&mut self) {
        self.access = Access::ReadOnly;
    }
}
