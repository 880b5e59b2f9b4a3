//! What all charts draw with: plotters' SVG, plus the groups and hover texts that it has no words for.

use std::cell::RefCell;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use unicode_width::UnicodeWidthChar;

use super::{Sample, Scale};
use crate::report::page::{escape, line};

/// In pixels, as all lengths here.
pub const WIDTH: f64 = 420.0;
pub const LETTER: f64 = 7.4;
/// Below the plot, for the ticks and the title.
pub const FOOT: f64 = 42.0;
/// plotters draws on whole numbers, so it gets several to a pixel.
const FINE: f64 = 4.0;
/// plotters divides a font's size by this.
const FONT_SHRINK: f64 = 1.24;
const FONT: f64 = 12.0 * FINE * FONT_SHRINK;
const LEGEND_ROW: f64 = 17.0;
const LEGEND_KEY: f64 = 26.0;

// style.css names these colours too.
pub const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
pub const MUTED: RGBColor = RGBColor(0x76, 0x76, 0x76);
const GRID: RGBColor = RGBColor(0xE6, 0xE6, 0xE6);
/// Okabe and Ito's colours, which stay apart for colour-blind readers. Each also has its own marker.
const PALETTE: [RGBColor; STYLES] = [
    RGBColor(0x00, 0x72, 0xB2),
    RGBColor(0xD5, 0x5E, 0x00),
    RGBColor(0x00, 0x9E, 0x73),
    RGBColor(0xCC, 0x79, 0xA7),
    RGBColor(0xE6, 0x9F, 0x00),
    RGBColor(0x56, 0xB4, 0xE9),
];
pub const STYLES: usize = 6;
/// The style of what stands for no series.
pub const NEUTRAL: usize = STYLES;

/// A pixel of this colour holds the place of markup.
const HOLDER: RGBColor = RGBColor(1, 2, 3);
const HOLDER_SVG: &str =
    r##"<rect x="0" y="0" width="1" height="1" stroke="none" opacity="1" fill="#010203"/>"##;

pub type Drawn<T = ()> = Result<T, DrawingAreaErrorKind<std::io::Error>>;
pub type Spot = (f64, f64);

pub fn colour(style: usize) -> RGBColor {
    PALETTE.get(style).copied().unwrap_or(MUTED)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Line(usize),
    Marker(usize),
    Block(usize),
    Dashed,
    Dotted(usize),
}

/// Flows over as many rows as it needs, above the plot.
pub struct Legend {
    entries: Vec<(Spot, Key, String)>,
    pub height: f64,
}

impl Legend {
    pub fn new(entries: impl IntoIterator<Item = (Key, String)>) -> Self {
        const EDGE: f64 = 4.0;
        let (mut x, mut y, mut placed) = (EDGE, 10.0, Vec::new());
        for (key, name) in entries {
            let name = fitted(&name, WIDTH - LEGEND_KEY - EDGE);
            let width = LEGEND_KEY + width_of(&name);
            if x > EDGE && x + width > WIDTH {
                (x, y) = (EDGE, y + LEGEND_ROW);
            }
            placed.push(((x, y), key, name));
            x += width + 10.0;
        }
        Self { height: if placed.is_empty() { 8.0 } else { y + LEGEND_ROW }, entries: placed }
    }
}

/// An estimate, for the widest of the usual fonts.
pub fn width_of(text: &str) -> f64 {
    let width = |letter: char| match letter {
        'i' | 'j' | 'l' | 'f' | 't' | 'r' | 'I' | ' ' | '.' | ',' | ':' | '-' | '(' | ')' => 0.62,
        'm' | 'w' | 'M' | 'W' | '=' | '%' | '+' => 1.45,
        'A'..='Z' => 1.15,
        _ => letter.width().unwrap_or(1) as f64,
    };
    LETTER * text.chars().map(width).sum::<f64>()
}

/// Cut in the middle, since names that are alike mostly differ at one end.
pub fn fitted(text: &str, width: f64) -> String {
    let text = line(text, 1000);
    if width_of(&text) <= width {
        return text;
    }
    let letters: Vec<char> = text.chars().collect();
    let half = (letters.len() as f64 * (width - 2.0 * LETTER).max(0.0) / width_of(&text) / 2.0) as usize;
    letters[..half].iter().chain(&['…']).chain(&letters[letters.len() - half..]).collect()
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

    pub fn spot(&self, x: f64, y: f64) -> Spot {
        (self.across(x), self.bottom - self.y.part(y) * (self.bottom - self.top))
    }
}

pub struct Canvas<'a> {
    root: DrawingArea<SVGBackend<'a>, Shift>,
    markup: &'a RefCell<Vec<String>>,
    height: f64,
}

/// `about` is what a screen reader says of the chart.
pub fn draw(about: &str, height: f64, paint: impl FnOnce(&Canvas) -> Drawn) -> Result<String, String> {
    let (mut raw, markup) = (String::new(), RefCell::new(Vec::new()));
    let (wide, high) = fine((WIDTH, height));
    let root = SVGBackend::with_string(&mut raw, (wide as u32, high as u32)).into_drawing_area();
    paint(&Canvas { root, markup: &markup, height })
        .map_err(|cause| format!("cannot draw {about}: {cause}"))?;
    let mut svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {wide} {high}" role="img" aria-label="{}" font-family="Helvetica, Arial, sans-serif" font-size="{:.0}" stroke-linejoin="round">"#,
        escape(&line(about, 300)),
        FONT / FONT_SHRINK,
    );
    let font = format!(r#" font-family="sans-serif" font-size="{}""#, FONT / FONT_SHRINK);
    let body = raw.split_once('\n').map_or("", |(_, body)| body);
    let mut markup = markup.into_inner().into_iter();
    for piece in body.split(HOLDER_SVG) {
        let defaults = [&font, r#" opacity="1""#, r#" stroke="none" stroke-width="1""#, "\n"];
        svg += &defaults.iter().fold(piece.to_owned(), |piece, default| piece.replace(default, ""));
        svg.extend(markup.next());
    }
    Ok(svg)
}

fn fine((x, y): Spot) -> (i32, i32) {
    ((x * FINE).round() as i32, (y * FINE).round() as i32)
}

fn length(pixels: f64) -> u32 {
    (pixels * FINE).round() as u32
}

fn font(colour: &RGBColor) -> TextStyle<'static> {
    ("sans-serif", FONT).into_font().color(colour)
}

impl Canvas<'_> {
    fn within(&self, opening: String, paint: impl FnOnce() -> Drawn) -> Drawn {
        let insert = |markup: String| {
            self.markup.borrow_mut().push(markup);
            self.root.draw_pixel((0, 0), &HOLDER)
        };
        insert(opening)?;
        paint()?;
        insert("</g>".to_owned())
    }

    pub fn with_tip(&self, tip: &str, paint: impl FnOnce() -> Drawn) -> Drawn {
        self.within(format!("<g><title>{}</title>", escape(tip)), paint)
    }

    /// `at` is a tag of the page's filter.
    pub fn tagged(&self, at: &str, paint: impl FnOnce() -> Drawn) -> Drawn {
        self.within(format!(r#"<g data-at="{at}">"#), paint)
    }

    /// `grid` says for each axis whether its ticks go across the plot.
    pub fn axes(&self, frame: &Frame, [x_title, y_title]: [&str; 2], grid: [bool; 2]) -> Drawn {
        let mut chart = ChartBuilder::on(&self.root)
            .margin_top(length(frame.top))
            .margin_right(length(WIDTH - frame.right))
            .margin_left(length(2.0))
            .y_label_area_size(length(frame.left - 2.0))
            .x_label_area_size(length(self.height - frame.bottom))
            .build_cartesian_2d(frame.x.clone(), frame.y.clone())?;
        let (x_label, y_label) = (|x: &f64| frame.x.label(*x), |y: &f64| frame.y.label(*y));
        let mut mesh = chart.configure_mesh();
        if !grid[0] {
            mesh.disable_x_mesh();
        }
        if !grid[1] {
            mesh.disable_y_mesh();
        }
        if y_title.is_empty() {
            mesh.disable_y_axis();
        }
        mesh.bold_line_style(GRID.stroke_width(length(1.0)))
            .axis_style(MUTED.stroke_width(length(1.0)))
            .set_all_tick_mark_size(length(3.5))
            .label_style(font(&INK))
            .axis_desc_style(font(&INK))
            .x_label_formatter(&x_label)
            .y_label_formatter(&y_label)
            .x_desc(fitted(x_title, WIDTH - (frame.left - (WIDTH - frame.right)).abs()))
            .y_desc(fitted(y_title, frame.bottom - frame.top + 2.0 * frame.top))
            .draw()
    }

    pub fn legend(&self, legend: &Legend) -> Drawn {
        for &((x, y), key, ref name) in &legend.entries {
            let (ends, middle) = ([(x, y), (x + 21.0, y)], (x + 10.5, y));
            match key {
                Key::Line(style) => {
                    self.path(ends, colour(style), 1.5).and_then(|()| self.marker(middle, style))
                }
                Key::Marker(style) => self.marker((x + 15.0, y), style),
                Key::Block(style) => self.block((x + 10.0, y - 5.5), (x + 21.0, y + 5.5), colour(style)),
                Key::Dashed => self.dashed(ends),
                Key::Dotted(style) => self.dotted(ends, style),
            }?;
            self.text((x + LEGEND_KEY, y), name, HPos::Left, INK)?;
        }
        Ok(())
    }

    pub fn text(&self, at: Spot, text: &str, side: HPos, colour: RGBColor) -> Drawn {
        if text.is_empty() {
            return Ok(());
        }
        self.root.draw_text(text, &font(&colour).pos(Pos::new(side, VPos::Center)), fine(at))
    }

    pub fn path(&self, spots: impl IntoIterator<Item = Spot>, colour: RGBColor, width: f64) -> Drawn {
        let spots: Vec<_> = spots.into_iter().map(fine).collect();
        self.root.draw(&PathElement::new(spots, colour.stroke_width(length(width))))
    }

    pub fn dashed(&self, spots: impl IntoIterator<Item = Spot>) -> Drawn {
        self.within(r#"<g stroke-dasharray="22 14">"#.to_owned(), || self.path(spots, MUTED, 1.0))
    }

    pub fn dotted(&self, spots: impl IntoIterator<Item = Spot>, style: usize) -> Drawn {
        let opening = r#"<g stroke-dasharray="1 14" stroke-linecap="round">"#;
        self.within(opening.to_owned(), || self.path(spots, colour(style), 1.75))
    }

    pub fn block(&self, from: Spot, to: Spot, colour: RGBColor) -> Drawn {
        self.root.draw(&Rectangle::new([fine(from), fine(to)], colour.filled()))
    }

    pub fn marker(&self, (x, y): Spot, style: usize) -> Drawn {
        let corners: &[Spot] = match style {
            1 => &[(-3.0, -3.0), (3.0, -3.0), (3.0, 3.0), (-3.0, 3.0)],
            2 => &[(0.0, -4.6), (4.0, 2.8), (-4.0, 2.8)],
            3 => &[(0.0, -4.4), (4.4, 0.0), (0.0, 4.4), (-4.4, 0.0)],
            4 => &[(0.0, 4.6), (4.0, -2.8), (-4.0, -2.8)],
            5 => &[(4.6, 0.0), (-2.8, 4.0), (-2.8, -4.0)],
            _ => return self.root.draw(&Circle::new(fine((x, y)), length(3.3), colour(style).filled())),
        };
        let corners: Vec<_> = corners.iter().map(|(right, down)| fine((x + right, y + down))).collect();
        self.root.draw(&Polygon::new(corners, colour(style).filled()))
    }

    /// Repeats, interval and mean. `spot` places a value, moved sideways by so many pixels.
    pub fn sample(
        &self,
        sample: &Sample,
        style: usize,
        scale: &Scale,
        spot: impl Fn(f64, f64) -> Spot,
    ) -> Drawn {
        if let Some((low, high)) = sample.interval.filter(|(low, high)| low < high) {
            self.path([spot(low, 0.0), spot(high, 0.0)], colour(style), 1.25)?;
            // An end without a cap goes on beyond the plot.
            for end in [low, high].into_iter().filter(|end| scale.holds(*end)) {
                self.path([spot(end, -3.0), spot(end, 3.0)], colour(style), 1.25)?;
            }
        }
        let dots = sample.dots();
        for (place, &dot) in dots.iter().enumerate() {
            let aside = 12.0 * place as f64 / (dots.len() - 1) as f64 - 6.0;
            let circle = Circle::new(fine(spot(dot, aside)), length(1.75), colour(style).mix(0.5).filled());
            let tip = crate::analysis::words::quantity(dot, sample.unit.as_deref());
            self.with_tip(&format!("one repeat: {}", line(&tip, 60)), || self.root.draw(&circle))?;
        }
        self.marker(spot(sample.value, 0.0), style)
    }
}
