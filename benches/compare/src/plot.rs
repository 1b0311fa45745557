//! The plot of CPU per step against the length of a run.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;

const COLOURS: [RGBColor; 5] = [
    RGBColor(110, 110, 110),
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
];

/// `measured` has, for each length of run, each library's microseconds.
pub fn draw(path: &Path, libraries: &[&str], measured: &[(usize, Vec<f64>)]) -> Result<()> {
    let all = || measured.iter().flat_map(|(_, micros)| micros).copied();
    let range = all().fold(f64::MAX, f64::min) / 2.0..all().fold(0.0, f64::max) * 2.0;
    let area = SVGBackend::new(path, (640, 380)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area);
    chart.margin(16).x_label_area_size(44).y_label_area_size(70);
    let mut chart = chart.build_cartesian_2d(0..420usize, range.log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(("sans-serif", 15))
        .y_label_formatter(&|micros| format!("{micros:.0}"))
        .x_desc("Steps in a run")
        .y_desc("CPU per step in µs (log scale)")
        .draw()?;
    for (index, (name, colour)) in libraries.iter().zip(COLOURS).enumerate() {
        let points = measured
            .iter()
            .map(|(steps, micros)| (*steps, micros[index]));
        let style = colour.filled().stroke_width(2);
        let line = chart.draw_series(LineSeries::new(points, style).point_size(3))?;
        line.label(*name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    area.present()?;
    eprintln!("The plot is in {}", path.display());
    Ok(())
}
