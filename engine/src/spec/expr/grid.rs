//! `dims`: the sides of a grid of processes, as the MPI standard asks of `MPI_Dims_create`.

use crate::error::{Error, Result};
use crate::model::value::Value;

const MAX_COUNT: i64 = 1_000_000_000;
const MAX_SIDES: i64 = 8;

/// The sides whose product is `count` and that are as close to each other as can be, largest first.
pub fn dims(count: i64, sides: i64) -> Result<Value> {
    if !(1..=MAX_COUNT).contains(&count) || !(1..=MAX_SIDES).contains(&sides) {
        return Err(Error::input(format!(
            "`dims` takes a count from 1 to a billion, and from 1 to {MAX_SIDES} sides"
        )));
    }
    let small = (1..=count.isqrt()).filter(|divisor| count % divisor == 0);
    let mut divisors = Vec::from_iter(small.flat_map(|divisor| [divisor, count / divisor]));
    divisors.sort_unstable();
    divisors.dedup();
    let mut best = Vec::new();
    search(count, sides as u32, &divisors, &mut Vec::new(), &mut best);
    Ok(Value::List(best.into_iter().map(Value::Int).collect()))
}

fn spread(sides: &[i64]) -> i64 {
    sides.first().zip(sides.last()).map_or(i64::MAX, |(largest, smallest)| largest - smallest)
}

/// Tries each way to divide `rest` among the sides that are `left`, none larger than those `chosen`.
fn search(rest: i64, left: u32, divisors: &[i64], chosen: &mut Vec<i64>, best: &mut Vec<i64>) {
    if left == 0 {
        return best.clone_from(chosen);
    }
    let most = chosen.last().copied().unwrap_or(rest);
    for &side in divisors
        .iter()
        .filter(|side| **side <= most && rest % **side == 0 && side.saturating_pow(left) >= rest)
    {
        chosen.push(side);
        if spread(chosen) < spread(best) {
            search(rest / side, left - 1, divisors, chosen, best);
        }
        chosen.pop();
    }
}
