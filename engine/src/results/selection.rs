//! `--only` and `--redo`: the runs for which an expression holds.

use std::collections::HashSet;

use crate::decide::standing::Standings;
use crate::error::{Error, Result};
use crate::model::digest::Digest;
use crate::model::ledger::Ledger;
use crate::model::state::State;
use crate::model::step::Slot;
use crate::model::value::Value;
use crate::plan::{Plan, names};
use crate::spec::Scope;
use crate::spec::expr::Expr;

pub struct Selection(Expr);

impl Selection {
    /// Marks the error for an empty selection, in its `parameter`, so that a caller with several campaigns can go on.
    pub const NOTHING: &str = "an empty selection";

    /// `of_point` are the names of a point's parameters.
    pub fn parse(flag: &str, text: Option<&str>, of_point: &[String]) -> Result<Option<Self>> {
        let Some(text) = text else { return Ok(None) };
        let expr = Expr::of_flag(flag, text)?;
        let known = [of_point, &["state".to_owned(), "repeat".to_owned()]].concat();
        names::Used::default().expressions([&expr], &known)?;
        Ok(Some(Self(expr)))
    }

    /// The expression that selects by both `--case` and `--only`. `cases` are those that the study has.
    pub fn with_cases<'a>(
        only: Option<&str>,
        chosen: &[String],
        cases: impl Iterator<Item = &'a str>,
    ) -> Result<Option<String>> {
        let cases = Vec::from_iter(cases);
        match chosen.iter().find(|name| !cases.contains(&name.as_str())) {
            Some(_) if cases.is_empty() => return Err(Error::input("--case is for a study with [cases]")),
            Some(name) => return Err(Error::unknown("case", name, cases)),
            None if chosen.is_empty() => return Ok(only.map(str::to_owned)),
            None => {}
        }
        let quoted =
            |name: &String| if name.contains('\'') { format!("\"{name}\"") } else { format!("'{name}'") };
        let is_chosen = format!("case in [{}]", Vec::from_iter(chosen.iter().map(quoted)).join(", "));
        Ok(Some(only.map_or(is_chosen.clone(), |only| format!("{is_chosen} and ({only})"))))
    }

    pub fn holds(&self, point: &dyn Scope, repeat: u32, state: State) -> Result<bool> {
        self.0.holds(&|name: &str| match name {
            "state" => Ok(Some(Value::text(state.name()))),
            "repeat" => Ok(Some(Value::Int(repeat.into()))),
            _ => point.get(name),
        })
    }

    /// Returns every matching repeat, up to the most that a point may get.
    pub fn slots(&self, plan: &Plan, ledger: &Ledger, analysis: Digest) -> Result<HashSet<Slot>> {
        let (mut slots, standings) = (HashSet::new(), Standings::new(&plan.graph, ledger, analysis));
        for point in plan.points() {
            let setting = plan.point(point)?;
            for repeat in 1..=plan.max_repeats(point) {
                if self.holds(&setting, repeat, standings.of_run(point, repeat).0)? {
                    slots.insert(plan.graph.slot_of_run(point, repeat));
                }
            }
        }
        if slots.is_empty() { Err(self.matches_nothing()) } else { Ok(slots) }
    }

    pub fn asks_for_state(&self) -> bool {
        self.0.names().iter().any(|name| name == "state")
    }

    pub fn matches_nothing(&self) -> Error {
        let error = self.0.place.error("this selects no run").about(Self::NOTHING);
        match self.asks_for_state() {
            true => error.help(format!("the states are {}", State::ALL.map(State::name).join(", "))),
            false => error,
        }
    }
}
