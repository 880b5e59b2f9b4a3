//! Nodes, ranks and threads: what follows from what.

use crate::error::{Error, Result};
use crate::model::dataset::Shape;
use crate::model::value::Value;
use crate::spec::Scope;

pub const SHAPE_NAMES: [&str; 7] =
    ["nodes", "ranks", "ranks_per_node", "threads", "gpus", "cores", TOTAL_GPUS];
/// A study's own parameter of this name takes its place, and asks for nothing.
pub const TOTAL_GPUS: &str = "total_gpus";
/// Setting any of these asks for a launcher.
pub const RANK_NAMES: [&str; 3] = ["nodes", "ranks", "ranks_per_node"];
/// A parameter that may be set, and otherwise is `threads`.
pub const CPUS_PER_RANK: &str = "cpus_per_rank";
const MAX_COUNT: f64 = 1e9;

fn count(name: &'static str, written: &dyn Scope) -> Result<Option<u32>> {
    let least = if name == "gpus" { 0.0 } else { 1.0 };
    let check = |value: Value| match value.as_number() {
        Some(number) if number.fract() == 0.0 && (least..=MAX_COUNT).contains(&number) => Ok(number as u32),
        _ => Err(Error::input(format!(
            "`{name}` must be a whole number from {least} to a billion, not {}",
            value.literal()
        ))
        .about(name)),
    };
    written.get(name)?.map(check).transpose()
}

/// Nodes, ranks, and the most ranks on one node.
fn layout(written: &dyn Scope) -> Result<(u32, u32, u32)> {
    let [nodes, ranks, per_node] = RANK_NAMES.map(|name| count(name, written));
    let (given_nodes, ranks, given_per_node) = (nodes?, ranks?, per_node?);
    let (nodes, per_node) = match (given_nodes, ranks, given_per_node) {
        (Some(nodes), Some(ranks), None) => (nodes, ranks.div_ceil(nodes)),
        (None, Some(ranks), Some(per_node)) => (ranks.div_ceil(per_node), per_node),
        (nodes, _, per_node) => (nodes.unwrap_or(1), per_node.or(ranks).unwrap_or(1)),
    };
    if f64::from(nodes) * f64::from(per_node) > MAX_COUNT {
        return Err(Error::input("`nodes` times `ranks_per_node` is over a billion").about("nodes"));
    }
    let ranks = ranks.unwrap_or(nodes * per_node);
    let fewest = if given_per_node.is_some() { (nodes - 1) * per_node + 1 } else { nodes };
    if !(fewest..=nodes * per_node).contains(&ranks) {
        let why = if ranks < fewest {
            "a node would stay empty"
        } else {
            "it is above `nodes` times `ranks_per_node`"
        };
        return Err(Error::input(format!("`ranks` = {ranks} is inconsistent: {why}")).about("ranks").help(
            "filter such points out with `where`, or leave `nodes` out so that it follows from the other two",
        ));
    }
    Ok((nodes, ranks, per_node.min(ranks)))
}

pub fn of(written: &dyn Scope) -> Result<Shape> {
    let (nodes, ranks, ranks_per_node) = layout(written)?;
    let threads = count("threads", written)?.unwrap_or(1);
    Ok(Shape { nodes, ranks, ranks_per_node, threads, gpus: count("gpus", written)?.unwrap_or(0) })
}

/// The CPUs that each rank is given.
pub fn cpus_per_rank(written: &dyn Scope, threads: u32) -> Result<u32> {
    Ok(count(CPUS_PER_RANK, written)?.unwrap_or(threads))
}

/// One of `SHAPE_NAMES` that the spec does not set, asking only for what it follows from.
pub fn implied(name: &str, written: &dyn Scope) -> Result<Value> {
    let ranks = || match count("ranks", written)? {
        Some(ranks) => Ok(i64::from(ranks)),
        None => layout(written).map(|(_, ranks, _)| i64::from(ranks)),
    };
    Ok(Value::Int(match name {
        "threads" => 1,
        CPUS_PER_RANK => count("threads", written)?.unwrap_or(1).into(),
        "gpus" => 0,
        TOTAL_GPUS => i64::from(layout(written)?.0) * i64::from(count("gpus", written)?.unwrap_or(0)),
        "nodes" => layout(written)?.0.into(),
        "ranks_per_node" => layout(written)?.2.into(),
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
        TOTAL_GPUS => shape.total_gpus() as i64,
        _ => return None,
    }))
}
