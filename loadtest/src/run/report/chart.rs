//! Line charts in SVG.

use super::html::escape;

const WIDTH: f64 = 900.0;
const HEIGHT: f64 = 250.0;
const LEFT: f64 = 50.0;
const RIGHT: f64 = WIDTH - 24.0;
const TOP: f64 = 30.0;
const BOTTOM: f64 = HEIGHT - 24.0;
/// Wide enough for most letters of the charts' font.
const LETTER: f64 = 7.0;

pub struct Series {
    pub name: &'static str,
    /// The style sheet's name for its colour.
    pub class: &'static str,
    /// The line breaks where a value is missing.
    pub points: Vec<(f64, Option<f64>)>,
}

/// Both axes start at 0.
pub struct Chart<'a> {
    pub title: &'a str,
    pub x_max: f64,
    pub x_ticks: Vec<(f64, String)>,
    /// Named vertical lines.
    pub marks: Vec<(f64, &'a str)>,
    pub series: Vec<Series>,
}

impl Chart<'_> {
    pub fn html(&self) -> String {
        let highest =
            self.series.iter().flat_map(|series| &series.points).filter_map(|(_, y)| *y).fold(0.0, f64::max);
        let y_max = if highest > 0.0 { highest * 1.08 } else { 1.0 };
        let x = |value: f64| LEFT + (RIGHT - LEFT) * value / self.x_max.max(f64::EPSILON);
        let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / y_max;
        let text = |x: f64, y: f64, anchor: &str, text: &str| {
            format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#, escape(text))
        };

        let mut parts = Vec::new();
        for (value, label) in linear_ticks(y_max, "") {
            parts.push(format!(r#"<line x1="{LEFT}" x2="{RIGHT}" y1="{0:.1}" y2="{0:.1}"/>"#, y(value)));
            parts.push(text(LEFT - 8.0, y(value) + 4.0, "end", &label));
        }
        for (value, label) in self.x_ticks.iter().filter(|(value, _)| *value <= self.x_max + 1e-6) {
            parts.push(text(x(*value), HEIGHT - 6.0, "middle", label));
        }
        // A name takes the first of two lines that is free. Without one it is left out, but for the mark's tooltip.
        let mut free_from = [0.0; 2];
        for (value, name) in &self.marks {
            let (at, width) = (x(*value), name.chars().count() as f64 * LETTER);
            parts.push(format!(
                r#"<line class="mark" x1="{at:.1}" x2="{at:.1}" y1="2" y2="{BOTTOM}"><title>{}</title></line>"#,
                escape(name)
            ));
            let start = (at + 5.0).min(WIDTH - width).max(0.0);
            if let Some(line) = free_from.iter().position(|free| *free <= start) {
                free_from[line] = start + width + LETTER;
                parts.push(text(start, 12.0 + 14.0 * line as f64, "start", name));
            }
        }
        for series in &self.series {
            for run in series.points.split(|(_, value)| value.is_none()) {
                let spots: Vec<_> = run.iter().map(|(at, value)| (x(*at), y(value.unwrap_or(0.0)))).collect();
                parts.extend(line(series.class, &spots));
            }
        }

        let key = |series: &Series| format!(r#"<span class="{}">━ {}</span>"#, series.class, series.name);
        format!(
            r#"<h2>{title}{}</h2><div class="wide"><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{}</svg></div>"#,
            self.series.iter().map(key).collect::<String>(),
            parts.concat(),
            title = self.title,
        )
    }
}

/// A line through `spots`, or a dot if there is only one.
fn line(class: &str, spots: &[(f64, f64)]) -> Option<String> {
    match spots {
        [] => None,
        [(x, y)] => Some(format!(r#"<circle class="{class}" cx="{x:.1}" cy="{y:.1}" r="3.5"/>"#)),
        _ => {
            let steps: Vec<_> = spots.iter().map(|(x, y)| format!("{x:.1} {y:.1}")).collect();
            Some(format!(r#"<path class="{class}" d="M{}"/>"#, steps.join("L")))
        }
    }
}

/// A few round values from 0 to `max`, with their labels.
pub fn linear_ticks(max: f64, unit: &str) -> Vec<(f64, String)> {
    let exponent = (max.max(1e-3) / 6.0).log10().floor();
    let step = [1.0, 2.0, 5.0, 10.0]
        .map(|digit| digit * 10f64.powf(exponent))
        .into_iter()
        .find(|step| max / step <= 6.0);
    let Some(step) = step else { return Vec::new() };
    let decimals = (-step.log10()).ceil().max(0.0) as usize;
    let values = (0..).map(|index| f64::from(index) * step).take_while(|value| *value <= max);
    values.map(|value| (value, format!("{value:.decimals$}{unit}"))).collect()
}
