//! The headline as an SVG: a panel of bars for each direction and size.

use std::path::Path;

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::case::{Client, Variant};
use crate::plan::Topic;
use crate::results::Results;
use crate::section::{Row, Section};
use crate::tables::{bytes, number};

const PANEL_WIDTH: u32 = 260;
const LABEL_WIDTH: u32 = 170;
const VALUE_WIDTH: u32 = 60;
const LINE: u32 = 24;
/// The lines of a section that hold no bar: its title, the sizes and a gap.
const EXTRA_LINES: u32 = 3;
const MARGIN: u32 = 16;

const INK: RGBColor = RGBColor(0x22, 0x22, 0x22);
const OURS: RGBColor = RGBColor(0xD5, 0x5E, 0x00);
const PEER: RGBColor = RGBColor(0x4C, 0x72, 0x9A);
const LIMIT: RGBColor = RGBColor(0xB0, 0xB0, 0xB0);

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// Draws nothing if neither publishing nor consuming was measured.
pub(crate) fn draw(path: &Path, sections: &[Section], results: &Results) -> Result<()> {
    let is_headline = |section: &&Section| matches!(section.topic, Topic::Publish | Topic::Consume);
    let sections: Vec<_> = sections.iter().filter(is_headline).collect();
    let Some(first) = sections.first() else { return Ok(()) };
    let width = LABEL_WIDTH + PANEL_WIDTH * first.sizes.len() as u32;
    let total: u32 = sections.iter().map(|section| height(section)).sum();

    let root = SVGBackend::new(path, (width + MARGIN, total + MARGIN)).into_drawing_area();
    root.fill(&WHITE)?;
    let mut rest = root.margin(MARGIN, 0, MARGIN, 0);
    for section in sections {
        let (area, below) = rest.split_vertically(height(section));
        draw_section(&area, section, results)?;
        rest = below;
    }
    root.present().with_context(|| format!("cannot write {}", path.display()))?;
    eprintln!("The plot is in {}", path.display());
    Ok(())
}

fn draw_section(area: &Area, section: &Section, results: &Results) -> Result<()> {
    write(area, section.title, 0, 0, FontStyle::Bold)?;
    for (line, row) in (2..).zip(rows(section)) {
        write(area, row.label, 0, line, FontStyle::Normal)?;
    }
    for (column, &size) in (0..).zip(&section.sizes) {
        let left = LABEL_WIDTH + column * PANEL_WIDTH;
        write(area, &bytes(size), left, 1, FontStyle::Bold)?;
        let value = |row| results.figure(row, size, section.metric).map_or(0.0, |it| it.median);
        let most = rows(section).map(value).fold(f64::MIN_POSITIVE, f64::max);
        for (line, row) in (2..).zip(rows(section)) {
            let right = left + (value(row) / most * f64::from(PANEL_WIDTH - VALUE_WIDTH)) as u32;
            let corners = [(left, line * LINE + 3), (right + 1, (line + 1) * LINE - 3)];
            let corners = corners.map(|(x, y)| (x as i32, y as i32));
            area.draw(&Rectangle::new(corners, colour(row.client).filled()))?;
            write(area, &number(value(row)), right + 6, line, FontStyle::Normal)?;
        }
    }
    Ok(())
}

/// The rows, but for those that show the same code on another runtime.
fn rows(section: &Section) -> impl Iterator<Item = Row> {
    section.rows.iter().copied().filter(|row| row.variants.contains(&Variant::Plain))
}

fn height(section: &Section) -> u32 {
    (rows(section).count() as u32 + EXTRA_LINES) * LINE
}

fn colour(client: Client) -> RGBColor {
    match client {
        Client::Leveret => OURS,
        Client::Bare => LIMIT,
        Client::Lapin | Client::Amqprs | Client::Librabbitmq => PEER,
    }
}

fn write(area: &Area, text: &str, left: u32, line: u32, style: FontStyle) -> Result<()> {
    let style = ("sans-serif", 16, style).into_font().color(&INK);
    let at = (left as i32, (line * LINE + LINE / 2) as i32);
    Ok(area.draw_text(text, &style.pos(Pos::new(HPos::Left, VPos::Center)), at)?)
}
