//! The nodes, ranks and threads of the study that a job script becomes.

use indexmap::IndexMap;
use serde_json::json;

use super::Converter;
use crate::starter::{SpecText, launch};

/// The ranks in all, if these counts tell.
pub fn ranks(counts: &IndexMap<&'static str, u32>) -> Option<u32> {
    let nodes = counts.get("nodes").copied().unwrap_or(1);
    counts.get("ranks").copied().or_else(|| Some(counts.get("ranks_per_node")?.saturating_mul(nodes)))
}

impl Converter {
    /// Settles the sizes from the header, the launcher's options and `OMP_NUM_THREADS`.
    pub(super) fn settle_shape(&mut self, launch: &launch::Launch) {
        let request = &mut self.request;
        let reserved_ranks = ranks(&request.shape);
        for (name, value) in &launch.counts {
            match value.parse::<u32>() {
                Ok(count) if count > 0 => drop(request.shape.insert(name, count)),
                _ if value.starts_with("{{") => {}
                _ => request.leave_out(
                    value,
                    &format!("the launcher's `{name}` could not be worked out, so the header's stand"),
                ),
            }
        }
        let reserved = request.shape.get("threads").copied();
        match self.omp_threads.as_deref().map(|value| (value, value.parse::<u32>())) {
            Some((_, Ok(threads))) if threads > 0 => {
                request.shape.insert("threads", threads);
                request
                    .shape
                    .extend(reserved.filter(|cpus| *cpus > threads).map(|cpus| ("cpus_per_rank", cpus)));
            }
            None | Some(("{{threads}}", _)) => {}
            Some((value, _)) => {
                request.leave_out(&format!("OMP_NUM_THREADS={value}"), "`threads` sets this; check its value")
            }
        }
        let shape = &mut request.shape;
        let has_ranks = shape.contains_key("ranks") || shape.contains_key("ranks_per_node");
        match (request.cpus, launch.launcher) {
            (Some(cpus), Some(_)) if !has_ranks => {
                shape.insert("ranks_per_node", (cpus / shape.get("threads").unwrap_or(&1)).max(1));
            }
            (Some(cpus), None) if !has_ranks => drop(shape.entry("threads").or_insert(cpus)),
            _ => {}
        }
        // With the nodes and the ranks on each, more nodes give more ranks.
        if let (Some(&nodes), Some(&ranks)) = (shape.get("nodes"), shape.get("ranks")) {
            if nodes > 1 && ranks % nodes == 0 {
                shape.shift_remove("ranks");
                shape.insert("ranks_per_node", ranks / nodes);
            } else {
                shape.shift_remove("ranks_per_node");
                shape.insert("nodes", nodes.min(ranks));
            }
        }
        if launch.launcher.is_none() {
            shape.retain(|name, count| *count > 1 || ["threads", "gpus"].contains(name));
        }
        if let Some((reserved, used)) =
            reserved_ranks.zip(ranks(shape)).filter(|(reserved, used)| used < reserved)
        {
            request.leave_out(
                &format!("{reserved} ranks"),
                &format!("the header asks for these, but the timed launch has {used}, and so has the study"),
            );
        }
    }

    pub(super) fn write_matrix(&self, spec: &mut SpecText, is_launched: bool) {
        let shape = &self.request.shape;
        let count = |name: &str| shape.get(name).copied().unwrap_or(0);
        let has_ranks = count("ranks") > 0;
        let swept = ["nodes", "ranks", "ranks_per_node", "threads"]
            .into_iter()
            .find(|name| count(name) > 1 && (*name != "nodes" || !has_ranks));
        spec.table("run.matrix");
        if has_ranks
            && count("ranks") > 1
            && count("nodes") == 0
            && count("ranks_per_node") == 0
            && is_launched
            && self.request.cpus.is_none()
        {
            spec.key("nodes", json!("auto"), "as few as hold the ranks");
        }
        for name in ["nodes", "ranks", "ranks_per_node", "threads", "cpus_per_rank", "gpus"] {
            match count(name) {
                0 => {}
                own if swept == Some(name) => {
                    let smaller =
                        Vec::from_iter([own / 4, own / 2, own].into_iter().filter(|count| *count > 0));
                    spec.key(
                        name,
                        json!([own]),
                        &format!("list several for a scaling curve, as {smaller:?}"),
                    );
                }
                own => spec.key(name, json!(own), ""),
            }
        }
        spec.key("task", json!(self.request.array_start.map(|first| [first])), "the array's indices");
        if !is_launched && ["nodes", "ranks", "ranks_per_node"].iter().any(|name| count(name) > 0) {
            spec.key("launcher", json!("none"), "the command starts its own processes");
        }
    }
}
