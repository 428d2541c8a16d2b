//! The Markdown table of results.

use std::fmt::{self, Display};
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Figure {
    Time(Duration),
    Bytes(u64),
    Share(f64),
    Count(usize),
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this many times faster than the peer.
    Faster(f64),
    /// At most this many times the peer.
    Within(f64),
    Under(Figure),
    AtLeast(Figure),
}

pub struct Row {
    pub what: String,
    pub figure: Figure,
    pub peer: Option<(&'static str, Figure)>,
    pub target: Option<Target>,
}

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
    notes: Vec<String>,
}

impl Report {
    pub fn add(&mut self, row: Row) {
        eprintln!("{}: {}", row.what, row.figure);
        self.rows.push(row);
    }

    /// Says, once, how something was measured.
    pub fn note(&mut self, note: impl Into<String>) {
        let note = note.into();
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

impl Figure {
    pub fn mean(times: &[Duration]) -> Self {
        Self::Time(times.iter().sum::<Duration>() / times.len() as u32)
    }

    /// The shortest of `times` that 99% of them do not pass.
    pub fn p99(times: &[Duration]) -> Self {
        let mut times = times.to_vec();
        times.sort_unstable();
        Self::Time(times[(times.len() * 99).div_ceil(100) - 1])
    }

    pub fn millis(millis: u64) -> Self {
        Self::Time(Duration::from_millis(millis))
    }

    fn amount(self) -> f64 {
        match self {
            Self::Time(time) => time.as_secs_f64(),
            Self::Bytes(bytes) => bytes as f64,
            Self::Share(share) => share,
            Self::Count(count) => count as f64,
        }
    }
}

impl Row {
    pub fn under(what: impl Into<String>, figure: Figure, limit: Figure) -> Self {
        Self { what: what.into(), figure, peer: None, target: Some(Target::Under(limit)) }
    }

    /// The figure as a multiple of its peer.
    fn multiple(&self) -> Option<f64> {
        self.peer.map(|(_, peer)| self.figure.amount() / peer.amount())
    }

    /// `None` without a target, or without the peer that the target is about.
    fn is_met(&self) -> Option<bool> {
        Some(match self.target? {
            Target::Faster(times) => self.multiple()? * times <= 1.0,
            Target::Within(times) => self.multiple()? <= times,
            Target::Under(limit) => self.figure.amount() < limit.amount(),
            Target::AtLeast(least) => self.figure.amount() >= least.amount(),
        })
    }
}

impl Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let amount = self.amount();
        match self {
            Self::Time(_) if amount >= 1.0 => write!(f, "{amount:.2} s"),
            Self::Time(_) if amount >= 0.01 => write!(f, "{:.1} ms", amount * 1e3),
            Self::Time(_) => write!(f, "{:.2} ms", amount * 1e3),
            Self::Bytes(_) => write!(f, "{:.1} MB", amount / 1e6),
            Self::Share(_) => write!(f, "{:.1}%", amount * 100.0),
            Self::Count(count) => write!(f, "{count}"),
        }
    }
}

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faster(times) => write!(f, "at least {times}x faster"),
            Self::Within(times) => write!(f, "at most {times}x"),
            Self::Under(limit) => write!(f, "under {limit}"),
            Self::AtLeast(least) => write!(f, "at least {least}"),
        }
    }
}

impl Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peer = self.peer.map(|(name, figure)| format!("{figure} ({name})"));
        let ratio = self.multiple().map(|multiple| match self.target {
            Some(Target::Faster(_)) => format!("{:.1}x faster", 1.0 / multiple),
            _ => format!("{multiple:.2}x"),
        });
        let target = self.target.map(|target| target.to_string());
        let result = self.is_met().map(|met| if met { "met" } else { "**missed**" }.to_owned());
        write!(f, "| {} | {} |", self.what, self.figure)?;
        [peer, ratio, target, result]
            .iter()
            .try_for_each(|cell| write!(f, " {} |", cell.as_deref().unwrap_or("-")))
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| Measure | Figure | Peer | Ratio | Target | Result |")?;
        writeln!(f, "|---|--:|--:|--:|---|---|")?;
        self.rows.iter().try_for_each(|row| writeln!(f, "{row}"))?;
        writeln!(f)?;
        self.notes.iter().try_for_each(|note| writeln!(f, "- {note}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(millis: u64, peer_millis: Option<u64>, target: Target) -> String {
        let time = |millis| Figure::Time(Duration::from_millis(millis));
        let peer = peer_millis.map(|millis| ("peer", time(millis)));
        Row { what: "Run".into(), figure: time(millis), peer, target: Some(target) }.to_string()
    }

    #[test]
    fn p99_leaves_out_only_the_slowest_hundredth() {
        let p99 = |count| {
            let times = Vec::from_iter((1..=count).rev().map(Duration::from_secs));
            Figure::p99(&times).amount()
        };
        assert_eq!([1, 99, 100, 250].map(p99), [1.0, 99.0, 99.0, 248.0]);
    }

    #[test]
    fn a_target_is_judged_against_its_peer_or_not_at_all() {
        assert_eq!(
            row(50, Some(2000), Target::Faster(20.0)),
            "| Run | 50.0 ms | 2.00 s (peer) | 40.0x faster | at least 20x faster | met |"
        );
        assert!(row(101, Some(2000), Target::Faster(20.0)).ends_with("| **missed** |"));
        assert!(
            row(7, Some(2), Target::Within(3.0)).ends_with("3.50x | at most 3x | **missed** |")
        );
        assert!(row(1, None, Target::Within(3.0)).ends_with("| - | - | at most 3x | - |"));
    }
}
