//! Steps through a trace by itself.

use jiff::SignedDuration;
use reach_schemas::Timestamp;

use crate::keymap::Way;

const STEPS_PER_SECOND: [f64; 6] = [0.5, 1.0, 2.0, 5.0, 10.0, 20.0];

pub(super) struct Playback {
    speed: usize,
    /// When it last stepped; `None` while paused.
    stepped_at: Option<Timestamp>,
}

impl Default for Playback {
    fn default() -> Self {
        Self { speed: 2, stepped_at: None }
    }
}

impl Playback {
    pub(super) fn is_playing(&self) -> bool {
        self.stepped_at.is_some()
    }

    pub(super) fn play(&mut self, now: Timestamp) {
        self.stepped_at = Some(now);
    }

    pub(super) fn pause(&mut self) {
        self.stepped_at = None;
    }

    pub(super) fn change_speed(&mut self, way: Way) {
        self.speed = match way {
            Way::Next => (self.speed + 1).min(STEPS_PER_SECOND.len() - 1),
            Way::Previous => self.speed.saturating_sub(1),
        };
    }

    /// `2 steps/s`.
    pub(super) fn speed(&self) -> String {
        format!("{} steps/s", STEPS_PER_SECOND[self.speed])
    }

    /// Whether it is time for the next step. Ticks are never exact, so one that is a little early counts.
    pub(super) fn take_turn(&mut self, now: Timestamp) -> bool {
        let interval = SignedDuration::from_secs_f64(0.95 / STEPS_PER_SECOND[self.speed]);
        let is_time = self.stepped_at.is_some_and(|stepped| now.duration_since(stepped) >= interval);
        if is_time {
            self.play(now);
        }
        is_time
    }
}
