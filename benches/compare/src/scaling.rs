//! What Fellow's own options and sizes cost.

use std::{fs, path::Path, process::Command};

use anyhow::{Result, ensure};

use crate::{
    model::Model,
    probe::{Used, Work, between_checkpoints},
    programs::{Program, cargo, cpu_seconds, scratch, workspace},
    spread::Spread,
};

const ROUNDS: usize = 5;

pub fn run(model: &Model) -> Result<()> {
    let program = Program::build("fellow", "variant")?;
    let folder = scratch("conversations")?;
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let variant = |arguments: &[&str]| {
        let mut command = program.command();
        command
            .args(arguments)
            .env("OPENAI_BASE_URL", model.url(Default::default()));
        command
    };
    per_step(&variant, &folder.display().to_string(), model)?;
    opening(&variant, &folder, model)?;

    let built = (0..ROUNDS)
        .map(|_| Ok(between_checkpoints(&mut variant(&["build", "500"]), model)?.cpu / 1e3));
    println!(
        "\nBuilding an agent with 500 commands: {} ms of CPU",
        built.collect::<Result<Spread>>()?
    );
    for library in ["floor", "fellow"] {
        let Used { peak, .. } =
            Work::runs(1, 4000).measure(Program::with(library)?.command(), model)?;
        println!("Peak memory over one run of 4,000 steps, {library}: {peak:.1} MB");
    }
    compile_time()
}

fn per_step(variant: &dyn Fn(&[&str]) -> Command, folder: &str, model: &Model) -> Result<()> {
    let work = Work::runs(50, 10);
    let variants = [
        ("In memory, one command", ["commands", "1"]),
        (
            "`FileStore`, a read-only command",
            ["stored-read-only", folder],
        ),
        (
            "`FileStore`, a command with side effects",
            ["stored", folder],
        ),
        ("In memory, 500 commands", ["commands", "500"]),
    ];
    let round = |_| {
        variants
            .iter()
            .map(|(_, arguments)| work.measure(variant(arguments), model))
            .collect()
    };
    let rounds: Vec<Vec<Used>> = (0..ROUNDS).map(round).collect::<Result<_>>()?;
    println!("\n| A step, in runs of 10 | CPU, µs | Wall time, µs |\n| --- | --- | --- |");
    for (index, (title, _)) in variants.iter().enumerate() {
        let spread = |figure: fn(Used) -> f64| -> Spread {
            rounds
                .iter()
                .map(|round| figure(round[index]) / work.all_steps() as f64)
                .collect()
        };
        println!(
            "| {title} | {} | {} |",
            spread(|used| used.cpu),
            spread(|used| used.wall)
        );
    }
    Ok(())
}

fn opening(variant: &dyn Fn(&[&str]) -> Command, folder: &Path, model: &Model) -> Result<()> {
    println!(
        "\n| Opening a conversation | File, MB | Time, ms | Memory, MB |\n| --- | --- | --- | --- |"
    );
    for steps in ["1000", "10000"] {
        let place = folder.display().to_string();
        ensure!(
            variant(&["write", &place, steps]).status()?.success(),
            "cannot write {steps} steps"
        );
        let size = fs::metadata(folder.join(format!("{steps}.jsonl")))?.len() as f64 / 1048576.0;
        let open = |_| between_checkpoints(&mut variant(&["open", &place, steps]), model);
        let rounds: Vec<_> = (0..ROUNDS).map(open).collect::<Result<_>>()?;
        let time: Spread = rounds.iter().map(|used| used.wall / 1e3).collect();
        let memory: Spread = rounds.iter().map(|used| used.growth).collect();
        println!("| {steps} steps | {size:.1} | {time} | {memory} |");
    }
    Ok(())
}

/// Debug builds of a crate with so many commands, once its dependencies are built.
fn compile_time() -> Result<()> {
    let project = scratch("many-commands")?;
    fs::create_dir_all(project.join("src"))?;
    let fellow = workspace().join("../fellow");
    let package = "[package]\nname = 'many'\nedition = '2024'\n[workspace]\n";
    let dependency =
        format!("[dependencies]\nfellow = {{ path = {fellow:?}, default-features = false }}\n");
    fs::write(project.join("Cargo.toml"), format!("{package}{dependency}"))?;
    let build = |count: usize| {
        let command = |n| {
            format!(
                "#[fellow::input] struct Input{n} {{ #[doc = \"A key\"] key: String, page: Option<u32> }}\n\
                 #[doc = \"Looks.\"] #[fellow::command]\n\
                 async fn look{n}(args: Input{n}) -> String {{ format!(\"{{}} {{:?}}\", args.key, args.page) }}\n"
            )
        };
        let commands: String = (0..count).map(command).collect();
        let names: String = (0..count).map(|n| format!("look{n},")).collect();
        fs::write(
            project.join("src/main.rs"),
            format!("{commands}fn main() {{ fellow::commands![{names}]; }}"),
        )?;
        let mut cargo = cargo();
        cargo.current_dir(&project).env("CARGO_INCREMENTAL", "0");
        cpu_seconds(cargo.args(["build", "--quiet", "--target-dir=target"]))
    };
    build(1)?;
    for count in [1, 100] {
        let seconds: Spread = (0..3).map(|_| build(count)).collect::<Result<_>>()?;
        println!("Compiling a crate with {count} of #[command], debug: {seconds} CPU s");
    }
    Ok(())
}
