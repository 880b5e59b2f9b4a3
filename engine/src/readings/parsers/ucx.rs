//! What UCX logs at the level `info`: the transports and devices that it chose. Also the settings that
//! UCX and Intel MPI pass over with a remark, and carry on.

use std::collections::BTreeSet;
use std::path::Path;

use super::findings::Findings;
use super::{BuiltIn, Context};
use crate::model::measure::Warning;

pub(super) const PARSER: BuiltIn = BuiltIn { read, metrics: &[], subject: "line of a UCX log" };

/// The probe's `gather.sh` adds these lines to the log. Stored runs hold them, so their words cannot change.
const SETTING: &str = "scalerun: the study sets ";
const INCOMPLETE: &str = "scalerun: the log is incomplete";

/// Each lane is a transport and its device.
type Lanes = BTreeSet<(String, String)>;

fn read(path: &Path, _: &Context, findings: &mut Findings) {
    let file = if path.is_file() { path.to_owned() } else { path.join("ucx.log") };
    if !file.exists() {
        return;
    }
    let (mut to_others, mut to_itself) = (Lanes::new(), Lanes::new());
    let (mut settings, mut is_complete) = (Vec::new(), true);
    let (mut has_info, mut first_error) = (false, None);
    findings.each_line(&file, |line, findings| {
        complaints_in(line.text)
            .into_iter()
            .for_each(|warning| findings.warn(&warning.code, warning.message));
        settings.extend(line.text.strip_prefix(SETTING).map(str::to_owned));
        is_complete &= line.text != INCOMPLETE;
        if let Some(version) = pattern!(r" UCX +INFO +Version ([0-9]\S*)").captures(line.text) {
            findings.fact("ucx_version", &version[1]);
        }
        has_info |= pattern!(r" UCX +INFO ").is_match(line.text);
        if let Some(error) = pattern!(r" UCX +ERROR +(.{1,300})").captures(line.text) {
            first_error.get_or_insert_with(|| error[1].to_owned());
        }
        let lanes = lanes_in(line.text);
        // The way from a process to itself lists transports that no message between ranks takes.
        let is_loop =
            line.text.contains(" self cfg#") || lanes.iter().any(|(transport, _)| transport == "self");
        if is_loop { &mut to_itself } else { &mut to_others }.extend(lanes);
        Ok(())
    });
    // Later errors mostly follow from the first, and each rank repeats them.
    if let Some(error) = first_error {
        findings.warn("ucx_error", format!("UCX: {error}"));
    }
    let lanes = if to_others.is_empty() { to_itself } else { to_others };
    if !lanes.is_empty() {
        let (transports, devices): (BTreeSet<_>, BTreeSet<_>) = lanes.into_iter().unzip();
        findings.fact("ucx_transports", &Vec::from_iter(transports).join(","));
        findings.fact("ucx_devices", &Vec::from_iter(devices).join(","));
    } else if !is_complete {
        findings.fact("ucx_transports", "unknown: the study sets UCX_LOG_LEVEL or UCX_LOG_FILE");
    } else if path.is_dir() || has_info {
        findings.fact("ucx_transports", "none");
        if !settings.is_empty() {
            let message = format!(
                "{} had no effect, since the program did not communicate through UCX (Open MPI needs OMPI_MCA_pml=ucx)",
                settings.join(", ")
            );
            findings.warn("ignored_variable", message);
        }
    }
}

/// Such a line has `ep_cfg[1]: tag(sysv/memory cma/memory)` up to UCX 1.13, and
/// `inter-node cfg#1 tag(tcp/lo) ka(…)` later.
fn lanes_in(line: &str) -> Lanes {
    let Some(found) = pattern!(r" UCX +INFO .*?(?:ep_cfg\[[0-9]+\]:|cfg#[0-9]+) ").find(line) else {
        return Lanes::new();
    };
    let uses = pattern!(r"(\w+)\(([^)]*)\)").captures_iter(&line[found.end()..]);
    // Keep-alive messages carry no data.
    let lists = uses.map(|found| found.extract().1).filter(|[purpose, _]| *purpose != "ka");
    let lanes = lists.flat_map(|[_, list]| list.split(' ')).filter_map(|lane| lane.split_once('/'));
    lanes.map(|(transport, device)| (transport.to_owned(), device.to_owned())).collect()
}

fn complaints_in(line: &str) -> Vec<Warning> {
    let ignored = |library: &str, name: &str| {
        Warning::new("ignored_variable", format!("{library} ignored {name}, which it does not know or use"))
    };
    if let Some(found) = pattern!(r" UCX +WARN +unused env(?:ironment)? variables?: (.*)").captures(line) {
        // Later versions add guesses, as `UCX_TSL (maybe: UCX_TLS?)`.
        let names = pattern!(r"\([^)]*\)?|(UCX_\w+)").captures_iter(&found[1]);
        names.filter_map(|name| Some(ignored("UCX", name.get(1)?.as_str()))).collect()
    } else if let Some(found) =
        pattern!(r" UCX +WARN +(.{1,200} (?:is|are) not available.{0,300})").captures(line)
    {
        vec![Warning::new("missing_device", format!("UCX: {}", &found[1]))]
    } else {
        let found = pattern!(r"MPI startup\(\): (I_MPI_\w+) (?:environment variable is not supported|variable has been removed)").captures(line);
        found.map(|found| ignored("Intel MPI", &found[1])).into_iter().collect()
    }
}

/// The settings that a program's own output says were passed over. This needs no probe.
pub fn complaints(text: &str) -> BTreeSet<Warning> {
    const MAX_COMPLAINTS: usize = 20;
    let lines = text.lines().filter(|line| line.contains(" WARN ") || line.contains("MPI startup"));
    lines.flat_map(complaints_in).collect::<BTreeSet<_>>().into_iter().take(MAX_COMPLAINTS).collect()
}
