//! Samples of one quantity.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Default)]
pub struct Figure {
    unit: Unit,
    samples: Vec<f64>,
}

#[derive(Clone, Copy, Default)]
enum Unit {
    #[default]
    Seconds,
    Bytes,
    Count,
}

impl Figure {
    pub fn bytes(bytes: u64) -> Self {
        Self { unit: Unit::Bytes, samples: vec![bytes as f64] }
    }

    pub fn counts(counts: impl IntoIterator<Item = usize>) -> Self {
        Self { unit: Unit::Count, samples: counts.into_iter().map(|count| count as f64).collect() }
    }

    pub fn add(&mut self, time: Duration) {
        self.samples.push(time.as_secs_f64());
    }

    pub fn median(&self) -> f64 {
        let mut sorted = self.samples.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
    }

    pub fn most(&self) -> f64 {
        self.samples.iter().copied().fold(0.0, f64::max)
    }

    fn least(&self) -> f64 {
        self.samples.iter().copied().fold(f64::INFINITY, f64::min)
    }
}

impl FromIterator<Duration> for Figure {
    fn from_iter<I: IntoIterator<Item = Duration>>(times: I) -> Self {
        Self { unit: Unit::Seconds, samples: times.into_iter().map(|time| time.as_secs_f64()).collect() }
    }
}

impl From<Duration> for Figure {
    fn from(time: Duration) -> Self {
        Self::from_iter([time])
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let show = |value: f64| match self.unit {
            Unit::Seconds if self.median() < 1.0 => rounded(value * 1000.0),
            Unit::Seconds => rounded(value),
            Unit::Bytes => rounded(value / f64::from(1 << 20)),
            Unit::Count => value.to_string(),
        };
        let unit = match self.unit {
            Unit::Seconds if self.median() < 1.0 => " ms",
            Unit::Seconds => " s",
            Unit::Bytes => " MiB",
            Unit::Count => "",
        };
        write!(f, "{}{unit}", show(self.median()))?;
        if self.least() < self.most() {
            write!(f, " ({}–{})", show(self.least()), show(self.most()))?;
        }
        Ok(())
    }
}

/// To three digits.
pub fn rounded(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
