//! A template gives the same text with and without the engine that blocks need.

use proptest::prelude::*;

use super::*;
use crate::error::SourceFile;
use crate::model::value::Params;
use crate::testing::seeded;

fn template(text: &str) -> Template {
    Template::new(text, &SourceFile::new("test", text).whole()).unwrap()
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn a_text_means_the_same_when_it_is_parsed_in_pieces(
        text in r"( |\n|\r\n|é|,|\{\{ a \}\}|\{\{~a\}\}|\{\{\{a\}~\}\}|\{\{a~\}\}|\\\{\{ a \}\}|\{\{#if a\}\}\n x\n\{\{/if\}\}|\{\{!-- \}\}\n --\}\}){0,12}",
    ) {
        let render = |template: Option<handlebars::Template>| {
            let mut engine = Handlebars::new();
            engine.register_template("text", template?);
            engine.render("text", &serde_json::json!({ "a": 1 })).ok()
        };
        prop_assert_eq!(render(compile::in_pieces(&text, 1).ok()), render(handlebars::Template::compile(&text).ok()));
    }

    #[test]
    fn a_value_arrives_as_it_is_and_as_one_word(
        around in r"(\$x |\$\{x\} |\{%A\} |\{0\}:4 |é)*",
        text in r#"([ -~é\n]|\{\{x\}\}){0,8}"#,
    ) {
        let value = Value::text(&text);
        let params = Params::from([("env.X".into(), value.clone()), ("list".into(), Value::List([value].into()))]);
        for placeholder in ["{{env.X}}", "{{#if list}}{{env.X}}{{/if}}", "{{#each list}}{{this}}{{/each}}"] {
            let template = template(&format!("{around}. {placeholder} ."));
            prop_assert_eq!(template.text(&params).unwrap(), format!("{around}. {text} ."));
            prop_assert_eq!(template.shell(&params).unwrap(), format!("{around}. {} .", shell::quote(&text)));
        }
        prop_assert_eq!(template(r"\{{a}} {{{env.X}}}").shell(&params).unwrap(), format!("{{{{a}}}} {text}"));
    }
}
