//! Input at and past the limits, a long soak, and the faults that these and the fuzzers have found.

mod argument_faults;
#[cfg(target_os = "linux")]
mod argument_limits;
#[cfg(target_os = "linux")]
mod capped;
mod fixtures;
#[cfg(target_os = "linux")]
mod flaky_model;
#[cfg(target_os = "linux")]
mod heap;
mod journal_faults;
#[cfg(target_os = "linux")]
mod reply_limits;
mod schema_faults;
#[cfg(target_os = "linux")]
mod size_limits;
#[cfg(target_os = "linux")]
mod soak;
