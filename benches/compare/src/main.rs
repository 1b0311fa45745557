//! Measures what Fellow costs, and prints the tables of the manual.
//!
//! With no arguments it measures everything. Otherwise they name parts (`footprint`, `speed`,
//! `instructions`, `traffic`, `protocols`, `scaling`). The part `instructions` needs valgrind.
//! `alone` leaves the other libraries out. `against=PATH` compares this checkout with a
//! `with-fellow` that was built from another. `serve` only runs the model, so that a program can
//! be profiled against it.

mod chat;
mod instructions;
mod model;
mod native;
mod peers;
mod plot;
mod probe;
mod programs;
mod scaling;
mod spread;
mod task;
#[path = "../../programs/work.rs"]
#[expect(dead_code, reason = "the model needs only the right result")]
mod work;

use anyhow::{Result, bail};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};

const LIBRARIES: [&str; 5] = ["floor", "fellow", "rig", "genai", "yoagent"];
const PARTS: [&str; 6] = [
    "footprint",
    "speed",
    "instructions",
    "traffic",
    "protocols",
    "scaling",
];

fn main() -> Result<()> {
    let mut parts: Vec<String> = std::env::args().skip(1).collect();
    let is_alone = parts.extract_if(.., |part| part == "alone").count() > 0;
    let libraries = if is_alone {
        &LIBRARIES[..2]
    } else {
        &LIBRARIES
    };
    if parts.is_empty() {
        parts = PARTS.map(String::from).into();
    }

    // A thousand connections are more than the usual soft limit allows.
    let (_, most_files) = getrlimit(RLIMIT_NOFILE)?;
    setrlimit(RLIMIT_NOFILE, most_files, most_files)?;
    // One thread for the model leaves a core to the client.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    let model = runtime.block_on(model::Model::start())?;
    for part in parts {
        match part.as_str() {
            "footprint" => peers::footprint(libraries)?,
            "speed" => peers::speed(libraries, &model)?,
            "instructions" => instructions::run(libraries, &model)?,
            "traffic" => peers::traffic(libraries, &model)?,
            "protocols" => peers::protocols(&model)?,
            "scaling" => scaling::run(&model)?,
            "serve" => {
                println!("OPENAI_BASE_URL={}", model.url(Default::default()));
                runtime.block_on(std::future::pending())
            }
            _ => match part.strip_prefix("against=") {
                Some(other) => peers::against(other, &model)?,
                None => bail!("unknown part `{part}`: use one of {PARTS:?}"),
            },
        }
    }
    Ok(())
}
