//! An Excel workbook as text: each sheet as CSV, with its rows on the lines of the same numbers.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use roxmltree::{Document, Node};
use zip::ZipArchive;

use crate::error::{Error, Result};
use crate::readings::pattern;

/// Stands before each sheet's name, which has a line of its own. XML cannot hold this character.
pub const SHEET_MARK: char = '\u{c}';
const MAX_BYTES: usize = 64 << 20;
const MAX_ROWS: usize = 1 << 20;
const MAX_COLUMNS: usize = 1 << 14;

type Failure = Box<dyn std::error::Error>;

/// Excel stores dates and spans of time as days, and only a cell's style tells them from other numbers.
#[derive(Clone, Copy)]
enum Style {
    Plain,
    Date,
    Clock,
}

pub fn text(path: &Path) -> Result<String> {
    sheets(path).map_err(|cause| {
        Error::input(format!("cannot read the workbook {}: {cause}", path.display()))
            .help("save it as \"CSV UTF-8\"")
    })
}

/// A workbook without any text or style lacks those parts, so a missing one reads as empty.
fn part(archive: &mut ZipArchive<File>, name: &str) -> Result<String, Failure> {
    let Ok(entry) = archive.by_name(name) else { return Ok("<none/>".to_owned()) };
    let mut text = String::new();
    if entry.take(MAX_BYTES as u64 + 1).read_to_string(&mut text)? > MAX_BYTES {
        return Err(format!("{name} is over 64 MiB").into());
    }
    Ok(text)
}

fn named<'a, 'x>(node: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.descendants().filter(move |it| it.tag_name().name() == name)
}

fn words(node: Node) -> String {
    named(node, "t").filter_map(|it| it.text()).collect()
}

fn styles(root: Node) -> Vec<Style> {
    let style = |format: Node| {
        let id = format.attribute("numFmtId").unwrap_or("0");
        let own = named(root, "numFmt").find(|it| it.attribute("numFmtId") == Some(id));
        let code = own.and_then(|it| it.attribute("formatCode")).unwrap_or_default().to_lowercase();
        let code = pattern!(r#""[^"]*"|\\.|\[[^hms\]][^\]]*\]"#).replace_all(&code, "");
        match id.parse::<u32>() {
            Ok(14..=17 | 22) => Style::Date,
            Ok(18..=21 | 45..=47) => Style::Clock,
            _ if code.contains(['y', 'd']) => Style::Date,
            _ if code.contains(['h', 's']) => Style::Clock,
            _ => Style::Plain,
        }
    };
    named(root, "cellXfs").flat_map(|all| named(all, "xf")).map(style).collect()
}

fn cell_text(cell: Node, strings: &[String], styles: &[Style]) -> Option<String> {
    let value = named(cell, "v").next().and_then(|it| it.text()).unwrap_or_default();
    let style = cell.attribute("s").and_then(|index| styles.get(index.parse::<usize>().ok()?));
    Some(match (cell.attribute("t"), style, value.parse::<f64>()) {
        (Some("s"), ..) => strings.get(value.parse::<usize>().ok()?)?.clone(),
        (Some("inlineStr"), ..) => words(cell),
        (Some("b"), ..) => (value == "1").to_string(),
        (None | Some("n"), Some(Style::Date), Ok(days)) => {
            const DAYS_UNTIL_1970: f64 = 25569.0;
            jiff::Timestamp::from_second(((days - DAYS_UNTIL_1970) * 86400.0).round() as i64)
                .ok()?
                .to_string()
        }
        (None | Some("n"), Some(Style::Clock), Ok(days)) if days >= 0.0 => {
            let micros = (days * 86400e6).round() as u64;
            let seconds = micros / 1_000_000;
            format!(
                "{}:{:02}:{:02}.{:06}",
                seconds / 3600,
                seconds / 60 % 60,
                seconds % 60,
                micros % 1_000_000
            )
        }
        _ => value.to_owned(),
    })
}

/// The column of an address such as `AB12`, counted from 1.
fn column(address: &str) -> usize {
    let letters = address.bytes().take_while(u8::is_ascii_uppercase).take(4);
    letters.fold(0, |sum, letter| 26 * sum + usize::from(letter - b'A' + 1))
}

fn write_sheet(text: &mut String, sheet: Node, strings: &[String], styles: &[Style]) -> Result<(), Failure> {
    let mut line = 0;
    for row in named(sheet, "row") {
        let number =
            row.attribute("r").map_or(Ok(line + 1), str::parse)?.clamp(line + 1, MAX_ROWS.max(line + 1));
        *text += &"\n".repeat(number - line - 1);
        line = number;
        let mut cells = Vec::new();
        for cell in named(row, "c") {
            let before = cell.attribute("r").map_or(0, column).min(MAX_COLUMNS).saturating_sub(1);
            cells.resize(before.max(cells.len()), String::new());
            let own = cell_text(cell, strings, styles).ok_or(format!("a cell of row {line} is damaged"))?;
            cells.push(format!("\"{}\"", own.replace('"', "\"\"").replace(['\n', '\r'], " ")));
            if text.len() + cells.len() * own.len() > MAX_BYTES {
                return Err("it is over 64 MiB as text".into());
            }
        }
        *text += &(cells.join(",") + "\n");
    }
    Ok(())
}

fn sheets(path: &Path) -> Result<String, Failure> {
    let mut archive = ZipArchive::new(File::open(path)?)?;
    let strings = part(&mut archive, "xl/sharedStrings.xml")?;
    let strings = Vec::from_iter(named(Document::parse(&strings)?.root(), "si").map(words));
    let styles = styles(Document::parse(&part(&mut archive, "xl/styles.xml")?)?.root());
    let links = part(&mut archive, "xl/_rels/workbook.xml.rels")?;
    let links = Document::parse(&links)?;
    let book = part(&mut archive, "xl/workbook.xml")?;
    let book = Document::parse(&book)?;
    let mut text = String::new();
    for sheet in named(book.root(), "sheet") {
        let id = sheet.attributes().find(|it| it.name() == "id").map(|it| it.value());
        let link = named(links.root(), "Relationship").find(|it| it.attribute("Id") == id);
        let target = link.and_then(|it| it.attribute("Target")).ok_or("a sheet is missing")?;
        let cells =
            part(&mut archive, &target.strip_prefix('/').map_or(format!("xl/{target}"), str::to_owned))?;
        text += &format!("{SHEET_MARK}{}\n", sheet.attribute("name").unwrap_or_default());
        write_sheet(&mut text, Document::parse(&cells)?.root(), &strings, &styles)?;
    }
    Ok(text)
}
