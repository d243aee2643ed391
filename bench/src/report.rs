//! The table: each figure is a median with its range, and each ratio is taken within a round.

use std::io::{self, Write};

#[derive(Clone, Copy)]
pub(crate) enum Unit {
    PerSecond,
    Micros,
    Millis,
    Bytes,
    Megabytes,
}

/// One figure for each round.
pub(crate) type Samples = Vec<f64>;

/// Takes `measure` once a round, and gives the samples of each of its figures.
pub(crate) fn rounds<const FIGURES: usize>(
    count: usize,
    mut measure: impl FnMut() -> anyhow::Result<[f64; FIGURES]>,
) -> anyhow::Result<[Samples; FIGURES]> {
    let taken = (0..count).map(|_| measure()).collect::<anyhow::Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|figure| taken.iter().map(|round| round[figure]).collect()))
}

pub(crate) fn header() -> io::Result<()> {
    writeln!(
        io::stdout(),
        "| Work | Agent-Reach | Beside | Ratio (above 1: we are ahead) |\n|---|---|---|---|"
    )
}

pub(crate) fn alone(work: &str, unit: Unit, ours: &[f64]) -> io::Result<()> {
    writeln!(io::stdout(), "| {work} | {} | | |", figure(ours, unit))
}

pub(crate) fn beside(work: &str, unit: Unit, ours: &[f64], peer: &str, theirs: &[f64]) -> io::Result<()> {
    let ratio = |(ours, theirs): (&f64, &f64)| {
        if matches!(unit, Unit::PerSecond) { ours / theirs } else { theirs / ours }
    };
    let ratios: Samples = ours.iter().zip(theirs).map(ratio).collect();
    let (ours, theirs, ratios) = (figure(ours, unit), figure(theirs, unit), spread(&ratios, "×"));
    writeln!(io::stdout(), "| {work} | {ours} | {peer}: {theirs} | {ratios} |")
}

/// The value that `share` of the samples do not exceed.
pub(crate) fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (sorted.len() as f64 * share).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN)
}

fn figure(samples: &[f64], unit: Unit) -> String {
    let suffix = match unit {
        Unit::PerSecond => "/s",
        Unit::Micros => " µs",
        Unit::Millis => " ms",
        Unit::Bytes => " B",
        Unit::Megabytes => " MB",
    };
    spread(samples, suffix)
}

fn spread(samples: &[f64], suffix: &str) -> String {
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| three_digits(quantile(samples, share)));
    if least == most { format!("{median}{suffix}") } else { format!("{median}{suffix} ({least}–{most})") }
}

fn three_digits(value: f64) -> String {
    match value.abs() {
        100_000.0.. => format!("{:.0}k", value / 1000.0),
        10_000.0.. => format!("{:.1}k", value / 1000.0),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        _ => format!("{value:.2}"),
    }
}
