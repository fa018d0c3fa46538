//! Figures, and printing their medians.

use std::time::Duration;

use indexmap::IndexMap;

pub type Figures = Vec<(&'static str, f64)>;

/// Figures by run and measure, printed as medians when dropped.
pub struct Report(
    &'static str,
    IndexMap<&'static str, IndexMap<&'static str, Vec<f64>>>,
);

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}

pub fn millis(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1000.0
}

impl Report {
    pub fn new(title: &'static str) -> Self {
        Self(title, IndexMap::new())
    }

    pub fn add(&mut self, run: &'static str, figures: Figures) {
        figures.into_iter().for_each(|(measure, value)| {
            self.1
                .entry(run)
                .or_default()
                .entry(measure)
                .or_default()
                .push(value)
        });
    }

    pub fn compare(
        &mut self,
        name: &'static str,
        run: &str,
        with: &str,
        measures: &[&'static str],
    ) {
        let figure =
            |run: &str, measure: &str| Some(median(self.1.get(run)?.get(measure)?.clone()));
        let ratios = measures
            .iter()
            .filter_map(|measure| Some((*measure, figure(run, measure)? / figure(with, measure)?)));
        self.add(name, ratios.collect());
    }
}

impl Drop for Report {
    fn drop(&mut self) {
        println!("\n{}", self.0);
        for (run, measures) in &self.1 {
            let show = |(measure, values): (&&str, &Vec<f64>)| match median(values.clone()) {
                value if value >= 100.0 => format!("{value:.0} {measure}"),
                value => format!("{value:.2} {measure}"),
            };
            println!(
                "  {run:42} {}",
                measures.iter().map(show).collect::<Vec<_>>().join(", ")
            );
        }
    }
}
