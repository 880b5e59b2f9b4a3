//! A table as spreadsheets and scripts save it: finding its separator and header, and reading its numbers.

use super::extract::{excerpt, number};

/// A title and remarks may stand above the header, but not this many lines of them.
const LINES_ABOVE: usize = 200;
/// A space stands for any run of blanks.
const SEPARATORS: [u8; 5] = *b",;\t| ";

#[derive(Clone)]
pub struct Line {
    /// A row that was not read from a line has 0.
    pub number: u64,
    pub cells: Vec<String>,
}

pub struct SavedTable {
    pub header: Line,
    pub rows: Vec<Line>,
    separator: u8,
}

/// A heading's name in lower case with `_` between its words, and the unit that follows it in brackets.
pub fn heading(text: &str) -> (String, Option<&str>) {
    let text = text.trim_start_matches('#').trim();
    let bracketed = text.strip_suffix([')', ']']).and_then(|text| text.rsplit_once(['(', '[']));
    let (name, unit) = bracketed.map_or((text, None), |(name, unit)| (name, Some(unit.trim())));
    let words =
        name.split(|c: char| c.is_whitespace() || c == '-' || c == '_').filter(|word| !word.is_empty());
    (Vec::from_iter(words).join("_").to_lowercase(), unit)
}

fn lines(text: &str, separator: u8) -> Box<dyn Iterator<Item = Line> + '_> {
    if separator == b' ' {
        // R puts its names in quotes.
        let cells = |line: &str| {
            let words = |(place, part): (usize, &str)| match place % 2 {
                0 => Vec::from_iter(part.split_whitespace().map(str::to_owned)),
                _ => vec![part.to_owned()],
            };
            line.split('"').enumerate().flat_map(words).collect()
        };
        return Box::new(
            (1..).zip(text.lines()).map(move |(number, line)| Line { number, cells: cells(line) }),
        );
    }
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(text.as_bytes());
    let line = |record: csv::StringRecord| {
        // The reader's position is before the empty lines that it has skipped.
        let (line, byte) =
            record.position().map_or((0, 0), |position| (position.line(), position.byte() as usize));
        let skipped = text.as_bytes().iter().skip(byte).take_while(|byte| **byte == b'\n').count();
        Line {
            number: line + skipped as u64,
            cells: record.iter().map(|cell| cell.trim().to_owned()).collect(),
        }
    };
    Box::new(reader.into_records().flatten().map(line))
}

/// Cuts the lines where the rule under the header has its gaps, since a cell of sacct's may be blank or have blanks.
fn fixed_width(text: &str, header: &Line) -> Option<Vec<Line>> {
    let rule =
        text.lines().nth(header.number as usize).filter(|line| line.chars().all(|it| "- ".contains(it)))?;
    let starts = Vec::from_iter(pattern!("-+").find_iter(rule).map(|it| it.start()));
    let cut = |(number, line): (u64, &str)| {
        let ends = starts.iter().skip(1).copied().chain([line.len()]);
        let cell = |(start, end): (&usize, usize)| {
            Some(line.get(*start.min(&line.len())..end.min(line.len()))?.trim().to_owned())
        };
        // A cell that is wider than its column would be cut in two.
        let fits = starts
            .iter()
            .skip(1)
            .all(|start| line.as_bytes().get(start - 1).is_none_or(|byte| *byte == b' '));
        Some(Line {
            number,
            cells: starts.iter().zip(ends).map(cell).collect::<Option<_>>().filter(|_| fits)?,
        })
    };
    (starts.len() == header.cells.len())
        .then(|| (1..).zip(text.lines()).skip(header.number as usize).map(cut).collect())?
}

/// The first line of words that has figures below it, which a person would take for the header.
pub fn likely_header(text: &str) -> Option<&str> {
    let has_figures = |line: &str| {
        line.split(SEPARATORS.map(char::from)).any(|cell| pattern!(r#"^"?[-+]?\d"#).is_match(cell))
    };
    let lines =
        Vec::from_iter(text.lines().take(LINES_ABOVE).filter(|it| it.contains(char::is_alphanumeric)));
    lines.windows(2).find(|pair| !has_figures(pair[0]) && has_figures(pair[1])).map(|pair| pair[0].trim())
}

impl Line {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    pub fn set(&mut self, column: usize, text: String) {
        self.cells.resize(self.cells.len().max(column + 1), String::new());
        self.cells[column] = text;
    }

    /// Whether this is an empty row, a comment, or the rule under a heading.
    fn is_blank(&self) -> bool {
        self.cells
            .first()
            .is_some_and(|first| first.starts_with('#') && !first.ends_with(['!', '?']) && first != "#N/A")
            || self.cells.iter().all(|cell| cell.chars().all(|letter| "-=+:".contains(letter)))
    }
}

impl SavedTable {
    pub fn new(header: Line, rows: Vec<Line>) -> Self {
        Self { header, rows, separator: b',' }
    }

    /// Another table with this one's separator, which says something of its numbers.
    pub fn rearranged(&self, header: Line, rows: Vec<Line>) -> Self {
        Self { header, rows, separator: self.separator }
    }

    pub fn column(&self, name: &str) -> Option<usize> {
        self.header.cells.iter().position(|text| heading(text).0 == name)
    }

    pub fn add_column(&mut self, name: &str) -> usize {
        self.header.cells.push(name.to_owned());
        self.header.cells.len() - 1
    }

    /// The header is the last line to name a metric before the first row of figures. Of the separators that give one,
    /// blanks come last, since a title may mention a metric too.
    pub fn find(text: &str, is_metric: &dyn Fn(&str) -> bool) -> Option<Self> {
        let header = |separator: u8| {
            let mut header = None;
            for mut line in lines(text, separator).take(LINES_ABOVE) {
                if line.cells.iter().any(|cell| is_metric(&heading(cell).0)) {
                    line.cells.retain(|cell| separator != b' ' || cell != "#");
                    header = Some(line);
                } else if let Some(found) = &header {
                    let mut columns = found.cells.iter().zip(&line.cells);
                    if columns.any(|(name, cell)| {
                        is_metric(&heading(name).0) && cell.contains(|c: char| c.is_ascii_digit())
                    }) {
                        break;
                    }
                }
            }
            Some((separator, header?))
        };
        let candidates = SEPARATORS
            .into_iter()
            .rev()
            .filter(|it| *it == b' ' || text.as_bytes().contains(it))
            .filter_map(header);
        let (separator, header) = candidates
            .max_by_key(|(separator, line)| (line.cells.len() > 1, *separator != b' ', line.cells.len()))?;
        // A lone column has no separator, so a comma in it is a decimal one.
        let separator = if header.cells.len() == 1 { b'\t' } else { separator };
        // Files that were joined with `cat` have their header again.
        let is_row =
            |line: &Line| line.number > header.number && !line.is_blank() && line.cells != header.cells;
        let cut = if separator == b' ' { fixed_width(text, &header) } else { None };
        let mut rows = cut.unwrap_or_else(|| lines(text, separator).collect());
        rows.retain(is_row);
        // A header that was typed by hand may have another separator than the rows that a script printed.
        if header.cells.len() > 1 && rows.iter().all(|row| row.cells.len() == 1) {
            let fitting = SEPARATORS.into_iter().find_map(|other| {
                let rows = Vec::from_iter(lines(text, other).filter(is_row));
                rows.iter().all(|row| row.cells.len() == header.cells.len()).then_some(rows)
            });
            rows = fitting.unwrap_or(rows);
        }
        // R's `write.table` gives each row a number, in a column that has no heading at all.
        let has_numbers = (1..).zip(&rows).all(|(number, row)| {
            row.cells.len() == header.cells.len() + 1 && row.cells[0] == format!("{number}")
        });
        let mut header = header;
        if has_numbers && separator.is_ascii_whitespace() && text.starts_with('"') {
            header.cells.insert(0, String::new());
        }
        Some(Self { rows, header, separator })
    }

    fn has_semicolons(&self) -> bool {
        self.separator == b';'
    }

    fn cells<'a>(&'a self, columns: &'a [usize]) -> impl Iterator<Item = &'a str> {
        self.rows.iter().flat_map(move |row| columns.iter().map(move |column| row.cell(*column)))
    }

    /// Whether any cell of these columns surely has a decimal comma, and whether any has a decimal point.
    fn marks(&self, columns: &[usize]) -> (bool, bool) {
        [',', '.'].map(|mark| self.cells(columns).any(|cell| decimal_mark(cell) == Some(mark))).into()
    }

    /// Rewrites the numbers of a column that may also hold text with a decimal point, and no marks between thousands.
    /// Where its own cells do not show what `1.000` is, those of the `metrics` do.
    pub fn write_plainly(&mut self, column: usize, metrics: &[usize]) {
        let own = [column];
        let has = |mark: char| self.cells(&own).any(|cell| cell.contains(mark));
        let metrics_have_commas = self.notation(metrics).0 == Some(',');
        let may_have_commas = self.has_semicolons() || metrics_have_commas;
        let mark = match (self.marks(&own), self.marks(metrics)) {
            ((_, true), _) => '.',
            ((true, _), _) => ',',
            _ if metrics_have_commas => ',',
            (_, (_, true)) => '.',
            _ if self.cells(&own).any(is_in_the_hundreds) && has(',') => '.',
            _ if self.cells(&own).any(is_in_the_hundreds) && self.separator != b',' => ',',
            _ if may_have_commas && has(',') => ',',
            _ => '.',
        };
        for row in &mut self.rows {
            let cell = row.cell(column);
            // Elsewhere `2,4` and `1 100` are lists.
            let is_list = !may_have_commas && (cell.contains(' ') || decimal_mark(cell) == Some(','));
            let has_marks = pattern!(r"^[-+]?\d+([.,'’\s]\d+)+([eE][-+]?\d+)?$").is_match(cell);
            if has_marks
                && !is_list
                && let Ok(number) = Notation(Some(mark)).read(cell)
                && cell.parse() != Ok(number)
            {
                let has_fraction = cell.contains(decimal_mark(cell).unwrap_or(mark));
                row.set(column, if has_fraction { format!("{number:?}") } else { number.to_string() });
            }
        }
    }

    /// Which mark is the decimal one, as far as the cells of these columns show.
    pub fn notation(&self, columns: &[usize]) -> Notation {
        let has = |mark: char| self.cells(columns).any(|cell| cell.contains(mark));
        Notation(match self.marks(columns) {
            (true, false) => Some(','),
            (false, true) => Some('.'),
            // A spreadsheet that shows no decimals may have 1.200 beside 640.
            (false, false) if self.has_semicolons() && self.cells(columns).any(is_in_the_hundreds) => None,
            (false, false) if !has(',') => Some('.'),
            (false, false) if self.has_semicolons() && !has('.') => Some(','),
            _ => None,
        })
    }
}

/// The decimal mark that a table's numbers have, if they agree.
#[derive(Clone, Copy)]
pub struct Notation(Option<char>);

/// Whether the mark may be decimal or separate thousands, as in `1,234`.
fn is_ambiguous(cell: &str) -> bool {
    pattern!(r"^[-+]?[1-9]\d{0,2}[.,]\d{3}(\s*[^\d\s.,eE].*)?$").is_match(cell)
}

fn is_in_the_hundreds(cell: &str) -> bool {
    cell.len() == 3 && cell.parse::<u32>().is_ok()
}

fn decimal_mark(cell: &str) -> Option<char> {
    let last = cell.chars().rfind(|letter| ['.', ','].contains(letter))?;
    match cell.matches(last).count() {
        _ if is_ambiguous(cell) => None,
        1 => Some(last),
        _ => Some(if last == '.' { ',' } else { '.' }),
    }
}

impl Notation {
    /// The error is a sentence that quotes the cell.
    pub fn read(self, cell: &str) -> Result<f64, String> {
        let mark = match self.0 {
            None if is_ambiguous(cell) => {
                return Err(format!(
                    "{} may have a decimal mark or a mark between thousands, and the other numbers do not tell which; save the table without marks between thousands",
                    excerpt(cell)
                ));
            }
            own => decimal_mark(cell).or(own).unwrap_or('.'),
        };
        let plain = |letter: char| match letter {
            _ if letter == mark => '.',
            '.' | ',' | ' ' | '\'' | '\u{2019}' | '\u{a0}' | '\u{202f}' => '_',
            '\u{2212}' => '-',
            other => other,
        };
        let text = String::from_iter(cell.chars().map(plain));
        let is_grouped = pattern!(r"^[-+]?\d{1,3}(_\d{3})+(\.\d*)?$").is_match(&text);
        number::parse(&if is_grouped { text.replace('_', "") } else { text })
            .map_err(|_| format!("{} is not a number", excerpt(cell)))
    }
}

/// The seconds in `1m2.5s` from bash's `time`, `1:02.50` from GNU time, or `01:02:03` and `1-02:03:04` from a scheduler.
pub fn clock_time(cell: &str) -> Option<f64> {
    let clock = pattern!(r"^(\d+m\d+([.,]\d+)?s|\d+:\d\d[.,]\d+|(\d{1,4}-)?\d+:\d\d:\d\d([.,]\d+)?)$");
    let text = clock.find(cell)?.as_str().trim_end_matches('s');
    let (days, text) = text.split_once('-').unwrap_or(("0", text));
    let seconds = crate::model::clock::seconds(&text.replace('m', ":").replace(',', "."))?;
    Some(86400.0 * days.parse::<f64>().ok()? + seconds)
}

fn nanoseconds(unit: &str) -> Option<f64> {
    Some(match unit.to_lowercase().replace(['µ', 'μ'], "u").as_str() {
        "ns" | "nsec" | "nanoseconds" => 1.0,
        "us" | "usec" | "microseconds" => 1e3,
        "ms" | "msec" | "milliseconds" => 1e6,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e9,
        "min" | "mins" | "minutes" => 60e9,
        "h" | "hr" | "hours" => 3600e9,
        _ => return None,
    })
}

/// The value in another unit, if the two are the same or both are of time.
pub fn converted(value: f64, from: &str, to: &str) -> Option<f64> {
    match nanoseconds(from).zip(nanoseconds(to)) {
        Some((from, to)) if from < to => Some(value / (to / from)),
        Some((from, to)) => Some(value * (from / to)).filter(|it| it.is_finite()),
        None => from.eq_ignore_ascii_case(to).then_some(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn times(text: &str) -> Result<Vec<f64>, String> {
        let table = SavedTable::find(text, &|name| name == "time").unwrap();
        let column = table.header.cells.iter().position(|cell| heading(cell).0 == "time").unwrap();
        table.rows.iter().map(|row| table.notation(&[column]).read(&row.cells[column])).collect()
    }

    #[test]
    fn the_other_numbers_say_what_an_ambiguous_mark_is() {
        for (text, expected) in [
            ("n;time\n1;1.234\n2;617,5", [1234.0, 617.5]),
            ("n;time\n1;1,234\n2;2,500", [1.234, 2.5]),
            ("n;time\n1;1.234\n2;2.500", [1.234, 2.5]),
            ("n,time\n1,\"1,234\"\n2,617.5", [1234.0, 617.5]),
            ("n,time\n1,\"1,234\"\n2,\"0,617\"", [1.234, 0.617]),
            ("n\ttime\n1\t1 234,5\n2\t1,2E-03", [1234.5, 0.0012]),
            ("Run time of the solver\n# n time\n1   8.5\n2   4", [8.5, 4.0]),
            ("| n | Time [s] |\n|---|---|\n| 1 | 8.5 |\n| 2 | 4 |", [8.5, 4.0]),
            ("sep=;\nTime;;\nn;time;\n1;8,5;\n;;\nn;time;\n2;4;", [8.5, 4.0]),
            ("\"n\" \"time\"\n\"1\" 4 8.5\n\"2\" 8 4", [8.5, 4.0]),
            ("time\n8,5\n4", [8.5, 4.0]),
            ("\"n of ranks\",\"time\"\n1 8.5\n2 4", [8.5, 4.0]),
        ] {
            assert_eq!(times(text), Ok(expected.to_vec()), "{text}");
        }
        for text in ["n,time\n1,\"1,234\"\n2,617", "n;time\n1;1,234\n2;2.500", "n;time\n1;1.200\n2;640"] {
            assert!(times(text).unwrap_err().contains("between thousands"), "{text}");
        }
        for cell in ["1.2.3", "12:30", "NaN", "1 2", "#DIV/0!"] {
            assert!(
                times(&format!("n;time\n1;2\n1;{cell}")).unwrap_err().ends_with("is not a number"),
                "{cell}"
            );
        }
    }

    #[test]
    fn a_parameter_is_read_in_the_notation_of_its_table() {
        for (text, expected) in [
            ("n;time\n500;1,5\n1.000;6,5", ["500", "1000"]),
            ("n;time\n1.024;1,5\n1.048.576;6,5", ["1024", "1048576"]),
            ("n;time\n512;15\n1.024;65", ["512", "1024"]),
            ("n;time\n0,5;15\n1 024,5;65", ["0.5", "1024.5"]),
            ("n,time\n512,1.5\n\"1,024\",6.5", ["512", "1024"]),
            ("n;time\n1.10;1,5\n1.125;6,5", ["1.10", "1.125"]),
            ("n;time\n1.000;1.5\n2.000;6.5", ["1.000", "2.000"]),
            ("n,time\n\"2,4\",1.5\n1 100,6.5", ["2,4", "1 100"]),
            ("n;time\n1.2.3;1,5\n1234d56;6,5", ["1.2.3", "1234d56"]),
        ] {
            let mut table = SavedTable::find(text, &|name| name == "time").unwrap();
            table.write_plainly(0, &[1]);
            assert_eq!(Vec::from_iter(table.cells(&[0])), expected, "{text}");
        }
    }

    #[test]
    fn a_clock_time_is_a_finite_number_of_seconds() {
        let endless = "9".repeat(400) + "m1s";
        let read = ["1m2,5s", "1:02.50", "01:02:03", "1-00:00:01", "12:30", &endless].map(clock_time);
        assert_eq!(read, [Some(62.5), Some(62.5), Some(3723.0), Some(86401.0), None, None]);
    }

    #[test]
    fn a_row_knows_its_line_after_empty_lines_and_cells_with_line_breaks() {
        let table =
            SavedTable::find("\ntitle\n\nnote,time\n\"a\nb\",1\n\n\nc,2\n", &|name| name == "time").unwrap();
        assert_eq!(
            (table.header.number, Vec::from_iter(table.rows.iter().map(|row| row.number))),
            (4, vec![5, 9])
        );
    }
}
