//! Quoting, judged by real bash.

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

/// Puts `value` where `§` stands.
fn filled(code: &str, value: &Value) -> Result<String, String> {
    let (before, after) = code.split_once('§').unwrap();
    let mut writer = Writer::default();
    writer.code(before);
    writer.value(value, after.chars().next())?;
    writer.code(after);
    Ok(writer.finish())
}

fn bash(script: &str) -> String {
    let output = std::process::Command::new("bash").args(["-c", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn any_text_is_one_word_in_any_quotes(text in r#"([ -~]|[\n\t\r'"\\$`é🦀]|\$\(|if|A=){0,12}"#) {
        let places = [
            "printf '[%s]' §",
            "printf '[%s]' \"§\"",
            "printf '[%s]' '§'",
            "printf '[%s]' $'§'",
            "printf %s \"$(printf '[%s]' §)\"",
            "printf %s \"$(printf '[%s]' \"$(: ')')§\")\"",
            "e=; printf '[%s]' \"$e§\"",
            "e=; printf '[%s]' $e§",
            "# it's a comment\n: $((1 << 2)) ${#e} <<<\"'\"; printf '[%s]' §",
            ": <<-'END'\n\tit's (\n\tEND\nprintf '[%s]' §>&1",
            ": a\u{a0}#; printf '[%s]' §",
            "case a in a) printf '[%s]' § ;; esac",
        ];
        let script = places.map(|code| filled(code, &Value::text(&text)).unwrap()).join("\n");
        prop_assert_eq!(bash(&script), format!("[{text}]").repeat(places.len()));
    }
}

#[test]
fn an_array_is_words_alone_joined_in_quotes_and_refused_when_glued() {
    let list = Value::List([Value::text("a b"), Value::Int(2)].into());
    assert_eq!(bash(&filled("printf '[%s]' §", &list).unwrap()), "[a b][2]");
    assert_eq!(bash(&filled("printf '[%s]' \"x§\"", &list).unwrap()), "[xa b 2]");
    for glued in ["echo x§", "echo §x", "echo 'x'§", "echo $(true)§"] {
        assert!(filled(glued, &list).is_err(), "{glued}");
    }
}

#[test]
fn where_quoting_is_unsure_only_plain_values_pass() {
    for code in ["cat <<E\n§\nE", "echo `echo §`", "echo $((§))", "((§))", "echo ${x:-§}", "echo $[§]"]
    {
        assert!(filled(code, &Value::Int(7)).is_ok(), "{code}");
        assert!(filled(code, &Value::text("$(date)")).is_err(), "{code}");
    }
    assert!(filled("cat <<E\n§\nE", &Value::text("E")).is_err());
    assert!(filled("echo $§", &Value::text("HOME")).is_err());
}

#[test]
fn simple_commands_are_told_from_compound_ones() {
    let simple = [
        "a b",
        "a >x 2>&1",
        "a &>x",
        "# c\na 'x;y' # d; e\n",
        "a \\\n b",
        "a $(b | c)",
        "a <(b; c)",
        "a <<E\nx;\nE",
    ];
    for command in simple {
        assert!(Simple::of(command).is_some(), "{command}");
    }
    for command in
        ["a; b", "a | b", "a && b", "a &", "a\nb", "(a)", "if a", "time a", "a & b", "a\n'b'", "a\n$(b)"]
    {
        assert_eq!(Simple::of(command), None, "{command}");
    }
    assert_eq!(Simple::of("A=1 b").unwrap().as_arguments(), "env A=1 b");
}
