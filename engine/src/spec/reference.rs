//! A metric's `reference`: the value that is expected of it, and how far off it may be.

use super::document::{Entry, Node};
use super::expr::Expr;
use super::site_values::SiteValues;
use super::{keys, units};
use crate::error::{Place, Result};
use crate::model::dataset::Tolerance;

#[derive(Debug)]
pub struct Reference {
    pub metric: String,
    pub place: Place,
    pub value: Expr,
    /// How far off it may be. A side that has none is open.
    pub below: Option<Tolerance>,
    pub above: Option<Tolerance>,
    /// The expressions among the tolerances.
    computed: Vec<Expr>,
    is_optional: bool,
}

impl Reference {
    /// Gives `None` for a metric without a reference.
    pub fn of(metric: &Entry) -> Result<Option<Self>> {
        let Some(node) = metric.node.table().ok().and_then(|table| table.get("reference")) else {
            return Ok(None);
        };
        let example = "write reference = { value = 430, within = \"5%\" }";
        let table = node.table().map_err(|error| error.help(example))?.only(keys::REFERENCE)?;
        let mut computed = Vec::new();
        let mut tolerance = |key: &str| -> Result<Option<Tolerance>> {
            let Some(node) = table.get(key) else { return Ok(None) };
            let text = node.text()?.trim();
            match (if text == "0%" { Ok(0.0) } else { units::percentage(text) }, Expr::of(node)) {
                (Ok(fraction), _) => Ok(Some(Tolerance::Fixed(fraction))),
                // A bare number is more likely a percentage that lacks its sign.
                (Err(_), Ok(expr)) if !expr.names().is_empty() => {
                    computed.push(expr);
                    Ok(Some(Tolerance::Computed(text.to_owned())))
                }
                (Err(why), _) => Err(node
                    .place
                    .error(why)
                    .help("an expression will do too, as \"'9%' if cc == 'icx' else '5%'\"")),
            }
        };
        let within = tolerance("within")?;
        let below = tolerance("below")?.or(within.clone());
        let above = tolerance("above")?.or(within);
        if below.is_none() && above.is_none() {
            return Err(node.place.error("a reference needs `within`, `below` or `above`").help(example));
        }
        let value = Expr::of(table.required("value", "a reference")?)?;
        let is_optional = table.optional("optional", Node::flag)?.unwrap_or(false);
        let place = metric.place.clone();
        Ok(Some(Self { metric: metric.name.clone(), place, value, below, above, computed, is_optional }))
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        [&self.value].into_iter().chain(&self.computed)
    }

    /// An optional reference holds only on a site that has the values which it names.
    pub fn holds_on(&self, site: &SiteValues) -> bool {
        let mut names = self.expressions().flat_map(Expr::names).filter(|name| name.starts_with("site."));
        !self.is_optional || names.all(|name| site.values.contains_key(name.as_str()))
    }
}
