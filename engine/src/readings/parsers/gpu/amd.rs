//! The samples of `rocm-smi --json`.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{Device, number};

const MEBIBYTE: f64 = (1 << 20) as f64;
/// The MI300 has only the second.
const POWERS: [&str; 2] = ["Average Graphics Package Power (W)", "Current Socket Graphics Package Power (W)"];

/// Each card by rocm-smi's number, with its place in the driver's topology, which ROCm tells from 6.1 on.
#[derive(Default)]
pub struct Cards(BTreeMap<u32, (Option<u32>, Device)>);

impl Cards {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add_sample(&mut self, line: &str) {
        for (name, fields) in serde_json::from_str::<Map<String, Value>>(line).unwrap_or_default() {
            let Some(card) = name.strip_prefix("card").and_then(|it| it.parse().ok()) else { continue };
            let text = |name: &str| Some(fields.get(name)?.as_str()?.trim());
            let (place, device) = self.0.entry(card).or_default();
            *place = text("Node ID").and_then(|it| it.parse().ok()).or(*place);
            if let Some(id) = text("Unique ID").and_then(|it| it.strip_prefix("0x")) {
                device.uuid = format!("GPU-{id:0>16}");
            }
            let power = POWERS.into_iter().find_map(text);
            device.is_second_die |=
                power.is_some_and(|it| it.contains("Secondary") || number(it) == Some(0.0));
            device.add_sample([
                text("GPU use (%)").and_then(number),
                text("VRAM Total Used Memory (B)").and_then(number).map(|bytes| bytes / MEBIBYTE),
                power.and_then(number).filter(|watts| *watts > 0.0),
            ]);
        }
    }

    /// The run's GPUs, numbered as in `ROCR_VISIBLE_DEVICES`. That follows the topology, and rocm-smi the bus.
    pub fn own_devices(
        self,
        is_own: impl Fn(&u32, &Device) -> bool,
    ) -> Result<BTreeMap<u32, Device>, String> {
        let mut cards = Vec::from_iter(self.0.into_values());
        let knows_order = cards.iter().all(|(place, _)| place.is_some());
        cards.sort_by_key(|(place, _)| *place);
        let all = cards.len();
        let second_dies = cards.iter().filter(|(_, device)| device.is_second_die).count();
        let numbered = (0..).zip(cards.into_iter().map(|(_, device)| device));
        let mut own = BTreeMap::from_iter(numbered.filter(|(index, device)| is_own(index, device)));
        if own.is_empty() || own.len() < all && !knows_order {
            return Err("rocm-smi does not say which of the node's GPUs are the run's".to_owned());
        }
        // The power of a card with two dies could be partly another job's.
        let lacks_power = second_dies > 0 && (own.len() < all || 2 * second_dies > all);
        for device in own.values_mut() {
            device.forget_patchy_figures();
            if lacks_power {
                device.watts.clear();
                device.is_second_die = false;
            }
        }
        Ok(own)
    }
}
