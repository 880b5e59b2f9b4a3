//! `[search]`.

use std::sync::Arc;

use super::document::{Node, Table};
use super::keys;
use super::matrix::Axis;
use super::steps::Named;
use crate::error::{Error, Place, Result};
use crate::model::search::Budget;

/// With fewer runs, nothing is left to search with once the winner is confirmed.
const MIN_RUNS: u32 = 12;
pub const MAX_RUNS: u32 = 10_000;
const MAX_AXES: usize = 100;
const MAX_SEARCHES: f64 = 200.0;

#[derive(Debug)]
pub struct SearchSpec {
    /// The searched axes, in the matrix's order. Each has several values.
    pub over: Vec<Arc<str>>,
    pub budget: Budget,
    pub seed: u32,
    pub place: Place,
}

impl SearchSpec {
    /// `repeats` are those that `[run]` asks for, which the finalists get.
    pub fn of(table: &Table, axes: &[&Axis], repeats: u32) -> Result<Self> {
        table.only(keys::SEARCH)?;
        let named = Named::distinct(table, "over")?;
        if let Some(unknown) = named.iter().find(|named| axes.iter().all(|axis| *axis.name != named.name)) {
            return Err(
                Error::unknown("axis", &unknown.name, axes.iter().map(|axis| &axis.name)).at(&unknown.place)
            );
        }
        let is_searched = |axis: &&&Axis| {
            axis.values.len() > 1
                && (table.get("over").is_none() || named.iter().any(|it| it.name == *axis.name))
        };
        let over = Vec::from_iter(axes.iter().filter(is_searched).map(|axis| axis.name.clone()));
        let place = table.get("over").map_or(&table.place, |node| &node.place).clone();
        let searches: f64 = axes
            .iter()
            .filter(|axis| !over.contains(&axis.name))
            .map(|axis| axis.values.len() as f64)
            .product();
        match over.len() {
            0 => {
                return Err(place
                    .error("there is nothing to search")
                    .help("name axes of [build.matrix] or [run.matrix] that have several values"));
            }
            1..=MAX_AXES if searches > MAX_SEARCHES => {
                let message = format!(
                    "the other axes make {searches:.0} searches, one for each combination; the limit is {MAX_SEARCHES}"
                );
                return Err(place.error(message).help("add axes to `over`"));
            }
            1..=MAX_AXES => {}
            count => return Err(place.error(format!("this searches {count} axes; the limit is {MAX_AXES}"))),
        }
        let written = table
            .required("budget", "a search")
            .map_err(|error| error.help("write budget = { runs = 120 }"))?;
        let budget = budget(written, MIN_RUNS.max(repeats.saturating_mul(2).saturating_add(6)))?;
        Ok(Self { over, budget, seed: table.optional("seed", |node| node.count(0))?.unwrap_or(1), place })
    }
}

fn budget(node: &Node, least: u32) -> Result<Budget> {
    let table =
        node.table().map_err(|error| error.help("write budget = { runs = 120 }"))?.only(keys::BUDGET)?;
    match (table.get("runs"), table.get("core_hours")) {
        (Some(runs), None) => match runs.count(0)? {
            count if (least..=MAX_RUNS).contains(&count) => Ok(Budget::Runs(count)),
            _ => Err(runs
                .place
                .error(format!(
                    "a search takes from {least} to {MAX_RUNS} runs, with those that confirm the winner"
                ))
                .help("the finalists get `repeat` runs each, so a higher `repeat` needs a larger budget")),
        },
        (None, Some(hours)) => hours
            .scalar()?
            .as_number()
            .filter(|hours| *hours > 0.0)
            .map(Budget::CoreHours)
            .ok_or_else(|| hours.expected("a number above 0")),
        _ => Err(node.place.error("a budget is either `runs` or `core_hours`")),
    }
}
