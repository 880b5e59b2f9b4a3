//! Adding points to a campaign as it goes. They stay through `resume`, and through edits that they still fit.

use crate::campaign::{Campaign, points_by_key};
use crate::decide::ready::{self, RunRequest};
use crate::error::{Error, Result, SourceFile};
use crate::model::value::{Params, Value};
use crate::plan::matrix;
use crate::spec::Study;
use crate::spec::document::{self, Content, Node};
use crate::store::study::StoredStudy;
use crate::study::preflight;
use crate::study::{copies, plan_with_new_points};

impl Campaign {
    /// Reads `threads = 6, opt = "-O3"`. An axis with only one value may be left out.
    pub fn parse_point(&self, text: &str) -> Result<Params> {
        let root = document::parse(&SourceFile::new("--add", &format!("point = {{ {text} }}")))?;
        let mut given = Params::new();
        for entry in root.section("point")? {
            match &entry.node.content {
                Content::Table(variables) if entry.name == "env" => {
                    for variable in &variables.entries {
                        given
                            .insert(format!("env.{}", variable.name).into(), variable_value(&variable.node)?);
                    }
                }
                _ => drop(given.insert(entry.name.as_str().into(), entry.node.value()?)),
            }
        }
        let mut point = Params::new();
        for axis in self.study_of(&given)?.steps().flat_map(|step| &step.axes) {
            let value = match (given.shift_remove(&axis.name), axis.values.as_slice()) {
                // `2` is the value `2.0` or `"2"` where the axis lists that.
                (Some(value), listed) => {
                    Some(listed.iter().find(|other| is_alike(other, &value)).cloned().unwrap_or(value))
                }
                (None, [only]) => Some(only.clone()),
                (None, _) => None,
            };
            point.extend(value.map(|value| (axis.name.clone(), value)));
        }
        point.append(&mut given);
        Ok(point)
    }

    /// The case that a point names, where there is a choice.
    fn study_of(&self, point: &Params) -> Result<&Study> {
        let is_named = |study: &&Study| {
            self.plan.cases.len() == 1 || study.case.clone().map(Value::Text).as_ref() == point.get("case")
        };
        let found = self.plan.studies().find(is_named);
        found.ok_or_else(|| {
            Error::input("an added point must name one of the study's cases, as in case = \"NAME\"")
        })
    }

    /// Each of the `points` must have a value for every axis.
    pub async fn add_points(&mut self, points: Vec<Params>) -> Result<()> {
        let mut stored = self.stored.clone();
        if self.plan.history().is_some() {
            return Err(Error::input("every commit has the same points").help("add this one to the spec"));
        }
        for point in points {
            if self.study_of(&point)?.design.is_search() {
                return Err(Error::input("a search chooses its points itself")
                    .help("name this one as the `baseline` of [analyze]"));
            }
            matrix::check_added(self.study_of(&point)?, &point)?;
            if !stored.added.contains(&point) {
                stored.added.push(point);
            }
        }
        self.take_in(stored).await
    }

    /// Stores the same study with more points. The files that the campaign has are kept as they are, whatever was edited.
    pub async fn take_in(&mut self, mut stored: StoredStudy) -> Result<()> {
        stored.aliases = Some(self.plan.aliases().clone());
        let (plan, _checkouts) = plan_with_new_points(&mut stored, &self.dir, &self.site).await?;

        // A point that the site can never run would keep every later `resume` from starting.
        let is_new = |key| u32::from(!self.points.contains_key(key));
        let request = RunRequest {
            repeats: plan.graph.point_keys.iter().map(is_new).collect(),
            ..RunRequest::default()
        };
        preflight::admit(&plan, &self.site, ready::due(&plan, &self.ledger, &request, 0)?).await?;
        if stored.pins.0.len() > self.stored.pins.0.len() {
            copies::keep_private(&stored, &self.site)?;
        }
        (self.points, self.plan, self.stored) = (points_by_key(&plan), plan, stored);
        self.store_study().await
    }
}

fn variable_value(node: &Node) -> Result<Value> {
    match &node.content {
        Content::Table(table) if table.optional("unset", Node::flag)? == Some(true) => Ok(Value::Unset),
        Content::Table(_) => Err(Error::input("expected a value, or { unset = true }").at(&node.place)),
        _ => node.scalar(),
    }
}

fn is_alike(listed: &Value, given: &Value) -> bool {
    match listed.as_number().zip(given.as_number()) {
        Some((listed, given)) => listed == given,
        None => listed.literal().trim_matches('"') == given.literal().trim_matches('"'),
    }
}
