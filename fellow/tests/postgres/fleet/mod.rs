//! Workers in real processes share conversations with approvals, signals and sleeps, while they and the
//! database are mistreated. There are 200 conversations, or as many as `FELLOW_FLEET_SIZE` says.

mod audit;
mod host;
mod ledger;
mod processes;
mod replica;
mod work;

use std::{env, fs::File, path::Path, time::Duration};

use tokio::{task::JoinSet, time::sleep};

use crate::{cluster::Cluster, fixtures::SHORT_LEASE};
use processes::Fleet;

const WAVES: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Blow {
    Kill,
    KillAll,
    Freeze,
    RollingRestart,
    RestartDatabase,
    CrashDatabase,
    FreezeAndCrashDatabase,
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PostgreSQL; .ci/slow/fleet runs it"]
async fn three_on_postgres() {
    use Blow::*;
    if replica::serve_if_asked().await {
        return;
    }
    let cluster = Cluster::start().await;
    let folder = tempfile::tempdir().unwrap();
    let fleet = Fleet::start("fleet::three_on_postgres", 3, &cluster.url, folder.path());
    let blows = [
        Kill,
        Freeze,
        CrashDatabase,
        RollingRestart,
        FreezeAndCrashDatabase,
        RestartDatabase,
        RollingRestart,
        KillAll,
    ];
    mistreat(fleet, blows, &cluster.url, folder.path(), Some(&cluster)).await;
}

#[cfg(feature = "sqlite")]
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes a minute; .ci/slow/fleet runs it"]
async fn two_on_sqlite() {
    use Blow::*;
    if replica::serve_if_asked().await {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().join("agents.db").display().to_string();
    let fleet = Fleet::start("fleet::two_on_sqlite", 2, &place, folder.path());
    let blows = [
        Kill,
        Freeze,
        KillAll,
        RollingRestart,
        Freeze,
        Kill,
        RollingRestart,
        KillAll,
    ];
    mistreat(fleet, blows, &place, folder.path(), None).await;
}

/// A frozen process keeps its files, so none is frozen here.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes a minute; .ci/slow/fleet runs it"]
async fn two_on_files() {
    if replica::serve_if_asked().await {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().display().to_string();
    let fleet = Fleet::start("fleet::two_on_files", 2, &place, folder.path());
    let in_turn = [Blow::Kill, Blow::RollingRestart, Blow::KillAll];
    let blows = std::array::from_fn(|wave| in_turn[wave % in_turn.len()]);
    mistreat(fleet, blows, &place, folder.path(), None).await;
}

/// Each wave of conversations gets one blow, when the victim is in the middle of an effect.
async fn mistreat(
    mut fleet: Fleet,
    blows: [Blow; WAVES],
    place: &str,
    folder: &Path,
    cluster: Option<&Cluster>,
) {
    let size = env::var("FELLOW_FLEET_SIZE").map_or(200, |size| size.parse().unwrap());
    assert!(
        size / WAVES > fleet.size() * replica::RUNS_AT_ONCE,
        "a wave must have more than the others can take, so that the victim gets some"
    );
    let store = replica::connect(place).await;
    for (wave, blow) in blows.into_iter().enumerate() {
        let victim = wave % fleet.size();
        let mut hosts = JoinSet::new();
        for number in 0..size / WAVES {
            hosts.spawn(host::see_through(store.clone(), wave, number, size / WAVES));
        }
        fleet.until_at_gate(victim, wave).await;
        let open_gate = || File::create(work::gate(folder, wave)).map(drop).unwrap();

        let is_frozen = matches!(blow, Blow::Freeze | Blow::FreezeAndCrashDatabase);
        if is_frozen {
            fleet.signal(victim, "STOP").await;
        }
        match blow {
            Blow::Freeze => {}
            Blow::Kill => fleet.kill_and_replace([victim]).await,
            Blow::KillAll => fleet.kill_and_replace(0..fleet.size()).await,
            Blow::RestartDatabase => cluster.unwrap().restart().await,
            Blow::CrashDatabase | Blow::FreezeAndCrashDatabase => cluster.unwrap().crash().await,
            Blow::RollingRestart => {
                for turn in 0..fleet.size() {
                    let index = (victim + turn) % fleet.size();
                    fleet.drain_and_replace(index, open_gate).await;
                }
            }
        }
        open_gate();

        // In PostgreSQL the others finish without the frozen one. In SQLite it may hold the one lock.
        if is_frozen && cluster.is_none() {
            sleep(SHORT_LEASE * 2).await;
            fleet.thaw(victim).await;
        }
        let all_finished = tokio::time::timeout(Duration::from_secs(300), async {
            while let Some(finished) = hosts.join_next().await {
                finished.unwrap();
            }
        });
        if all_finished.await.is_err() {
            audit::describe_the_stranded(&store).await;
        }
        if is_frozen && cluster.is_some() {
            fleet.thaw(victim).await;
        }
    }

    audit::until_all_are_idle(&store).await;
    let facts = fleet.stop().await;
    let is_drained = |wave: usize| blows[wave] == Blow::RollingRestart;
    audit::verify(&store, &facts, size / WAVES * WAVES, is_drained).await;
}
