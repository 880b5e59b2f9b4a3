//! What the `gpu` probe left for each node.
//!
//! ```text
//! NODE.ranks       PID CUDA_DEVICE_ORDER CUDA_VISIBLE_DEVICES                for each rank
//! NODE.samples     INDEX, UUID, BUSY, MIB, WATTS, THROTTLE_MASK, NAME        nvidia-smi, for each GPU again and again
//!                  {"card0": {...}, ...}                                     or rocm-smi, again and again
//!                  failed                                                    if the tool ended before the run
//! NODE.processes   UUID, PID                                                 nvidia-smi, for each process on a GPU
//! ```

mod amd;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::findings::{Findings, name_of};
use super::{BuiltIn, Context, ranks};
use crate::error::count;
use crate::model::measure::{Better, Measurement, shared};
use crate::model::value::Value;
use crate::readings::extract::excerpt;

const BUSY: &str = "gpu_busy";
const MEMORY: &str = "gpu_memory";
/// The driver averages over up to a second, so fewer samples than this, or a shorter run, prove no idleness.
const ENOUGH_SAMPLES: usize = 5;
const ENOUGH_SECONDS: f64 = 2.0;
const IDLE_PERCENT: f64 = 1.0;
/// A figure that fewer of the samples have says too little about the whole run.
const MOST: f64 = 0.75;
/// The share of its busy samples from which a GPU counts as throttled.
const OFTEN: f64 = 0.25;
/// The bits of NVML's reasons that slow a GPU against its user's will.
const THROTTLES: [(u64, &str); 3] =
    [(0x60, "its temperature"), (0x84, "its power limit"), (0x08, "its hardware")];

pub const PARSER: BuiltIn = BuiltIn {
    read,
    metrics: &[BUSY, MEMORY, shared::ENERGY, shared::POWER],
    subject: "file from the gpu probe (NODE.samples)",
};

#[derive(Default)]
struct Device {
    uuid: String,
    model: String,
    samples: usize,
    busy: Vec<f64>,
    memory: Vec<f64>,
    watts: Vec<f64>,
    /// It is the second die of a card, and the first has the power of both.
    is_second_die: bool,
    /// The reasons for a lower clock, in each sample that was busy.
    throttles: Vec<u64>,
    processes: BTreeSet<String>,
    last_process: String,
    /// A process was listed again after another, so they did not just follow each other.
    is_shared: bool,
}

impl Device {
    fn add_sample(&mut self, [busy, memory, watts]: [Option<f64>; 3]) {
        self.samples += 1;
        self.busy.extend(busy);
        self.memory.extend(memory);
        self.watts.extend(watts);
    }

    fn forget_patchy_figures(&mut self) {
        for figures in [&mut self.busy, &mut self.memory, &mut self.watts] {
            if (figures.len() as f64) < MOST * self.samples as f64 {
                figures.clear();
            }
        }
    }
}

/// What a GPU cannot tell reads `[N/A]`, `[Not Supported]` or the like.
fn number(cell: &str) -> Option<f64> {
    cell.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0)
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

fn read(path: &Path, context: &Context, findings: &mut Findings) {
    let paths = if path.is_dir() { ranks::entries(path, findings) } else { Vec::new() };
    let (mut nodes, mut energies, mut is_whole) = (0, Vec::new(), true);
    for file in paths.iter().filter(|file| file.extension().is_some_and(|it| it == "samples")) {
        nodes += 1;
        let name = name_of(file);
        let node = name.trim_end_matches(".samples");
        let own = own_devices(file, findings).unwrap_or_else(|why| {
            findings.explain_absence("no_gpu_figure", &why);
            BTreeMap::new()
        });
        let asked = context.shape.map_or(0, |shape| shape.gpus as usize);
        if (1..asked).contains(&own.len()) {
            findings
                .warn("no_gpu_figure", format!("only {} of a node's {asked} GPUs could be seen", own.len()));
        }
        is_whole &=
            own.len() >= asked.max(1) && own.values().all(|it| it.is_second_die || !it.watts.is_empty());
        for (index, device) in &own {
            let figure = |metric: &str, value: f64, unit: &str| {
                let figure = Measurement::new(metric, value, Some(unit));
                figure.labelled("node", Value::text(node)).labelled("gpu", Value::Int((*index).into()))
            };
            let busy = mean(&device.busy)
                .map(|busy| Measurement { better: Better::Higher, ..figure(BUSY, busy, "%") });
            let memory =
                device.memory.iter().copied().reduce(f64::max).map(|most| figure(MEMORY, most, "MiB"));
            if busy.is_none() {
                findings.explain_absence("no_gpu_figure", "the tool does not say how busy a GPU was");
            }
            busy.into_iter().chain(memory).for_each(|value| findings.value(&name, value));
            if let Some(watts) = mean(&device.watts) {
                energies.push(figure(shared::POWER, watts, "W"));
                energies
                    .extend(context.wall_time.map(|seconds| figure(shared::ENERGY, watts * seconds, "J")));
            }
        }
        judge(&own, context, findings);
    }
    // A cost is the sum over the GPUs, and that of only some would pass for the whole run's.
    if is_whole && context.shape.is_none_or(|shape| nodes >= shape.nodes) {
        for value in energies {
            findings.value(&name_of(path), value.labelled("domain", Value::text("gpu")));
        }
    } else if nodes > 0 {
        findings.warn("no_energy", "the power of some GPU is not known, so none has its energy".to_owned());
    }
}

/// The GPUs that the node's ranks were given, by their indices. The others may be other jobs'.
fn own_devices(samples: &Path, findings: &mut Findings) -> Result<BTreeMap<u32, Device>, String> {
    let (mut listed, mut is_in_bus_order) = (BTreeSet::new(), true);
    findings.each_line(&samples.with_extension("ranks"), |line, _| {
        let mut words = line.text.splitn(3, ' ').skip(1);
        is_in_bus_order &= words.next() == Some("PCI_BUS_ID");
        let entries = words.flat_map(|list| list.split(',')).map(str::trim);
        listed.extend(entries.take_while(|it| !it.is_empty() && !it.starts_with('-')).map(str::to_owned));
        Ok(())
    });
    if listed.is_empty() {
        return Err("the run has no GPUs of its own; `gpus` in the matrix gives it some".to_owned());
    }
    if listed.iter().any(|entry| entry.starts_with("MIG-")) {
        return Err("nvidia-smi has figures only for a whole GPU, and the run has a MIG instance".to_owned());
    }
    let (mut devices, amd) = read_samples(samples, findings)?;
    let models = BTreeSet::from_iter(devices.values().map(|device| &device.model)).len();
    if models > 1 && !is_in_bus_order && listed.iter().any(|entry| !entry.starts_with("GPU-")) {
        return Err(
            "CUDA and nvidia-smi number unlike GPUs differently; set CUDA_DEVICE_ORDER=PCI_BUS_ID".to_owned()
        );
    }
    let is_own = |index: &u32, device: &Device| {
        listed.iter().any(|entry| entry.parse() == Ok(*index) || device.uuid.starts_with(entry.as_str()))
    };
    if !amd.is_empty() {
        return amd.own_devices(is_own);
    }
    devices.retain(|index, device| is_own(index, device));
    findings.each_line(&samples.with_extension("processes"), |line, _| {
        if let Some((uuid, pid)) = line.text.split_once(", ").filter(|_| line.complete)
            && let Some(device) = devices.values_mut().find(|device| device.uuid == uuid)
        {
            device.is_shared |= !device.processes.insert(pid.to_owned()) && device.last_process != pid;
            device.last_process = pid.to_owned();
        }
        Ok(())
    });
    if devices.is_empty() { Err("nvidia-smi listed none of the run's GPUs".to_owned()) } else { Ok(devices) }
}

fn read_samples(path: &Path, findings: &mut Findings) -> Result<(BTreeMap<u32, Device>, amd::Cards), String> {
    let (mut devices, mut amd) = (BTreeMap::<u32, Device>::new(), amd::Cards::default());
    let mut complaint = None;
    let mut has_failed = false;
    findings.each_line(path, |line, _| {
        let cells = Vec::from_iter(line.text.splitn(7, ',').map(str::trim));
        match (&cells[..], cells[0].parse::<u32>()) {
            // The sampler is killed wherever it is.
            _ if !line.complete || line.text.is_empty() => {}
            (["failed"], _) => has_failed = true,
            _ if line.text.starts_with('{') => amd.add_sample(line.text),
            (&[_, uuid, busy, memory, watts, throttle, model], Ok(index)) => {
                let device = devices.entry(index).or_default();
                device.uuid = uuid.to_owned();
                device.model = model.to_owned();
                device.add_sample([busy, memory, watts].map(number));
                let mask = u64::from_str_radix(throttle.trim_start_matches("0x"), 16).ok();
                device.throttles.extend(mask.filter(|_| number(busy).is_some_and(|busy| busy > 0.0)));
            }
            _ if complaint.is_none() => complaint = Some(format!("nvidia-smi said {}", excerpt(line.text))),
            _ => {}
        }
        Ok(())
    });
    if has_failed {
        return Err(complaint.unwrap_or_else(|| "nvidia-smi ended before the run did".to_owned()));
    }
    if devices.is_empty() && amd.is_empty() {
        return Err(complaint.unwrap_or_else(|| {
            "nvidia-smi and rocm-smi are missing, or the run ended before the first sample".to_owned()
        }));
    }
    devices.values_mut().for_each(Device::forget_patchy_figures);
    Ok((devices, amd))
}

/// The messages name no node or figure, so that the same waste in many runs is told once.
fn judge(devices: &BTreeMap<u32, Device>, context: &Context, findings: &mut Findings) {
    let is_long = context.wall_time.is_none_or(|seconds| seconds >= ENOUGH_SECONDS);
    let is_idle = |device: &&Device| {
        is_long
            && device.busy.len() >= ENOUGH_SAMPLES
            && mean(&device.busy).is_some_and(|it| it < IDLE_PERCENT)
    };
    if let idle @ 1.. = devices.values().filter(is_idle).count() {
        let idle = format!("{idle} of a node's {} stayed idle", count(devices.len(), "GPU"));
        // Ranks often open every device, so a shared one must also have worked.
        let shared = devices.values().filter(|device| device.is_shared && !is_idle(device));
        match shared.map(|device| device.processes.len()).max() {
            Some(most) => {
                findings.warn("shared_gpu", format!("{most} processes shared one GPU while {idle}"))
            }
            None => findings.warn("idle_gpu", idle),
        }
    }
    for device in devices.values().filter(|device| device.throttles.len() >= ENOUGH_SAMPLES) {
        let is_often = |bits: u64| {
            let throttled = device.throttles.iter().filter(|mask| *mask & bits != 0).count();
            throttled as f64 >= OFTEN * device.throttles.len() as f64
        };
        if let Some((_, cause)) = THROTTLES.iter().find(|(bits, _)| is_often(*bits)) {
            findings.warn("throttled_gpu", format!("a GPU's clock was held down by {cause}"));
        }
    }
}
