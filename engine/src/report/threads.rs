//! Each point's tree of nodes, processes and threads, and its load balance.

use indexmap::IndexMap;
use serde_json::json;

use super::across::{Across, PointData};
use super::chart::Datum;
use super::section::{Html, Limit, Section};
use super::{Report, page};
use crate::analysis::series::ValueKey;
use crate::analysis::views::balance::{self, Balance};
use crate::analysis::views::threads::{self, Thread};
use crate::analysis::{View, words};
use crate::model::dataset::Point;
use crate::model::value::Value;

const CHARTS: Limit =
    Limit { max_items: 1, max_bytes: 200_000, noun: "chart", command: "results --view balance" };
const TREES: Limit =
    Limit { max_items: 64, max_bytes: 1_000_000, noun: "tree", command: "results --view threads" };
/// A tree with more threads shows those with the longest and the shortest times.
const MAX_THREADS: usize = 1024;
/// All trees start unfolded if they have no more threads than this.
const FEW_THREADS: usize = 24;

pub fn section<'r>(report: &'r Report) -> Result<Section<'r>, String> {
    let balances = Vec::from_iter(
        report.dataset.current().filter_map(|(index, point)| Some((index, point, balance::of_point(point)?))),
    );
    let knows_waiting = balances.iter().all(|(.., balance)| balance.without_waiting);
    let waiting = if knows_waiting {
        "Waiting in MPI and OpenMP is hatched, and does not count as work."
    } else {
        "Unless a profiler tells it apart (hatched), a thread that spins while it waits looks busy."
    };
    let introduction = format!(
        "Load balance is the active threads' mean CPU time over the longest. In the trees, a node or process \
         shows its longest thread. {waiting}"
    );
    let mut section = Section::new(report, "threads", "Threads", &introduction);
    if balances.is_empty() {
        return Ok(section);
    }
    let rated = balances
        .iter()
        .filter_map(|(index, _, balance)| Some((*index, Datum::exactly(balance.load_balance?).percent())));
    let by_point: PointData = rated.collect();
    if by_point.len() > 1 {
        let title =
            if knows_waiting { "Load balance" } else { "Load balance, with spinning counted as work" };
        section.list(
            "figures",
            CHARTS,
            [Across::new(report).figures(title, "load balance (%)", &by_point)].into_iter(),
        )?;
    }
    let are_few = balances.iter().map(|(.., balance)| balance.observed_threads).sum::<usize>() <= FEW_THREADS;
    let small =
        balances.iter().take(TREES.max_items).filter(|(.., balance)| balance.observed_threads <= FEW_THREADS);
    let example = small.max_by_key(|(.., balance)| balance.observed_threads).map(|(index, ..)| *index);
    let trees = balances
        .iter()
        .map(|(index, point, balance)| tree(report, point, balance, are_few || example == Some(*index)));
    section.list("trees", TREES, trees)?;
    section.table(View::Balance, "Load balance")?;
    section.table(View::Threads, "Threads")?;
    Ok(section)
}

fn longest<'t>(threads: impl IntoIterator<Item = &'t Thread<'t>>) -> f64 {
    threads.into_iter().map(|thread| thread.time).fold(0.0, f64::max)
}

/// Draws the run whose longest thread is the median, since thread ids mean nothing from one run to the next.
fn tree(report: &Report, point: &Point, balance: &Balance, is_open: bool) -> Html {
    let mut runs = Vec::from_iter(
        point
            .samples()
            .map(|run| (run.repeat, threads::of_run(run)))
            .filter(|(_, threads)| !threads.is_empty()),
    );
    runs.sort_by(|a, b| longest(&a.1).total_cmp(&longest(&b.1)));
    let Some((repeat, threads)) = runs.get(runs.len() / 2) else { return Ok(String::new()) };
    let whole = longest(threads);
    let shown = |value: Option<&Value>| value.map(|value| page::line(&value.shown(), 100));
    let bar = |name: String, time: f64, wait: f64, cpus: Option<String>| {
        let width = |seconds: f64| format!("{:.1}", if whole > 0.0 { 100.0 * seconds / whole } else { 0.0 });
        let wait = wait.min(time);
        json!({ "name": name, "time": words::quantity(time, Some("s")), "work": width(time - wait), "cpus": cpus,
                "wait": (wait > 0.0).then(|| json!({ "width": width(wait), "time": words::quantity(wait, Some("s")) })) })
    };
    let processes = processes(threads);
    let kept: usize = processes.iter().map(Vec::len).sum();
    let mut nodes: IndexMap<_, Vec<&Vec<&Thread>>> = IndexMap::new();
    processes.iter().for_each(|process| nodes.entry(shown(process[0].node)).or_default().push(process));
    let nodes = nodes.into_iter().map(|(node, processes)| {
        let time = longest(processes.iter().flat_map(|process| process.iter().copied()));
        let processes = processes.iter().map(|process| {
            let name = match (shown(process[0].rank), shown(process[0].pid)) {
                (Some(rank), Some(pid)) => format!("rank {rank}, process {pid}"),
                (Some(rank), None) => format!("rank {rank}"),
                (None, Some(pid)) => format!("process {pid}"),
                (None, None) => "process".to_owned(),
            };
            let threads = process.iter().map(|thread| {
                let name = format!("thread {}", shown(thread.tid).unwrap_or_default());
                bar(name, thread.time, thread.wait.unwrap_or(0.0), shown(thread.cpus))
            });
            let own = bar(name, longest(process.iter().copied()), 0.0, None);
            json!({ "bar": own, "threads": Vec::from_iter(threads) })
        });
        let own = bar(format!("node {}", node.unwrap_or_default()), time, 0.0, None);
        json!({ "bar": own, "processes": Vec::from_iter(processes) })
    });
    let mut facts = vec![format!(
        "{} of {} active",
        balance.active_threads,
        words::count(balance.observed_threads, "thread")
    )];
    facts.extend(balance.load_balance.map(|balance| format!("load balance {}", words::percent(balance))));
    facts.extend((runs.len() > 1).then(|| format!("tree of repeat {repeat}, the median")));
    facts.extend(
        (kept < threads.len())
            .then(|| format!("{} of middling time left out", words::count(threads.len() - kept, "thread"))),
    );
    let data = json!({
        "name": page::line(&words::point(report.dataset, point), 1000),
        "at": report.filter.tag(&point.params),
        "facts": facts.join(" · "),
        "is_open": is_open,
        "nodes": Vec::from_iter(nodes),
    });
    page::part("tree", &data)
}

/// Groups the threads that are shown by process, in the order of ranks. No group is empty.
fn processes<'t>(threads: &'t [Thread<'t>]) -> Vec<Vec<&'t Thread<'t>>> {
    let mut by_time: Vec<&Thread> = threads.iter().collect();
    if by_time.len() > MAX_THREADS {
        by_time.sort_by(|a, b| a.time.total_cmp(&b.time));
        by_time.drain(MAX_THREADS / 2..threads.len() - MAX_THREADS / 2);
    }
    let number = |value: Option<&Value>| value.and_then(Value::as_number).map(|number| number as i64);
    by_time.sort_by_key(|thread| (number(thread.rank), number(thread.pid), number(thread.tid)));
    let mut processes: IndexMap<_, Vec<&Thread>> = IndexMap::new();
    for thread in by_time {
        let key = [thread.node, thread.rank, thread.pid].map(|label| label.map(ValueKey));
        processes.entry(key).or_default().push(thread);
    }
    processes.into_values().collect()
}
