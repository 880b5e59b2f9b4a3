//! A grid of cells, coloured by a figure that is also written in them where there is room.

use super::canvas::{self, Canvas, Colour, FOOT, Frame, INK, LETTER, Side, WIDTH, width_of};
use super::{Datum, Scale, Spacing, VALUE};
use crate::analysis::words;

/// Viridis, which also reads in grey, from the worst value to the best.
const RAMP: [[f64; 3]; 5] =
    [[68.0, 1.0, 84.0], [59.0, 82.0, 139.0], [33.0, 145.0, 140.0], [94.0, 201.0, 98.0], [253.0, 231.0, 37.0]];
const TOP: f64 = 46.0;
const RAMP_STEPS: u32 = 24;

pub struct HeatCell {
    pub x: u32,
    pub y: u32,
    pub tag: String,
    pub datum: Datum,
    pub about: String,
}

/// Maps that are given the same least and greatest value share their colours.
pub fn draw(
    title: &str,
    [x_title, y_title]: [&str; 2],
    higher_is_better: bool,
    (least, most): (f64, f64),
    cells: &[HeatCell],
) -> Canvas {
    let steps = |of: fn(&HeatCell) -> u32| {
        Vec::from_iter(cells.iter().map(of).collect::<std::collections::BTreeSet<_>>())
    };
    let (columns, rows) = (steps(|cell| cell.x), steps(|cell| cell.y));
    let high = (240.0 / rows.len() as f64).min(48.0);
    let (x, y) = (slots(&columns, 10), slots(&rows, 16));
    let (left, right) = (28.0 + LETTER * y.longest_label() as f64, WIDTH - 14.0);
    let frame = Frame { left, top: TOP, right, bottom: TOP + high * rows.len() as f64, x: &x, y: &y };
    let wide = (right - left) / columns.len() as f64;
    let shades = Scale::new(Spacing::Base2, [least, most]);
    let merit = |part: f64| if higher_is_better { part } else { 1.0 - part };
    let mut canvas = Canvas::new(&format!("{title} by {y_title} and {x_title}"), WIDTH, frame.bottom + FOOT);
    canvas.axes(&frame, [x_title, y_title], [false, false]);
    let (from, step) = (left.midpoint(right) - 72.0, 144.0 / f64::from(RAMP_STEPS));
    for place in (0..RAMP_STEPS).map(f64::from) {
        let part =
            shades.part(least) + (shades.part(most) - shades.part(least)) * place / f64::from(RAMP_STEPS - 1);
        canvas.block((from + step * place, 22.0), (from + step * (place + 1.2), 32.0), shade(merit(part)));
    }
    canvas.text((from + 72.0, 10.0), &canvas::fitted(title, right - left), Side::Middle, INK);
    canvas.text((from - 6.0, 27.0), &words::digits(least, 3), Side::Right, INK);
    canvas.text((from + 150.0, 27.0), &words::digits(most, 3), Side::Left, INK);
    for cell in cells {
        let slot = |steps: &[u32], own: u32| steps.partition_point(|step| *step < own) as f64;
        let (x, y) = frame.spot(slot(&columns, cell.x), slot(&rows, cell.y));
        let (merit, text) = (merit(shades.part(cell.datum.value)), words::digits(cell.datum.value, 3));
        let paint = |canvas: &mut Canvas| {
            let (right, down) = (0.5 * wide - 0.5, 0.5 * high - 0.5);
            canvas.block((x - right, y - down), (x + right, y + down), shade(merit));
            if width_of(&text) + 2.0 <= wide && high >= 14.0 {
                canvas.text((x, y), &text, Side::Middle, Colour(if merit > 0.5 { 0 } else { 0xFFFFFF }));
            }
        };
        canvas.tagged(&cell.tag, |canvas| canvas.with_tip(VALUE, &cell.datum.tip(&cell.about), paint));
    }
    canvas
}

fn slots(steps: &[u32], most_labels: usize) -> Scale {
    let stride = steps.len().div_ceil(most_labels).max(1);
    Scale::slots(
        steps
            .iter()
            .enumerate()
            .map(|(place, step)| if place % stride == 0 { step.to_string() } else { String::new() }),
    )
}

fn shade(merit: f64) -> Colour {
    let place = merit.clamp(0.0, 1.0) * (RAMP.len() - 1) as f64;
    let below = (place as usize).min(RAMP.len() - 2);
    let mix = |channel: usize| {
        (RAMP[below][channel] + (RAMP[below + 1][channel] - RAMP[below][channel]) * (place - below as f64))
            as u32
    };
    Colour(mix(0) << 16 | mix(1) << 8 | mix(2))
}
