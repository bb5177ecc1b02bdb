//! The stabilization window, as in the HorizontalPodAutoscaler: a Fleet shrinks only to the largest size that was
//! wanted within it.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

/// Recent answers. Sizes fall from front to back, since one that a later, larger answer follows can never matter.
#[derive(Debug, Default)]
pub struct Window {
    /// Each size, and when it stopped being the answer. The last has not.
    peaks: VecDeque<(i32, Option<Instant>)>,
}

impl Window {
    /// For a Fleet whose past is unknown, as after a change of leader: assume that it needed its present size.
    pub fn starting_at(replicas: i32) -> Self {
        Self { peaks: [(replicas, None)].into() }
    }

    /// Records that `wanted` is the answer, and gives the size for the Fleet.
    pub fn stabilize(&mut self, wanted: i32, length: Duration, now: Instant) -> i32 {
        if let Some((_, until)) = self.peaks.back_mut() {
            *until = Some(now);
        }
        self.peaks.retain(|&(size, until)| size > wanted && until.is_some_and(|until| now - until < length));
        self.peaks.push_back((wanted, None));
        self.peaks.front().map_or(wanted, |&(size, _)| size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(mut window: Window, length: u64, answers: &[(u64, i32)]) -> Vec<i32> {
        let start = Instant::now();
        let step = |&(second, wanted): &(u64, i32)| {
            window.stabilize(wanted, Duration::from_secs(length), start + Duration::from_secs(second))
        };
        answers.iter().map(step).collect()
    }

    #[test]
    fn growth_is_immediate_and_each_peak_holds_for_the_window() {
        let answers = [(0, 9), (10, 7), (20, 3), (69, 3), (70, 3), (80, 3), (81, 12)];
        assert_eq!(sizes(Window::default(), 60, &answers), [9, 9, 9, 9, 7, 3, 12]);
    }

    #[test]
    fn demand_that_flaps_leaves_the_fleet_at_its_peak() {
        let answers: Vec<_> = (0..40).map(|step| (step * 10, if step % 4 == 0 { 8 } else { 2 })).collect();
        assert_eq!(sizes(Window::default(), 60, &answers), [8; 40]);
    }

    #[test]
    fn a_new_leader_waits_a_whole_window_unless_there_is_none() {
        assert_eq!(sizes(Window::starting_at(9), 60, &[(0, 2), (59, 2), (60, 2)]), [9, 9, 2]);
        assert_eq!(sizes(Window::starting_at(9), 0, &[(0, 2)]), [2]);
    }
}
