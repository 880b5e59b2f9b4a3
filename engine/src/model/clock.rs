//! Times as clocks write them.

/// The seconds in `S`, `M:S` or `H:M:S`. Each caller says which of those forms it takes.
pub fn seconds(text: &str) -> Option<f64> {
    let total = text.split(':').try_fold(0.0, |sum, part| Some(60.0 * sum + part.parse::<f64>().ok()?));
    total.filter(|seconds| seconds.is_finite() && *seconds >= 0.0)
}
