//! The expressions of `where`, `derive`, metrics, checks and `--only`.
//!
//! Written here because the template engines' expression languages order a string against a number
//! without complaint, and a filter that silently keeps the wrong points gives a wrong study.

mod eval;
mod foresee;
mod grid;
mod parse;

pub use self::foresee::Foreseen;
use super::Scope;
use super::document::Node;
use crate::error::{Place, Result, SourceFile};
use crate::model::value::Value;

#[derive(Clone, Debug)]
pub struct Expr {
    pub text: String,
    pub place: Place,
    names: Vec<String>,
    tree: Tree,
}

#[derive(Clone, Debug)]
enum Tree {
    Literal(Value),
    Name(String),
    List(Vec<Tree>),
    Call(&'static str, Vec<Tree>),
    Not(Box<Tree>),
    And(Box<[Tree; 2]>),
    Or(Box<[Tree; 2]>),
    Arithmetic(&'static str, Box<[Tree; 2]>),
    /// `a < b <= c`, as in mathematics.
    Compare(Box<Tree>, Vec<(&'static str, Tree)>),
    /// The condition, then the two outcomes.
    Choose(Box<[Tree; 3]>),
}

impl Expr {
    pub fn of(node: &Node) -> Result<Self> {
        Self::new(&node.scalar()?.to_string(), &node.place)
    }

    pub fn of_flag(flag: &str, text: &str) -> Result<Self> {
        Self::new(text, &SourceFile::new(flag, text).whole())
    }

    fn new(text: &str, place: &Place) -> Result<Self> {
        let (tree, names) = parse::parse(text).map_err(|error| error.at(place))?;
        Ok(Self { text: text.to_owned(), place: place.clone(), names, tree })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    pub fn value(&self, scope: &dyn Scope) -> Result<Value> {
        eval::value(&self.tree, scope).map_err(|error| error.at(&self.place))
    }

    pub fn holds(&self, scope: &dyn Scope) -> Result<bool> {
        eval::truth(&self.tree, scope).map_err(|error| error.at(&self.place))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::value::Params;
    use crate::testing::seeded;

    fn evaluate(text: &str) -> Result<Value> {
        let pairs = [("n", Value::Int(7)), ("cc", Value::text("gcc")), ("env.A", Value::Unset)];
        let params: Params = pairs.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Expr::of_flag("test", text)?.value(&params)
    }

    #[test]
    fn operators_and_functions_give_the_usual_values() {
        let cases = [
            ("1 + 2 * 3 - -1", "8"),
            ("-7 // 2", "-4"),
            ("-7 % 3", "2"),
            ("7 % -3", "-2"),
            ("7 / 2", "3.5"),
            ("8 / 2", "4"),
            ("-2 ** 2", "-4"),
            ("2 ** 3 ** 2", "512"),
            ("2 ** -1", "0.5"),
            ("1e-8 < 1.5E+3", "true"),
            ("1 < n <= 6", "false"),
            ("n == 7.0 and not cc != 'gcc'", "true"),
            ("cc in ['gcc', \"icx\"] and n not in [1, 2]", "true"),
            ("'cc' in cc", "true"),
            ("env.A == none and env.A != '' and env.A != 'None'", "true"),
            ("'a' + cc if n > 9 else 1 if n > 8 else 2", "2"),
            ("false and 1 / 0 > 1", "false"),
            (
                "[abs(-2), min(3, 1.5), max([1, 4]), round(2.5), floor(2.7), ceil(2.1), sqrt(16), log2(8)]",
                "[2,1.5,4,3,2,3,4,3]",
            ),
            ("round(1.256, 2)", "1.26"),
            ("[cbrt(1728), [4, 5, 6][1], [4, 5][-1], -[[2]][0][0] ** 2]", "[12,5,5,-4]"),
            (
                "[dims(1, 2), dims(n, 2), dims(72, 2), dims(360, 3), dims(16, 3)]",
                "[[1,1],[7,1],[9,8],[9,8,5],[4,2,2]]",
            ),
        ];
        for (text, expected) in cases {
            assert_eq!(evaluate(text).unwrap().literal(), expected, "{text}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            ("n == '7'", "cannot compare"),
            ("cc < 3", "cannot compare"),
            ("n in ['7']", "cannot compare"),
            ("n / 0", "division by zero"),
            ("9223372036854775807 + 1", "too large"),
            ("sqrt(-1)", "not a finite number"),
            ("sqr(4)", "did you mean `sqrt`"),
            ("n = 7", "=="),
            ("[1, 2][2]", "has no item 2"),
            ("dims(0, 2)", "from 1"),
            ("{{n}} > 1", "without braces"),
            ("n > 1 && n < 9", "and"),
            ("(n", "expected `)`"),
            ("n and true", "true or false"),
        ];
        for (text, expected) in cases {
            let message = evaluate(text).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
        assert!(evaluate(&"(".repeat(100_000)).is_err());
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn floor_division_and_remainder_rebuild_the_dividend(a in -999i64..999, b in 1i64..99, flip: bool) {
            let b = if flip { -b } else { b };
            prop_assert_eq!(evaluate(&format!("{a} // {b} * {b} + {a} % {b}")).unwrap(), Value::Int(a));
        }

        #[test]
        fn precedence_is_that_of_arithmetic([a, b, c, d] in prop::array::uniform4(-9i64..9), gap in " {0,2}") {
            let value = |text: String| evaluate(&text.replace('_', &gap)).unwrap();
            prop_assert_eq!(value(format!("{a}_-_{b}_*_({c})_**_2_-_{d}")), Value::Int(a - b * c.pow(2) - d));
            let holds = (a >= b && c != d) || (a < c && c <= d);
            prop_assert_eq!(value(format!("not {a}_<_{b} and {c}_!=_{d} or {a}_<_{c}_<=_{d}")), Value::Bool(holds));
        }

        #[test]
        fn any_text_gives_a_finite_value_or_an_error(text in r"([-+*/%()\[\],<'.é ]|\*\*|//|==|n|cc|0|9e99|64| if | else | in |min){0,12}") {
            if let Ok(Value::Float(number)) = evaluate(&text) {
                prop_assert!(number.is_finite());
            }
        }
    }
}
