//! The handlers of the assessment calls.

use tonic::service::Routes;

use super::Service;

/// The names under which health checks find these calls.
pub(crate) const SERVICES: [&str; 0] = [];

pub(super) fn add_to(routes: Routes, _service: Service) -> Routes {
    routes
}
