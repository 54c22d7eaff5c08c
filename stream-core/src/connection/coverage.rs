use alloc::collections::BTreeMap;

/// A set of numbers that fills up from zero: bytes that were acknowledged, or ids that were used.
#[derive(Debug, Default)]
pub(super) struct Coverage {
    prefix: u64,
    /// From start to end, for the runs beyond the prefix. None touches another.
    runs: BTreeMap<u64, u64>,
}

impl Coverage {
    /// Everything below this is in the set.
    pub(super) fn prefix(&self) -> u64 {
        self.prefix
    }

    /// Nothing from here on is in the set.
    pub(super) fn end(&self) -> u64 {
        self.runs.last_key_value().map_or(self.prefix, |(_, &end)| end)
    }

    pub(super) fn gap_count(&self) -> usize {
        self.runs.len()
    }

    pub(super) fn contains(&self, number: u64) -> bool {
        number < self.prefix
            || self.runs.range(..=number).next_back().is_some_and(|(_, &end)| number < end)
    }

    pub(super) fn insert(&mut self, mut start: u64, mut end: u64) {
        if start >= end {
            return;
        }
        while let Some((&run_start, &run_end)) =
            self.runs.range(..=end).next_back().filter(|&(_, &run_end)| run_end >= start)
        {
            self.runs.remove(&run_start);
            (start, end) = (start.min(run_start), end.max(run_end));
        }
        if start <= self.prefix {
            self.prefix = self.prefix.max(end);
        } else {
            self.runs.insert(start, end);
        }
    }
}

#[cfg(test)]
mod tests;
