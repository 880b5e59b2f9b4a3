//! The JSON Schema of a spec, for editors.

use serde_json::{Value as Json, json};

use super::keys::{self, Form};
use super::site::SchedulerRules;

pub fn schema(schedulers: &[&SchedulerRules]) -> Json {
    let names: Vec<&str> = schedulers.iter().map(|rules| rules.name).collect();
    let mut schema = describe(&Form::Table(keys::STUDY), &names);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "scalerun study".into();
    // With includes or cases, what the main file lacks may be written there.
    let has_command = json!({ "required": ["command"] });
    schema["anyOf"] = json!([
        { "required": ["run"], "properties": { "build": has_command, "run": has_command } },
        { "required": ["include"] },
        { "required": ["cases"] },
    ]);
    schema
}

fn describe(form: &Form, schedulers: &[&str]) -> Json {
    let describe = |form: &Form| describe(form, schedulers);
    match form {
        Form::Text => json!({ "type": "string" }),
        Form::Flag => json!({ "type": "boolean" }),
        Form::Count => json!({ "type": "integer", "minimum": 0 }),
        Form::Choice(choices) => json!({ "enum": choices }),
        Form::Scheduler => json!({ "enum": schedulers }),
        Form::Named(inner) => json!({ "type": "object", "additionalProperties": describe(inner) }),
        Form::Many(inner) => {
            json!({ "anyOf": [describe(inner), { "type": "array", "items": describe(inner) }] })
        }
        Form::Either(first, second) => json!({ "anyOf": [describe(first), describe(second)] }),
        Form::Any => json!({}),
        Form::Table(keys) => {
            let property = |key: &keys::Key| {
                let mut property = describe(&key.form);
                property["description"] = key.meaning.into();
                (key.name, property)
            };
            let properties: Json = keys.iter().map(property).collect();
            json!({ "type": "object", "properties": properties, "additionalProperties": false })
        }
    }
}
