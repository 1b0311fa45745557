//! Steering, watching, forking and hooks.

mod forks;
mod hooks;
mod steering;
mod watching;
