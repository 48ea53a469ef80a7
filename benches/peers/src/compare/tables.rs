//! The results as Markdown.

use crate::results::Results;
use crate::section::{Row, Section};
use crate::target::{Baseline, Target, Verdict};

pub(crate) fn markdown(sections: &[Section], results: &Results) -> String {
    let (mut text, mut outcomes) = (String::new(), Vec::new());
    for section in sections {
        text += &format!("### {}\n\n", section.title);
        // Where each row has a bound of its own, the verdicts show the figures too.
        if section.targets.iter().any(|target| !matches!(target.baseline, Baseline::None)) {
            let rows = section.rows.iter().map(|&row| (row.label, figures(section, row, results)));
            text += &table(section, "", rows);
        }
        let judged = section.targets.iter().filter_map(|target| {
            let verdicts = verdicts(section, target, results)?;
            outcomes.extend(verdicts.iter().filter_map(|verdict| verdict.met));
            Some((target.claim, verdicts.into_iter().map(|verdict| verdict.text).collect()))
        });
        text += &table(section, "Leveret", judged);
    }
    let met = outcomes.iter().filter(|&&met| met).count();
    text + &format!("Targets met: {met} of {}.\n\n", outcomes.len())
}

fn figures(section: &Section, row: Row, results: &Results) -> Vec<String> {
    let cell = |&size| {
        let figure = results.figure(row, size, section.metric)?;
        let note = if row.variants.len() > 1 { figure.variant.note() } else { "" };
        let percent = 100.0 * figure.deviation / figure.median;
        Some(format!("{} ±{percent:.0}%{note}", number(figure.median)))
    };
    section.sizes.iter().map(|size| cell(size).unwrap_or_default()).collect()
}

fn verdicts(section: &Section, target: &Target, results: &Results) -> Option<Vec<Verdict>> {
    let metric = section.metric;
    let judge =
        |&size| target.judge(metric, size, |row| Some(results.figure(row, size, metric)?.median));
    section.sizes.iter().map(judge).collect()
}

/// A table with a column a size, padded to be read in a terminal too. No rows give no table.
fn table<'a>(
    section: &Section,
    corner: &'a str,
    rows: impl Iterator<Item = (&'a str, Vec<String>)>,
) -> String {
    let heading = (corner, section.sizes.iter().map(|&size| bytes(size)).collect());
    let lines = [heading].into_iter().chain(rows);
    let mut lines: Vec<_> =
        lines.map(|(label, cells)| [vec![label.to_owned()], cells].concat()).collect();
    if lines.len() == 1 {
        return String::new();
    }
    let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..=section.sizes.len()).filter_map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let render = |line: &Vec<String>| {
        let cells = line.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    lines.iter().map(render).collect::<String>() + "\n"
}

/// Three digits, or all of a large number's, and no more than four decimals.
pub(crate) fn number(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}")
}

pub(crate) fn bytes(size: usize) -> String {
    match size {
        1.. if size.is_multiple_of(1 << 10) => format!("{} KiB", size >> 10),
        _ => format!("{size} B"),
    }
}
