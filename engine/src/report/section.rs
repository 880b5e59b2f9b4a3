//! A section as it is filled: each part has a budget in bytes, and says what it had to leave out.

use serde_json::{Value, json};

use super::chart::lines::{self, ChartLine, Guide};
use super::chart::rows::{self, Chart, ChartRow};
use super::chart::{self, Canvas, MAX_DOTS, Spacing};
use super::doubts::{self, Scope};
use super::{Report, page};
use crate::analysis::views::scaling::Curve;
use crate::analysis::words;
use crate::model::measure::Better;
use crate::model::value::{Params, describe};

/// A piece of the page, or why its template could not be filled.
pub type Html = Result<String, String>;

pub struct Section<'r> {
    pub report: &'r Report<'r>,
    id: &'static str,
    title: &'static str,
    /// This is shown only if something follows it.
    introduction: String,
    html: String,
}

/// How much of a list is shown, and where the rest is.
#[derive(Clone, Copy)]
pub struct Limit {
    pub max_items: usize,
    pub max_bytes: usize,
    pub noun: &'static str,
    /// The arguments of `scalerun` that show what was left out.
    pub command: &'static str,
}

impl<'r> Section<'r> {
    pub fn new(report: &'r Report<'r>, id: &'static str, title: &'static str, introduction: &str) -> Self {
        Self { report, id, title, introduction: page::sentence(introduction), html: String::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.html.is_empty()
    }

    /// What the page's template needs. An empty section gives nothing.
    pub fn finished(self) -> Option<Value> {
        let Self { id, title, introduction, html, .. } = self;
        let mut section = json!({ "id": id, "title": title, "introduction": introduction });
        (!html.is_empty()).then(|| {
            section["html"] = html.into();
            section
        })
    }

    pub fn push(&mut self, html: &str) {
        self.report.bytes_left.update(|left| left.saturating_sub(html.len()));
        self.html += html;
    }

    pub fn note(&mut self, text: &str) {
        self.push(&format!("<p class=\"note\">{}</p>\n", page::sentence(text)));
    }

    /// Puts what `fill` adds behind a heading to click, if that is more than a few charts or records.
    pub fn fold(
        &mut self,
        title: &'static str,
        fill: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        const FEW: usize = 9;
        let start = self.html.len();
        fill(self)?;
        let count = |tag: &str| self.html[start..].matches(tag).count();
        if count("<figure ") + count("<details class=") > FEW {
            self.html
                .insert_str(start, &format!("<details class=\"fold\"><summary><b>{title}</b></summary>\n"));
            self.push("</details>\n");
        }
        Ok(())
    }

    /// Makes only the items that it has room for, in an element of this class.
    pub fn list(
        &mut self,
        class: &str,
        limit: Limit,
        items: impl ExactSizeIterator<Item = Html>,
    ) -> Result<(), String> {
        let (all, room) = (items.len(), limit.max_bytes.min(self.report.bytes_left.get()));
        let (mut html, mut shown) = (String::new(), 0);
        for item in items.take(limit.max_items) {
            let item = item?;
            if html.len() + item.len() > room {
                break;
            }
            html += &item;
            shown += 1;
        }
        if !html.is_empty() {
            self.push(&format!("<div class=\"{class}\">\n{html}</div>\n"));
        }
        if shown < all {
            let (missing, all) = (all - shown, words::count(all, limit.noun));
            self.note(&format!("Left out: {missing} of {all}. `scalerun {}` has all.", limit.command));
        }
        Ok(())
    }
}

impl Report<'_> {
    /// The name of what the charts of the main metric draw for a point, such as `median`.
    pub fn centre(&self) -> &'static str {
        let mut values =
            self.dataset.current().flat_map(|(_, point)| &point.runs).flat_map(|run| &run.values);
        let main = values.find(|value| value.metric == self.dataset.question.metric);
        chart::centre(self.dataset, main.map_or(Better::Lower, |value| value.better))
    }

    /// A sentence that explains the marks in the charts of the main metric.
    pub fn how_to_read(&self) -> String {
        let most = self.dataset.current().map(|(_, point)| point.samples().count()).max().unwrap_or(0);
        if most < 2 {
            return "Each marker is one run, so there are no intervals.".to_owned();
        }
        let fewer = format!(": at most {MAX_DOTS} of each point, evenly from the least to the greatest");
        format!(
            "Markers are {}s, bars 95% intervals, and small dots the repeats{}.",
            self.centre(),
            if most > MAX_DOTS { &fewer } else { "" }
        )
    }

    /// The scope is at least what all of the chart's data has in common. The figure carries the doubts of its points.
    pub fn figure<'s>(&self, title: &str, scope: impl Into<Scope<'s>>, chart: &Canvas) -> Html {
        let scope = scope.into();
        self.doubted_figure(title, scope.shared, &self.doubts.phrases(&scope), chart)
    }

    pub fn doubted_figure(&self, title: &str, shared: &Params, doubts: &[String], chart: &Canvas) -> Html {
        let data = json!({
            "title": page::line(title, 200),
            "detail": page::line(&describe(shared), 2000),
            "doubts": doubts::sentence(doubts).map(|text| page::line(&text, 2000)),
            "at": self.filter.tag(shared),
            "svg": chart.svg(),
        });
        page::part("figure", &data)
    }

    /// The efficiency along a curve of each part of the program. `part` says what they are, such as `phase`.
    pub fn efficiency_by(&self, part: &str, curve: &Curve, lines: &[ChartLine]) -> Html {
        if lines.is_empty() {
            return Ok(String::new());
        }
        let (x, y) = ((Spacing::Counts, &*curve.size_name), (Spacing::FromZero, "parallel efficiency (%)"));
        let chart = lines::draw(x, y, lines, &[Guide::level("ideal", 100.0, lines)]);
        let title = format!("Efficiency by {part} over {}", curve.over);
        self.figure(&title, Scope::of_curves(&self.dataset.swept(&curve.fixed), [curve]), &chart)
    }

    /// Many rows become several charts with one scale.
    pub fn row_figures<'s>(
        &self,
        title: &str,
        scope: impl Into<Scope<'s>>,
        chart: &Chart,
        rows: &[ChartRow],
    ) -> Html {
        let scope = scope.into();
        let doubts = self.doubts.phrases(&scope);
        let each = rows.len().div_ceil(rows.len().div_ceil(rows::MAX_ROWS).max(1)).max(1);
        let figures = rows.chunks(each).enumerate().map(|(place, some)| {
            let (first, all) = (place * each + 1, rows.len());
            let range = if some.len() < all {
                format!(", {first} to {}", first + some.len() - 1)
            } else {
                String::new()
            };
            self.doubted_figure(&format!("{title}{range}"), scope.shared, &doubts, &rows::draw(chart, some))
        });
        figures.collect()
    }
}
