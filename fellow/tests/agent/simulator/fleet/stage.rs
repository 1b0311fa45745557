//! Takes the acts of a plan, each on a task of its own, and then lets everything finish.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fellow::{
    ConversationStatus, Error, ErrorKind, PendingCall, SpawnedWorker, WaitingFor, Worker,
};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::{
    plan::{Act, CHATS, Plan, WORKERS},
    service::{COLLECT, World, agent, place_in, prompt},
    verdict::{Told, journals, judge},
};
use crate::service::store::SharedStore;

const LEASE: Duration = Duration::from_secs(5);
/// No job waits longer than this in one of its steps.
const LONGEST_WAIT: Duration = Duration::from_secs(25);
const MAX_ROUNDS: usize = 100;

struct Stage {
    world: Arc<World>,
    store: SharedStore,
    workers: Mutex<Vec<(SharedStore, SpawnedWorker)>>,
    told: [Mutex<Told>; CHATS],
    /// Messages, stops and cancellations are sent one after another, so that it is known which is last.
    order: [tokio::sync::Mutex<()>; CHATS],
}

pub(super) async fn play(plan: &Plan) -> (Option<String>, String) {
    // From here on the paused clock is ahead of the system's, and so decides every time.
    sleep(Duration::from_hours(1)).await;
    let stage = Arc::new(Stage {
        world: World::new(&plan.jobs),
        store: SharedStore::default(),
        workers: Mutex::default(),
        told: Default::default(),
        order: Default::default(),
    });
    stage
        .store
        .delay_inboxes(Duration::from_millis(plan.inbox_delay));
    *stage.workers.lock().unwrap() = (0..WORKERS).map(|_| stage.new_worker()).collect();

    let start = Instant::now();
    let acts = plan.acts.iter().map(|&(time, act)| {
        let stage = stage.clone();
        tokio::spawn(async move {
            sleep_until(start + Duration::from_millis(time)).await;
            stage.take(act).await;
        })
    });
    for ended in join_all(acts).await {
        ended.unwrap();
    }
    stage.store.mend();
    join_all((0..CHATS).map(|chat| stage.wind_down(chat))).await;
    let fault = stage.world.seen().fault.take();
    (fault, journals(&stage.store))
}

impl Stage {
    fn new_worker(&self) -> (SharedStore, SpawnedWorker) {
        let store = self.store.in_another_process();
        let agent = agent(&self.world, &store);
        (
            store.clone(),
            Worker::new(store, move |chat| agent.resume(chat)).spawn(),
        )
    }

    fn replace_worker(&self, index: usize) -> (SharedStore, SpawnedWorker) {
        std::mem::replace(&mut self.workers.lock().unwrap()[index], self.new_worker())
    }

    async fn take(&self, act: Act) {
        match act {
            Act::Push(chat, job) => self.push(chat, job).await,
            Act::Signal(chat, name, value) => {
                // A webhook is delivered at least once.
                for _ in 0..2 {
                    let send = || async {
                        self.open(chat)
                            .await
                            .signal(name, value)
                            .key(value.to_string())
                            .await
                    };
                    self.until_sent(send).await;
                }
                self.told[chat].lock().unwrap().signals.push(value);
            }
            Act::Decide(chat, verdicts) => self.decide(chat, &verdicts).await,
            Act::Stop(chat) => {
                let _turn = self.order[chat].lock().await;
                self.until_sent(|| async { self.open(chat).await.stop().await })
                    .await;
                self.told[chat].lock().unwrap().may_be_halted = true;
            }
            Act::Cancel(chat) => {
                let _turn = self.order[chat].lock().await;
                self.until_sent(|| async { self.open(chat).await.cancel().await })
                    .await;
                let length = self.store.entries(&chat.to_string()).len();
                self.told[chat].lock().unwrap().note_cancellation(length);
            }
            Act::Kill(index) => self.replace_worker(index).0.kill(),
            Act::Freeze(index, time) => {
                let process = self.workers.lock().unwrap()[index].0.clone();
                let time = Duration::from_millis(time);
                process.freeze();
                sleep(time.min(LEASE)).await;
                if time > LEASE {
                    process.lose_leases();
                    sleep(time - LEASE).await;
                }
                process.thaw();
            }
            Act::Drain(index, time) => {
                let (process, worker) = self.replace_worker(index);
                worker.drain(Duration::from_millis(time)).await;
                process.kill();
            }
            Act::PowerCut => {
                (0..WORKERS).for_each(|index| self.replace_worker(index).0.kill());
                self.store.lose_power();
            }
            Act::Store(fault) => self.store.strike(fault),
        }
    }

    async fn open(&self, chat: usize) -> fellow::Conversation {
        self.store.open(&chat.to_string()).await
    }

    /// Only a fault of the store's is a reason to send again.
    async fn until_sent<F: Future<Output = Result<(), Error>>>(&self, send: impl Fn() -> F) {
        while let Err(error) = send().await {
            if error.kind() != ErrorKind::Store {
                return self.world.check(false, || format!("refused: {error}"));
            }
        }
    }

    async fn push(&self, chat: usize, job: usize) {
        let _turn = self.order[chat].lock().await;
        let length = self.store.entries(&chat.to_string()).len();
        self.told[chat].lock().unwrap().note_message(job, length);
        let send = || async {
            self.open(chat)
                .await
                .push_once(job.to_string(), prompt(job))
                .await
        };
        self.until_sent(send).await;
    }

    async fn decide(&self, chat: usize, verdicts: &[bool]) {
        for call in self.open(chat).await.pending() {
            if call.waiting_for() == WaitingFor::Approval {
                let racing = verdicts
                    .iter()
                    .map(|&approves| self.decide_one(chat, &call, approves));
                let winners = join_all(racing)
                    .await
                    .into_iter()
                    .filter(|has_won| *has_won)
                    .count();
                self.world
                    .check(winners <= 1, || format!("two winners: {call:?}"));
            }
        }
    }

    async fn decide_one(&self, chat: usize, call: &PendingCall, approves: bool) -> bool {
        let chat = self.open(chat).await;
        let place = place_in(call.arguments());
        let sent = if approves {
            self.world.seen().approved.insert(place);
            chat.approve(call.id()).await
        } else {
            chat.deny(call.id(), "not today").await
        };
        match &sent {
            Ok(()) if !approves => drop(self.world.seen().denied.insert(place)),
            Ok(()) => {}
            Err(error) => {
                let has_reason = matches!(error.kind(), ErrorKind::NotPending | ErrorKind::Store);
                self.world.check(has_reason, || format!("refused: {error}"));
            }
        }
        sent.is_ok()
    }

    /// With nothing from the host but approvals, the workers must finish all that is not halted.
    async fn wind_down(&self, chat: usize) {
        let id = chat.to_string();
        let status = self.come_to_rest(chat).await;
        let may_be_halted = self.told[chat].lock().unwrap().may_be_halted;
        let is_halted = status == ConversationStatus::Halted && may_be_halted;
        self.world
            .check(status == ConversationStatus::Idle || is_halted, || {
                format!("stranded: {id} is {status:?}")
            });
        if status == ConversationStatus::Idle {
            let last = self.open(chat).await.history().pop();
            let is_answered = last.as_ref().is_none_or(|last| last.text() == "Done.");
            self.world
                .check(is_answered, || format!("unanswered: {last:?}"));
        }

        self.push(chat, COLLECT).await;
        let status = self.come_to_rest(chat).await;
        self.world.check(status == ConversationStatus::Idle, || {
            format!("stranded: {id} stays {status:?}")
        });
        let opened = self.open(chat).await;
        judge(
            &opened,
            &self.store,
            &self.told[chat].lock().unwrap(),
            &self.world,
        );
    }

    async fn come_to_rest(&self, chat: usize) -> ConversationStatus {
        let id = chat.to_string();
        for _ in 0..MAX_ROUNDS {
            self.decide(chat, &[true]).await;
            sleep(LONGEST_WAIT).await;
            let status = self.store.status(&id);
            let is_at_rest = matches!(
                status,
                ConversationStatus::Idle | ConversationStatus::Halted
            );
            if is_at_rest && self.open(chat).await.due_at().is_none() {
                return status;
            }
        }
        self.store.status(&id)
    }
}
