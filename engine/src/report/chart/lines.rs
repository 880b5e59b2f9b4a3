//! Curves with their intervals and repeats, beside ideal and fitted lines.

use indexmap::IndexSet;

use super::canvas::{self, FOOT, Frame, Key, LETTER, Legend, NEUTRAL, WIDTH, colour};
use super::{Sample, Scale, Spacing};
use crate::report::page;

const PLOT_HEIGHT: f64 = 240.0;

pub struct Line {
    /// Empty for a line that needs no entry in the legend.
    pub name: String,
    pub style: usize,
    pub at: String,
    /// From left to right.
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub x: f64,
    pub sample: Sample,
    pub about: String,
}

/// A line that was not measured.
pub struct Guide {
    pub name: String,
    pub tip: String,
    /// The style of the line that it was fitted to.
    pub fits: Option<usize>,
    pub at: String,
    pub points: Vec<(f64, f64)>,
}

impl Guide {
    pub fn level(name: &str, y: f64, lines: &[Line]) -> Self {
        let places = || lines.iter().flat_map(|line| &line.marks).map(|mark| mark.x);
        let ends = [places().reduce(f64::min), places().reduce(f64::max)];
        let points = ends.into_iter().flatten().map(|x| (x, y)).collect();
        Self { name: name.to_owned(), tip: name.to_owned(), fits: None, at: String::new(), points }
    }
}

pub type Axis<'a> = (Spacing, &'a str);

pub fn draw(
    (x_spacing, x_title): Axis,
    (y_spacing, y_title): Axis,
    lines: &[Line],
    guides: &[Guide],
) -> Result<String, String> {
    let marks = || lines.iter().flat_map(|line| &line.marks);
    let ideals = guides.iter().filter(|guide| guide.fits.is_none()).flat_map(|guide| &guide.points);
    let x = Scale::new(x_spacing, marks().map(|mark| mark.x));
    let y = Scale::new(
        y_spacing,
        marks().flat_map(|mark| mark.sample.extent()).chain(ideals.map(|point| point.1)),
    );
    let legend = legend(lines, guides);
    let left = 30.0 + LETTER * y.longest_label() as f64;
    let (top, bottom) = (legend.height, legend.height + PLOT_HEIGHT);
    let frame = Frame { left, top, right: WIDTH - 14.0, bottom, x: &x, y: &y };
    // Long intervals at the same size would hide one another.
    let is_long = |(low, high): (f64, f64)| PLOT_HEIGHT * (y.part(high) - y.part(low)) > 24.0;
    let needs_room =
        x_spacing == Spacing::Counts && marks().any(|mark| mark.sample.interval.is_some_and(is_long));
    let dodge = if needs_room { 4.0 } else { 0.0 };
    // Message sizes lie close together, and a size's dots must not reach its neighbour's.
    let width = if x_spacing == Spacing::Bytes { 0.5 } else { 1.0 };
    canvas::draw(&format!("{y_title} against {x_title}"), bottom + FOOT, |canvas| {
        canvas.axes(&frame, [x_title, y_title], [true, true])?;
        canvas.legend(&legend)?;
        for guide in guides {
            let spots = guide.points.iter().filter(|point| y.holds(point.1)).map(|&(x, y)| frame.spot(x, y));
            let paint = || match guide.fits {
                Some(style) => canvas.dotted(spots, style),
                None => canvas.dashed(spots),
            };
            canvas.tagged(&guide.at, || canvas.with_tip(&page::line(&guide.tip, 300), paint))?;
        }
        lines.iter().enumerate().try_for_each(|(place, line)| {
            let shift = dodge * (place as f64 - 0.5 * (lines.len() - 1) as f64);
            let spot = |mark: &Mark, value: f64, aside: f64| {
                let (x, y) = frame.spot(mark.x, value);
                (x + shift + width * aside, y)
            };
            canvas.tagged(&line.at, || {
                let spots = line.marks.iter().map(|mark| spot(mark, mark.sample.value, 0.0));
                canvas.path(spots, colour(line.style), 1.5)?;
                line.marks.iter().try_for_each(|mark| {
                    let paint = || {
                        canvas.sample(&mark.sample, line.style, &y, |value, aside| spot(mark, value, aside))
                    };
                    canvas.with_tip(&mark.sample.tip(&mark.about), paint)
                })
            })
        })
    })
}

fn legend(lines: &[Line], guides: &[Guide]) -> Legend {
    let named = lines.iter().filter(|line| !line.name.is_empty());
    let measured = named.map(|line| (Key::Line(line.style), line.name.clone()));
    let (fits, others): (Vec<_>, Vec<_>) = guides.iter().partition(|guide| guide.fits.is_some());
    let names = |guides: &[&Guide]| {
        Vec::from_iter(guides.iter().map(|guide| guide.name.as_str()).collect::<IndexSet<_>>()).join(" or ")
    };
    let dashed = (!others.is_empty()).then(|| (Key::Dashed, names(&others)));
    let style =
        fits.first().and_then(|fit| fit.fits).map(|style| if lines.len() > 1 { NEUTRAL } else { style });
    Legend::new(measured.chain(dashed).chain(style.map(|style| (Key::Dotted(style), names(&fits)))))
}
