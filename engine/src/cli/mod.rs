//! The commands, one file each. Only this module prints: data to stdout, all else to stderr.
//!
//! `say` and `note` hide secrets. What `print` is given comes from a dataset, which has none.

mod cancel;
mod clean;
mod closing;
mod compare;
mod doctor;
mod export;
mod failures;
mod fetch;
mod history;
mod import;
mod init;
mod list;
mod logs;
mod man;
mod meter;
mod parse;
mod plan;
mod plot;
mod plugins;
mod predict;
mod progress;
mod report;
mod results;
mod run;
mod status;
mod sweep;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::error::{Error, Exit, Result, count};
use crate::paths::locate;
use crate::paths::shown;
use crate::secrets;
use crate::study::StudyChoice;

/// Declare a scalability study in TOML, run it here, through a scheduler or over SSH, and get the answer.
#[derive(Parser)]
#[command(
    name = "scalerun",
    version,
    max_term_width = 100,
    after_help = "\
Example:
  scalerun init demo && scalerun run demo/study.toml

Exit status:
  0    done
  1    a step failed, a reference is missed, or a regression was found
  2    bad input
  3    the site or the campaign is unavailable
  4    a regression or a missed reference is neither shown nor ruled out
  130  interrupted"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Show each command that is sent to the site, with its duration and status; twice, also the replies
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Write a commented study that runs as it is
    #[command(after_help = "Example:\n  scalerun init demo --template openmp")]
    Init(init::Arguments),
    /// Write a short study for a command, and run it
    #[command(after_help = "Example:\n  scalerun sweep --threads 1,2,4 --param n=100,200 -- ./solver -n {n}")]
    Sweep(sweep::Arguments),
    /// Check a study and show what would run and why; writes nothing
    #[command(after_help = "Example:\n  scalerun plan study.toml --site slurm --scripts")]
    Plan(plan::Arguments),
    /// Bring the campaign up to date with the spec, and print the result
    #[command(after_help = "Example:\n  scalerun run study.toml --site slurm --detach")]
    Run(run::RunArguments),
    /// Go on with the stored spec and sources, whatever was edited since
    #[command(after_help = "Example:\n  scalerun resume study.toml --only 'threads <= 8'")]
    Resume(run::ResumeArguments),
    /// Find the commits at which the main metric changed; exits 1 on a new change for the worse
    #[command(after_help = "Example:\n  scalerun track study.toml v1.0..main --site slurm")]
    Track(history::TrackArguments),
    /// Ask the site, collect finished runs and show how things stand; submits nothing
    #[command(after_help = "Example:\n  scalerun status study.toml --watch")]
    Status(status::Arguments),
    /// List the campaigns below a folder, with their runs by state
    #[command(after_help = "Example:\n  scalerun list ~/studies")]
    List(list::Arguments),
    /// Show the output of runs, and of the steps before them
    #[command(after_help = "Example:\n  scalerun logs study.toml --failed")]
    Logs(logs::Arguments),
    /// Stop this campaign's jobs, and no others
    #[command(after_help = "Example:\n  scalerun cancel study.toml --only 'nodes > 16'")]
    Cancel(cancel::Arguments),
    /// Bring back the large files that stayed on the site
    #[command(after_help = "Example:\n  scalerun fetch study.toml --only 'ranks == 64'")]
    Fetch(fetch::Arguments),
    /// Show or export results; needs no site
    #[command(
        after_help = "Example:\n  scalerun results study.toml --view scaling --format csv -o scaling.csv"
    )]
    Results(results::Arguments),
    /// Write the findings, charts and tables as one HTML file that needs no network
    #[command(after_help = "Example:\n  scalerun report study.toml -o report.html")]
    Report(report::Arguments),
    /// Draw one figure for a paper, as SVG, PDF or PNG
    #[command(after_help = "Example:\n  scalerun plot study.toml --y speedup --size 85x60mm -o speedup.pdf")]
    Plot(plot::Arguments),
    /// Say what runs at larger sizes would take and cost, with an 80% range
    #[command(after_help = "Example:\n  scalerun predict study.toml --at nodes=64,128")]
    Predict(predict::Arguments),
    /// Make a campaign of runs that were done without scalerun, from a table or from logs
    #[command(after_help = "Example:\n  scalerun import study.toml 'logs/{cc}-{threads}-*.out'")]
    Import(import::Arguments),
    /// Write a folder to publish: the study with its files, the values and the report
    #[command(after_help = "Example:\n  scalerun export study.toml -o for-the-paper")]
    Export(export::Arguments),
    /// Compare campaign B against A, point by point; exits 1 on a regression
    #[command(after_help = "Example:\n  scalerun compare before/ after/ --threshold 3% --format markdown")]
    Compare(compare::Arguments),
    /// Check that a site can run a study, and try its launcher
    #[command(after_help = "Example:\n  scalerun doctor study.toml --site slurm")]
    Doctor(doctor::Arguments),
    /// List the launchers, profilers, probes, wrappers and parsers, or one's options
    #[command(after_help = "Example:\n  scalerun plugins perf-stat")]
    Plugins(plugins::Arguments),
    /// Run a plugin's parser on a file or folder, and print a JSON value a line
    #[command(after_help = "Example:\n  scalerun parse osu latency.log")]
    Parse(parse::Arguments),
    /// Remove builds, prepared files and superseded raw files, never results
    #[command(after_help = "Example:\n  scalerun clean study.toml")]
    Clean(clean::Arguments),
    /// Print the JSON Schema of a spec, for editors
    #[command(after_help = "Example:\n  scalerun schema > scalerun.schema.json")]
    Schema,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(scalerun completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  scalerun man ~/.local/share/man/man1")]
    Man {
        /// The folder for the pages
        dir: PathBuf,
    },
}

#[derive(Args)]
struct StudyArguments {
    /// The study's TOML file
    study: PathBuf,
    /// Where to run: local, slurm, pbs, gridengine, or a site of the study or of sites.toml
    #[arg(long, default_value = "local")]
    site: String,
    /// The campaign's folder [default: campaigns/NAME/SITE beside the spec]
    #[arg(long)]
    dir: Option<PathBuf>,
    #[command(flatten)]
    settings: SetFlag,
}

#[derive(Args)]
struct SetFlag {
    /// A key of the spec with a TOML value, as if edited in: 'run.matrix.threads=[1, 2]'; may be given several times
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(Args)]
struct CaseFlag {
    /// Only this one of the study's cases; may be given several times
    #[arg(long = "case", value_name = "NAME")]
    names: Vec<String>,
}

impl StudyArguments {
    fn choice(&self) -> StudyChoice<'_> {
        StudyChoice {
            spec: &self.study,
            site: &self.site,
            dir: self.dir.as_deref(),
            settings: &self.settings.set,
        }
    }
}

#[derive(Args)]
struct CampaignArguments {
    /// A campaign's folder, or its spec
    campaign: PathBuf,
    #[command(flatten)]
    location: LocationFlags,
}

#[derive(Args)]
struct LocationFlags {
    /// Which of the spec's campaigns, if it has run on several sites
    #[arg(long)]
    site: Option<String>,
    /// The campaign's folder, if `run` was given one
    #[arg(long)]
    dir: Option<PathBuf>,
}

impl LocationFlags {
    /// Finds each target's campaign. If any target is a spec, `--site` chooses among its campaigns; otherwise every
    /// folder must be of that site.
    fn locate(&self, targets: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let chooses = self.dir.is_none() && targets.iter().any(|target| !target.is_dir());
        let find = |target: &PathBuf| {
            let dir = locate::locate(target, self.site.as_deref(), self.dir.as_deref())?;
            if !chooses && let Some(site) = &self.site {
                locate::check_site(&dir, site)?;
            }
            if self.dir.is_none() {
                locate::warning_if_shared(target, &dir).into_iter().for_each(warn);
            }
            Ok(dir)
        };
        targets.iter().map(find).collect()
    }
}

impl CampaignArguments {
    fn locate(&self) -> Result<PathBuf> {
        Ok(self.location.locate(std::slice::from_ref(&self.campaign))?.remove(0))
    }
}

pub fn main() -> ExitCode {
    let Cli { command, verbose } = Cli::parse();
    start_log(verbose);
    crate::meter::set_display(Box::<meter::Meter>::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.map_err(|cause| Error::unavailable(format!("cannot start: {cause}"))).and_then(|runtime| {
            let outcome = runtime.block_on(execute(command));
            // A thread that still waits for a site must not keep an interrupted command alive.
            runtime.shutdown_background();
            outcome
        });
    ExitCode::from(outcome.unwrap_or_else(|error| {
        note(&error);
        error.exit
    }) as u8)
}

/// Only scalerun's own events are shown, since those of its libraries are not checked for secrets.
fn start_log(verbose: u8) {
    let level = match verbose {
        0 => return,
        1 => Level::INFO,
        _ => Level::DEBUG,
    };
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).with_level(false);
    let lines = lines.with_timer(tracing_subscriber::fmt::time::uptime());
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level))
        .init();
}

async fn execute(command: Command) -> Result<Exit> {
    match command {
        Command::Init(arguments) => init::execute(&arguments),
        Command::Sweep(arguments) => sweep::execute(&arguments).await,
        Command::Plan(arguments) => plan::execute(arguments).await,
        Command::Run(arguments) => run::run(arguments).await,
        Command::Resume(arguments) => run::resume(arguments).await,
        Command::Track(arguments) => history::track(arguments).await,
        Command::Status(arguments) => status::execute(arguments).await,
        Command::List(arguments) => list::execute(&arguments).await,
        Command::Plot(arguments) => plot::execute(arguments).await,
        Command::Predict(arguments) => predict::execute(arguments).await,
        Command::Import(arguments) => import::execute(&arguments).await,
        Command::Export(arguments) => export::execute(arguments).await,
        Command::Logs(arguments) => logs::execute(arguments).await,
        Command::Cancel(arguments) => cancel::execute(arguments).await,
        Command::Fetch(arguments) => fetch::execute(arguments).await,
        Command::Results(arguments) => results::execute(arguments).await,
        Command::Report(arguments) => report::execute(arguments).await,
        Command::Compare(arguments) => compare::execute(arguments).await,
        Command::Doctor(arguments) => doctor::execute(arguments).await,
        Command::Plugins(arguments) => plugins::execute(&arguments),
        Command::Parse(arguments) => parse::execute(&arguments).await,
        Command::Clean(arguments) => clean::execute(arguments).await,
        Command::Schema => say(format_args!("{:#}", crate::spec::schema::schema(&crate::scheduler::rules())))
            .map(|()| Exit::Done),
        Command::Man { dir } => man::execute(Cli::command(), &dir),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "scalerun", &mut script);
            print(|out| out.write_all(&script)).map(|()| Exit::Done)
        }
    }
}

/// Writes to stdout. A reader that has seen enough, as `head` has, is no error.
fn print(write: impl FnOnce(&mut dyn Write) -> std::io::Result<()>) -> Result<()> {
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::unavailable(format!("cannot write the output: {cause}")))
        }
        _ => Ok(()),
    }
}

fn say(line: impl std::fmt::Display) -> Result<()> {
    print(|out| writeln!(out, "{}", secrets::hide(&line.to_string())))
}

fn note(line: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{}", secrets::hide(&line.to_string()));
}

fn warn(text: impl std::fmt::Display) {
    note(format_args!("warning: {text}"));
}

/// The width to fit text to, from `COLUMNS` or the terminal. A pipe or a log has none, so its lines stay whole for searching.
fn width() -> Option<usize> {
    let columns = std::env::var("COLUMNS").ok().and_then(|text| text.parse().ok()).filter(|width| *width > 0);
    columns.or_else(|| terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| width.0.into()))
}

fn fitted(sentence: &str) -> String {
    width().map_or_else(|| sentence.to_owned(), |width| crate::output::wrapped(sentence, width))
}

/// Gives `2 builds`, or `3 prepare steps, 2 builds` in a study that has those.
fn prerequisites(prepared: usize, builds: usize) -> String {
    match prepared {
        0 => count(builds, "build"),
        _ => format!("{}, {}", count(prepared, "prepare step"), count(builds, "build")),
    }
}

/// A command for this campaign, ready to paste. `command` may have flags, which go after the folder.
fn suggestion(command: &str, dir: &std::path::Path) -> String {
    let (name, flags) = command.split_once(' ').unwrap_or((command, ""));
    format!("scalerun {name} {} {flags}", crate::shell::quote(&shown(dir))).trim_end().to_owned()
}
