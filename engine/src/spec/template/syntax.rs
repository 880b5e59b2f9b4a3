//! Handlebars' syntax tree: the names that it uses, and how its output is told from its text.

use handlebars::template::{HelperTemplate, Parameter, Subexpression, TemplateElement};
use handlebars::{Context, Handlebars, Helper, HelperResult, Output, Path, RenderContext, RenderErrorReason};

use super::Part;
use crate::error::{Error, Result};
use crate::model::value::Value;

/// Written for each turn of a loop, so that one which writes nothing else is counted too.
const TURN: &str = "\0\0";

fn path_name(parameter: &Parameter) -> Option<String> {
    match parameter {
        Parameter::Name(name) | Parameter::Path(Path::Relative((_, name))) => {
            Some(name.replace(['[', ']'], ""))
        }
        _ => None,
    }
}

fn lone_name(call: &HelperTemplate) -> Option<String> {
    if call.params.is_empty() && call.hash.is_empty() { path_name(&call.name) } else { None }
}

pub(super) fn flat_part(element: &TemplateElement) -> Option<Part> {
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
pub(super) fn route_through_marker(template: &mut handlebars::Template) {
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
                if let (Some("each"), Some(body)) = (path_name(&block.name).as_deref(), &mut block.template) {
                    body.elements.push(TemplateElement::RawString(TURN.to_owned()));
                }
            }
            _ => {}
        }
    }
}

pub(super) fn marked(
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

#[derive(Clone, Debug, Default)]
pub(super) struct Survey {
    pub(super) required: Vec<String>,
    pub(super) mentioned: Vec<String>,
    /// The names that helpers are given.
    pub(super) arguments: Vec<String>,
    /// The constants that helpers are given.
    pub(super) constants: Vec<Value>,
}

impl Survey {
    /// Inside `each` and `with` a name may belong to the item, so only names at the `top` are required.
    pub(super) fn template(&mut self, template: &handlebars::Template, top: bool) -> Result<()> {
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
        for parameter in call.params.iter().chain(call.hash.values()) {
            self.parameter(parameter, top)?;
            match parameter {
                Parameter::Literal(constant) => {
                    self.constants.extend(serde_json::from_value(constant.clone()))
                }
                Parameter::Subexpression(_) => {}
                _ => self.arguments.extend(self.mentioned.last().cloned()),
            }
        }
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

/// A template's output, with a limit on it and on the loops that make it.
#[derive(Default)]
pub(super) struct Bounded {
    pub(super) bytes: Vec<u8>,
    turns: usize,
}

impl std::io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        const MAX_TURNS: usize = 1_000_000;
        const MAX_BYTES: usize = 64 << 20;
        if bytes == TURN.as_bytes() {
            self.turns += 1;
        } else {
            self.bytes.extend(bytes);
        }
        match (self.turns > MAX_TURNS, self.bytes.len() > MAX_BYTES) {
            (true, _) => {
                Err(std::io::Error::other("`each` goes round more than 1,000,000 times, which is the limit"))
            }
            (_, true) => Err(std::io::Error::other("the filled-in text is over 64 MiB, which is the limit")),
            _ => Ok(bytes.len()),
        }
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
