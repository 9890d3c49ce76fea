//! Repeated readings of one thing.

pub struct Samples<T>(Vec<T>);

impl<T: Ord> FromIterator<T> for Samples<T> {
    fn from_iter<I: IntoIterator<Item = T>>(readings: I) -> Self {
        let mut readings: Vec<_> = readings.into_iter().collect();
        readings.sort_unstable();
        Self(readings)
    }
}

impl<T: Ord + Copy> Samples<T> {
    pub fn take(count: usize, read: impl FnMut(usize) -> T) -> Self {
        (0..count).map(read).collect()
    }

    /// By nearest rank.
    pub fn percentile(&self, percent: usize) -> T {
        self.0[(self.0.len() * percent).div_ceil(100) - 1]
    }

    pub fn median(&self) -> T {
        self.percentile(50)
    }

    pub fn worst(&self) -> T {
        self.percentile(100)
    }
}
