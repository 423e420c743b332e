//! One value for each round. Arithmetic pairs up the values of the same round.

use std::ops::{Div, Sub};

#[derive(Clone, Debug, Default)]
pub(crate) struct Sample(Vec<f64>);

impl Sample {
    pub(crate) fn push(&mut self, value: f64) {
        self.0.push(value);
    }

    pub(crate) fn map(&self, change: impl Fn(f64) -> f64) -> Self {
        Self(self.0.iter().copied().map(change).collect())
    }

    /// The lowest, the median and the highest.
    pub(crate) fn spread(&self) -> [f64; 3] {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let last = sorted.len() - 1;
        [sorted[0], sorted[last / 2].midpoint(sorted[last.div_ceil(2)]), sorted[last]]
    }

    pub(crate) fn median(&self) -> f64 {
        self.spread()[1]
    }

    fn pair(&self, other: &Self, combine: fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(one, other)| combine(*one, *other)).collect())
    }
}

impl Div for &Sample {
    type Output = Sample;

    fn div(self, other: Self) -> Sample {
        self.pair(other, f64::div)
    }
}

impl Sub for &Sample {
    type Output = Sample;

    fn sub(self, other: Self) -> Sample {
        self.pair(other, f64::sub)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ratios_are_taken_within_rounds_before_the_median() {
        let (ours, theirs) = (Sample(vec![1.0, 6.0, 4.0]), Sample(vec![2.0, 24.0, 2.0]));
        assert_eq!((&ours / &theirs).spread(), [0.25, 0.5, 2.0]);
        assert_eq!(Sample(vec![4.0, 1.0, 2.0, 9.0]).median(), 3.0);
    }
}
