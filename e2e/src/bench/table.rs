//! The figures, as a Markdown table. In every row, less is better.

use std::{collections::BTreeMap, fmt};

use crate::contender::Contender;

pub struct Table {
    rival: &'static str,
    peers: Vec<Contender>,
    rows: Vec<(String, BTreeMap<Contender, Vec<f64>>)>,
}

impl Table {
    pub fn new(peers: &[Contender]) -> Self {
        Self::beside("Kafka Streams", peers)
    }

    pub fn beside(rival: &'static str, peers: &[Contender]) -> Self {
        Self { rival, peers: peers.to_vec(), rows: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    pub fn add(&mut self, measure: &str, peer: Contender, figure: f64) {
        eprintln!("{measure}: {} ({peer})", rounded(figure));
        if !self.rows.iter().any(|(name, _)| name == measure) {
            self.rows.push((measure.to_owned(), BTreeMap::new()));
        }
        for (_, row) in self.rows.iter_mut().filter(|(name, _)| name == measure) {
            let figures = row.entry(peer).or_default();
            figures.push(figure);
            figures.sort_by(f64::total_cmp);
        }
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.peers.iter().map(Contender::to_string).collect();
        writeln!(f, "| measure | {} | better {} ÷ Weir |", names.join(" | "), self.rival)?;
        write!(f, "|---|{}", "--:|".repeat(names.len() + 1))?;
        for (measure, row) in &self.rows {
            let cells: Vec<_> =
                self.peers.iter().map(|peer| cell(row.get(peer).map_or(&[], Vec::as_slice))).collect();
            let ratio = ratio(row).map(|ratio| format!("{ratio:.1}×")).unwrap_or_default();
            write!(f, "\n| {measure} | {} | {ratio} |", cells.join(" | "))?;
        }
        Ok(())
    }
}

fn cell(sorted: &[f64]) -> String {
    match sorted {
        [] => String::new(),
        [only] => rounded(*only),
        [least, .., most] => format!("{} ({}–{})", rounded(median(sorted)), rounded(*least), rounded(*most)),
    }
}

fn ratio(row: &BTreeMap<Contender, Vec<f64>>) -> Option<f64> {
    let streams =
        row.iter().filter(|(peer, _)| **peer != Contender::Weir).map(|(_, figures)| median(figures));
    Some(streams.reduce(f64::min)? / median(row.get(&Contender::Weir)?)).filter(|ratio| ratio.is_finite())
}

fn median(sorted: &[f64]) -> f64 {
    f64::midpoint(sorted[(sorted.len() - 1) / 2], sorted[sorted.len() / 2])
}

fn rounded(figure: f64) -> String {
    let decimals = match figure {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{figure:.decimals$}")
}
