//! What all charts draw with: SVG elements, in pixels.

use unicode_width::UnicodeWidthChar;

use super::{Datum, Scale};
use crate::analysis::labels;
use crate::report::page::{escape, line};

/// The width of a chart in the report.
pub const WIDTH: f64 = 420.0;
/// The width of an average letter.
pub const LETTER: f64 = 7.4;
/// The room below the plot, for the ticks and the title.
pub const FOOT: f64 = 42.0;
const TICK: f64 = 3.5;
const LEGEND_ROW: f64 = 17.0;
const LEGEND_KEY: f64 = 26.0;

#[derive(Clone, Copy)]
pub struct Colour(pub u32);

impl std::fmt::Display for Colour {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "#{:06X}", self.0)
    }
}

// style.css names these colours too.
pub const INK: Colour = Colour(0x222222);
pub const MUTED: Colour = Colour(0x767676);
const GRID: Colour = Colour(0xE6E6E6);
/// Okabe and Ito's colours, which stay apart for colour-blind readers. Each also has its own marker.
const PALETTE: [u32; STYLES] = [0x0072B2, 0xD55E00, 0x009E73, 0xCC79A7, 0xE69F00, 0x56B4E9];
pub const STYLES: usize = 6;
/// The style of what stands for no series. Those beyond it use the colours again, with hollow markers.
pub const NEUTRAL: usize = STYLES;

pub type Spot = (f64, f64);

/// The style of a chart's Nth series.
pub fn style_of(number: usize) -> usize {
    if number < NEUTRAL { number } else { number + 1 }
}

pub fn colour(style: usize) -> Colour {
    PALETTE.get(style % (STYLES + 1)).map_or(MUTED, |colour| Colour(*colour))
}

/// The size that a chart may take. Without a height, it takes the one that suits it.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub width: f64,
    pub height: Option<f64>,
}

impl Room {
    pub const IN_REPORT: Self = Self { width: WIDTH, height: None };
}

/// What stands before a name in the legend. The numbers are styles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symbol {
    Line(usize),
    Marker(usize),
    Block(usize),
    Dashed,
    Dotted(usize),
    Band(usize),
}

#[derive(Clone, Copy)]
pub enum Side {
    Left,
    Middle,
    Right,
}

/// A legend flows over as many rows as it needs, above the plot.
pub struct Legend {
    /// Each entry has its place, its symbol, its name, and its tag for the page's filter.
    entries: Vec<(Spot, Symbol, String, String)>,
    pub height: f64,
}

impl Legend {
    pub fn new(width: f64, entries: Vec<(Symbol, String, String)>) -> Self {
        const EDGE: f64 = 4.0;
        let names = fitted_apart(entries.iter().map(|(_, name, _)| name.clone()), width - LEGEND_KEY - EDGE);
        let (mut x, mut y, mut placed) = (EDGE, 10.0, Vec::new());
        for ((key, _, tag), name) in entries.into_iter().zip(names) {
            let wide = LEGEND_KEY + width_of(&name);
            if x > EDGE && x + wide > width {
                (x, y) = (EDGE, y + LEGEND_ROW);
            }
            placed.push(((x, y), key, name, tag));
            x += wide + 10.0;
        }
        Self { height: if placed.is_empty() { 8.0 } else { y + LEGEND_ROW }, entries: placed }
    }
}

/// Estimates a text's width, in the widest of the usual fonts.
pub fn width_of(text: &str) -> f64 {
    let width = |letter: char| match letter {
        'i' | 'j' | 'l' | 'f' | 't' | 'r' | 'I' | ' ' | '.' | ',' | ':' | '-' | '(' | ')' => 0.62,
        'm' | 'w' | 'M' | 'W' | '=' | '%' | '+' | '…' => 1.5,
        'A'..='Z' => 1.15,
        '0'..='9' => 1.03,
        _ => letter.width().unwrap_or(1) as f64,
    };
    LETTER * text.chars().map(width).sum::<f64>()
}

/// Shortens names to a width. Those that stand beside one another keep the parts in which they differ.
pub fn fitted_apart(texts: impl Iterator<Item = String>, width: f64) -> Vec<String> {
    labels::shortened(texts.map(|text| line(&text, usize::MAX)).collect(), &|text| width_of(text) <= width)
}

pub fn fitted(text: &str, width: f64) -> String {
    fitted_apart([text.to_owned()].into_iter(), width).concat()
}

/// The plot's place on the canvas.
pub struct Frame<'s> {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
    pub x: &'s Scale,
    pub y: &'s Scale,
}

impl Frame<'_> {
    pub fn across(&self, x: f64) -> f64 {
        self.left + self.x.part(x) * (self.right - self.left)
    }

    pub fn up(&self, y: f64) -> f64 {
        self.bottom - self.y.part(y) * (self.bottom - self.top)
    }

    pub fn spot(&self, x: f64, y: f64) -> Spot {
        (self.across(x), self.up(y))
    }
}

pub struct Canvas {
    pub width: f64,
    pub height: f64,
    /// What a screen reader says of the chart.
    about: String,
    body: String,
}

fn points(spots: impl IntoIterator<Item = Spot>) -> String {
    Vec::from_iter(spots.into_iter().map(|(x, y)| format!("{x:.1},{y:.1}"))).join(" ")
}

impl Canvas {
    pub fn new(about: &str, width: f64, height: f64) -> Self {
        Self { width, height, about: line(about, 300), body: String::new() }
    }

    pub fn svg(&self) -> String {
        let Self { width, height, about, body } = self;
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" aria-label="{}" font-family="Helvetica, Arial, sans-serif" font-size="12" stroke-linejoin="round">{body}</svg>"#,
            escape(about)
        )
    }

    pub fn group(&mut self, attributes: &str, paint: impl FnOnce(&mut Self)) {
        self.body += &format!("<g{attributes}>");
        paint(self);
        self.body += "</g>";
    }

    /// Copies in a whole chart, with its upper edge at `top`.
    pub fn paste(&mut self, other: &Self, top: f64) {
        self.group(&format!(r#" transform="translate(0 {top:.1})""#), |canvas| canvas.body += &other.body);
    }

    /// Paints a group that shows `tip` under the pointer. `attributes` tell the page's script what kind of thing it is.
    pub fn with_tip(&mut self, attributes: &str, tip: &str, paint: impl FnOnce(&mut Self)) {
        self.group(attributes, |canvas| {
            canvas.body += &format!("<title>{}</title>", escape(tip));
            paint(canvas);
        });
    }

    /// Paints a group that the page's filter knows by this tag.
    pub fn tagged(&mut self, tag: &str, paint: impl FnOnce(&mut Self)) {
        self.group(&format!(r#" data-at="{tag}""#), paint);
    }

    /// `grid` says for each axis whether its ticks go across the plot. An upright axis without a title is left out.
    pub fn axes(&mut self, frame: &Frame, [x_title, y_title]: [&str; 2], grid: [bool; 2]) {
        let Frame { left, top, right, bottom, .. } = *frame;
        for (tick, label) in frame.x.ticks() {
            let x = frame.across(*tick);
            if grid[0] {
                self.path([(x, top), (x, bottom)], GRID, 1.0);
            }
            self.path([(x, bottom), (x, bottom + TICK)], MUTED, 1.0);
            let half = 0.5 * width_of(label);
            self.text((x.min(self.width - half).max(half), bottom + 13.0), label, Side::Middle, INK);
        }
        for (tick, label) in frame.y.ticks() {
            let y = frame.up(*tick);
            if grid[1] {
                self.path([(left, y), (right, y)], GRID, 1.0);
            }
            self.path([(left - TICK, y), (left, y)], MUTED, 1.0);
            self.text((left - 6.0, y), label, Side::Right, INK);
        }
        self.path([(left, bottom), (right, bottom)], MUTED, 1.0);
        let x_title = fitted(x_title, self.width - 8.0);
        let middle = left.midpoint(right).min(self.width - 4.0 - 0.5 * width_of(&x_title));
        self.text((middle, bottom + 31.0), &x_title, Side::Middle, INK);
        if !y_title.is_empty() {
            self.path([(left, top), (left, bottom)], MUTED, 1.0);
            let title = fitted(y_title, bottom - top + 2.0 * top.min(FOOT));
            let turned = format!(r#" transform="translate(9 {:.1}) rotate(-90)""#, top.midpoint(bottom));
            self.group(&turned, |canvas| canvas.text((0.0, 0.0), &title, Side::Middle, INK));
        }
    }

    pub fn legend(&mut self, legend: &Legend) {
        for &((x, y), key, ref name, ref tag) in &legend.entries {
            let (ends, middle) = ([(x, y), (x + 21.0, y)], (x + 10.5, y));
            self.group(&format!(r#" class="key" data-at="{tag}""#), |canvas| {
                match key {
                    Symbol::Line(style) => {
                        canvas.path(ends, colour(style), 1.5);
                        canvas.marker(middle, style);
                    }
                    Symbol::Marker(style) => canvas.marker((x + 15.0, y), style),
                    Symbol::Block(style) => {
                        canvas.block((x + 10.0, y - 5.5), (x + 21.0, y + 5.5), colour(style))
                    }
                    Symbol::Band(style) => canvas.band(
                        [4.0, 0.0, -4.0].map(|aside| ends.map(|(x, y)| (x, y + aside)).to_vec()),
                        style,
                    ),
                    Symbol::Dashed => canvas.dashed(ends),
                    Symbol::Dotted(style) => canvas.dotted(ends, style),
                }
                canvas.text((x + LEGEND_KEY, y), name, Side::Left, INK);
            });
        }
    }

    /// The spot is at the text's mid-height.
    pub fn text(&mut self, (x, y): Spot, text: &str, side: Side, colour: Colour) {
        let anchor = match side {
            _ if text.is_empty() => return,
            Side::Left => "",
            Side::Middle => r#" text-anchor="middle""#,
            Side::Right => r#" text-anchor="end""#,
        };
        let (y, text) = (y + 4.2, escape(text));
        self.body += &format!(r#"<text x="{x:.1}" y="{y:.1}"{anchor} fill="{colour}">{text}</text>"#);
    }

    pub fn path(&mut self, spots: impl IntoIterator<Item = Spot>, colour: Colour, width: f64) {
        let points = points(spots);
        self.body +=
            &format!(r#"<polyline fill="none" stroke="{colour}" stroke-width="{width}" points="{points}"/>"#);
    }

    pub fn dashed(&mut self, spots: impl IntoIterator<Item = Spot>) {
        self.group(r#" stroke-dasharray="5.5 3.5""#, |canvas| canvas.path(spots, MUTED, 1.0));
    }

    pub fn dotted(&mut self, spots: impl IntoIterator<Item = Spot>, style: usize) {
        let attributes = r#" stroke-dasharray="0.25 3.5" stroke-linecap="round""#;
        self.group(attributes, |canvas| canvas.path(spots, colour(style), 1.75));
    }

    /// Draws a dashed line, and shades all between the lines on either side of it.
    pub fn band(&mut self, [low, middle, high]: [Vec<Spot>; 3], style: usize) {
        let outline = points(low.into_iter().chain(high.into_iter().rev()));
        self.body +=
            &format!(r#"<polygon fill="{}" fill-opacity="0.16" points="{outline}"/>"#, colour(style));
        self.group(r#" stroke-dasharray="5.5 3.5""#, |canvas| canvas.path(middle, colour(style), 1.5));
    }

    pub fn block(&mut self, (x, y): Spot, to: Spot, colour: Colour) {
        let (wide, high) = (to.0 - x, to.1 - y);
        self.body +=
            &format!(r#"<rect x="{x:.1}" y="{y:.1}" width="{wide:.2}" height="{high:.1}" fill="{colour}"/>"#);
    }

    fn circle(&mut self, (x, y): Spot, radius: f64, paint: &str) {
        self.body += &format!(r#"<circle cx="{x:.1}" cy="{y:.1}" r="{radius}" {paint}/>"#);
    }

    pub fn marker(&mut self, (x, y): Spot, style: usize) {
        let paint = match style > NEUTRAL {
            true => format!(r##"fill="#FFFFFF" stroke="{}" stroke-width="1.25""##, colour(style)),
            false => format!(r#"fill="{}""#, colour(style)),
        };
        let corners: &[Spot] = match style % (STYLES + 1) {
            1 => &[(-3.0, -3.0), (3.0, -3.0), (3.0, 3.0), (-3.0, 3.0)],
            2 => &[(0.0, -4.6), (4.0, 2.8), (-4.0, 2.8)],
            3 => &[(0.0, -4.4), (4.4, 0.0), (0.0, 4.4), (-4.4, 0.0)],
            4 => &[(0.0, 4.6), (4.0, -2.8), (-4.0, -2.8)],
            5 => &[(4.6, 0.0), (-2.8, 4.0), (-2.8, -4.0)],
            _ => return self.circle((x, y), 3.3, &paint),
        };
        let points = points(corners.iter().map(|(right, down)| (x + right, y + down)));
        self.body += &format!(r#"<polygon {paint} points="{points}"/>"#);
    }

    /// Draws the repeats, the interval and the marker. `spot` places a value, moved sideways by so many pixels.
    pub fn datum(&mut self, datum: &Datum, style: usize, scale: &Scale, spot: impl Fn(f64, f64) -> Spot) {
        if let Some((low, high)) = datum.interval.filter(|(low, high)| low < high) {
            self.path([spot(low, 0.0), spot(high, 0.0)], colour(style), 1.25);
            // An end without a cap goes on beyond the plot.
            for end in [low, high].into_iter().filter(|end| scale.holds(*end)) {
                self.path([spot(end, -3.0), spot(end, 3.0)], colour(style), 1.25);
            }
        }
        let (dots, paint) = (datum.dots(), format!(r#"fill="{}" opacity="0.5""#, colour(style)));
        for (place, &dot) in dots.iter().enumerate() {
            let aside = 12.0 * place as f64 / (dots.len() - 1) as f64 - 6.0;
            let value = crate::analysis::words::quantity(dot, datum.unit.as_deref());
            let tip = format!("one repeat: {}", line(&value, 60));
            self.with_tip("", &tip, |canvas| canvas.circle(spot(dot, aside), 1.75, &paint));
        }
        self.marker(spot(datum.value, 0.0), style);
    }
}
