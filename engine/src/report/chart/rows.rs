//! Named rows against one axis: means with their intervals, or stacked bars.

use plotters::style::text_anchor::HPos;

pub use super::canvas::Key;
use super::canvas::{self, Canvas, Drawn, FOOT, Frame, INK, Legend, MUTED, WIDTH, colour, fitted, width_of};
use super::{Sample, Scale};
use crate::report::page;

/// In one chart.
pub const MOST: usize = 34;
/// Wider names go above their rows.
const WIDEST_NAME: f64 = 150.0;

pub struct Row {
    pub name: String,
    pub at: String,
    /// Written at the row's right end.
    pub figure: String,
    pub body: Body,
}

pub enum Body {
    Mean { sample: Sample, style: usize, about: String },
    Bars(Vec<Bar>),
}

pub struct Bar {
    pub length: f64,
    pub style: usize,
    pub tip: String,
}

impl Row {
    pub fn mean(name: String, at: String, sample: Sample, style: usize, about: String) -> Self {
        let figure = crate::analysis::words::digits(sample.value, 4);
        Self { name, at, figure, body: Body::Mean { sample, style, about } }
    }

    pub fn extent(&self) -> Vec<f64> {
        match &self.body {
            Body::Mean { sample, .. } => sample.extent().collect(),
            Body::Bars(bars) => vec![0.0, bars.iter().map(|bar| bar.length).sum()],
        }
    }
}

pub struct Chart<'a> {
    pub title: &'a str,
    pub scale: &'a Scale,
    pub legend: &'a [(Key, String)],
    /// A value that is marked by a dashed line.
    pub reference: Option<f64>,
}

pub fn draw(chart: &Chart, rows: &[Row]) -> Result<String, String> {
    let widest = |text: fn(&Row) -> &str| rows.iter().map(|row| width_of(text(row))).fold(0.0, f64::max);
    let beside = widest(|row| &row.name) <= WIDEST_NAME;
    let (left, pitch) = if beside { (widest(|row| &row.name) + 18.0, 22.0) } else { (14.0, 34.0) };
    let legend = Legend::new(chart.legend.iter().cloned());
    let (top, bottom) = (legend.height, legend.height + pitch * rows.len() as f64 + 4.0);
    let right = WIDTH - widest(|row| &row.figure).min(WIDEST_NAME) - 14.0;
    let no_ticks = Scale::slots([String::new()].into_iter());
    let frame = Frame { left, top, right, bottom, x: chart.scale, y: &no_ticks };
    canvas::draw(chart.title, bottom + FOOT, |canvas| {
        canvas.axes(&frame, [chart.title, ""], [true, false])?;
        canvas.legend(&legend)?;
        if let Some(x) = chart.reference.map(|value| frame.across(value)) {
            canvas.dashed([(x, top), (x, bottom)])?;
        }
        rows.iter().zip(1..).try_for_each(|(row, place)| {
            let y = top + pitch * f64::from(place) - 11.0;
            canvas.tagged(&row.at, || {
                if beside {
                    canvas.text((left - 8.0, y), &page::line(&row.name, 100), HPos::Right, INK)?;
                } else {
                    canvas.text((left + 2.0, y - 15.0), &fitted(&row.name, WIDTH - left), HPos::Left, INK)?;
                }
                canvas.text((WIDTH - 2.0, y), &row.figure, HPos::Right, MUTED)?;
                body(canvas, &frame, y, &row.body)
            })
        })
    })
}

fn body(canvas: &Canvas, frame: &Frame, y: f64, body: &Body) -> Drawn {
    match body {
        Body::Mean { sample, style, about } => canvas.with_tip(&sample.tip(about), || {
            canvas.sample(sample, *style, frame.x, |value, aside| (frame.across(value), y + 0.8 * aside))
        }),
        Body::Bars(bars) => {
            let mut reached = 0.0;
            bars.iter().try_for_each(|bar| {
                let (from, to) = (frame.across(reached), frame.across(reached + bar.length));
                reached += bar.length;
                // The gap keeps neighbours apart in grey print.
                let (from, to) = (from.min(to), (from.max(to) - 1.0).max(from.min(to) + 0.25));
                canvas.with_tip(&bar.tip, || canvas.block((from, y - 7.0), (to, y + 7.0), colour(bar.style)))
            })
        }
    }
}
