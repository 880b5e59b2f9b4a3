//! Durations, sizes and percentages as people write them. A bare number is ambiguous, so it is refused.

use std::time::Duration;

use regex::regex;

use crate::model::clock;

const MAX_SECONDS: f64 = 366.0 * 86_400.0;

pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let seconds = if text.contains(':') { clock_seconds(text) } else { suffixed_seconds(text) };
    match seconds {
        Some(seconds) if (0.001..=MAX_SECONDS).contains(&seconds) => Ok(Duration::from_secs_f64(seconds)),
        Some(_) => Err(format!("the duration `{text}` is not between 1ms and 366d")),
        None if !text.is_empty() && text.bytes().all(|byte| b"0123456789:.-".contains(&byte)) => {
            Err(format!("the duration `{text}` is ambiguous: write a unit (90s, 10m, 2h) or HH:MM:SS"))
        }
        None => Err(format!("`{text}` is not a duration such as 90s, 10m, 2h, 02:00:00 or 1-00:00:00")),
    }
}

fn clock_seconds(text: &str) -> Option<f64> {
    let parts = regex!(r"^(?:([0-9]+)-)?([0-9]+(?::[0-5]?[0-9]){2})$").captures(text)?;
    let days: f64 = parts.get(1).map_or("0", |days| days.as_str()).parse().ok()?;
    Some(days * 86_400.0 + clock::seconds(&parts[2])?)
}

fn suffixed_seconds(mut text: &str) -> Option<f64> {
    let mut total = None;
    while !text.is_empty() {
        let (number, rest) = leading_number(text)?;
        let (unit, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(rest.len()));
        let scale = match unit {
            "ms" => 0.001,
            "s" | "sec" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            _ => return None,
        };
        *total.get_or_insert(0.0) += number * scale;
        text = rest.trim_start();
    }
    total
}

fn leading_number(text: &str) -> Option<(f64, &str)> {
    let (number, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, rest.trim_start()))
}

/// Reads an amount of memory as MiB, rounded up.
pub fn memory(text: &str) -> Result<u64, String> {
    let malformed = || format!("`{text}` is not an amount of memory such as 500M or 4G");
    let (number, unit) = leading_number(text.trim()).ok_or_else(malformed)?;
    let scale = match unit.to_ascii_uppercase().as_str() {
        "" => {
            return Err(format!(
                "the amount of memory `{text}` is ambiguous: write a unit, as in 500M or 4G"
            ));
        }
        "K" | "KB" | "KIB" => 1.0 / 1024.0,
        "M" | "MB" | "MIB" => 1.0,
        "G" | "GB" | "GIB" => 1024.0,
        "T" | "TB" | "TIB" => 1024.0 * 1024.0,
        _ => return Err(malformed()),
    };
    let mebibytes = (number * scale).ceil();
    if (1.0..1e12).contains(&mebibytes) { Ok(mebibytes as u64) } else { Err(malformed()) }
}

/// `2%` gives 0.02.
pub fn percentage(text: &str) -> Result<f64, String> {
    match leading_number(text.trim()) {
        Some((number, "%")) if number.is_finite() => Ok(number / 100.0),
        _ => Err(format!("`{text}` is not a percentage such as 2%")),
    }
}

/// Writes a duration as `1h30m`, for messages.
pub fn show(duration: Duration) -> String {
    let seconds = duration.as_secs();
    if seconds < 60 {
        return format!("{}s", duration.as_millis() as f64 / 1000.0);
    }
    let parts =
        [(seconds / 86_400, "d"), (seconds / 3600 % 24, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s")];
    parts.iter().filter(|(amount, _)| *amount > 0).map(|(amount, unit)| format!("{amount}{unit}")).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn durations_need_a_unit_or_three_fields() {
        for (text, seconds) in
            [("90s", 90), ("1h30m", 5400), ("1.5 h", 5400), ("02:00:00", 7200), ("1-00:00:01", 86_401)]
        {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["90", "10:00", "1-12"] {
            assert!(duration(text).unwrap_err().contains("ambiguous"), "{text}");
        }
        for text in ["", "0s", "-1s", "5x", "999999d", "1:99:00"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert_eq!(show(Duration::from_secs(5400)), "1h30m");
    }

    #[test]
    fn sizes_are_binary() {
        assert_eq!((memory("4G"), memory("1.5GiB"), memory("1k")), (Ok(4096), Ok(1536), Ok(1)));
        assert!(memory("90").unwrap_err().contains("ambiguous"));
    }

    #[test]
    fn no_amount_is_infinite() {
        let [time, size, part] = ["s", "G", "%"].map(|unit| "9".repeat(400) + unit);
        assert!(duration(&time).is_err() && memory(&size).is_err() && percentage(&part).is_err());
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn every_spelling_of_a_duration_or_size_means_the_same(seconds in 1..30_000_000u64, gibibytes in 1..9999u64) {
            let (days, hours, minutes) = (seconds / 86_400, seconds / 3600, seconds / 60 % 60);
            let (whole, clock) = (Duration::from_secs(seconds), format!("{minutes:02}:{:02}", seconds % 60));
            let spellings =
                [show(whole), format!("{seconds} s"), format!("{hours}:{clock}"), format!("{days}-{:02}:{clock}", hours % 24)];
            for text in spellings {
                prop_assert_eq!(duration(&text), Ok(whole), "{}", text);
            }
            for text in [format!("{gibibytes}G"), format!("{} MiB", gibibytes << 10), format!("{}k", gibibytes << 20)] {
                prop_assert_eq!(memory(&text), Ok(gibibytes << 10), "{}", text);
            }
            prop_assert_eq!(percentage(&format!("{gibibytes}%")), Ok(gibibytes as f64 / 100.0));
        }

        #[test]
        fn a_bare_number_or_a_decimal_comma_is_refused(text in "[0-9]{1,4}([.:][0-9]{2})?|[0-9],[0-9][hG%]") {
            prop_assert!(duration(&text).is_err() && memory(&text).is_err() && percentage(&text).is_err());
        }
    }
}
