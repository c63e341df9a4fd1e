//! A list of integers in the narrowest type that has enough bits.

pub(super) enum PackedInts {
    U16(Box<[u16]>),
    U32(Box<[u32]>),
    U64(Box<[u64]>),
    U128(Box<[u128]>),
}

/// Compiles `body` once for each type, with `items` as the slice.
macro_rules! on_items {
    ($packed:expr, $items:ident => $body:expr) => {
        match $packed {
            PackedInts::U16($items) => $body,
            PackedInts::U32($items) => $body,
            PackedInts::U64($items) => $body,
            PackedInts::U128($items) => $body,
        }
    };
}
pub(super) use on_items;

/// A type that [`PackedInts`] may hold.
pub(super) trait Item: bytemuck::Pod + Ord + Into<u128> {
    /// Keeps the low bits.
    fn truncated(number: u128) -> Self;

    #[inline(always)]
    fn widened(self) -> u128 {
        self.into()
    }
}

macro_rules! items {
    ($($type:ty),*) => {$(
        impl Item for $type {
            #[inline(always)]
            fn truncated(number: u128) -> Self {
                number as Self
            }
        }
    )*};
}
items!(u16, u32, u64, u128);

impl PackedInts {
    /// The size of an item that has `bits` bits.
    pub(super) fn item_bytes(bits: u32) -> usize {
        bits.div_ceil(8).next_power_of_two().max(2) as usize
    }

    /// Keeps at least the low `bits` bits of each of `numbers`, of which there are about `capacity`.
    pub(super) fn collect(bits: u32, capacity: usize, numbers: impl Iterator<Item = u128>) -> Self {
        fn narrowed<T: Item>(capacity: usize, numbers: impl Iterator<Item = u128>) -> Box<[T]> {
            let mut items = Vec::with_capacity(capacity);
            numbers.for_each(|number| items.push(T::truncated(number)));
            items.into()
        }
        match Self::item_bytes(bits) {
            2 => Self::U16(narrowed(capacity, numbers)),
            4 => Self::U32(narrowed(capacity, numbers)),
            8 => Self::U64(narrowed(capacity, numbers)),
            _ => Self::U128(narrowed(capacity, numbers)),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, at: usize) -> u128 {
        on_items!(self, items => items[at].widened())
    }

    pub(super) fn heap_bytes(&self) -> usize {
        on_items!(self, items => size_of_val(&**items))
    }
}
