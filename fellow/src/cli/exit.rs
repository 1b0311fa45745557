//! How the process ends.

use crate::Stop;

/// A mistake in the arguments is clap's 2.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Exit {
    Finished = 0,
    Failed = 1,
    Waiting = 3,
    Limit = 4,
    Interrupted = 130,
}

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Finished => Self::Finished,
            Stop::Waiting => Self::Waiting,
            Stop::StepLimit
            | Stop::TokenLimit
            | Stop::TimeLimit
            | Stop::CostLimit
            | Stop::Loop
            | Stop::CutOff => Self::Limit,
            Stop::Cancelled | Stop::Stopped => Self::Interrupted,
            _ => Self::Failed,
        }
    }
}
