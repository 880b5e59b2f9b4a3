//! A metric's `reference`: the value that is expected of it, and how far off it may be.

use super::document::{Entry, Node};
use super::expr::Expr;
use super::{keys, units};
use crate::error::{Place, Result};

#[derive(Debug)]
pub struct Reference {
    pub metric: String,
    pub place: Place,
    pub value: Expr,
    /// How far off it may be, as fractions of the value. A side that has none is open.
    pub below: Option<f64>,
    pub above: Option<f64>,
}

impl Reference {
    /// Gives `None` for a metric without a reference.
    pub fn of(metric: &Entry) -> Result<Option<Self>> {
        let Some(node) = metric.node.table().ok().and_then(|table| table.get("reference")) else {
            return Ok(None);
        };
        let example = "write reference = { value = 430, within = \"5%\" }";
        let table = node.table().map_err(|error| error.help(example))?.only(keys::REFERENCE)?;
        let fraction = |node: &Node| match node.text()?.trim() {
            "0%" => Ok(0.0),
            text => units::percentage(text).map_err(|why| node.place.error(why)),
        };
        let within = table.optional("within", fraction)?;
        let (below, above) =
            (table.optional("below", fraction)?.or(within), table.optional("above", fraction)?.or(within));
        if below.is_none() && above.is_none() {
            return Err(node.place.error("a reference needs `within`, `below` or `above`").help(example));
        }
        let value = Expr::of(table.required("value", "a reference")?)?;
        Ok(Some(Self { metric: metric.name.clone(), place: metric.place.clone(), value, below, above }))
    }
}
