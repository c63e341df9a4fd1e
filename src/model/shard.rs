//! How series are divided among the nodes of a cluster.

use std::{
    fmt,
    ops::{BitAnd, BitOr, Index, IndexMut, Sub},
    sync::Arc,
};

use super::SeriesName;

/// A fixed share of all series names. Stored data depends on which names it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Shard(u8);

impl Shard {
    pub(crate) const COUNT: usize = 64;

    pub(crate) fn of(name: &SeriesName) -> Self {
        Self((crc32fast::hash(name.as_str().as_bytes()) % Self::COUNT as u32) as u8)
    }

    pub(crate) fn at(index: usize) -> Option<Self> {
        (index < Self::COUNT).then_some(Self(index as u8))
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT as u8).map(Self)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ShardSet(u64);

impl ShardSet {
    pub(crate) const EMPTY: Self = Self(0);
    pub(crate) const ALL: Self = Self(u64::MAX);

    pub(crate) fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    pub(crate) fn contains(self, shard: Shard) -> bool {
        self.0 >> shard.0 & 1 == 1
    }

    pub(crate) fn has_series(self, name: &SeriesName) -> bool {
        self == Self::ALL || self.contains(Shard::of(name))
    }

    pub(crate) fn insert(&mut self, shard: Shard) {
        self.0 |= 1 << shard.0;
    }

    pub(crate) fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Self::EMPTY
    }

    pub(crate) fn iter(self) -> impl Iterator<Item = Shard> {
        Shard::all().filter(move |&shard| self.contains(shard))
    }
}

impl FromIterator<Shard> for ShardSet {
    fn from_iter<I: IntoIterator<Item = Shard>>(shards: I) -> Self {
        let mut set = Self::EMPTY;
        shards.into_iter().for_each(|shard| set.insert(shard));
        set
    }
}

impl BitOr for ShardSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for ShardSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for ShardSet {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// Drawn at random each time that a node joins. Only the nodes know it, so it also proves that a
/// call comes from one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct NodeId(pub(crate) i64);

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Peer {
    pub(crate) id: NodeId,
    /// The URL that it advertises.
    pub(crate) address: Arc<str>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    Local,
    Peer(Peer),
    Nobody,
}

/// Who owns each shard, as far as this node knows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ShardMap {
    /// This node, while it is a member.
    pub(crate) node: Option<NodeId>,
    owners: [Owner; Shard::COUNT],
}

impl ShardMap {
    pub(crate) fn local(&self) -> ShardSet {
        Shard::all().filter(|&shard| self[shard] == Owner::Local).collect()
    }
}

impl Default for ShardMap {
    fn default() -> Self {
        Self { node: None, owners: [const { Owner::Nobody }; Shard::COUNT] }
    }
}

impl Index<Shard> for ShardMap {
    type Output = Owner;

    fn index(&self, shard: Shard) -> &Owner {
        &self.owners[shard.index()]
    }
}

impl IndexMut<Shard> for ShardMap {
    fn index_mut(&mut self, shard: Shard) -> &mut Owner {
        &mut self.owners[shard.index()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_its_shard() {
        // The CRC-32 of this text is the standard's check value, 0xcbf43926.
        assert_eq!(Shard::of(&"123456789".parse().unwrap()).index(), 0x26);
    }
}
