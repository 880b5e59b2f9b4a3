//! Curves with their intervals and repeats, beside ideal and fitted lines.

use indexmap::IndexSet;

use super::canvas::{Canvas, FOOT, Frame, LETTER, Legend, NEUTRAL, Room, Symbol, colour};
use super::{Datum, Scale, Spacing, VALUE};
use crate::analysis::prediction::Range;
use crate::report::page;

/// The plot's height, against the width of the whole chart.
const USUAL_HEIGHT: f64 = 4.0 / 7.0;
const MIN_HEIGHT: f64 = 70.0;

pub struct ChartLine {
    /// This is empty for a line that needs no entry in the legend.
    pub name: String,
    pub style: usize,
    /// The page's filter knows it by this.
    pub tag: String,
    /// They go from left to right.
    pub marks: Vec<Mark>,
}

pub struct Mark {
    pub x: f64,
    pub datum: Datum,
    pub about: String,
    /// The page's filter knows it by this, beside its line's tag.
    pub tag: String,
}

/// A line that was not measured.
pub struct Guide {
    pub name: String,
    pub tip: String,
    /// The style of the line that it was fitted to.
    pub fits: Option<usize>,
    pub tag: String,
    pub points: Vec<(f64, f64)>,
}

impl Guide {
    pub fn level(name: &str, y: f64, lines: &[ChartLine]) -> Self {
        let places = || lines.iter().flat_map(|line| &line.marks).map(|mark| mark.x);
        let ends = [places().reduce(f64::min), places().reduce(f64::max)];
        let points = ends.into_iter().flatten().map(|x| (x, y)).collect();
        Self { name: name.to_owned(), tip: name.to_owned(), fits: None, tag: String::new(), points }
    }
}

/// How a line is predicted to go on.
pub struct Forecast<'a> {
    pub style: usize,
    pub points: &'a [(f64, Range)],
}

pub type TitledAxis<'a> = (Spacing, &'a str);

pub fn draw(x: TitledAxis, y: TitledAxis, lines: &[ChartLine], guides: &[Guide]) -> Canvas {
    draw_in(Room::IN_REPORT, x, y, lines, guides)
}

/// The chart comes out higher than the room if the legend leaves too little for the plot.
pub fn draw_in(room: Room, x: TitledAxis, y: TitledAxis, lines: &[ChartLine], guides: &[Guide]) -> Canvas {
    draw_continued(room, [x, y], lines, guides, &[])
}

pub fn draw_continued(
    room: Room,
    [(x_spacing, x_title), (y_spacing, y_title)]: [TitledAxis; 2],
    lines: &[ChartLine],
    guides: &[Guide],
    forecasts: &[Forecast],
) -> Canvas {
    let ends = forecasts.iter().filter_map(|forecast| Some(forecast.points.last()?.0));
    let ranges = forecasts.iter().flat_map(|forecast| forecast.points).flat_map(|(_, it)| [it.low, it.high]);
    let marks = || lines.iter().flat_map(|line| &line.marks);
    let ideals = guides.iter().filter(|guide| guide.fits.is_none()).flat_map(|guide| &guide.points);
    let x = Scale::new(x_spacing, marks().map(|mark| mark.x).chain(ends));
    let y = Scale::new(
        y_spacing,
        marks().flat_map(|mark| mark.datum.extent()).chain(ideals.map(|point| point.1)).chain(ranges),
    );
    let legend = legend(room.width, lines, guides, forecasts);
    let (left, right, top) = (28.0 + LETTER * y.longest_label() as f64, room.width - 14.0, legend.height);
    let high = room.height.map_or(USUAL_HEIGHT * room.width, |height| height - top - FOOT).max(MIN_HEIGHT);
    let (x, y) = (x.thinned(right - left), y.thinned_upright(high));
    let frame = Frame { left, top, right, bottom: top + high, x: &x, y: &y };
    // Long intervals at the same size would hide one another.
    let is_long = |(from, to): (f64, f64)| high * (y.part(to) - y.part(from)) > 24.0;
    let needs_room =
        x_spacing != Spacing::Bytes && marks().any(|mark| mark.datum.interval.is_some_and(is_long));
    let dodge = if needs_room { (20.0 / lines.len() as f64).min(4.0) } else { 0.0 };
    // Message sizes lie close together, and a size's dots must not reach its neighbour's.
    let width = if x_spacing == Spacing::Bytes { 0.5 } else { 1.0 };
    let mut canvas = Canvas::new(&format!("{y_title} against {x_title}"), room.width, frame.bottom + FOOT);
    canvas.axes(&frame, [x_title, y_title], [true, true]);
    canvas.legend(&legend);
    for Forecast { style, points } in forecasts {
        let along =
            |value: fn(&Range) -> f64| Vec::from_iter(points.iter().map(|(x, it)| frame.spot(*x, value(it))));
        canvas.band([along(|it| it.low), along(|it| it.value), along(|it| it.high)], *style);
    }
    for guide in guides {
        let spots = guide.points.iter().filter(|point| y.holds(point.1)).map(|&(x, y)| frame.spot(x, y));
        let paint = |canvas: &mut Canvas| match guide.fits {
            Some(style) => canvas.dotted(spots, style),
            None => canvas.dashed(spots),
        };
        canvas.tagged(&guide.tag, |canvas| canvas.with_tip("", &page::line(&guide.tip, 1000), paint));
    }
    for (place, line) in lines.iter().enumerate() {
        let shift = dodge * (place as f64 - 0.5 * (lines.len() - 1) as f64);
        let spot = |mark: &Mark, value: f64, aside: f64| {
            let (x, y) = frame.spot(mark.x, value);
            (x + shift + width * aside, y)
        };
        canvas.tagged(&line.tag, |canvas| {
            canvas.path(
                line.marks.iter().map(|mark| spot(mark, mark.datum.value, 0.0)),
                colour(line.style),
                1.5,
            );
            for mark in &line.marks {
                // The page's script shows all the marks at one position together.
                let mut position = format!(r#"{VALUE} data-x="{:.2}""#, frame.across(mark.x));
                if !mark.tag.is_empty() {
                    position += &format!(r#" data-at="{}""#, mark.tag);
                }
                canvas.with_tip(&position, &mark.datum.tip(&mark.about), |canvas| {
                    canvas.datum(&mark.datum, line.style, &y, |value, aside| spot(mark, value, aside));
                });
            }
        });
    }
    canvas
}

fn legend(width: f64, lines: &[ChartLine], guides: &[Guide], forecasts: &[Forecast]) -> Legend {
    let named = lines.iter().filter(|line| !line.name.is_empty());
    let measured = named.map(|line| (Symbol::Line(line.style), line.name.clone(), line.tag.clone()));
    let (fits, others): (Vec<_>, Vec<_>) = guides.iter().partition(|guide| guide.fits.is_some());
    let names = |guides: &[&Guide]| {
        Vec::from_iter(guides.iter().map(|guide| guide.name.as_str()).collect::<IndexSet<_>>()).join(" or ")
    };
    let dashed = (!others.is_empty()).then(|| (Symbol::Dashed, names(&others), String::new()));
    let style =
        fits.first().and_then(|fit| fit.fits).map(|style| if lines.len() > 1 { NEUTRAL } else { style });
    let dotted = style.map(|style| (Symbol::Dotted(style), names(&fits), String::new()));
    let style = forecasts.first().map(|first| if lines.len() > 1 { NEUTRAL } else { first.style });
    let predicted = style.map(|style| (Symbol::Band(style), "predicted".to_owned(), String::new()));
    Legend::new(width, measured.chain(dashed).chain(dotted).chain(predicted).collect())
}
