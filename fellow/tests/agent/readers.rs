//! The readers of a run's events.
