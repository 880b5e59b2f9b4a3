//! A view's columns. Each is a name, a style, and a function of the view's own type of row.

pub type Cell = serde_json::Value;

/// A type whose values are the rows of a view. [`columns!`] implements it.
pub trait Record {
    const COLUMNS: &'static [Column];

    /// Returns one cell for each column.
    fn cells(&self) -> Vec<Cell>;
}

/// Declares the columns of a type of row, as `name, style => value;`. A value is anything that serde can write,
/// and a number that is not finite becomes `null`. `"low" to "high"` takes an `Option<(f64, f64)>`, which people
/// see as one interval.
///
/// ```text
/// columns!(Call, |call| {
///     "call", PLAIN => call.name;
///     "share", PERCENT => call.share;
///     "share_low" to "share_high", PERCENT => call.interval();
/// });
/// ```
macro_rules! columns {
    ($record:ty, |$row:pat_param| { $($name:literal $(to $high:literal)?, $style:expr => $value:expr;)+ }) => {
        impl $crate::analysis::columns::Record for $record {
            const COLUMNS: &'static [$crate::analysis::columns::Column] = {
                use $crate::analysis::columns::{Column, styles::*};
                &[$(
                    Column { name: $name, style: $style, starts_interval: columns!(@is_pair $($high)?) },
                    $(Column { name: $high, style: DETAIL, starts_interval: false },)?
                )+]
            };

            fn cells(&self) -> Vec<$crate::analysis::columns::Cell> {
                let $row = self;
                let mut cells = Vec::with_capacity(Self::COLUMNS.len());
                $(cells.extend(columns!(@cells $value $(, $high)?));)+
                cells
            }
        }
    };
    (@is_pair) => { false };
    (@is_pair $high:literal) => { true };
    (@cells $value:expr) => { [serde_json::json!($value)] };
    (@cells $value:expr, $high:literal) => {{
        let (low, high): (Option<f64>, Option<f64>) = Option::unzip($value);
        [serde_json::json!(low), serde_json::json!(high)]
    }};
}
pub(crate) use columns;

#[derive(Clone, Copy, Debug)]
pub struct Column {
    /// The field's name in the formats for programs, which give every cell as it is.
    pub name: &'static str,
    pub style: Style,
    /// The column holds the lower end of an interval, and the next one the upper end.
    pub starts_interval: bool,
}

/// How the formats for people show a column.
#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub role: Role,
    pub notation: Notation,
    /// See [`Style::centre`].
    pub median_heading: Option<&'static str>,
    /// See [`Style::spare`].
    pub drop_order: Option<u8>,
    /// See [`Style::unless_same_as`].
    pub twin: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Figure,
    Key,
    Metric,
    Detail,
    Statistic,
    Resource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    Plain,
    Flag,
    Fraction,
    Percent,
    Hash,
    Extent,
}

pub mod styles {
    use super::{Notation, Role, Style};

    /// A number is rounded, and false is left blank.
    pub const PLAIN: Style = Style {
        role: Role::Figure,
        notation: Notation::Plain,
        median_heading: None,
        drop_order: None,
        twin: None,
    };
    /// The column says what a row is about, and moves above the table when all rows agree.
    pub const KEY: Style = Style { role: Role::Key, ..PLAIN };
    /// A key that names the row's metric. The metric's labels follow it.
    pub const METRIC: Style = Style { role: Role::Metric, ..PLAIN };
    /// Only the formats for programs have the column.
    pub const DETAIL: Style = Style { role: Role::Detail, ..PLAIN };
    /// The column says whether the row's figures are of the mean or the median. People see it only beside medians.
    pub const STATISTIC: Style = Style { role: Role::Statistic, ..PLAIN };
    /// The column says what the row's fields with `_cores` in their names count. People see that in the headings.
    pub const RESOURCE: Style = Style { role: Role::Resource, ..PLAIN };
    /// The column reads yes or no.
    pub const FLAG: Style = Style { notation: Notation::Flag, ..PLAIN };
    /// The value 0.5 reads 50.0%.
    pub const FRACTION: Style = Style { notation: Notation::Fraction, ..PLAIN };
    /// The value 50 reads 50.0%.
    pub const PERCENT: Style = Style { notation: Notation::Percent, ..PLAIN };
    /// People see the start of a commit's hash.
    pub const HASH: Style = Style { notation: Notation::Hash, ..PLAIN };
    /// The points at which a change shows read as in its finding.
    pub const EXTENT: Style = Style { notation: Notation::Extent, ..PLAIN };
}

impl Style {
    /// Marks the column that holds the median where that is the statistic. It then has this heading, and is never spare.
    pub const fn centre(self, median_heading: &'static str) -> Self {
        Self { median_heading: Some(median_heading), ..self }
    }

    /// Lets a narrow terminal drop the column. The lowest number goes first.
    pub const fn spare(self, drop_order: u8) -> Self {
        Self { drop_order: Some(drop_order), ..self }
    }

    /// Hides the column where it only repeats that other one.
    pub const fn unless_same_as(self, twin: &'static str) -> Self {
        Self { twin: Some(twin), ..self }
    }
}
