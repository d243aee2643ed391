//! Sets of leaves, kept as ranges.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// A set of numbers. As JSON it is a list of `[first, last]` pairs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>")]
pub struct Ranges(Vec<(u64, u64)>);

impl From<Vec<(u64, u64)>> for Ranges {
    fn from(mut pairs: Vec<(u64, u64)>) -> Self {
        pairs.sort_unstable();
        let mut ranges = Self::default();
        pairs.into_iter().for_each(|(first, last)| ranges.push(first..=last));
        ranges
    }
}

impl Ranges {
    /// Adds a range that starts no earlier than any added before.
    pub fn push(&mut self, range: RangeInclusive<u64>) {
        match self.0.last_mut() {
            _ if range.is_empty() => {}
            Some((_, last)) if *range.start() <= last.saturating_add(1) => *last = *range.end().max(last),
            _ => self.0.push(range.into_inner()),
        }
    }

    /// Whether it holds this number.
    pub fn contains(&self, number: u64) -> bool {
        let index = self.0.partition_point(|&(_, last)| last < number);
        self.0.get(index).is_some_and(|&(first, _)| first <= number)
    }

    /// Its ranges, in order. No two touch.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = RangeInclusive<u64>> {
        self.0.iter().map(|&(first, last)| first..=last)
    }

    /// How many numbers it holds.
    pub fn count(&self) -> u64 {
        self.0.iter().fold(0, |count, (first, last)| (last - first).saturating_add(1).saturating_add(count))
    }

    /// The numbers from `first` up to its greatest that it lacks.
    pub(crate) fn gaps_from(&self, first: u64) -> impl Iterator<Item = RangeInclusive<u64>> {
        let starts = [first].into_iter().chain(self.0.iter().map(|&(_, last)| last.saturating_add(1)));
        starts
            .zip(&self.0)
            .filter(|(start, (next, _))| start < next)
            .map(|(start, (next, _))| start..=next - 1)
    }
}

/// A set that numbers join in any order, at about three bits each where they are dense.
#[derive(Debug, Default)]
pub(crate) struct Bits(std::collections::BTreeMap<u64, u128>);

impl Bits {
    /// Whether the number is new.
    pub(crate) fn insert(&mut self, number: u64) -> bool {
        let (word, bit) = (self.0.entry(number / 128).or_default(), 1 << (number % 128));
        std::mem::replace(word, *word | bit) & bit == 0
    }

    pub(crate) fn contains(&self, number: u64) -> bool {
        self.0.get(&(number / 128)).is_some_and(|word| word >> (number % 128) & 1 == 1)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = u64> {
        self.0.iter().flat_map(|(index, word)| {
            (0..128).filter(move |bit| word >> bit & 1 == 1).map(move |bit| index * 128 + bit)
        })
    }
}

impl FromIterator<u64> for Ranges {
    /// The numbers must come in order.
    fn from_iter<I: IntoIterator<Item = u64>>(numbers: I) -> Self {
        let mut ranges = Self::default();
        numbers.into_iter().for_each(|number| ranges.push(number..=number));
        ranges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_merge_and_show_their_gaps() {
        let ranges = Ranges::from(vec![(9, u64::MAX), (2, 3), (4, 5), (3, 4), (8, 1)]);
        assert_eq!(serde_json::to_string(&ranges).unwrap(), format!("[[2,5],[9,{}]]", u64::MAX));
        assert_eq!([1, 2, 5, 6, 9].map(|number| ranges.contains(number)), [false, true, true, false, true]);
        assert_eq!(ranges.gaps_from(0).collect::<Vec<_>>(), [0..=1, 6..=8]);
    }

    #[test]
    fn bits_come_back_in_order() {
        let mut bits = Bits::default();
        assert_eq!([u64::MAX, 128, 0, 128].map(|number| bits.insert(number)), [true, true, true, false]);
        assert_eq!(bits.iter().collect::<Vec<_>>(), [0, 128, u64::MAX]);
    }
}
