//! Draws panels, one under another. The viewer supplies the font.

use anyhow::Result;
use indicatif::HumanCount;
use leveret_codec::Escaped;
use plotters::coord::Shift;
use plotters::prelude::*;

use super::super::text::time;
use super::{Axis, Panel, Unit};

const WIDTH: u32 = 800;
const TITLE_HEIGHT: u32 = 40;
const PANEL_HEIGHT: u32 = 300;
const MAX_LABELS: usize = 12;
/// Told apart by the colour-blind too.
const COLOURS: [RGBColor; 4] = [
    RGBColor(0x00, 0x72, 0xB2),
    RGBColor(0xD5, 0x5E, 0x00),
    RGBColor(0x56, 0xB4, 0xE9),
    RGBColor(0xE6, 0x9F, 0x00),
];

pub(super) fn render(title: &str, panels: &[Panel]) -> Result<String> {
    let mut svg = String::new();
    let size = (WIDTH, TITLE_HEIGHT + PANEL_HEIGHT * panels.len() as u32);
    let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
    root.fill(&WHITE)?;
    root.draw_text(&legible(title), &font(22).into(), (16, 14))?;
    for (index, panel) in (0..).zip(panels) {
        let corner = (0, TITLE_HEIGHT + index * PANEL_HEIGHT);
        draw(&root.clone().shrink(corner, (WIDTH, PANEL_HEIGHT)), panel)?;
    }
    root.present()?;
    drop(root);
    Ok(svg)
}

fn draw(area: &DrawingArea<SVGBackend, Shift>, panel: &Panel) -> Result<()> {
    let points = || panel.lines.iter().flat_map(|line| drawn(&line.points, panel.unit));
    let most = |pick: fn((f64, f64)) -> f64| points().map(pick).fold(f64::MIN, f64::max);
    let (x_name, x_range, x_labels) = match &panel.x {
        Axis::Seconds => ("seconds", 0.0..most(|(x, _)| x).max(0.001), MAX_LABELS),
        Axis::Steps(name, steps) => {
            (name.as_str(), -0.25..steps.len() as f64 - 0.75, steps.len().min(MAX_LABELS))
        }
    };
    let y_range = match panel.unit {
        Unit::PerSecond => 0.0..most(|(_, y)| y).max(1.0) * 1.1,
        Unit::Micros => -most(|(_, y)| -y) - 0.2..most(|(_, y)| y) + 0.2,
    };
    let mut chart = ChartBuilder::on(area)
        .caption(panel.title, font(18))
        .margin(12)
        .margin_right(24)
        .x_label_area_size(44)
        .y_label_area_size(84)
        .build_cartesian_2d(x_range, y_range)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(font(15))
        .x_desc(x_name)
        .x_labels(x_labels)
        .y_labels(8)
        .x_label_formatter(&|&x| x_label(&panel.x, x))
        .y_label_formatter(&|&y| match panel.unit {
            Unit::PerSecond if y < 100.0 => format!("{y:.1}"),
            Unit::PerSecond => HumanCount(y.round() as u64).to_string(),
            Unit::Micros => time(10f64.powf(y)),
        })
        .draw()?;
    for (line, colour) in panel.lines.iter().zip(COLOURS) {
        let style = colour.filled().stroke_width(2);
        let series = LineSeries::new(drawn(&line.points, panel.unit), style).point_size(2);
        let key = move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style);
        chart.draw_series(series)?.label(&line.name).legend(key);
    }
    let mut legend = chart.configure_series_labels();
    legend.position(SeriesLabelPosition::LowerRight).label_font(font(15));
    Ok(legend.background_style(WHITE.mix(0.8)).draw()?)
}

/// Times span orders of magnitude, so they are drawn as their logarithms.
fn drawn(points: &[(f64, f64)], unit: Unit) -> impl Iterator<Item = (f64, f64)> {
    points.iter().map(move |&(x, y)| match unit {
        Unit::PerSecond => (x, if y.is_finite() { y } else { 0.0 }),
        Unit::Micros => (x, y.max(0.001).log10()),
    })
}

fn x_label(axis: &Axis, x: f64) -> String {
    match axis {
        Axis::Seconds => ((x * 1e4).round() / 1e4).to_string(),
        Axis::Steps(_, steps) => {
            let step = steps.get(x.round() as usize).filter(|_| (x - x.round()).abs() < 0.01);
            step.map(|step| legible(step)).unwrap_or_default()
        }
    }
}

fn font(size: u32) -> FontDesc<'static> {
    ("sans-serif", size).into_font()
}

/// plotters escapes markup, but passes on the characters that XML forbids.
fn legible(text: &str) -> String {
    Escaped::new(text).to_string().replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
