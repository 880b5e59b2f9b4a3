//! The metrics that no other section draws, and the summary of all.

use super::Report;
use super::across::Across;
use super::section::Section;
use crate::analysis::View;
use crate::model::measure::{Measurement, shared};

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let mut section = Section::new(report, "metrics", "All metrics", "");
    let elsewhere = [report.dataset.question.metric.as_str(), shared::POWER, shared::ENERGY];
    let wanted = |value: &Measurement| value.labels.is_empty() && !elsewhere.contains(&value.metric.as_str());
    section.fold("Charts of the other metrics", |section| Across::new(report).metrics(section, 2, wanted))?;
    section.table(View::Summary, "Summary")?;
    Ok(section)
}
