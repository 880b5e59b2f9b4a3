//! A figure's traces as a chart: lines over a number, and otherwise named rows.

use std::sync::Arc;

use indexmap::IndexSet;

use super::data::{FigureData, PlottedValue};
use super::{CAMPAIGN, ScaleKind};
use crate::analysis::words;
use crate::model::history::short;
use crate::model::measure::Better;
use crate::model::value::{Params, Value, describe};
use crate::report::chart::canvas::{Room, style_of};
use crate::report::chart::lines::{self, ChartLine, Forecast, Guide, Mark};
use crate::report::chart::rows::{self, ChartRow};
use crate::report::chart::{self, Canvas, Scale, Spacing};
use crate::report::facets;
use crate::report::scaling::Quantity;

type Tag<'a> = &'a dyn Fn(&Params) -> String;

impl FigureData {
    /// `scales` are the user's choices for x and y, and `tag` gives the tag of the page's filter.
    pub fn draw(&self, room: Room, scales: [Option<ScaleKind>; 2], tag: Tag) -> Canvas {
        if self.is_numeric() { self.lines(room, scales, tag) } else { self.rows(room, scales[1], tag) }
    }

    /// Each trace's name says only what tells it from the others. A campaign's name speaks for itself.
    fn names(&self) -> Vec<String> {
        let all = self.without_implied_labels(self.traces.iter().map(|trace| trace.params.clone()).collect());
        let varying = facets::varying(all.iter());
        let part = |(name, value): (&Arc<str>, &Value)| match &**name {
            CAMPAIGN => value.shown(),
            _ => words::setting(name.trim_start_matches("env."), value),
        };
        let name = |params: &Params| {
            Vec::from_iter(params.iter().filter(|(name, _)| varying.contains(name)).map(part)).join(" ")
        };
        all.iter().map(name).collect()
    }

    fn y_title(&self) -> String {
        if let Some(title) = &self.axis_titles[1] {
            return title.clone();
        }
        match self.quantity {
            Quantity::Metric => chart::titled(&self.metric, self.unit.as_deref()),
            Quantity::Speedup => "speedup".to_owned(),
            Quantity::Efficiency => "parallel efficiency (%)".to_owned(),
        }
    }

    /// Values in even steps get a linear axis, and doubling ones a logarithmic axis.
    fn spacings(&self, [x, y]: [Option<ScaleKind>; 2]) -> [Spacing; 2] {
        let mut xs = Vec::from_iter(self.values().filter_map(|it| it.x.as_number()));
        xs.extend(self.values().filter_map(|it| Some(it.forecast.last()?.0)));
        xs.sort_by(f64::total_cmp);
        xs.dedup();
        let is_even =
            xs.len() > 2 && xs.windows(3).all(|xs| (xs[2] - 2.0 * xs[1] + xs[0]).abs() < 1e-9 * xs[2].abs());
        let x = match x {
            Some(ScaleKind::Linear) | None if is_even => Spacing::Steps,
            Some(ScaleKind::Linear) => Spacing::FromZero,
            _ if self.is_by_size => Spacing::Bytes,
            _ => Spacing::Counts,
        };
        let values = || self.values().map(|it| it.datum.value);
        let is_wide = values().fold(0.0, f64::max) > 20.0 * values().fold(f64::INFINITY, f64::min);
        // An ideal line is straight if both axes are logarithmic.
        let follows_x = x == Spacing::Counts && self.values().any(|it| it.ideal.is_some());
        let is_log = y
            .map_or(self.quantity != Quantity::Efficiency && (follows_x || is_wide), |y| y == ScaleKind::Log);
        let log = if self.quantity == Quantity::Speedup { Spacing::Base2 } else { Spacing::Base10 };
        [x, if is_log { log } else { Spacing::FromZero }]
    }

    /// A logarithmic axis has no place for a message of size 0.
    pub fn is_drawn(&self, plotted: &PlottedValue, x_scale: Option<ScaleKind>) -> bool {
        !self.is_by_size || x_scale == Some(ScaleKind::Linear) || plotted.x.as_number() != Some(0.0)
    }

    fn lines(&self, room: Room, scales: [Option<ScaleKind>; 2], tag: Tag) -> Canvas {
        let (mut lines, mut guides) = (Vec::new(), Vec::<Guide>::new());
        for (number, (trace, name)) in self.traces.iter().zip(self.names()).enumerate() {
            let drawn = trace.members.iter().filter(|it| self.is_drawn(it, scales[0]));
            let members = drawn.filter_map(|it| Some((it.x.as_number()?, it)));
            let mark = |(x, it): (f64, &PlottedValue)| {
                let about =
                    format!("{name} {}", words::setting(&self.x, it.place.get(&self.x).unwrap_or(&it.x)))
                        .trim_start()
                        .to_owned();
                Mark { x, datum: it.datum.clone(), about, tag: tag(&it.place) }
            };
            let marks = members.clone().map(mark).collect();
            let points = Vec::from_iter(members.filter_map(|(x, it)| Some((x, it.ideal?))));
            let is_known = |known: &Guide| points.iter().all(|point| known.points.contains(point));
            if points.len() > 1 && !guides.iter().any(is_known) {
                guides.push(Guide {
                    name: "ideal".into(),
                    tip: "ideal".into(),
                    fits: None,
                    tag: String::new(),
                    points,
                });
            }
            let name = if name.is_empty() && !guides.is_empty() { "measured".to_owned() } else { name };
            lines.push(ChartLine { name, style: style_of(number), tag: tag(&trace.params), marks });
        }
        if self.quantity == Quantity::Efficiency {
            guides = vec![Guide::level("ideal", 100.0, &lines)];
        }
        let [mut x, mut y] = self.spacings(scales);
        let mut x_title = if self.is_by_size { "message size (bytes)" } else { &self.x };
        if let Some(changes) = &self.changes {
            x = Spacing::Close;
            x_title = "commit, counted along first parents";
            y = if scales[1].is_none() && y == Spacing::FromZero { Spacing::Close } else { y };
            let values = || self.values().flat_map(|it| it.datum.extent());
            let ends = [values().reduce(f64::min), values().reduce(f64::max)];
            guides.extend(changes.iter().map(|change| {
                Guide {
                    name: "confirmed change".into(),
                    tip: format!("{} {}", short(&change.commit.hash), change.commit.subject),
                    fits: None,
                    tag: String::new(),
                    points: ends
                        .into_iter()
                        .flatten()
                        .map(|end| (f64::from(change.commit.depth) - 0.5, end))
                        .collect(),
                }
            }));
        }
        let x_title = self.axis_titles[0].as_deref().unwrap_or(x_title);
        let forecasts = self.traces.iter().zip(&lines).flat_map(|(trace, line)| {
            let continued = trace.members.iter().filter(|it| !it.forecast.is_empty());
            continued.map(|it| Forecast { style: line.style, points: &it.forecast })
        });
        lines::draw_continued(
            room,
            [(x, x_title), (y, &self.y_title())],
            &lines,
            &guides,
            &Vec::from_iter(forecasts),
        )
    }

    fn rows(&self, room: Room, scale: Option<ScaleKind>, tag: Tag) -> Canvas {
        let order = IndexSet::<String>::from_iter(self.values().map(|it| it.x.literal()));
        let numbered = self
            .traces
            .iter()
            .enumerate()
            .flat_map(|(number, it)| it.members.iter().map(move |it| (number, it)));
        let mut members = Vec::from_iter(numbered);
        members.sort_by_key(|(_, it)| order.get_index_of(&it.x.literal()));
        let places = members.iter().map(|(number, it)| {
            [(self.x.clone(), it.x.clone())].into_iter().chain(self.traces[*number].params.clone()).collect()
        });
        let places: Vec<Params> = places.collect();
        let facets::RowNames { headings, rows: names, .. } =
            facets::named(&self.without_implied_labels(places.clone()));
        let rows =
            Vec::from_iter(members.iter().zip(names).zip(&places).map(|(((number, it), names), place)| {
                ChartRow::mean(names, tag(place), it.datum.clone(), style_of(*number), describe(place))
            }));
        let spacing = if scale == Some(ScaleKind::Log) { Spacing::Base10 } else { Spacing::FromZero };
        let direction = if self.better == Better::Lower && self.quantity == Quantity::Metric {
            "lower"
        } else {
            "higher"
        };
        let chart = rows::Chart {
            title: &self.axis_titles[1]
                .clone()
                .unwrap_or_else(|| format!("{}, {direction} is better", self.y_title())),
            headings: &headings,
            scale: &Scale::new(spacing, rows.iter().flat_map(ChartRow::extent)),
            legend: &[],
            reference: None,
        };
        rows::draw_in(room, &chart, &rows)
    }
}
