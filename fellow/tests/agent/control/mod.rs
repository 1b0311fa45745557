//! Steering, stopping, watching and forking a run.
