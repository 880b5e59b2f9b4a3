//! The value of an expression's tree. Nothing is converted silently, and no result is infinite.

use std::cmp::Ordering;

use super::{Scope, Tree, grid};
use crate::error::{Error, Result};
use crate::model::value::Value;

pub(super) fn value(tree: &Tree, scope: &dyn Scope) -> Result<Value> {
    let values = |trees: &[Tree]| trees.iter().map(|tree| value(tree, scope)).collect::<Result<Vec<_>>>();
    Ok(match tree {
        Tree::Literal(value) => value.clone(),
        // A field that only some variants have is none in the others.
        Tree::Name(name) => scope.get(name)?.unwrap_or(Value::Unset),
        Tree::List(items) => within_limit(Value::List(values(items)?.into()))?,
        Tree::Call(function, arguments) => call(function, &values(arguments)?)?,
        Tree::Not(inner) => Value::Bool(!truth(inner, scope)?),
        Tree::And(pair) => Value::Bool(truth(&pair[0], scope)? && truth(&pair[1], scope)?),
        Tree::Or(pair) => Value::Bool(truth(&pair[0], scope)? || truth(&pair[1], scope)?),
        Tree::Arithmetic(symbol, pair) => {
            arithmetic(symbol, &value(&pair[0], scope)?, &value(&pair[1], scope)?)?
        }
        Tree::Choose(parts) => value(&parts[if truth(&parts[0], scope)? { 1 } else { 2 }], scope)?,
        Tree::Compare(first, links) => {
            let mut left = value(first, scope)?;
            for (symbol, tree) in links {
                let right = value(tree, scope)?;
                if !compare(symbol, &left, &right)? {
                    return Ok(Value::Bool(false));
                }
                left = right;
            }
            Value::Bool(true)
        }
    })
}

pub(super) fn truth(tree: &Tree, scope: &dyn Scope) -> Result<bool> {
    match value(tree, scope)? {
        Value::Bool(flag) => Ok(flag),
        other => Err(Error::input(format!("expected true or false, found {}", other.literal()))
            .help("write a comparison")),
    }
}

pub(super) fn incomparable(operands: impl IntoIterator<Item = String>) -> Error {
    Error::input(format!("cannot compare {}", Vec::from_iter(operands).join(" with ")))
        .help("a string never equals a number: check the quotes")
}

fn order(left: &Value, right: &Value) -> Result<Ordering> {
    let ordering = match (left, right) {
        (Value::Int(a), Value::Int(b)) => Some(a.cmp(b)),
        (Value::Text(a), Value::Text(b)) => Some(a.cmp(b)),
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        _ => left.as_number().zip(right.as_number()).and_then(|(a, b)| a.partial_cmp(&b)),
    };
    ordering.ok_or_else(|| incomparable([left, right].map(Value::literal)))
}

fn equal(left: &Value, right: &Value) -> Result<bool> {
    match (left, right) {
        (Value::Unset | Value::List(_), _) | (_, Value::Unset | Value::List(_)) => Ok(left == right),
        _ => order(left, right).map(Ordering::is_eq),
    }
}

fn contains(whole: &Value, part: &Value) -> Result<bool> {
    match (whole, part) {
        (Value::Text(whole), Value::Text(part)) => Ok(whole.contains(&**part)),
        (Value::Unset, _) => Ok(false),
        (Value::List(items), _) => {
            // A list may mix kinds, as an axis may; it is a mistake only when nothing in it could match.
            let outcomes: Vec<bool> = items.iter().filter_map(|item| equal(part, item).ok()).collect();
            if outcomes.is_empty() && !items.is_empty() {
                Err(incomparable([part, whole].map(Value::literal)))
            } else {
                Ok(outcomes.contains(&true))
            }
        }
        _ => Err(incomparable([part, whole].map(Value::literal))),
    }
}

pub(super) fn compare(symbol: &str, left: &Value, right: &Value) -> Result<bool> {
    Ok(match symbol {
        "==" => equal(left, right)?,
        "!=" => !equal(left, right)?,
        "in" => contains(right, left)?,
        "not" => !contains(right, left)?,
        "<" => order(left, right)?.is_lt(),
        "<=" => order(left, right)?.is_le(),
        ">" => order(left, right)?.is_gt(),
        _ => order(left, right)?.is_ge(),
    })
}

fn number(value: &Value) -> Result<f64> {
    value.as_number().ok_or_else(|| Error::input(format!("expected a number, found {}", value.literal())))
}

fn whole(value: &Value) -> Result<i64> {
    match whole_if_exact(number(value)?)? {
        Value::Int(whole) => Ok(whole),
        _ => Err(Error::input(format!("expected a whole number, found {}", value.literal()))),
    }
}

fn finite(number: f64) -> Result<Value> {
    if number.is_finite() {
        Ok(Value::Float(number))
    } else {
        Err(Error::input("the result is not a finite number"))
    }
}

/// Programs want `160`, not `160.0`, where a count is meant.
fn whole_if_exact(number: f64) -> Result<Value> {
    if number.fract() == 0.0 && number.abs() < 9e15 { Ok(Value::Int(number as i64)) } else { finite(number) }
}

pub(super) fn arithmetic(symbol: &str, left: &Value, right: &Value) -> Result<Value> {
    match (symbol, left, right) {
        ("+", Value::Text(a), Value::Text(b)) => return within_limit(Value::text(format!("{a}{b}"))),
        ("+", Value::List(a), Value::List(b)) => {
            return within_limit(Value::List(a.iter().chain(b.iter()).cloned().collect()));
        }
        ("/" | "//" | "%", _, _) if right.as_number() == Some(0.0) => {
            return Err(Error::input("division by zero"));
        }
        (_, &Value::Int(a), &Value::Int(b)) if symbol != "/" && (symbol != "**" || b >= 0) => {
            return integer_arithmetic(symbol, a, b)
                .map(Value::Int)
                .ok_or_else(|| Error::input("the result is too large"));
        }
        _ => {}
    }
    let (a, b) = (number(left)?, number(right)?);
    match symbol {
        "+" => finite(a + b),
        "-" => finite(a - b),
        "*" => finite(a * b),
        "/" => whole_if_exact(a / b),
        "//" => whole_if_exact((a / b).floor()),
        "%" => finite(a - (a / b).floor() * b),
        _ => finite(a.powf(b)),
    }
}

/// A few values that each double the one before would fill any memory.
pub(super) fn within_limit(value: Value) -> Result<Value> {
    fn size(value: &Value) -> usize {
        match value {
            Value::Text(text) => text.len().max(1),
            Value::List(items) => 1 + items.iter().map(size).sum::<usize>(),
            _ => 1,
        }
    }
    match size(&value) {
        ..=1_000_000 => Ok(value),
        _ => {
            Err(Error::input("the result holds more than 1,000,000 characters or items, which is the limit"))
        }
    }
}

fn integer_arithmetic(symbol: &str, a: i64, b: i64) -> Option<i64> {
    let floor_quotient = || Some(a.checked_div(b)? - i64::from(a % b != 0 && (a < 0) != (b < 0)));
    match symbol {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => floor_quotient(),
        "%" => a.checked_sub(floor_quotient()?.checked_mul(b)?),
        _ => a.checked_pow(u32::try_from(b).ok()?),
    }
}

pub(super) fn call(function: &str, arguments: &[Value]) -> Result<Value> {
    match (function, arguments) {
        ("min" | "max", [Value::List(items)]) => call(function, items),
        ("min" | "max", [first, rest @ ..]) => rest.iter().try_fold(first.clone(), |best, other| {
            let wanted = if function == "min" { Ordering::Less } else { Ordering::Greater };
            Ok(if order(other, &best)? == wanted { other.clone() } else { best })
        }),
        ("abs", [Value::Int(x)]) => Ok(Value::Int(x.saturating_abs())),
        ("abs", [x]) => finite(number(x)?.abs()),
        ("round" | "floor" | "ceil", [Value::Int(x)]) => Ok(Value::Int(*x)),
        ("round", [x]) => whole_if_exact(number(x)?.round()),
        ("round", [x, digits]) => {
            let scale = 10f64.powf(number(digits)?);
            finite((number(x)? * scale).round() / scale)
        }
        ("floor", [x]) => whole_if_exact(number(x)?.floor()),
        ("ceil", [x]) => whole_if_exact(number(x)?.ceil()),
        ("sqrt", [x]) => whole_if_exact(number(x)?.sqrt()),
        ("cbrt", [x]) => {
            // The library's root of an exact cube can be off in the last digit.
            let (x, root) = (number(x)?, number(x)?.cbrt());
            whole_if_exact(if root.round().powi(3) == x { root.round() } else { root })
        }
        ("dims", [count, sides]) => grid::dims(whole(count)?, whole(sides)?),
        ("[]", [Value::List(items), index]) => {
            let index = whole(index)?;
            let from_start = usize::try_from(if index < 0 { index + items.len() as i64 } else { index }).ok();
            let item = from_start.and_then(|index| items.get(index)).cloned();
            item.ok_or_else(|| {
                Error::input(format!("a list of {} has no item {index}", items.len()))
                    .help("the first is [0]")
            })
        }
        ("[]", [other, _]) => {
            Err(Error::input(format!("expected a list before `[`, found {}", other.literal())))
        }
        ("log2", [x]) => whole_if_exact(number(x)?.log2()),
        _ => Err(Error::input(format!("`{function}` does not take {} arguments", arguments.len()))),
    }
}
