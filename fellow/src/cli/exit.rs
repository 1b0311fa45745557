//! How a run ends, and the process with it.

use std::fmt;

use serde_json::json;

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

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Stopped(Stop),
    /// The model has stopped calling commands, but never gave the `END` that it was asked for.
    Unfinished,
}

impl Ending {
    /// As in JSON, and in a run's record.
    pub(super) fn name(self) -> String {
        match self {
            Self::Stopped(stop) => json!(stop).as_str().unwrap_or_default().to_owned(),
            Self::Unfinished => "unfinished".to_owned(),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped(stop) => stop.fmt(f),
            Self::Unfinished => f.write_str("unfinished, since the model did not say END"),
        }
    }
}

impl From<Ending> for Exit {
    fn from(ending: Ending) -> Self {
        let Ending::Stopped(stop) = ending else {
            return Self::Limit;
        };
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
