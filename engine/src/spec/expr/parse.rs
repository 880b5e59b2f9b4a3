//! From an expression's text to its tree, with Python's precedence.

use super::Tree;
use crate::error::{Error, Result};
use crate::model::value::Value;

const FUNCTIONS: [&str; 10] = ["abs", "min", "max", "round", "floor", "ceil", "sqrt", "cbrt", "log2", "dims"];
const SYMBOLS: [&str; 18] =
    ["**", "//", "==", "!=", "<=", ">=", "+", "-", "*", "/", "%", "<", ">", "(", ")", "[", "]", ","];
const KEYWORDS: [&str; 6] = ["and", "or", "not", "in", "if", "else"];
/// These two bound the recursion of parsing and of evaluating.
const MAX_DEPTH: usize = 40;
const MAX_OPERATORS: usize = 400;

#[derive(Clone, Debug, PartialEq)]
enum Token {
    Literal(Value),
    Name(String),
    Symbol(&'static str),
}

pub(super) fn parse(text: &str) -> Result<(Tree, Vec<String>)> {
    let mut tokens = tokenize(text)?;
    if tokens.iter().filter(|token| matches!(token, Token::Symbol(symbol) if *symbol != ",")).count()
        > MAX_OPERATORS
    {
        return Err(Error::input(format!("an expression may have at most {MAX_OPERATORS} operators")));
    }
    tokens.reverse();
    let mut parser = Parser { tokens, names: Vec::new(), depth: 0 };
    let tree = parser.expression()?;
    if parser.tokens.is_empty() { Ok((tree, parser.names)) } else { Err(parser.expected("an operator")) }
}

fn tokenize(text: &str) -> Result<Vec<Token>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let (token, length) = if first.is_ascii_digit() || first == '.' {
            number(rest)?
        } else if first == '\'' || first == '"' {
            let end = rest[1..]
                .find(first)
                .ok_or_else(|| Error::input("a string in this expression is not closed"))?;
            (Token::Literal(Value::text(&rest[1..=end])), end + 2)
        } else if first.is_alphabetic() || first == '_' {
            let length =
                rest.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '.').unwrap_or(rest.len());
            (word(&rest[..length]), length)
        } else {
            let symbol =
                SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)).ok_or_else(|| stray(first))?;
            (Token::Symbol(symbol), symbol.len())
        };
        tokens.push(token);
        rest = rest[length..].trim_start();
    }
    Ok(tokens)
}

fn number(text: &str) -> Result<(Token, usize)> {
    let mut previous = ' ';
    let ends = |c: char| {
        let after_exponent = matches!(std::mem::replace(&mut previous, c), 'e' | 'E');
        !(c.is_ascii_alphanumeric() || c == '.' || c == '_' || (after_exponent && matches!(c, '+' | '-')))
    };
    let length = text.find(ends).unwrap_or(text.len());
    let digits = text[..length].replace('_', "");
    let float = || digits.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float);
    let value = digits.parse().ok().map(Value::Int).or_else(float);
    Ok((
        Token::Literal(value.ok_or_else(|| Error::input(format!("`{}` is not a number", &text[..length])))?),
        length,
    ))
}

fn word(word: &str) -> Token {
    match word {
        "true" | "True" => Token::Literal(Value::Bool(true)),
        "false" | "False" => Token::Literal(Value::Bool(false)),
        "none" | "None" => Token::Literal(Value::Unset),
        _ => KEYWORDS
            .into_iter()
            .find(|keyword| *keyword == word)
            .map_or_else(|| Token::Name(word.to_owned()), Token::Symbol),
    }
}

fn stray(c: char) -> Error {
    let error = Error::input(format!("`{c}` has no meaning in an expression"));
    match c {
        '=' => error.help("compare with `==`"),
        '{' | '}' | '$' => error.help("write names without braces or `$`"),
        '&' | '|' | '!' => error.help("write `and`, `or` and `not`"),
        '^' => error.help("write a power as `**`"),
        _ => error,
    }
}

struct Parser {
    /// The next token is the last.
    tokens: Vec<Token>,
    names: Vec<String>,
    depth: usize,
}

impl Parser {
    fn take(&mut self, symbols: &[&str]) -> Option<&'static str> {
        match self.tokens.last() {
            Some(&Token::Symbol(symbol)) if symbols.contains(&symbol) => self.tokens.pop().and(Some(symbol)),
            _ => None,
        }
    }

    fn require(&mut self, symbol: &str) -> Result<()> {
        self.take(&[symbol]).map(drop).ok_or_else(|| self.expected(&format!("`{symbol}`")))
    }

    fn expected(&self, wanted: &str) -> Error {
        let found = match self.tokens.last() {
            None => "the end".to_owned(),
            Some(Token::Literal(value)) => value.literal(),
            Some(Token::Name(name)) => format!("`{name}`"),
            Some(Token::Symbol(symbol)) => format!("`{symbol}`"),
        };
        Error::input(format!("expected {wanted} in this expression, found {found}"))
    }

    fn expression(&mut self) -> Result<Tree> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(Error::input(format!("an expression may nest at most {MAX_DEPTH} levels")));
        }
        let mut tree = self.chain(&["or"], Self::conjunction, |_, pair| Tree::Or(pair))?;
        if self.take(&["if"]).is_some() {
            let condition = self.chain(&["or"], Self::conjunction, |_, pair| Tree::Or(pair))?;
            self.require("else")?;
            tree = Tree::Choose(Box::new([condition, tree, self.expression()?]));
        }
        self.depth -= 1;
        Ok(tree)
    }

    fn chain(
        &mut self,
        symbols: &[&str],
        operand: fn(&mut Self) -> Result<Tree>,
        join: fn(&'static str, Box<[Tree; 2]>) -> Tree,
    ) -> Result<Tree> {
        let mut tree = operand(self)?;
        while let Some(symbol) = self.take(symbols) {
            tree = join(symbol, Box::new([tree, operand(self)?]));
        }
        Ok(tree)
    }

    fn conjunction(&mut self) -> Result<Tree> {
        self.chain(&["and"], Self::negation, |_, pair| Tree::And(pair))
    }

    fn negation(&mut self) -> Result<Tree> {
        if self.take(&["not"]).is_some() {
            return Ok(Tree::Not(Box::new(self.negation()?)));
        }
        let first = self.sum()?;
        let mut links = Vec::new();
        while let Some(symbol) = self.take(&["==", "!=", "<", "<=", ">", ">=", "in", "not"]) {
            if symbol == "not" {
                self.require("in")?;
            }
            links.push((symbol, self.sum()?));
        }
        Ok(if links.is_empty() { first } else { Tree::Compare(Box::new(first), links) })
    }

    fn sum(&mut self) -> Result<Tree> {
        self.chain(
            &["+", "-"],
            |parser| parser.chain(&["*", "/", "//", "%"], Self::signed, Tree::Arithmetic),
            Tree::Arithmetic,
        )
    }

    fn signed(&mut self) -> Result<Tree> {
        if let Some(sign) = self.take(&["-", "+"]) {
            return Ok(Tree::Arithmetic(sign, Box::new([Tree::Literal(Value::Int(0)), self.signed()?])));
        }
        let mut base = self.atom()?;
        while self.take(&["["]).is_some() {
            base = Tree::Call("[]", vec![base, self.expression()?]);
            self.require("]")?;
        }
        match self.take(&["**"]) {
            Some(power) => Ok(Tree::Arithmetic(power, Box::new([base, self.signed()?]))),
            None => Ok(base),
        }
    }

    fn atom(&mut self) -> Result<Tree> {
        match self.tokens.pop() {
            Some(Token::Literal(value)) => Ok(Tree::Literal(value)),
            Some(Token::Name(name)) if self.take(&["("]).is_some() => {
                let function = FUNCTIONS.into_iter().find(|function| *function == name);
                Ok(Tree::Call(
                    function.ok_or_else(|| Error::unknown("function", &name, FUNCTIONS))?,
                    self.items(")")?,
                ))
            }
            Some(Token::Name(name)) => {
                self.names.push(name.clone());
                Ok(Tree::Name(name))
            }
            Some(Token::Symbol("[")) => self.items("]").map(Tree::List),
            Some(Token::Symbol("(")) => {
                let inner = self.expression()?;
                if self.take(&[","]).is_some() {
                    return Ok(Tree::List([vec![inner], self.items(")")?].concat()));
                }
                self.require(")")?;
                Ok(inner)
            }
            other => {
                self.tokens.extend(other);
                Err(self.expected("a value"))
            }
        }
    }

    fn items(&mut self, close: &str) -> Result<Vec<Tree>> {
        let mut items = Vec::new();
        while self.take(&[close]).is_none() {
            items.push(self.expression()?);
            if self.take(&[","]).is_none() {
                self.require(close)?;
                break;
            }
        }
        Ok(items)
    }
}
