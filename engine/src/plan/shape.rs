//! Nodes, ranks and threads: what follows from what.

use crate::error::{Error, Result};
use crate::model::dataset::Shape;
use crate::model::value::Value;
use crate::spec::Scope;

pub const SHAPE_NAMES: [&str; 6] = ["nodes", "ranks", "ranks_per_node", "threads", "gpus", "cores"];
/// Setting any of these asks for a launcher.
pub const RANK_NAMES: [&str; 3] = ["nodes", "ranks", "ranks_per_node"];
const LARGEST: f64 = 1e9;

fn count(name: &'static str, written: &dyn Scope) -> Result<Option<u32>> {
    let least = if name == "gpus" { 0.0 } else { 1.0 };
    let check = |value: Value| match value.as_number() {
        Some(number) if number.fract() == 0.0 && (least..=LARGEST).contains(&number) => Ok(number as u32),
        _ => Err(Error::input(format!(
            "`{name}` must be a whole number from {least} to a billion, not {}",
            value.literal()
        ))
        .about(name)),
    };
    written.get(name)?.map(check).transpose()
}

/// Nodes and ranks on each.
fn layout(written: &dyn Scope) -> Result<(u32, u32)> {
    let [nodes, ranks, per_node] = RANK_NAMES.map(|name| count(name, written));
    let (nodes, ranks, per_node) = (nodes?, ranks?, per_node?);
    let layout = match (nodes, ranks, per_node) {
        (Some(nodes), Some(ranks), None) => (nodes, ranks / nodes),
        (None, Some(ranks), Some(per_node)) => (ranks / per_node, per_node),
        _ => (nodes.unwrap_or(1), per_node.or(ranks).unwrap_or(1)),
    };
    match (f64::from(layout.0) * f64::from(layout.1), ranks) {
        (total, _) if total > LARGEST => {
            Err(Error::input("`nodes` times `ranks_per_node` is over a billion").about("nodes"))
        }
        (total, Some(ranks)) if total != f64::from(ranks) => {
            let error = Error::input(format!(
                "`ranks` = {ranks} is inconsistent: it must be `nodes` times `ranks_per_node`"
            ));
            Err(error.about("ranks").help(
                "filter such points out with `where`, or derive one, as ranks_per_node = \"min(ranks, 64)\"",
            ))
        }
        _ => Ok(layout),
    }
}

pub fn of(written: &dyn Scope) -> Result<Shape> {
    let (nodes, ranks_per_node) = layout(written)?;
    let threads = count("threads", written)?.unwrap_or(1);
    Ok(Shape {
        nodes,
        ranks: nodes * ranks_per_node,
        ranks_per_node,
        threads,
        gpus: count("gpus", written)?.unwrap_or(0),
    })
}

/// One of `SHAPE_NAMES` that the spec does not set, asking only for what it follows from.
pub fn implied(name: &str, written: &dyn Scope) -> Result<Value> {
    let ranks = || match count("ranks", written)? {
        Some(ranks) => Ok(i64::from(ranks)),
        None => layout(written).map(|(nodes, per_node)| i64::from(nodes * per_node)),
    };
    Ok(Value::Int(match name {
        "threads" => 1,
        "gpus" => 0,
        "nodes" => layout(written)?.0.into(),
        "ranks_per_node" => layout(written)?.1.into(),
        "ranks" => ranks()?,
        _ => ranks()? * i64::from(count("threads", written)?.unwrap_or(1)),
    }))
}

pub fn field(shape: &Shape, name: &str) -> Option<Value> {
    Some(Value::Int(match name {
        "nodes" => shape.nodes.into(),
        "ranks" => shape.ranks.into(),
        "ranks_per_node" => shape.ranks_per_node.into(),
        "threads" => shape.threads.into(),
        "gpus" => shape.gpus.into(),
        "cores" => shape.cores() as i64,
        _ => return None,
    }))
}
