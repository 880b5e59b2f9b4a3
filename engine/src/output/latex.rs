//! A table for a paper or a proposal: a `tabular` that needs no package.

use std::io::{self, Write};

use super::display::Display;
use crate::analysis::ViewTable;

pub fn write(table: &ViewTable, out: &mut impl Write) -> io::Result<()> {
    let Display { shared, columns, rows, footer } = Display::of(table);
    if columns.is_empty() {
        return writeln!(out, "{}", escaped(&shared.join(", ")));
    }
    let alignments = String::from_iter(columns.iter().map(|it| if it.is_numeric { 'r' } else { 'l' }));
    let across = |text: &str| format!(r"\multicolumn{{{}}}{{l}}{{{}}} \\", columns.len(), escaped(text));
    let line = |cells: Vec<&String>| {
        format!(r"{} \\", Vec::from_iter(cells.into_iter().map(|cell| escaped(cell))).join(" & "))
    };
    writeln!(out, r"\begin{{tabular}}{{{alignments}}}")?;
    if !shared.is_empty() {
        writeln!(out, "{}", across(&shared.join(", ")))?;
    }
    writeln!(out, "\\hline\n{}\n\\hline", line(columns.iter().map(|it| &it.heading).collect()))?;
    (0..rows)
        .try_for_each(|row| writeln!(out, "{}", line(columns.iter().map(|it| &it.cells[row]).collect())))?;
    writeln!(out, r"\hline")?;
    footer.iter().try_for_each(|footer| writeln!(out, "{}", across(footer)))?;
    writeln!(out, r"\end{{tabular}}")
}

fn escaped(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for letter in text.chars() {
        match letter {
            '&' | '%' | '$' | '#' | '_' | '{' | '}' => safe.extend(['\\', letter]),
            '\\' => safe += r"\textbackslash{}",
            '~' => safe += r"\textasciitilde{}",
            '^' => safe += r"\textasciicircum{}",
            '<' => safe += r"\textless{}",
            '>' => safe += r"\textgreater{}",
            '|' => safe += r"\textbar{}",
            'μ' => safe.push('µ'),
            // At the start of a row, these would be read as options of the line break before it.
            '[' | '*' => safe.extend(['{', letter, '}']),
            // Two hyphens, as in a flag, would become a dash.
            '-' if safe.ends_with('-') => safe += "{}-",
            _ => safe.push(letter),
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::escaped;

    #[test]
    fn text_stays_text() {
        assert_eq!(
            escaped(r"[a_b] --x 5% \input{f} & ~"),
            r"{[}a\_b] -{}-x 5\% \textbackslash{}input\{f\} \& \textasciitilde{}"
        );
    }
}
