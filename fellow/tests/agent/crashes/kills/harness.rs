//! Runs a job in a real process, and kills that at seeded points. A test is its own child process.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use fellow::{
    Agent, Call, Client, Conversation, Error, ErrorKind, Label, Lease, Message, Outcome, Reply,
    Request, Store,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const JOB: &str = "FELLOW_TEST_CHILD_JOB";
pub(super) const ROUNDS: usize = 200;

/// A kind of store.
pub(crate) trait Backend {
    /// Makes a new, empty place for conversations. `scratch` outlives it.
    async fn create(scratch: &Path) -> String;
    async fn open(place: &str) -> Arc<dyn Store>;
    /// Spares the wait for the lease of a dead process to end.
    async fn expire_leases(place: &str);
}

/// What a child has to do. Each job has a conversation and a folder of its own.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Job {
    place: String,
    id: String,
    pub(super) folder: PathBuf,
}

/// Builds the agent that does a job, and that passes points as it goes.
pub(super) type Build = fn(&Job, &Points) -> Agent;

/// The places at which a child can be killed.
#[derive(Clone, Default)]
pub(super) struct Points {
    passed: Arc<AtomicUsize>,
    is_child: bool,
}

impl Points {
    /// A child stops here until it is sent a line, so that its parent chooses where it dies.
    pub(super) fn pass(&self) {
        self.passed.fetch_add(1, Ordering::SeqCst);
        if self.is_child {
            eprintln!("point");
            std::io::stdin().read_line(&mut String::new()).unwrap();
        }
    }
}

pub(super) struct Harness<B> {
    build: Build,
    place: String,
    store: Arc<dyn Store>,
    scratch: tempfile::TempDir,
    random: fastrand::Rng,
    /// How many points a job has that is never killed.
    points: usize,
    backend: std::marker::PhantomData<B>,
}

impl<B: Backend> Harness<B> {
    /// `None` in a child, which has then done its job.
    pub(super) async fn start(build: Build) -> Option<Self> {
        if let Ok(job) = env::var(JOB) {
            let job: Job = serde_json::from_str(&job).unwrap();
            let points = Points {
                is_child: true,
                ..Points::default()
            };
            finish::<B>(B::open(&job.place).await, &job, build, &points).await;
            eprintln!("done");
            return None;
        }
        let scratch = tempfile::tempdir().unwrap();
        let place = B::create(scratch.path()).await;
        Some(Self {
            build,
            store: B::open(&place).await,
            place,
            scratch,
            random: fastrand::Rng::with_seed(16),
            points: 0,
            backend: std::marker::PhantomData,
        })
    }

    pub(super) fn job(&self, name: impl ToString) -> Job {
        let id = name.to_string();
        let folder = self.scratch.path().join(&id);
        std::fs::create_dir(&folder).unwrap();
        Job {
            place: self.place.clone(),
            id,
            folder,
        }
    }

    /// Does a job undisturbed, to learn how many points it has.
    pub(super) async fn rehearse(&mut self, job: &Job) {
        let points = Points::default();
        finish::<B>(self.store.clone(), job, self.build, &points).await;
        self.points = points.passed.load(Ordering::SeqCst);
        assert!(
            (30..=ROUNDS * 3 / 4).contains(&self.points),
            "{} points",
            self.points
        );
    }

    /// The first rounds die at each point in turn. The others die shortly after a random point,
    /// which may be in the middle of a write, and then again while they recover.
    pub(super) fn kills_of(&mut self, round: usize) -> Vec<Kill> {
        if round < self.points {
            return vec![Kill {
                after: round,
                delay: None,
            }];
        }
        let mut within = |points| Kill {
            after: self.random.usize(..points),
            delay: Some(Duration::from_micros(self.random.u64(..1500))),
        };
        vec![within(self.points - 1), within(12)]
    }

    pub(super) fn run_and_kill(&self, job: &Job, kill: Kill) {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
        command.env(JOB, serde_json::to_string(job).unwrap());
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut go_on = child.stdin.take().unwrap();
        let mut reports = BufReader::new(child.stderr.take().unwrap()).lines();

        go_on.write_all(&vec![b'\n'; kill.after]).unwrap();
        for _ in 0..=kill.after {
            match reports.next().unwrap().unwrap().as_str() {
                "point" => {}
                // A recovery may have less left to do.
                "done" => return assert!(child.wait().unwrap().success()),
                other => {
                    child.kill().unwrap();
                    let rest: Vec<_> = reports.map_while(Result::ok).collect();
                    panic!("the child of job {} said {other} {rest:#?}", job.id);
                }
            }
        }
        if let Some(delay) = kill.delay {
            go_on.write_all(b"\n").unwrap();
            std::thread::sleep(delay);
        }
        child.kill().unwrap();
        let status = child.wait().unwrap();
        assert!(status.signal() == Some(9) || (kill.delay.is_some() && status.success()));
    }

    pub(super) async fn records(&self, job: &Job) -> Vec<String> {
        self.store.read(&job.id, 0).await.unwrap()
    }

    /// Goes on with what the children have left.
    pub(super) async fn recover(&self, job: &Job) -> (Conversation, Outcome) {
        finish::<B>(self.store.clone(), job, self.build, &Points::default()).await
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Kill {
    /// How many points the child passes.
    pub(super) after: usize,
    /// How long it may then go on from the next.
    pub(super) delay: Option<Duration>,
}

async fn finish<B: Backend>(
    store: Arc<dyn Store>,
    job: &Job,
    build: Build,
    points: &Points,
) -> (Conversation, Outcome) {
    let agent = build(job, points);
    let store = WithPoints {
        inner: store,
        points: points.clone(),
    };
    let chat = Conversation::open(store, &job.id).await.unwrap();
    // The last statement of a dead process may arrive late, and extend its lease once more.
    for _ in 0..10 {
        let run = async {
            chat.push_once("task", "Begin.").await?;
            agent.resume(&chat).await
        };
        match run.await {
            Err(error) if error.kind() == ErrorKind::Busy => B::expire_leases(&job.place).await,
            outcome => return (chat, outcome.unwrap()),
        }
    }
    panic!("conversation {} stays busy", job.id);
}

/// Has a point before each append, and one after it.
struct WithPoints<T> {
    inner: T,
    points: Points,
}

#[fellow::async_trait]
impl Store for WithPoints<Arc<dyn Store>> {
    async fn read(&self, id: &str, from: u64) -> Result<Vec<String>, Error> {
        self.inner.read(id, from).await
    }

    async fn acquire(&self, id: &str) -> Result<Box<dyn Lease>, Error> {
        let inner = self.inner.acquire(id).await?;
        Ok(Box::new(WithPoints {
            inner,
            points: self.points.clone(),
        }))
    }

    async fn list(&self) -> Result<Vec<String>, Error> {
        self.inner.list().await
    }

    async fn delete(&self, id: &str) -> Result<(), Error> {
        self.inner.delete(id).await
    }
}

#[fellow::async_trait]
impl Lease for WithPoints<Box<dyn Lease>> {
    async fn append(&self, _: u64, _: Vec<String>) -> Result<(), Error> {
        panic!("Fellow labels every append");
    }

    async fn append_labelled(
        &self,
        position: u64,
        records: Vec<String>,
        label: &Label,
    ) -> Result<(), Error> {
        self.points.pass();
        self.inner.append_labelled(position, records, label).await?;
        self.points.pass();
        Ok(())
    }

    async fn sync(&self) -> Result<(), Error> {
        self.inner.sync().await
    }

    async fn release(self: Box<Self>) {
        self.inner.release().await
    }
}

/// A model whose reply is a function of the results so far, so that it is the same after a crash.
pub(super) struct Model<F>(pub(super) F);

#[fellow::async_trait]
impl<F: Fn(&str, &[String]) -> Message + Send + Sync + 'static> Client for Model<F> {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, Error> {
        let texts = |role| {
            let messages = request.messages().iter();
            let messages = messages.filter(move |message| message.role() == role);
            messages.map(|message| message.text().into_owned())
        };
        let task = texts(fellow::Role::User).next().unwrap();
        let results: Vec<String> = texts(fellow::Role::Tool).collect();
        Ok(Reply::new(self.0(&task, &results)))
    }
}

pub(super) fn calling(text: &str, name: &str, arguments: Value) -> Message {
    Message::assistant(text).with_call(Call::new("", name, arguments.to_string()))
}

#[fellow::input]
pub(super) struct Numbered {
    /// Which one
    pub(super) n: usize,
}
