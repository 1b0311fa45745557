//! Attends one run: reads its events, and brings about its incidents.

use std::time::Duration;

use fellow::{Error, ErrorKind, Event, Events, Outcome, Run, RunControl, Stop};
use futures_util::future::BoxFuture;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep_until},
};

use super::{
    judge::Rule,
    model::prompt,
    scenario::{Incident, Moment, Reading, RunPlan, Storage, StoreFault},
    store::FaultyStore,
    world::World,
};

/// No scenario takes this long, on the paused clock.
const PATIENCE: Duration = Duration::from_secs(3600);

pub(super) enum RunEnd {
    Returned(Box<Result<Outcome, Error>>),
    Dropped,
    Crashed { loses_power: bool },
}

pub(super) struct Attendant<'a> {
    world: &'a World,
    store: &'a FaultyStore,
    control: Option<RunControl>,
    cancel: Option<oneshot::Sender<()>>,
    /// The run's events, unless it is only awaited.
    pub(super) events: Option<Vec<Event>>,
}

enum Source {
    Future(BoxFuture<'static, Result<Outcome, Error>>),
    Events(Events),
}

impl<'a> Attendant<'a> {
    pub(super) fn new(world: &'a World, store: &'a FaultyStore) -> Self {
        Self {
            world,
            store,
            control: None,
            cancel: None,
            events: None,
        }
    }

    pub(super) async fn attend(&mut self, run: Run, plan: &RunPlan) -> RunEnd {
        let (alarm, mut alarms) = mpsc::unbounded_channel();
        self.world.state().alarm = Some(alarm);
        let mut timed = self.schedule(plan);
        let deadline = Instant::now() + PATIENCE;
        let mut source = self.start(run, plan.reading);
        loop {
            let next_time = timed.last().map_or(deadline, |(time, _)| *time);
            let incident = tokio::select! {
                biased;
                Some(incident) = alarms.recv() => Some(incident),
                ended = read_to_end(&mut source, &mut self.events) => {
                    return RunEnd::Returned(Box::new(ended));
                }
                () = sleep_until(next_time) => timed.pop().map(|(_, incident)| incident),
            };
            let Some(incident) = incident else {
                let details = "a run never ends".to_owned();
                self.world.fail(Rule::StatedReasons, details);
                return RunEnd::Dropped;
            };
            if let Some(end) = self.bring_about(incident) {
                return end;
            }
        }
    }

    /// Hands the store the incidents that it must raise. Gives the others, with the first one last.
    fn schedule(&self, plan: &RunPlan) -> Vec<(Instant, Incident)> {
        let mut counted = Vec::new();
        let mut timed = Vec::new();
        for &(moment, incident) in &plan.incidents {
            match moment {
                Moment::Entry(count) => counted.push((count, incident)),
                Moment::Millisecond(time) => {
                    timed.push((Instant::now() + Duration::from_millis(time), incident));
                }
            }
        }
        self.store.plan(counted);
        timed.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        timed
    }

    fn start(&mut self, run: Run, reading: Reading) -> Source {
        if reading != Reading::Awaited {
            self.events = Some(Vec::new());
        }
        if reading == Reading::Spawned {
            let control = self.control.insert(run.spawn().control());
            return Source::Events(control.events());
        }
        let (cancel, cancelled) = oneshot::channel();
        self.cancel = Some(cancel);
        let run = run.cancel_on(cancelled);
        match reading {
            Reading::Awaited => Source::Future(run.into_future()),
            _ => Source::Events(run.stream()),
        }
    }

    /// Gives the run's end, if the incident is that.
    fn bring_about(&mut self, incident: Incident) -> Option<RunEnd> {
        let describe = || format!("{incident:?}");
        self.world.state().trace.add("incident", "host", describe);
        let is_stored = self.world.scenario.storage != Storage::None;
        match (incident, &self.control) {
            (Incident::Crash | Incident::PowerCut, _) if is_stored => {
                self.store.end_leases();
                let loses_power = incident == Incident::PowerCut;
                return Some(RunEnd::Crashed { loses_power });
            }
            // Without a store nothing would outlive a crash, so the run is only cut short.
            (Incident::Crash | Incident::PowerCut | Incident::Drop, None) => {
                return Some(RunEnd::Dropped);
            }
            (Incident::Store(fault), _) => self.break_store(fault),
            (Incident::Stop, Some(control)) => {
                self.world.state().judge.expects_stop(Stop::Stopped);
                control.stop();
            }
            (Incident::Steer(last_job), Some(control)) => drop(control.steer(prompt(last_job))),
            _ => self.cancel(),
        }
        None
    }

    fn cancel(&mut self) {
        self.world.state().judge.expects_stop(Stop::Cancelled);
        if let Some(control) = &self.control {
            control.cancel();
        }
        if let Some(cancel) = self.cancel.take() {
            let _ = cancel.send(());
        }
    }

    fn break_store(&self, fault: StoreFault) {
        match fault {
            StoreFault::Stalls => {}
            StoreFault::LosesLease => self.world.state().judge.expects(ErrorKind::Busy),
            _ => self.world.state().judge.expects(ErrorKind::Store),
        }
        self.store.strike(fault);
    }
}

async fn read_to_end(source: &mut Source, seen: &mut Option<Vec<Event>>) -> Result<Outcome, Error> {
    let events = match source {
        Source::Future(future) => return future.await,
        Source::Events(events) => events,
    };
    loop {
        let event = events.next().await.expect("a run's events have an end")?;
        if let Event::End { outcome, .. } = &event {
            let outcome = (**outcome).clone();
            seen.get_or_insert_default().push(event);
            return Ok(outcome);
        }
        seen.get_or_insert_default().push(event);
    }
}
