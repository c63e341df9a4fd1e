//! `exceed count`, `report` and `norms`.
