//! A table with a row for each figure, in which one column names the metric and another has its value.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};

use super::is_among;
use crate::readings::table::{Line, SavedTable, heading};

/// The headings of the name, the value and the unit: in ReFrame's perflogs, in its reports, and from pandas or R.
const FORMS: [[&str; 3]; 4] = [
    ["perf_var", "perf_value", "perf_unit"],
    ["pvar", "pval", "punit"],
    ["metric", "value", "unit"],
    ["variable", "value", "unit"],
];
/// These columns are about one figure, and not about its run.
const OF_FIGURE: &str = "perf_ref perf_lower perf_upper perf_lower_thres perf_upper_thres perf_result \
                         pref plower pupper presult";

pub struct LongTable {
    table: SavedTable,
    value_heading: &'static str,
    name: usize,
    value: usize,
    unit: Option<usize>,
}

/// Looks for it in `text`, unless the table is `known` already.
pub fn find(known: Option<SavedTable>, text: &str) -> Option<LongTable> {
    let is_value = |name: &str| FORMS.iter().any(|[_, value, _]| *value == name);
    let table = known.or_else(|| SavedTable::find(text, &is_value))?;
    let (name, value, unit, value_heading) = FORMS.into_iter().find_map(|[name, value, unit]| {
        Some((table.column(name)?, table.column(value)?, table.column(unit), value))
    })?;
    Some(LongTable { table, value_heading, name, value, unit })
}

impl LongTable {
    pub fn value_heading(&self) -> &'static str {
        self.value_heading
    }

    pub fn names(&self) -> IndexSet<&str> {
        self.table.rows.iter().map(|row| row.cell(self.name)).collect()
    }

    /// Gives each run a row and each metric a column, and leaves other figures out. Rows that agree in all else are
    /// of one run, until a name comes again.
    pub fn widened(&self, is_metric: &dyn Fn(&str) -> bool) -> Option<SavedTable> {
        // A name may have been spelt in several ways over time.
        let mut metrics =
            IndexMap::<_, _>::from_iter(self.names().into_iter().map(|name| (heading(name), name)));
        metrics.retain(|(name, _), _| is_metric(name));
        if metrics.is_empty() {
            return None;
        }
        let headings = &self.table.header.cells;
        let of_run = Vec::from_iter((0..headings.len()).filter(|column| {
            ![Some(self.name), Some(self.value), self.unit].contains(&Some(*column))
                && !is_among(OF_FIGURE, &heading(&headings[*column]).0)
        }));
        let kept = |line: &Line| Vec::from_iter(of_run.iter().map(|column| line.cell(*column).to_owned()));
        let mut header = Line { number: self.table.header.number, cells: kept(&self.table.header) };
        // Without a column of units, the heading of the values may have the unit.
        let unit = heading(&headings[self.value]).1.filter(|_| self.unit.is_none());
        for name in metrics.values() {
            let own = unit.map_or((*name).to_owned(), |unit| format!("{name} ({unit})"));
            header.cells.extend([own, format!("{}_unit", heading(name).0)]);
        }
        let mut rows: Vec<Line> = Vec::new();
        let mut times_seen = HashMap::new();
        let mut places = HashMap::new();
        for line in &self.table.rows {
            let Some(metric) = metrics.get_index_of(&heading(line.cell(self.name))) else { continue };
            let repeat =
                times_seen.entry((kept(line), metric)).and_modify(|times| *times += 1).or_insert(0_usize);
            let place = *places.entry((kept(line), *repeat)).or_insert_with(|| {
                let mut cells = kept(line);
                cells.resize(header.cells.len(), String::new());
                // A cell beyond the header stays there, so that the row is refused.
                cells.extend(line.cells.iter().skip(headings.len()).cloned());
                rows.push(Line { number: line.number, cells });
                rows.len() - 1
            });
            let column = of_run.len() + 2 * metric;
            rows[place].set(column, line.cell(self.value).to_owned());
            rows[place].set(column + 1, self.unit.map_or("", |unit| line.cell(unit)).to_owned());
        }
        Some(self.table.rearranged(header, rows))
    }
}
