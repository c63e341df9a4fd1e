//! Dates, timestamps, zones and steps.

pub(super) mod date_order;
pub(super) mod heading;
pub(super) mod stamp;
pub(super) mod step;
pub(super) mod timeline;
pub(super) mod zone;
