//! Hides passwords and tokens in text that others may read: logs, messages and reports.

use std::sync::LazyLock;

use regex::Regex;

fn replace(text: &str, pattern: &Result<Regex, regex::Error>, with: &str) -> String {
    pattern.as_ref().map_or_else(|_| "***".to_owned(), |pattern| pattern.replace_all(text, with).into_owned())
}

/// Hides what follows `NAME=` in one word, as in `--export=ALL,LICENSE=…`, and all of a secret that has spaces.
pub fn hide_values(word: &str) -> String {
    static VALUE: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(r"(?s)((?:^|[,= ])[A-Za-z_]\w*=|(?i:^-[\w-]*(?:pass|token|secret|key|jwt|auth)[\w-]*=)).*")
    });
    without_secrets(&replace(word, &VALUE, "$1***"))
}

/// Hides the credentials and the query of a URL, and the value of anything whose name suggests a secret.
pub fn without_secrets(text: &str) -> String {
    static SECRET: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
        Regex::new(concat!(
            r"(?<before>://)[^/\s]+(?<after>@)",
            r"|(?<name>(?i:pass|token|secret|key|jwt|credential|auth)\w*[ \t]*=[ \t]*)\S+"
        ))
    });
    static QUERY: LazyLock<Result<Regex, regex::Error>> =
        LazyLock::new(|| Regex::new(r#"(://[^\s?]*\?)[^\s"']+"#));
    replace(&replace(text, &QUERY, "$1***"), &SECRET, "${before}${name}***${after}")
}

#[cfg(test)]
mod tests {
    use super::{hide_values, without_secrets};

    #[test]
    fn secrets_are_hidden_and_the_rest_is_kept() {
        assert_eq!(
            without_secrets("get https://me:pw@host/a.tgz?sig=1 now"),
            "get https://***@host/a.tgz?*** now"
        );
        assert_eq!(
            without_secrets("StoragePass  = pw\nMaxArraySize = 9"),
            "StoragePass  = ***\nMaxArraySize = 9"
        );
        assert_eq!(hide_values("--export=ALL,LICENSE=a b"), "--export=ALL,LICENSE=***");
        assert_eq!(hide_values("--api-key=a b"), "--api-key=***");
        assert_eq!(hide_values("--dependency=afterany:7"), "--dependency=afterany:7");
    }
}
