//! Finds a connection's streams by id.

use alloc::{boxed::Box, vec::Vec};

use hashbrown::HashTable;

use super::stream::Stream;
use crate::StreamId;

/// The hash is fixed, and whatever depends on order goes by [`ids`](Self::ids), so runs repeat.
#[derive(Default)]
pub(super) struct StreamTable {
    /// Most connections have one stream, which then costs neither a table nor a hash.
    first: Option<Box<Stream>>,
    others: HashTable<Box<Stream>>,
}

fn hash(id: StreamId) -> u64 {
    id.get().wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
}

impl StreamTable {
    pub(super) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.others.len()
    }

    pub(super) fn get(&self, id: StreamId) -> Option<&Stream> {
        match &self.first {
            Some(stream) if stream.id == id => Some(stream),
            _ => self.others.find(hash(id), |stream| stream.id == id).map(|stream| &**stream),
        }
    }

    pub(super) fn get_mut(&mut self, id: StreamId) -> Option<&mut Stream> {
        match &mut self.first {
            Some(stream) if stream.id == id => Some(stream),
            _ => {
                self.others.find_mut(hash(id), |stream| stream.id == id).map(|stream| &mut **stream)
            }
        }
    }

    pub(super) fn insert(&mut self, stream: Box<Stream>) {
        match self.first {
            None => self.first = Some(stream),
            Some(_) => drop(self.others.insert_unique(hash(stream.id), stream, |it| hash(it.id))),
        }
    }

    pub(super) fn remove(&mut self, id: StreamId) -> Option<Box<Stream>> {
        self.first.take_if(|stream| stream.id == id).or_else(|| {
            Some(self.others.find_entry(hash(id), |stream| stream.id == id).ok()?.remove().0)
        })
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Stream> {
        self.first.iter().chain(&self.others).map(|stream| &**stream)
    }

    pub(super) fn ids(&self) -> Vec<StreamId> {
        let mut ids: Vec<_> = self.iter().map(|stream| stream.id).collect();
        ids.sort_unstable();
        ids
    }

    pub(super) fn trim(&mut self, mut each: impl FnMut(&mut Stream)) {
        self.first.iter_mut().chain(&mut self.others).for_each(|stream| each(stream));
        self.others.shrink_to_fit(|stream| hash(stream.id));
    }
}
