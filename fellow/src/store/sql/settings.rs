//! What both stores' builders set.

use std::time::Duration;

use crate::error::Error;

const MIN_LEASE_TIME: Duration = Duration::from_millis(100);
const MAX_LEASE_TIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, Copy)]
pub(in crate::store) struct Settings {
    pub(in crate::store) lease_time: Duration,
    pub(in crate::store) timeout: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            lease_time: Duration::from_secs(30),
            timeout: Duration::from_secs(30),
        }
    }
}

impl Settings {
    pub(in crate::store) fn check(&self) -> Result<(), Error> {
        if !(MIN_LEASE_TIME..=MAX_LEASE_TIME).contains(&self.lease_time) {
            return Err(Error::setup("`lease_time` must be from 100 ms to 24 hours"));
        }
        if self.timeout.is_zero() {
            return Err(Error::setup("`timeout` must be more than zero"));
        }
        Ok(())
    }
}
