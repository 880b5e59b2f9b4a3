//! Every key of a spec, once: the parser refuses all others, and the JSON Schema is made from these.

pub struct Key {
    pub name: &'static str,
    pub form: Form,
    pub meaning: &'static str,
}

pub enum Form {
    Text,
    Flag,
    Count,
    Choice(&'static [&'static str]),
    /// The name of a registered scheduler.
    Scheduler,
    Table(&'static [Key]),
    /// A table whose keys the user names.
    Named(&'static Form),
    /// One, or an array of them.
    Many(&'static Form),
    Either(&'static Form, &'static Form),
    Any,
}

use Form::{Any, Choice, Count, Either, Flag, Many, Named, Table, Text};

const fn key(name: &'static str, form: Form, meaning: &'static str) -> Key {
    Key { name, form, meaning }
}

const ENV: Key = key("env", Named(&Any), "Environment variables; { unset = true } removes one");
const MODULES: Key = key("modules", Many(&Text), "Environment modules to load, in this order");
const MATRIX: Key =
    key("matrix", Named(&Any), "The axes to sweep: values, ranges, named variants or env.VAR");
const WHERE: Key = key("where", Text, "Keeps the combinations for which this expression holds");
const DERIVE: Key = key("derive", Named(&Text), "Parameters computed by expressions");
const TIMEOUT: Key = key("timeout", Many(&Text), "As 90s, 2h or 02:00:00; a list escalates by attempt");
const MEMORY: Key = key("memory", Many(&Text), "Per node, as 4G; a list escalates by attempt");
const RETRIES: Key = key("retries", Count, "New attempts after a fault of the site (default 2)");
const LAUNCHER_ARGS: Key = key("launcher_args", Many(&Any), "Shell words after the launcher");
const REMOTE: Key = key("remote", Text, "A path on the site");
const URL: Key = key("url", Text, "An https, http or file URL, fetched once on this machine");
const SHA256: Key = key("sha256", Text, "The SHA-256 digest that the download must have");
const NAME: Key = key("name", Text, "The download's file name (default: the end of its URL)");
const NEEDS: Key = key("needs", Many(&Text), "The prepare steps, or `build`, that must have succeeded first");
const COMMAND: Key = key("command", Text, "Bash, run in a copy of the source");
const BINARY: Key = key("binary", Text, "The step's product, relative to its folder");
const SOURCE_KEY: Key = key(
    "source",
    Either(&Many(&Text), &Table(SOURCE)),
    "A folder, files, a git revision, a download or a path on the site",
);
const EXCLUDE: Key = key("exclude", Many(&Text), "Patterns, as in .gitignore, to leave out of the source");
const ON: Key = key("on", Choice(&["job", "login"]), "Where it runs on a cluster");
const CORES: Key = key("cores", Count, "CPUs for the step");

const PREPARE_KEY: Key =
    key("prepare", Named(&Table(PREPARE)), "Steps that builds or runs need first, as a library or a mesh");
const BUILD_KEY: Key = key("build", Table(BUILD), "How to make the program");
const RUN_KEY: Key = key("run", Table(RUN), "What to measure");
const METRICS_KEY: Key = key("metrics", Named(&Table(METRIC)), "Numbers to read from each run");
const ANALYZE_KEY: Key = key("analyze", Table(ANALYZE), "What makes a run valid, and the question to answer");
const SEARCH_KEY: Key =
    key("search", Table(SEARCH), "Find the best values of some axes without running them all");
const PLUGINS_KEY: Key = key("plugins", Named(&Named(&Any)), "Options of plugins");

pub const STUDY: &[Key] = &[
    key("name", Text, "Names the campaign's folder (default: the file's stem)"),
    key("include", Many(&Text), "Files that this one is laid over, table by table"),
    PREPARE_KEY,
    BUILD_KEY,
    RUN_KEY,
    METRICS_KEY,
    ANALYZE_KEY,
    SEARCH_KEY,
    PLUGINS_KEY,
    key(
        "cases",
        Named(&Table(CASE)),
        "Parts that are each laid over the rest of the study, and analysed alone",
    ),
    key("sites", Named(&Table(SITE)), "Places to run, chosen with --site"),
];

pub const CASE: &[Key] =
    &[PREPARE_KEY, BUILD_KEY, RUN_KEY, METRICS_KEY, ANALYZE_KEY, SEARCH_KEY, PLUGINS_KEY];

pub const SEARCH: &[Key] = &[
    key(
        "over",
        Many(&Text),
        "The axes to search (default: all); each combination of the others has its own search",
    ),
    key("budget", Table(BUDGET), "For each search, with the runs that confirm its winner"),
    key("seed", Count, "The same seed and the same results give the same search (default 1)"),
];

pub const BUDGET: &[Key] =
    &[key("runs", Count, "At most so many runs"), key("core_hours", Any, "About so many core-hours of runs")];

pub const BUILD: &[Key] = &[
    COMMAND, BINARY, SOURCE_KEY, EXCLUDE, ON, CORES, NEEDS, ENV, MODULES, MATRIX, WHERE, DERIVE, TIMEOUT,
    MEMORY, RETRIES,
];

pub const PREPARE: &[Key] = &[
    COMMAND,
    BINARY,
    SOURCE_KEY,
    EXCLUDE,
    ON,
    CORES,
    NEEDS,
    key(
        "per",
        Many(&Text),
        "Axes for each of whose values the step is done, with their variants' env and modules",
    ),
    key("launch", Flag, "Run it under the point's launcher, on the point's nodes and ranks"),
    key("nodes", Count, "Launch it on so many nodes, whatever the points have"),
    key("ranks", Count, "Launch it with so many ranks, whatever the points have"),
    key("threads", Count, "Launch it with so many threads on each rank"),
    key("gpus", Count, "Launch it with so many GPUs on each node"),
    key("before", Text, "Bash that sets the step's folder up, run once before a launched command"),
    key("activate", Text, "Bash that each step which names this one in `needs` runs first"),
    ENV,
    MODULES,
    key("where", Text, "The step is left out at the points for which this expression does not hold"),
    DERIVE,
    TIMEOUT,
    MEMORY,
    RETRIES,
];

pub const SOURCE: &[Key] = &[
    key("git", Text, "A repository's URL or path"),
    key("rev", Text, "A commit, tag or branch"),
    URL,
    SHA256,
    NAME,
    REMOTE,
];

pub const RUN: &[Key] = &[
    key("command", Text, "Bash, run in an empty folder"),
    key(
        "binary",
        Either(&Text, &Table(&[REMOTE])),
        "A prebuilt program: a path, or a name on the site's PATH",
    ),
    key("inputs", Many(&Either(&Text, &Table(INPUT))), "Files, folders or globs that the run reads"),
    key(
        "files",
        Named(&Either(&Text, &Table(FILE))),
        "Files written into the run's folder, with placeholders",
    ),
    key("snapshot", Many(&Text), "Libraries to freeze along with a prebuilt program"),
    key("before", Text, "Bash before the command, not timed"),
    key("after", Text, "Bash after the command, not timed"),
    key("prefix", Many(&Any), "Shell words before the program on each rank"),
    key("repeat", Either(&Count, &Table(REPEAT)), "Measured runs per point"),
    key("allocations", Count, "Jobs to spread the repeats over (default 3, and at most one for each repeat)"),
    key("stop_below", Text, "Skips the larger sizes of a curve once its efficiency is under this, as in 30%"),
    key(
        "distribution",
        Text,
        "spread or compact: how a node's ranks go onto its sockets, under every launcher",
    ),
    key("container", Either(&Text, &Table(CONTAINER)), "An image in which each rank runs"),
    key(
        "each",
        Choice(&["node"]),
        "Run on every node of the partition that is up, with the parameter `host`",
    ),
    key("success_codes", Many(&Count), "The command's exit statuses that mean success (default 0)"),
    key("warmup", Either(&Count, &Table(WARMUP)), "Unmeasured executions before each run"),
    key("probes", Many(&Text), "Plugins that observe the run"),
    key("wrappers", Many(&Text), "Plugins that set up each rank"),
    NEEDS,
    LAUNCHER_ARGS,
    ENV,
    MODULES,
    MATRIX,
    WHERE,
    DERIVE,
    TIMEOUT,
    MEMORY,
    RETRIES,
];

pub const INPUT: &[Key] = &[
    key("path", Text, "A file, folder or glob"),
    key("copy", Flag, "Give each run a writable copy; `false` links a remote input's original"),
    URL,
    SHA256,
    NAME,
    REMOTE,
];

pub const RUNTIMES: [&str; 3] = ["apptainer", "charliecloud", "pyxis"];

pub const CONTAINER: &[Key] = &[
    key("image", Text, "A file or folder on the site"),
    key("runtime", Choice(&RUNTIMES), "What starts it (default apptainer)"),
    key("args", Many(&Any), "Shell words for the runtime, as --nv"),
];

pub const EXPECT: &[Key] = &[
    key("regex", Text, "What must be there"),
    key("file", Text, "A file or glob in the run's folder (default: stdout or stderr)"),
];

pub const REFERENCE: &[Key] = &[
    key("value", Any, "A number, or an expression over parameters, labels and the site's values"),
    key("within", Text, "How far off it may be to either side, as \"5%\", or an expression that gives that"),
    key("below", Text, "How far below it may be"),
    key("above", Text, "How far above it may be"),
    key("optional", Flag, "Leave it out on a site that lacks a value which it names"),
];

pub const FILE: &[Key] = &[key("template", Text, "A Handlebars file")];

pub const REPEAT: &[Key] = &[
    key("min", Count, "Runs that every point gets"),
    key("max", Count, "The most runs that a point gets"),
    key("time", Text, "No run is added to `min` that would take a point's runs beyond this in all"),
    key("precision", Text, "The wanted half-width of the 95% interval, as \"2%\""),
];

pub const WARMUP: &[Key] = &[
    key("runs", Count, "Unmeasured executions before each run"),
    key("keep", Many(&Text), "Patterns for the files of theirs that the measured run is to find"),
];

pub const METRIC: &[Key] = &[
    key(
        "regex",
        Text,
        "Its first group, or the one named value, is the number; other named groups are labels",
    ),
    key("json", Text, "A JSON pointer"),
    key("labels", Named(&Text), "JSON pointers to labels"),
    key("expr", Text, "An expression over parameters and other metrics"),
    key("file", Text, "stdout (default), stderr, or a file or glob in the run's folder"),
    key(
        "pick",
        Choice(&["first", "last", "min", "max", "sum", "mean", "count"]),
        "What to make of several matches",
    ),
    key("unit", Text, "Shown beside the number"),
    key(
        "better",
        Choice(&["lower", "higher"]),
        "Which direction is better (default higher for a rate, else lower)",
    ),
    key("reference", Table(REFERENCE), "The expected value, against which each point is judged"),
    key("optional", Flag, "A run without it is still valid"),
];

pub const ANALYZE: &[Key] = &[
    key("metric", Text, "The main metric (default wall_time)"),
    key("parsers", Many(&Text), "Plugins that read the run's output"),
    key("expect", Many(&Either(&Text, &Table(EXPECT))), "Regexes that the output must contain"),
    key("checks", Many(&Text), "Expressions that must hold"),
    key("scaling", Choice(&["strong", "weak"]), "Whether the problem is fixed or grows with the cores"),
    key("over", Text, "The axis along a scaling curve, or cores for one curve through all layouts"),
    key("baseline", Named(&Any), "The value of each axis to compare against"),
    key("statistic", Choice(&["mean", "median"]), "What stands for a point's repeats (default mean)"),
    key("workload", Many(&Text), "Axes that change the amount of work, and so are no variants"),
    key("efficiency", Text, "The efficiency down to which a program scales well (default \"70%\")"),
    key("cost", Text, "A second metric to spend little of, such as energy (default: the hours of a run)"),
    key("exclude", Text, "Leaves the runs for which this expression holds out of the statistics"),
    key("steps", Named(&Text), "Bash to run here once the runs have ended"),
];

pub const SITE: &[Key] = &[
    key("scheduler", Form::Scheduler, "Who starts the jobs"),
    key("ssh", Text, "An SSH alias, or user@host"),
    key("ssh_config", Text, "A file in place of ~/.ssh/config"),
    key("ssh_client", Choice(&["auto", "builtin", "openssh"]), "Which SSH client to use"),
    key("workdir", Text, "Where steps run"),
    key("archive", Flag, "Pack each finished job's run folders into one tar file"),
    key("setup", Many(&Text), "Bash before every step"),
    key("launcher", Text, "The launcher for runs with ranks"),
    LAUNCHER_ARGS,
    ENV,
    MODULES,
    key("partition", Text, "The partition or queue"),
    key("account", Text, "The account to charge"),
    key("qos", Text, "The quality of service"),
    key("constraint", Text, "The features that nodes must have"),
    key("reservation", Text, "The reservation to run in"),
    key("submit_args", Many(&Text), "Further options for the command that submits a job"),
    key("template", Text, "A Handlebars file that replaces the batch script's header"),
    key("exclusive", Flag, "Whole nodes for measured runs (default true)"),
    key("pack", Either(&Count, &Choice(&["auto"])), "Runs per job"),
    key("job_time", Text, "How long a job of packed runs may be (default 1h)"),
    key("max_jobs", Count, "The most jobs queued at once, or with --detach running at once"),
    key("params", Named(&Any), "Values that the study reads as site.NAME; they override detected ones"),
    key("poll", Text, "The longest wait between two looks at the queue (default 30s)"),
];
