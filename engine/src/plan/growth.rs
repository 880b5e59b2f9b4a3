//! Finds the derived parameters that look like a problem size which grows with the cores.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::case::Case;
use super::setting::Setting;
use super::shape::SHAPE_NAMES;
use crate::error::Result;
use crate::model::dataset::{Scaling, growing_size_warning};
use crate::model::value::Value;
use crate::spec::Scope;
use crate::spec::steps::Derived;

/// The cores are multiplied by this. It is a cube, so that a size which follows the cube root of the cores grows even when it is rounded.
const GROWTH: i64 = 8;
/// A smaller number that follows the ranks or threads is more likely the side of a process grid.
const SMALLEST_SIZE: f64 = 32.0;

/// A point as it would be on a larger machine.
struct Enlarged<'a> {
    setting: &'a Setting<'a>,
    derived: &'a [Derived],
    asked_for_cores: Cell<bool>,
    /// Each derived value so far, and whether it asked for the cores.
    computed: RefCell<HashMap<String, (Value, bool)>>,
}

impl Scope for Enlarged<'_> {
    fn get(&self, name: &str) -> Result<Option<Value>> {
        self.asked_for_cores.set(self.asked_for_cores.get() || name == "cores");
        match (self.setting.get(name)?, self.derived.iter().find(|derived| *derived.name == *name)) {
            (Some(Value::Int(count)), _)
                if ["cores", "nodes", "ranks", "threads", "gpus", "total_gpus"].contains(&name) =>
            {
                Ok(Some(Value::Int(count.saturating_mul(GROWTH))))
            }
            (_, Some(derived)) if !SHAPE_NAMES.contains(&name) => {
                let (had_asked, known) =
                    (self.asked_for_cores.take(), self.computed.borrow().get(name).cloned());
                let (value, asks) = match known {
                    Some(known) => known,
                    None => (derived.expr.value(self)?, self.asked_for_cores.get()),
                };
                self.computed.borrow_mut().insert(name.to_owned(), (value.clone(), asks));
                self.asked_for_cores.set(had_asked || asks);
                Ok(Some(value))
            }
            (value, _) => Ok(value),
        }
    }
}

impl Case {
    /// Finds none in weak scaling, where the size is meant to grow.
    pub(super) fn growing_sizes(&self) -> Vec<String> {
        let derived = &self.study.run.step.derived;
        if derived.is_empty() || self.study.analyze.scaling == Scaling::Weak {
            return Vec::new();
        }
        let Ok(setting) = self.point(0) else { return Vec::new() };
        let enlarged = Enlarged {
            setting: &setting,
            derived,
            asked_for_cores: Cell::new(false),
            computed: RefCell::default(),
        };
        let grows = |name: &str| {
            enlarged.asked_for_cores.set(false);
            let (size, later) =
                (setting.params.get(name)?.as_number()?, enlarged.get(name).ok()??.as_number()?);
            let cores = setting.shape.cores() as f64;
            let is_count = size == cores || size == f64::from(setting.shape.ranks);
            let is_large = size >= SMALLEST_SIZE || (enlarged.asked_for_cores.get() && size > cores);
            Some(later > size && is_large && !is_count)
        };
        let names = derived.iter().map(|derived| &*derived.name).filter(|name| !SHAPE_NAMES.contains(name));
        names.filter(|name| grows(name) == Some(true)).map(str::to_owned).collect()
    }

    /// The warning comes before the runs too, since a user who meant a fixed problem would waste them.
    pub(super) fn growth_advice(&self) -> Option<String> {
        let (names, first) = (self.growing_sizes(), self.point(0).ok()?);
        let varies = |name: &&String| {
            let mut others = self.points().filter_map(|point| self.point(point).ok());
            others.any(|other| {
                (other.shape.cores() != first.shape.cores()
                    || other.shape.total_gpus() != first.shape.total_gpus())
                    && other.params.get(name.as_str()) != first.params.get(name.as_str())
            })
        };
        let name = names.iter().find(varies)?;
        let mut points = self.points().filter_map(|point| self.point(point).ok());
        Some(growing_size_warning(name, points.any(|it| it.shape.total_gpus() != first.shape.total_gpus())))
    }
}
