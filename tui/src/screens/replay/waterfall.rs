//! Where each step lies in the trace's time.

use std::ops::Range;

use reach_schemas::Chain;

use crate::outline::Row;

#[derive(Default)]
pub(super) struct Waterfall {
    /// In milliseconds from the start of the trace.
    steps: Vec<Option<Range<f64>>>,
    loops: Vec<Option<Range<f64>>>,
    total_ms: f64,
}

impl Waterfall {
    /// A step with a duration but no time is laid after the one before it.
    pub(super) fn of(chain: &Chain) -> Self {
        let origin = chain.steps.iter().filter_map(|step| step.time).min();
        let mut previous_end = 0.0;
        let steps = chain.steps.iter().map(|step| {
            let start = step
                .time
                .zip(origin)
                .map(|(time, origin)| time.duration_since(origin).as_secs_f64() * 1000.0);
            let start = start.or(step.duration_ms.map(|_| previous_end))?;
            previous_end = start + step.duration_ms.unwrap_or(0.0).max(0.0);
            Some(start..previous_end)
        });
        let steps: Vec<_> = steps.collect();
        let loops = chain.loops.iter().map(|found| {
            let spans = found.steps.iter().filter_map(|step| steps.get(*step)?.clone());
            spans.reduce(|all, span| all.start.min(span.start)..all.end.max(span.end))
        });
        let total_ms = steps.iter().flatten().map(|span| span.end).fold(0.0, f64::max);
        Self { loops: loops.collect(), steps, total_ms }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.total_ms <= 0.0
    }

    pub(super) fn span(&self, row: Row) -> Option<Range<f64>> {
        match row {
            Row::Step(step) => self.steps.get(step)?.clone(),
            Row::Loop(found) => self.loops.get(found)?.clone(),
            Row::Message(_) => None,
        }
    }

    /// A row's bar, exact to half a column and never too short to see.
    pub(super) fn bar(&self, row: Row, columns: u16) -> String {
        let Some(span) = self.span(row) else { return String::new() };
        let halves = usize::from(columns) * 2;
        let half = |ms: f64| (ms / self.total_ms * halves as f64).round() as usize;
        let start = half(span.start).min(halves.saturating_sub(1));
        let filled = start..half(span.end).max(start + 1);
        let cell = |column: usize| match (filled.contains(&(column * 2)), filled.contains(&(column * 2 + 1)))
        {
            (true, true) => '━',
            (true, false) => '╸',
            (false, true) => '╺',
            (false, false) => ' ',
        };
        (0..usize::from(columns)).map(cell).collect()
    }
}
