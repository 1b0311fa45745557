//! The built-in commands, on real files and real processes.

#[cfg(feature = "code")]
mod code;
#[cfg(unix)]
mod confinement;
mod editing;
mod finding;
#[cfg(target_os = "linux")]
mod landlock;
mod left_out;
mod overrides;
#[cfg(target_os = "linux")]
mod programs;
mod protection;
#[cfg(target_os = "linux")]
mod python;
mod reading;
mod registry;
mod scratch;
mod secrets;
mod seen;
