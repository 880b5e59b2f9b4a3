//! Text with Handlebars placeholders, filled in as plain text or as shell code.

use std::borrow::Cow;
use std::sync::Arc;

use handlebars::template::{HelperTemplate, Parameter, Subexpression, TemplateElement};
use handlebars::{Context, Handlebars, Helper, HelperResult, Output, Path, RenderContext, RenderErrorReason};
use serde_json::{Map, Value as Json};

use super::Scope;
use super::document::Node;
use crate::error::{Error, Place, Result};
use crate::shell;
use crate::value::Value;

#[derive(Clone, Debug)]
pub struct Template {
    pub place: Place,
    /// The names that must exist.
    names: Vec<String>,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    /// Only text and names, which a million points can fill without the whole engine.
    Flat(Vec<Part>),
    Blocks {
        engine: Arc<Handlebars<'static>>,
        mentioned: Vec<String>,
    },
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Name { name: String, raw: bool },
}

enum Piece<'a> {
    Code(Cow<'a, str>),
    Data(&'a str, Value),
}

impl Template {
    pub fn of(node: &Node) -> Result<Self> {
        Self::new(node.text()?, &node.place)
    }

    /// Also takes a number or flag, as the text that it prints as.
    pub fn of_scalar(node: &Node) -> Result<Self> {
        Self::new(&node.scalar()?.to_string(), &node.place)
    }

    pub fn literal(text: &str, place: &Place) -> Self {
        Self { place: place.clone(), names: Vec::new(), form: Form::Flat(vec![Part::Text(text.to_owned())]) }
    }

    pub fn new(text: &str, place: &Place) -> Result<Self> {
        if !text.contains("{{") {
            return Ok(Self::literal(text, place));
        }
        let mut compiled = handlebars::Template::compile(text).map_err(|cause| {
            place
                .error(format!(
                    "malformed placeholder: {}",
                    cause.reason().to_string().lines().next().unwrap_or_default()
                ))
                .help(r"a placeholder is {{name}}; write \{{ for two literal braces")
        })?;
        let mut survey = Survey::default();
        survey.template(&compiled, true).map_err(|error| error.at(place))?;
        let form = match compiled.elements.iter().map(flat_part).collect() {
            Some(parts) => Form::Flat(parts),
            None => {
                route_through_marker(&mut compiled);
                let mut engine = Handlebars::new();
                engine.register_helper("marked", Box::new(marked));
                engine.register_template("text", compiled);
                Form::Blocks { engine: Arc::new(engine), mentioned: survey.mentioned }
            }
        };
        Ok(Self { place: place.clone(), names: survey.required, form })
    }

    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// A lone placeholder keeps its value's type, so an array stays an array and unset stays unset.
    pub fn value(&self, scope: &dyn Scope) -> Result<Value> {
        match &self.form {
            Form::Flat(parts) if let [Part::Name { name, .. }] = parts.as_slice() => {
                self.look_up(name, scope)
            }
            _ => self.text(scope).map(Value::text),
        }
    }

    pub fn text(&self, scope: &dyn Scope) -> Result<String> {
        let mut text = String::new();
        for piece in self.pieces(scope)? {
            match piece {
                Piece::Code(code) => text.push_str(&code),
                Piece::Data(_, value) => text.push_str(&value.to_string()),
            }
        }
        Ok(text)
    }

    pub fn shell(&self, scope: &dyn Scope) -> Result<String> {
        let pieces = self.pieces(scope)?;
        let mut writer = shell::Writer::default();
        for (index, piece) in pieces.iter().enumerate() {
            match piece {
                Piece::Code(code) => writer.code(code),
                Piece::Data(name, value) => {
                    let next = pieces[index + 1..].iter().find_map(|piece| match piece {
                        Piece::Code(code) => code.chars().next(),
                        Piece::Data(..) => Some('_'),
                    });
                    writer.value(value, next).map_err(|why| {
                        let error =
                            self.place.narrowed(name).error(format!("cannot put `{name}` here: {why}"));
                        error.help(
                            "assign it to a shell variable first, or write {{{name}}} to insert it as code",
                        )
                    })?;
                }
            }
        }
        Ok(writer.finish())
    }

    fn look_up(&self, name: &str, scope: &dyn Scope) -> Result<Value> {
        let found = scope.get(name).map_err(|error| error.at(&self.place))?;
        found.ok_or_else(|| {
            let error = self.place.narrowed(name).error(format!("`{name}` has no value"));
            error.help("give every variant of its axis this field")
        })
    }

    fn pieces(&self, scope: &dyn Scope) -> Result<Vec<Piece<'_>>> {
        match &self.form {
            Form::Flat(parts) => parts
                .iter()
                .map(|part| match part {
                    Part::Text(text) => Ok(Piece::Code(text.into())),
                    Part::Name { name, raw: true } => {
                        Ok(Piece::Code(self.look_up(name, scope)?.to_string().into()))
                    }
                    Part::Name { name, raw: false } => Ok(Piece::Data(name, self.look_up(name, scope)?)),
                })
                .collect(),
            Form::Blocks { engine, mentioned } => {
                let mut context = Map::new();
                for name in mentioned {
                    if let Some(value) = scope.get(name)? {
                        insert_dotted(&mut context, name, serde_json::json!(value));
                    }
                }
                let rendered = engine
                    .render("text", &context)
                    .map_err(|cause| self.place.error(cause.reason().to_string()))?;
                let piece = |(index, text): (usize, &str)| {
                    if index % 2 == 0 {
                        return Ok(Piece::Code(text.to_owned().into()));
                    }
                    match serde_json::from_str::<(bool, Value)>(text) {
                        Ok((true, value)) => Ok(Piece::Code(value.to_string().into())),
                        Ok((false, value)) => Ok(Piece::Data("a value", value)),
                        Err(_) => Err(self.place.error("a placeholder must name a single value")),
                    }
                };
                rendered.split('\0').enumerate().map(piece).collect()
            }
        }
    }
}

fn insert_dotted(context: &mut Map<String, Json>, name: &str, value: Json) {
    match name.split_once('.') {
        Some((head, rest)) => {
            if let Json::Object(inner) = context.entry(head).or_insert_with(|| Map::new().into()) {
                insert_dotted(inner, rest, value);
            }
        }
        None => {
            context.insert(name.to_owned(), value);
        }
    }
}

fn path_name(parameter: &Parameter) -> Option<String> {
    match parameter {
        Parameter::Name(name) | Parameter::Path(Path::Relative((_, name))) => {
            Some(name.replace(['[', ']'], ""))
        }
        _ => None,
    }
}

fn lone_name(call: &HelperTemplate) -> Option<String> {
    path_name(&call.name).filter(|_| call.params.is_empty() && call.hash.is_empty())
}

fn flat_part(element: &TemplateElement) -> Option<Part> {
    match element {
        TemplateElement::RawString(text) => Some(Part::Text(text.clone())),
        TemplateElement::Comment(_) => Some(Part::Text(String::new())),
        TemplateElement::Expression(call) => Some(Part::Name { name: lone_name(call)?, raw: false }),
        TemplateElement::HtmlExpression(call) => Some(Part::Name { name: lone_name(call)?, raw: true }),
        _ => None,
    }
}

/// Handlebars escapes a value without knowing where it stands, and shell quoting depends on just that.
/// So every output goes through `marked`, which sets it off as JSON between NULs for a second pass.
fn route_through_marker(template: &mut handlebars::Template) {
    for element in &mut template.elements {
        let raw = matches!(element, TemplateElement::HtmlExpression(_));
        match element {
            TemplateElement::Expression(call) | TemplateElement::HtmlExpression(call) => {
                let name = std::mem::replace(&mut call.name, Parameter::Name("marked".to_owned()));
                let (params, hash) = (std::mem::take(&mut call.params), std::mem::take(&mut call.hash));
                let value = if params.is_empty() {
                    name
                } else {
                    Parameter::Subexpression(Subexpression::new(name, params, hash))
                };
                call.params = vec![value, Parameter::Literal(raw.into())];
            }
            TemplateElement::HelperBlock(block) => {
                [&mut block.template, &mut block.inverse]
                    .into_iter()
                    .flatten()
                    .for_each(route_through_marker);
            }
            _ => {}
        }
    }
}

fn marked(
    call: &Helper<'_>,
    _: &Handlebars<'_>,
    _: &Context,
    _: &mut RenderContext<'_, '_>,
    out: &mut dyn Output,
) -> HelperResult {
    match call.params().as_slice() {
        [value, raw] if !value.is_value_missing() => {
            Ok(out.write(&format!("\0[{},{}]\0", raw.value(), value.value()))?)
        }
        params => Err(RenderErrorReason::MissingVariable(
            params.first().and_then(|value| value.relative_path().cloned()),
        )
        .into()),
    }
}

#[derive(Default)]
struct Survey {
    required: Vec<String>,
    mentioned: Vec<String>,
}

impl Survey {
    /// Inside `each` and `with` a name may belong to the item, so only names at the `top` are required.
    fn template(&mut self, template: &handlebars::Template, top: bool) -> Result<()> {
        template.elements.iter().try_for_each(|element| self.element(element, top))
    }

    fn element(&mut self, element: &TemplateElement, top: bool) -> Result<()> {
        const HELPERS: [&str; 16] = [
            "if", "unless", "each", "with", "lookup", "raw", "eq", "ne", "gt", "gte", "lt", "lte", "and",
            "or", "not", "len",
        ];
        let call = match element {
            TemplateElement::RawString(_) | TemplateElement::Comment(_) => return Ok(()),
            TemplateElement::Expression(call)
            | TemplateElement::HtmlExpression(call)
            | TemplateElement::HelperBlock(call) => call,
            _ => return Err(Error::input("partials and decorators are not available in placeholders")),
        };
        if !call.block && call.params.is_empty() {
            return self.parameter(&call.name, top);
        }
        let helper = path_name(&call.name).unwrap_or_default();
        if !HELPERS.contains(&helper.as_str()) {
            return Err(Error::input(format!("`{helper}` is not a Handlebars helper"))
                .help("a placeholder holds one name; compute values in [run.derive]"));
        }
        call.params
            .iter()
            .chain(call.hash.values())
            .try_for_each(|parameter| self.parameter(parameter, top))?;
        let top = top && helper != "each" && helper != "with";
        [&call.template, &call.inverse].into_iter().flatten().try_for_each(|inner| self.template(inner, top))
    }

    fn parameter(&mut self, parameter: &Parameter, top: bool) -> Result<()> {
        if let Parameter::Subexpression(inner) = parameter {
            return self.element(inner.as_element(), top);
        }
        if let Some(path) = path_name(parameter) {
            let name = path.trim_start_matches("../").trim_start_matches("@root.");
            if top || name != path {
                self.required.push(name.to_owned());
            }
            self.mentioned.push(name.to_owned());
        }
        Ok(())
    }
}

/// Shell words: either shell text, or an array with one word to each item.
#[derive(Clone, Debug)]
pub enum Words {
    Text(Template),
    Items(Vec<Template>),
}

impl Words {
    pub fn of(node: Option<&Node>) -> Result<Self> {
        match node {
            Some(node) if node.text().is_ok() => Template::of(node).map(Self::Text),
            _ => node
                .map(Node::items)
                .unwrap_or_default()
                .iter()
                .map(Template::of_scalar)
                .collect::<Result<_>>()
                .map(Self::Items),
        }
    }

    pub fn templates(&self) -> &[Template] {
        match self {
            Self::Text(text) => std::slice::from_ref(text),
            Self::Items(items) => items,
        }
    }

    pub fn shell(&self, scope: &dyn Scope) -> Result<String> {
        match self {
            Self::Items(items) => Ok(shell::words(each_word(items, scope)?)),
            Self::Text(template) => {
                let text = template.shell(scope)?.trim().to_owned();
                // A separator or comment in these words would swallow the program that follows them.
                match shell::is_words(&text) {
                    true => Ok(text),
                    false => Err(template
                        .place
                        .error("expected shell words, without `;`, `|`, `&`, `#` or a line break")),
                }
            }
        }
    }
}

/// Fills each template; one that is a lone array gives several words, and an unset one none.
pub fn each_word<'a>(
    templates: impl IntoIterator<Item = &'a Template>,
    scope: &dyn Scope,
) -> Result<Vec<String>> {
    let mut words = Vec::new();
    for template in templates {
        match template.value(scope)? {
            Value::List(items) => words.extend(items.iter().map(Value::to_string)),
            Value::Unset => {}
            other => words.push(other.to_string()),
        }
    }
    Ok(words)
}
