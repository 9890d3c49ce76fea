//! The simulation's only source of randomness. It is hand-written so that no library update changes what a seed does.

use crate::model::Millis;

pub struct Rng(pub u64);

impl Rng {
    /// SplitMix64.
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }

    pub fn one_in(&mut self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    /// Half the time a whole number of seconds, so that things happen in the same instant.
    pub fn up_to(&mut self, seconds: u64) -> Millis {
        if self.one_in(2) { Millis::secs(self.below(seconds + 1)) } else { Millis(self.below(seconds * 1000)) }
    }

    pub fn pick<T>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let mut items: Vec<_> = items.into_iter().collect();
        (!items.is_empty()).then(|| items.swap_remove(self.below(items.len() as u64) as usize))
    }

    pub fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len() as u64) as usize]
    }
}
