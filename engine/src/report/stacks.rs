//! A stacked bar for each point, in any unit.

use indexmap::IndexMap;

use super::chart::rows::{self, Bar, Body, Chart, ChartRow, Symbol};
use super::chart::{NEUTRAL, STYLES, Scale, Spacing};
use super::facets::RowNames;
use super::section::Html;
use super::{Report, across, facets, page};
use crate::analysis::words;
use crate::model::dataset::Point;

/// A point's parts, by name.
pub type Stack<'a> = (&'a Point, Vec<(String, f64)>);

/// The names that are largest anywhere, as many as there are styles.
pub fn largest<'s>(stacks: &'s [Stack]) -> Vec<&'s str> {
    let mut peaks: IndexMap<&str, f64> = IndexMap::new();
    for (name, length) in stacks.iter().flat_map(|(_, parts)| parts).filter(|(_, length)| *length > 0.0) {
        peaks.entry(name).and_modify(|peak| *peak = peak.max(*length)).or_insert(*length);
    }
    peaks.sort_by(|_, a, _, b| b.total_cmp(a));
    peaks.into_keys().take(STYLES).collect()
}

pub struct Stacked<'a> {
    pub title: &'a str,
    pub axis: &'a str,
    pub unit: &'a str,
    /// The names that have a style, in its order. All others are drawn as one part, called `rest`.
    pub styles: &'a [&'a str],
    pub rest: &'a str,
}

impl Stacked<'_> {
    pub fn figures(&self, report: &Report, all: &[Stack]) -> Html {
        let stacks = &all[..all.len().min(3 * rows::MAX_ROWS)];
        let RowNames { shared, headings, rows: names } =
            facets::named(&Vec::from_iter(stacks.iter().map(|(point, _)| report.dataset.coordinates(point))));
        let style_of = |name: &str| self.styles.iter().position(|known| *known == name).unwrap_or(NEUTRAL);
        let name_of = |style: usize| self.styles.get(style).copied().unwrap_or(self.rest);
        let mut is_used = [false; STYLES + 1];
        let rows = Vec::from_iter(stacks.iter().zip(names).map(|((point, parts), names)| {
            let mut sums = [0.0; STYLES + 1];
            parts.iter().for_each(|(name, length)| sums[style_of(name)] += length);
            let bars =
                sums.into_iter().enumerate().filter(|(_, length)| *length > 0.0).map(|(style, length)| {
                    is_used[style] = true;
                    let tip = format!(
                        "{}\n{} {}",
                        page::line(name_of(style), 1000),
                        words::digits(length, 3),
                        self.unit
                    );
                    Bar { length, style, tip }
                });
            let (tag, figure) = (report.filter.tag(&point.params), words::digits(sums.iter().sum(), 3));
            ChartRow { names, tag, figure, body: Body::Bars(bars.collect()) }
        }));
        let used = (0..=STYLES).filter(|style| is_used[*style]);
        let chart = Chart {
            headings: &headings,
            title: self.axis,
            scale: &Scale::new(Spacing::FromZero, rows.iter().flat_map(ChartRow::extent)),
            legend: &Vec::from_iter(used.map(|style| (Symbol::Block(style), name_of(style).to_owned()))),
            reference: None,
        };
        report.row_figures(&across::partly(self.title, stacks.len(), all.len()), &shared, &chart, &rows)
    }
}
