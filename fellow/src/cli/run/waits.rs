//! What the binary does about a call that waits for a time or a signal. It has no worker, so it waits
//! a short while itself, and otherwise says when to come back.

use std::time::{Duration, SystemTime};

use jiff::{Timestamp, tz::TimeZone};

use crate::{PendingCall, WaitingFor};

const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);

pub(super) fn is_a_wait(call: &PendingCall) -> bool {
    matches!(call.waiting_for(), WaitingFor::Time | WaitingFor::Signal)
}

/// The call whose deadline comes first, if that is soon and no other call needs the user.
pub(super) fn to_wait_out(pending: &[PendingCall]) -> Option<(&PendingCall, SystemTime)> {
    if !pending.iter().all(is_a_wait) {
        return None;
    }
    let deadlines = pending
        .iter()
        .filter_map(|call| Some((call, call.until()?)));
    let first = deadlines.min_by_key(|(_, deadline)| *deadline);
    first.filter(|(_, deadline)| *deadline <= SystemTime::now() + LONGEST_WAIT)
}

pub(super) async fn sleep_until(deadline: SystemTime) {
    // The timer's clock may stand still while the machine is suspended.
    while let Ok(left) = deadline.duration_since(SystemTime::now()) {
        tokio::time::sleep(left.min(Duration::from_secs(1))).await;
    }
}

pub(super) fn describe(wait: &PendingCall) -> String {
    let name = wait.within().last().map_or(wait.name(), String::as_str);
    let what = match wait.signal() {
        Some(signal) => format!("waits for the signal {signal:?}"),
        None => "sleeps".to_owned(),
    };
    match wait.until().and_then(|time| Timestamp::try_from(time).ok()) {
        Some(time) => {
            let time = time.to_zoned_datetime(TimeZone::system());
            format!("`{name}` {what} until {}.", time.strftime("%F %T %:z"))
        }
        None => format!("`{name}` {what}."),
    }
}
