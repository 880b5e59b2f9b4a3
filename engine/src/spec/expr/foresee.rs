//! What can be told of an expression before its metrics have values. An error is one that every value would give.

use super::eval::{arithmetic, call, compare, incomparable};
use super::{Expr, Tree};
use crate::error::{Error, Result};
use crate::model::value::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Foreseen {
    Exactly(Value),
    /// Some value of the same type as this one.
    Like(Value),
    Anything,
}

use Foreseen::{Anything, Exactly, Like};

type Names<'a> = &'a dyn Fn(&str) -> Foreseen;

impl Foreseen {
    /// The stand-in is 1, with which every operator and function has a result.
    pub const NUMBER: Self = Like(Value::Float(1.0));
    const FLAG: Self = Like(Value::Bool(true));

    pub fn value(&self) -> Option<&Value> {
        match self {
            Exactly(value) | Like(value) => Some(value),
            Anything => None,
        }
    }

    pub fn like(value: Value) -> Self {
        match value {
            Value::Int(_) | Value::Float(_) => Self::NUMBER,
            Value::Bool(_) => Self::FLAG,
            other => Like(other),
        }
    }

    /// Names a stand-in by its type, since its value would mislead.
    pub fn describe(&self) -> String {
        match self {
            Exactly(value) => value.literal(),
            Like(Value::Int(_) | Value::Float(_)) => "a number".to_owned(),
            Like(Value::Bool(_)) => "true or false".to_owned(),
            Like(Value::Text(_)) => "text".to_owned(),
            Like(Value::List(_)) => "a list".to_owned(),
            Like(Value::Unset) | Anything => "a value".to_owned(),
        }
    }
}

impl Expr {
    pub fn foresee(&self, names: Names) -> Result<Foreseen> {
        foresee(&self.tree, names).map_err(|error| error.at(&self.place))
    }

    /// Whether some values of the metrics might make it true.
    pub fn may_hold(&self, names: Names) -> Result<bool> {
        may_hold(&self.tree, names).map_err(|error| error.at(&self.place))
    }
}

fn may_hold(tree: &Tree, names: Names) -> Result<bool> {
    match tree {
        Tree::And(pair) => Ok(may_hold(&pair[0], names)? && may_hold(&pair[1], names)?),
        _ => Ok(truth(tree, names)? != Some(false)),
    }
}

fn truth(tree: &Tree, names: Names) -> Result<Option<bool>> {
    match foresee(tree, names)? {
        Exactly(Value::Bool(flag)) => Ok(Some(flag)),
        Like(Value::Bool(_)) | Anything => Ok(None),
        other => Err(Error::input(format!("expected true or false, found {}", other.describe()))
            .help("write a comparison")),
    }
}

fn flag(truth: Option<bool>) -> Foreseen {
    truth.map_or(Foreseen::FLAG, |flag| Exactly(Value::Bool(flag)))
}

/// Applies the real operation to the values or their stand-ins.
fn apply(operands: &[Foreseen], operation: impl Fn(&[Value]) -> Result<Value>) -> Result<Foreseen> {
    let values: Option<Vec<Value>> = operands.iter().map(|operand| operand.value().cloned()).collect();
    let Some(values) = values else { return Ok(Anything) };
    let is_exact = operands.iter().all(|operand| matches!(operand, Exactly(_)));
    let result = operation(&values)?;
    Ok(if is_exact { Exactly(result) } else { Foreseen::like(result) })
}

/// Applies an operation that can fail only because its operands cannot be compared. Its own error would show the stand-ins.
fn apply_comparison(
    operands: &[Foreseen],
    operation: impl Fn(&[Value]) -> Result<Value>,
) -> Result<Foreseen> {
    apply(operands, operation).map_err(|_| incomparable(operands.iter().map(Foreseen::describe)))
}

fn foresee(tree: &Tree, names: Names) -> Result<Foreseen> {
    let each = |trees: &[Tree]| trees.iter().map(|tree| foresee(tree, names)).collect::<Result<Vec<_>>>();
    match tree {
        Tree::Literal(value) => Ok(Exactly(value.clone())),
        Tree::Name(name) => Ok(names(name)),
        Tree::List(items) => {
            apply(&each(items)?, |values| super::eval::within_limit(Value::List(values.into())))
        }
        // A stand-in for the index, or for the number of sides, could be refused where the real one is not.
        Tree::Call("[]" | "dims", arguments)
            if each(arguments)?.iter().any(|it| !matches!(it, Exactly(_))) =>
        {
            Ok(Anything)
        }
        Tree::Call(function @ ("min" | "max"), arguments) if arguments.len() > 1 => {
            apply_comparison(&each(arguments)?, |values| call(function, values))
        }
        Tree::Call(function, arguments) => apply(&each(arguments)?, |values| call(function, values)),
        Tree::Arithmetic(symbol, pair) => {
            apply(&each(&pair[..])?, |pair| arithmetic(symbol, &pair[0], &pair[1]))
        }
        Tree::Not(inner) => Ok(flag(truth(inner, names)?.map(|flag| !flag))),
        Tree::And(pair) | Tree::Or(pair) => {
            let decisive = matches!(tree, Tree::Or(_));
            Ok(flag(match truth(&pair[0], names)? {
                Some(left) if left == decisive => Some(decisive),
                Some(_) => truth(&pair[1], names)?,
                // The right side may never be reached, so an error in it is not certain.
                None => None,
            }))
        }
        Tree::Choose(parts) => match truth(&parts[0], names)? {
            Some(condition) => foresee(&parts[if condition { 1 } else { 2 }], names),
            None => match (foresee(&parts[1], names), foresee(&parts[2], names)) {
                (Err(error), Err(_)) => Err(error),
                (Ok(only), Err(_)) | (Err(_), Ok(only)) => Ok(only),
                (Ok(first), Ok(second)) => {
                    let [first, second] =
                        [first, second].map(|it| it.value().cloned().map_or(Anything, Foreseen::like));
                    Ok(if first == second { first } else { Anything })
                }
            },
        },
        Tree::Compare(first, links) => {
            let (mut left, mut outcome) = (foresee(first, names)?, Some(true));
            for (symbol, tree) in links {
                let right = foresee(tree, names)?;
                match apply_comparison(&[left, right.clone()], |pair| {
                    compare(symbol, &pair[0], &pair[1]).map(Value::Bool)
                })? {
                    Exactly(Value::Bool(false)) => return Ok(flag(Some(false))),
                    Exactly(_) => {}
                    _ => outcome = None,
                }
                left = right;
            }
            Ok(flag(outcome))
        }
    }
}
