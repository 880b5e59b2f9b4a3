//! Named rows against one axis: means with their intervals, or stacked bars.

pub use super::canvas::Symbol;
use super::canvas::{
    Canvas, Colour, FOOT, Frame, INK, Legend, MUTED, Room, Side, colour, fitted, fitted_apart, width_of,
};
use super::{Datum, Scale, VALUE};
use crate::report::page;

/// One chart has at most this many rows.
pub const MAX_ROWS: usize = 34;

pub struct ChartRow {
    /// A row has a name for each of the chart's headings.
    pub names: Vec<String>,
    pub tag: String,
    /// This is written at the row's right end.
    pub figure: String,
    pub body: Body,
}

pub enum Body {
    Mean { datum: Datum, style: usize, about: String },
    Bars(Vec<Bar>),
}

pub struct Bar {
    pub length: f64,
    pub style: usize,
    pub tip: String,
}

impl ChartRow {
    pub fn mean(names: Vec<String>, tag: String, datum: Datum, style: usize, about: String) -> Self {
        let figure = crate::analysis::words::digits(datum.value, 4);
        Self { names, tag, figure, body: Body::Mean { datum, style, about } }
    }

    pub fn extent(&self) -> Vec<f64> {
        match &self.body {
            Body::Mean { datum, .. } => datum.extent().collect(),
            Body::Bars(bars) => vec![0.0, bars.iter().map(|bar| bar.length).sum()],
        }
    }
}

pub struct Chart<'a> {
    pub title: &'a str,
    pub headings: &'a [String],
    pub scale: &'a Scale,
    pub legend: &'a [(Symbol, String)],
    /// A value that is marked by a dashed line.
    pub reference: Option<f64>,
}

/// Where the rows' names go: in columns beside the plot if they fit, else on a line above each row.
struct NameColumns {
    /// The left edge of each column; none if the names go above.
    columns: Vec<f64>,
    /// Each heading has room above its column.
    has_aligned_headings: bool,
    /// Where the plot begins.
    edge: f64,
}

impl NameColumns {
    fn new(width: f64, headings: &[String], rows: &[ChartRow]) -> Self {
        let count = rows.iter().map(|row| row.names.len()).max().unwrap_or(0);
        let layout = |has_aligned_headings: bool| {
            let (mut edge, mut columns) = (4.0, Vec::new());
            for column in 0..count {
                // The last heading may reach over the plot.
                let heading =
                    if has_aligned_headings && column + 1 < count { headings.get(column) } else { None };
                let texts = rows.iter().filter_map(|row| row.names.get(column)).chain(heading);
                columns.push(edge);
                edge += texts.map(|text| width_of(&page::line(text, 100))).fold(0.0, f64::max) + 8.0;
            }
            Self { columns, has_aligned_headings, edge: (edge + 4.0).max(14.0) }
        };
        let beside = [true, false].map(layout).into_iter().find(|names| names.edge <= 0.5 * width);
        beside.unwrap_or(Self { columns: Vec::new(), has_aligned_headings: false, edge: 14.0 })
    }

    fn write(&self, canvas: &mut Canvas, y: f64, texts: &[String], ink: Colour) {
        for (&x, text) in self.columns.iter().zip(texts) {
            canvas.text((x, y), &fitted(text, canvas.width - x), Side::Left, ink);
        }
    }
}

pub fn draw(chart: &Chart, rows: &[ChartRow]) -> Canvas {
    draw_in(Room::IN_REPORT, chart, rows)
}

/// The chart comes out higher than the room if the rows would touch.
pub fn draw_in(Room { width, height }: Room, chart: &Chart, rows: &[ChartRow]) -> Canvas {
    let names = NameColumns::new(width, chart.headings, rows);
    let is_beside = !names.columns.is_empty() || rows.iter().all(|row| row.names.is_empty());
    let keys = chart.legend.iter().map(|(key, name)| (*key, name.clone(), String::new()));
    let legend = Legend::new(width, keys.collect());
    let top = legend.height + if chart.headings.is_empty() { 0.0 } else { 14.0 };
    let (usual, least) = if is_beside { (20.0, 13.0) } else { (34.0, 28.0) };
    let pitch = height.map_or(usual, |height| ((height - top - 4.0 - FOOT) / rows.len() as f64).max(least));
    let bottom = top + pitch * rows.len() as f64 + 4.0;
    let widest_figure = rows.iter().map(|row| width_of(&row.figure)).fold(0.0, f64::max);
    let (left, right) = (names.edge, width - widest_figure.min(120.0) - 14.0);
    let (x, no_ticks) = (chart.scale.thinned(right - left), Scale::slots(std::iter::empty()));
    let frame = Frame { left, top, right, bottom, x: &x, y: &no_ticks };
    let mut canvas = Canvas::new(chart.title, width, bottom + FOOT);
    canvas.axes(&frame, [chart.title, ""], [true, false]);
    canvas.legend(&legend);
    match names.has_aligned_headings {
        true => names.write(&mut canvas, top - 8.0, chart.headings, MUTED),
        false => canvas.text(
            (4.0, top - 8.0),
            &fitted(&chart.headings.join(" · "), width - 8.0),
            Side::Left,
            MUTED,
        ),
    }
    if let Some(x) = chart.reference.map(|value| frame.across(value)) {
        canvas.dashed([(x, top), (x, bottom)]);
    }
    let above = fitted_apart(rows.iter().map(|row| row.names.join(" · ")), width - 8.0);
    for ((row, above), place) in rows.iter().zip(above).zip(0..) {
        let y = top + pitch * (f64::from(place) + 0.5) + if is_beside { 1.0 } else { 8.0 };
        canvas.tagged(&row.tag, |canvas| {
            match is_beside {
                true => names.write(canvas, y, &row.names, INK),
                false => canvas.text((4.0, y - 15.0), &above, Side::Left, INK),
            }
            canvas.text((width - 2.0, y), &row.figure, Side::Right, MUTED);
            body(canvas, &frame, y, &row.body);
        });
    }
    canvas
}

fn body(canvas: &mut Canvas, frame: &Frame, y: f64, body: &Body) {
    match body {
        Body::Mean { datum, style, about } => canvas.with_tip(VALUE, &datum.tip(about), |canvas| {
            canvas.datum(datum, *style, frame.x, |value, aside| (frame.across(value), y + 0.8 * aside));
        }),
        Body::Bars(bars) => {
            let mut reached = 0.0;
            for bar in bars {
                let (from, to) = (frame.across(reached), frame.across(reached + bar.length));
                reached += bar.length;
                // The gap keeps neighbours apart in grey print.
                let (from, to) = (from.min(to), (from.max(to) - 1.0).max(from.min(to) + 0.25));
                canvas.with_tip(VALUE, &bar.tip, |canvas| {
                    canvas.block((from, y - 7.0), (to, y + 7.0), colour(bar.style))
                });
            }
        }
    }
}
