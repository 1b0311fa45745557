//! Shares a server's limits among all the requests of one client.
//!
//! After a request is refused for its rate, all requests wait for as long as the server asks. Then
//! only half as many as were under way go at once, and that number grows again with each answer.

use std::{sync::Mutex, time::Duration};

use tokio::{sync::Semaphore, time::Instant};

use crate::{
    error::{Error, ErrorKind},
    sync::lock,
};

/// The pause when the server names none.
const USUAL_PAUSE: Duration = Duration::from_millis(250);
/// No run waits longer than this. Each gives the client up instead, so none comes back in a herd.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
/// Providers count by the minute, so an older refusal says nothing about a client that is idle.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(60);
const ANSWERS_FOR_A_PLACE: usize = 4;

pub(super) struct Throttle {
    /// The host's own limit.
    most: usize,
    /// The free places. Requests get them in the order in which they came.
    free: Semaphore,
    state: Mutex<State>,
}

struct State {
    /// The places that are free or taken.
    places: usize,
    caution: Option<Caution>,
}

/// What follows from the last refusal.
struct Caution {
    paused_until: Instant,
    places: usize,
    answers: usize,
}

/// A request's leave to be under way, which ends when this is dropped.
pub(super) struct Place<'a>(&'a Throttle);

impl Throttle {
    pub(super) fn new(most: usize) -> Self {
        let most = most.min(Semaphore::MAX_PERMITS);
        let state = State {
            places: most,
            caution: None,
        };
        Self {
            most,
            free: Semaphore::new(most),
            state: Mutex::new(state),
        }
    }

    /// Waits until a request may be sent.
    pub(super) async fn enter(&self) -> Place<'_> {
        self.forget_old_refusal();
        // This fails only if the semaphore is closed, which it never is.
        if let Ok(permit) = self.free.acquire().await {
            permit.forget();
        }
        let place = Place(self);
        while let Some(end) = self.end_of_pause() {
            tokio::time::sleep_until(end).await;
        }
        place
    }

    fn end_of_pause(&self) -> Option<Instant> {
        let end = lock(&self.state).caution.as_ref()?.paused_until;
        Some(end).filter(|end| *end > Instant::now())
    }

    fn forget_old_refusal(&self) {
        let mut state = lock(&self.state);
        let is_old = |caution: &Caution| caution.paused_until.elapsed() > FORGOTTEN_AFTER;
        if state.caution.as_ref().is_some_and(is_old) && self.under_way(&state) == 0 {
            state.caution = None;
            self.adjust_places(&mut state);
        }
    }

    fn under_way(&self, state: &State) -> usize {
        state.places.saturating_sub(self.free.available_permits())
    }

    /// Adds places, or removes free ones, until there are as many as are allowed now.
    fn adjust_places(&self, state: &mut State) {
        let allowed = match &state.caution {
            Some(caution) => self
                .most
                .min(caution.places + caution.answers / ANSWERS_FOR_A_PLACE),
            None => self.most,
        };
        if state.places < allowed {
            self.free.add_permits(allowed - state.places);
            state.places = allowed;
        } else {
            state.places -= self.free.forget_permits(state.places - allowed);
        }
    }
}

impl Place<'_> {
    pub(super) fn was_answered(self) {
        if let Some(caution) = &mut lock(&self.0.state).caution {
            caution.answers = caution.answers.saturating_add(1);
        }
    }

    pub(super) fn has_failed(self, error: &Error) {
        let pause = error.retry_after().unwrap_or(USUAL_PAUSE);
        if error.kind() != ErrorKind::RateLimit || pause > LONGEST_PAUSE {
            return;
        }
        let mut state = lock(&self.0.state);
        let earlier_end = state.caution.as_ref().map(|caution| caution.paused_until);
        let end = Instant::now() + pause;
        state.caution = Some(Caution {
            paused_until: earlier_end.map_or(end, |earlier| earlier.max(end)),
            places: self.0.under_way(&state).div_ceil(2).max(1),
            answers: 0,
        });
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.places -= 1;
        self.0.adjust_places(&mut state);
    }
}
