//! Three processes share 200 conversations, while they and the database are mistreated.

use std::{
    collections::{HashMap, HashSet},
    env,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
    time::Duration,
};

use fellow::{PostgresStore, Store};
use tokio::{
    process::{Child, Command},
    time::sleep,
};

use crate::{
    cluster::Cluster,
    fixtures::{entries, open, texts, until},
    replica::{self, EFFECTS_EACH, Fact, RUNS_AT_ONCE},
};

/// More than the three can run at once, so that each gets some of every wave.
const WAVE: usize = 3 * RUNS_AT_ONCE + 1;

#[derive(Clone, Copy)]
enum Blow {
    Kill,
    Freeze,
    Restart,
    Crash,
    FreezeAndCrash,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL; .ci/run runs it"]
async fn all_finish_with_no_effect_twice_and_no_entry_lost() {
    // The replicas are this same test, started again.
    if let (Ok(url), Ok(folder)) = (env::var("REPLICA_URL"), env::var("REPLICA_FOLDER")) {
        return replica::serve(&url, folder.as_ref()).await;
    }
    use Blow::{Crash, Freeze, FreezeAndCrash, Kill, Restart};
    let cluster = Cluster::start().await;
    let folder = tempfile::tempdir().unwrap();
    let mut fleet = Fleet::start(&cluster.url, folder.path());
    let store = PostgresStore::connect(&cluster.url).await.unwrap();
    let mut random = fastrand::Rng::with_seed(9);

    let blows = [
        Kill,
        Freeze,
        Crash,
        Kill,
        FreezeAndCrash,
        Restart,
        Kill,
        Freeze,
    ];
    for (wave, blow) in blows.into_iter().enumerate() {
        let victim = wave % 3;
        let prefix = format!("{wave}-");
        for id in (0..WAVE).map(|number| format!("{prefix}{number}")) {
            open(&store, &id).await.push(&*id).await.unwrap();
        }
        fleet.until_at_gate(victim, &prefix).await;
        let open_gate = |effects| File::create(replica::gate(folder.path(), &prefix, effects));
        open_gate(1).unwrap();
        sleep(Duration::from_millis(random.u64(50..200))).await;
        match blow {
            Kill => fleet.kill_and_replace(victim).await,
            Restart => cluster.restart().await,
            Crash => cluster.crash().await,
            Freeze => fleet.signal(victim, "STOP").await,
            FreezeAndCrash => {
                fleet.signal(victim, "STOP").await;
                cluster.crash().await;
            }
        }
        open_gate(EFFECTS_EACH).unwrap();
        if matches!(blow, Freeze | FreezeAndCrash) {
            fleet.until_finished((wave + 1) * WAVE).await;
            fleet.signal(victim, "CONT").await;
            // The victim gets to act on what it believed before it was frozen.
            fleet.until_a_further_lease_is_lost().await;
        }
    }
    fleet.until_finished(200).await;
    verify(&store, &fleet.stop().await).await;
}

async fn verify(store: &PostgresStore, facts: &[Fact]) {
    let mut journals = HashMap::new();
    for id in store.list().await.unwrap() {
        journals.insert(id.clone(), store.read(&id, 0).await.unwrap());
    }
    assert_eq!(journals.len(), 200);

    let mut effects = HashSet::new();
    let mut acknowledged = HashSet::new();
    let mut lost_leases = 0;
    for fact in facts {
        match fact {
            Fact::Effect { id, number } => {
                assert!(effects.insert((id, *number)), "twice: {fact:?}")
            }
            Fact::Acknowledged {
                id,
                position,
                records,
            } => {
                assert!(
                    journals[id][*position..].starts_with(records),
                    "lost: {fact:?}"
                );
                assert!(
                    acknowledged.insert((id, position)),
                    "written twice: {fact:?}"
                );
            }
            Fact::LostLease => lost_leases += 1,
            Fact::AtGate { .. } | Fact::Finished { .. } => {}
        }
    }

    let mut interrupted = 0;
    for (id, journal) in &journals {
        let counts = ["prompt", "reply", "call_finished"].map(|of_type| entries(journal, of_type));
        assert_eq!(counts, [1, EFFECTS_EACH + 1, EFFECTS_EACH], "{journal:#?}");
        let texts = texts(&open(store, id).await);
        assert_eq!(texts.last().unwrap(), "done");
        for number in 0..EFFECTS_EACH {
            let result = &texts[2 + 2 * number];
            if *result == format!("did {number}") {
                assert!(
                    effects.contains(&(id, number)),
                    "{id} claims effect {number}"
                );
            } else if result.starts_with("[ERROR] not run") {
                assert!(
                    !effects.contains(&(id, number)),
                    "{id} denies effect {number}"
                );
            } else {
                assert!(result.starts_with("[ERROR] interrupted"), "{id}: {result}");
                interrupted += 1;
            }
        }
    }
    let effects = effects.len();
    let appends = acknowledged.len();
    println!("{effects} effects, {appends} appends, {interrupted} interrupted, {lost_leases} lost");
    assert!(interrupted > 0, "no blow fell during a call");
}

struct Fleet {
    replica: Command,
    processes: [Child; 3],
    ledger: BufReader<File>,
    unended_line: String,
    facts: Vec<Fact>,
    /// How many facts there were at the last signal.
    signalled_at: usize,
}

impl Fleet {
    fn start(url: &str, folder: &Path) -> Self {
        let ledger = BufReader::new(File::create_new(folder.join("ledger")).unwrap());
        let name = "fleet::all_finish_with_no_effect_twice_and_no_entry_lost";
        let mut replica = Command::new(env::current_exe().unwrap());
        replica
            .args([name, "--exact", "--ignored", "--nocapture"])
            .kill_on_drop(true);
        replica
            .env("REPLICA_URL", url)
            .env("REPLICA_FOLDER", folder);
        replica.stdout(std::process::Stdio::null());
        let processes = [(); 3].map(|()| replica.spawn().unwrap());

        Self {
            replica,
            processes,
            ledger,
            unended_line: String::new(),
            facts: Vec::new(),
            signalled_at: 0,
        }
    }

    async fn kill_and_replace(&mut self, index: usize) {
        self.processes[index].kill().await.unwrap();
        self.processes[index] = self.replica.spawn().unwrap();
    }

    async fn signal(&mut self, index: usize, name: &str) {
        self.read_ledger();
        self.signalled_at = self.facts.len();
        let kill = format!("kill -s {name} {}", self.processes[index].id().unwrap());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .await
                .unwrap()
                .success()
        );
    }

    async fn until_at_gate(&mut self, index: usize, prefix: &str) {
        let victim = self.processes[index].id().unwrap();
        let is_there = |fact: &Fact| matches!(fact, Fact::AtGate { id, process } if *process == victim && id.starts_with(prefix));
        self.until("the victim to be at work", |facts| {
            facts.iter().any(is_there)
        })
        .await;
    }

    async fn until_finished(&mut self, count: usize) {
        self.until("conversations to finish", |facts| {
            let ids = facts.iter().filter_map(|fact| match fact {
                Fact::Finished { id } => Some(id),
                _ => None,
            });
            ids.collect::<HashSet<_>>().len() >= count
        })
        .await;
    }

    async fn until_a_further_lease_is_lost(&mut self) {
        let start = self.signalled_at;
        let is_loss = |fact: &Fact| matches!(fact, Fact::LostLease);
        self.until("a lease to be lost", |facts| {
            facts[start..].iter().any(is_loss)
        })
        .await;
    }

    async fn until(&mut self, what: &str, holds: impl Fn(&[Fact]) -> bool) {
        until(what, || {
            for process in &mut self.processes {
                assert_eq!(
                    process.try_wait().unwrap(),
                    None,
                    "a replica ended by itself"
                );
            }
            self.read_ledger();
            holds(&self.facts)
        })
        .await;
    }

    fn read_ledger(&mut self) {
        while self.ledger.read_line(&mut self.unended_line).unwrap() > 0 {
            if self.unended_line.ends_with('\n') {
                self.facts
                    .extend(serde_json::from_str(&self.unended_line).ok());
                self.unended_line.clear();
            }
        }
    }

    async fn stop(mut self) -> Vec<Fact> {
        for process in &mut self.processes {
            process.kill().await.unwrap();
        }
        self.read_ledger();
        self.facts
    }
}
