//! Computes the SVG coordinates of the page's plots, which the `plot` macro of `page.html` draws.
//!
//! The x axis is linear. The y axis is an error in ulps, with evenly spaced ticks at given levels,
//! so that 0.5 ulp, 2^22 ulp and an unbounded error fit in one plot.

use serde::Serialize;

/// The size of a plot, and the margins at its left, right, top and bottom.
const SIZE: [f64; 2] = [560.0, 290.0];
const MARGINS: [f64; 4] = [86.0, 18.0, 16.0, 42.0];

#[derive(Serialize)]
pub struct Tick {
    at: f64,
    label: String,
}

#[derive(Serialize)]
pub struct Mark {
    pub x: f64,
    pub y: f64,
    pub label: String,
    pub tip: String,
    pub is_hollow: bool,
    pub is_ringed: bool,
}

#[derive(Serialize)]
pub struct Curve {
    pub name: String,
    /// An index into the page's palette.
    pub colour: usize,
    pub path: String,
    pub marks: Vec<Mark>,
}

#[derive(Serialize)]
pub struct Plot {
    title: String,
    x_label: String,
    x_ticks: Vec<Tick>,
    y_ticks: Vec<Tick>,
    size: [f64; 2],
    /// The left, right, top and bottom of the axes.
    frame: [f64; 4],
    pub curves: Vec<Curve>,
    #[serde(skip)]
    domain: [f64; 2],
    /// The error in ulps at each y tick, in increasing order.
    #[serde(skip)]
    levels: Vec<f64>,
}

impl Plot {
    /// Creates an empty plot whose x axis spans `domain`. The y axis has a tick at each of
    /// `levels`, and a last one named `overflow_label` for all larger errors.
    pub fn new(
        title: String,
        x_label: String,
        domain: [f64; 2],
        levels: Vec<f64>,
        overflow_label: &str,
    ) -> Plot {
        let frame = [
            MARGINS[0],
            SIZE[0] - MARGINS[1],
            MARGINS[2],
            SIZE[1] - MARGINS[3],
        ];
        let mut plot = Plot {
            title,
            x_label,
            x_ticks: Vec::new(),
            y_ticks: Vec::new(),
            size: SIZE,
            frame,
            curves: Vec::new(),
            domain,
            levels,
        };
        let min_step = (domain[1] - domain[0]) / 8.0;
        let decade = 10.0_f64.powf(min_step.log10().floor()).max(1.0);
        let step = [1.0, 2.0, 5.0, 10.0]
            .map(|factor| factor * decade)
            .into_iter()
            .find(|&step| step >= min_step)
            .unwrap_or(decade);
        let ticks = ((domain[0] / step).ceil() as i64..=(domain[1] / step).floor() as i64)
            .map(|index| index as f64 * step);
        plot.x_ticks = ticks
            .map(|value| Tick {
                at: plot.scale_x(value),
                label: value.to_string(),
            })
            .collect();
        let name = |level: f64| {
            if level > 1000.0 {
                format!("2^{}", level.log2())
            } else {
                level.to_string()
            }
        };
        let ticks = plot
            .levels
            .iter()
            .map(|&level| (level, name(level)))
            .chain([(f64::INFINITY, overflow_label.to_owned())]);
        plot.y_ticks = ticks
            .map(|(level, label)| Tick {
                at: plot.scale_y(level),
                label,
            })
            .collect();
        plot
    }

    pub fn scale_x(&self, value: f64) -> f64 {
        let fraction = (value - self.domain[0]) / (self.domain[1] - self.domain[0]);
        round_to_tenths(self.frame[0] + fraction * (self.frame[1] - self.frame[0]))
    }

    /// Returns the y coordinate of the error `ulps`. Between two ticks the scale is linear, or
    /// logarithmic if their ratio exceeds 4.
    pub fn scale_y(&self, ulps: f64) -> f64 {
        let above = self.levels.partition_point(|&level| level < ulps);
        let height = match (
            above.checked_sub(1).map(|below| self.levels[below]),
            self.levels.get(above),
        ) {
            (Some(low), Some(&high)) if high > 4.0 * low && low > 0.0 => {
                above as f64 - (high / ulps).ln() / (high / low).ln()
            }
            (Some(low), Some(high)) => above as f64 - (high - ulps) / (high - low),
            _ => above as f64,
        };
        round_to_tenths(
            self.frame[3] - height / self.levels.len() as f64 * (self.frame[3] - self.frame[2]),
        )
    }

    /// Returns the SVG path through `points`, each an x value and an error in ulps.
    pub fn format_path(&self, points: impl IntoIterator<Item = (f64, f64)>) -> String {
        let coordinates: Vec<String> = points
            .into_iter()
            .map(|(value, ulps)| format!("{} {}", self.scale_x(value), self.scale_y(ulps)))
            .collect();
        if coordinates.is_empty() {
            String::new()
        } else {
            format!("M{}", coordinates.join("L"))
        }
    }
}

fn round_to_tenths(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
