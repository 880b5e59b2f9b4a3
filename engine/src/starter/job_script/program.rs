//! Which line of a job script starts the program that is to be timed, and what of that line is its command.

use indexmap::IndexMap;

use super::{assignment, sizes};
use crate::readings::pattern;
use crate::scheduler::request::JobRequest;
use crate::shell::Simple;
use crate::starter::launch::{self, Launch};
use crate::starter::statements::Statement;

/// Commands that only tell the job's log something that scalerun records anyway.
const CHATTER: &str =
    "echo printf date hostname pwd env printenv exit wait set ls which ldd lscpu nvidia-smi";
/// Commands that are never the program.
const CHORES: &str = "module ml source . export unset cd cp mv rm mkdir ln cat tar rsync gzip ulimit umask conda spack sleep \
                      grep tail chmod touch deactivate";

fn is_among(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

pub fn is_chatter(statement: &Statement) -> bool {
    let text = &statement.text;
    is_among(CHATTER, statement.first_word()) && Simple::of(text).is_some() && !text.contains('>')
        || pattern!(r"^((module|ml) +(-t +)?list\b|cat +\$\{?\w*NODEFILE\}?$|\S+( +-\S+)* +hostname$)")
            .is_match(text)
}

/// How many CPUs a launch takes, with `u32::MAX` for the whole job. A count that only the job can tell is taken for that.
fn cpus(line: &str, earlier: &[Statement], request: &JobRequest) -> u32 {
    let number = |text: &str| {
        let variable = text.trim_matches(['$', '{', '}']);
        let set =
            earlier.iter().rev().filter_map(|it| assignment(&it.text)).find(|(_, name, _)| *name == variable);
        set.map_or(text, |(_, _, value)| value).parse::<u32>().ok()
    };
    let own = launch::read(line).counts.into_iter().filter_map(|(name, text)| Some((name, number(&text)?)));
    let own = IndexMap::<_, _>::from_iter(own);
    let mut counts = request.shape.clone();
    if own.contains_key("nodes") || own.contains_key("ranks_per_node") {
        counts.shift_remove("ranks");
    }
    counts.extend(own.clone());
    let of = |counts: &IndexMap<&'static str, u32>| {
        let ranks = sizes::ranks(counts).or(own.get("nodes").copied())?;
        Some(ranks.saturating_mul(counts.get("threads").copied().unwrap_or(1)))
    };
    let whole = sizes::ranks(&request.shape).and_then(|_| of(&request.shape));
    of(&counts).filter(|cpus| whole.is_none_or(|whole| *cpus < whole)).unwrap_or(u32::MAX)
}

/// Takes the line that starts the program out of the statements, and returns it with those that came after it. That is the
/// largest launch, since smaller ones prepare its input or sum up its output, and of several such the last.
pub fn split_at_program(
    body: &mut Vec<Statement>,
    request: &mut JobRequest,
) -> Option<(String, Vec<Statement>)> {
    let launch_in = |statement: &Statement| {
        let mut parts = statement
            .text
            .split(['\n', ';'])
            .map(|part| part.trim().trim_start_matches("do ").trim_start_matches("then "));
        parts.find(|part| launch::launcher_of(part).is_some()).map(str::to_owned)
    };
    let is_program = |it: &Statement| {
        !it.is_block
            && !is_among(CHORES, it.first_word())
            && !is_among(CHATTER, it.first_word())
            && !pattern!(r"^\w+=(\S*|\$\(.*\)|`.*`|\x22.*\x22)$").is_match(&it.text)
    };
    let launches = body.iter().enumerate().filter_map(|(place, it)| {
        let line = if it.is_block {
            launch_in(it)?
        } else {
            launch::launcher_of(&it.text).map(|_| it.text.clone())?
        };
        Some((cpus(&line, &body[..place], request), !it.is_block, place))
    });
    let place = launches.max().map(|(.., place)| place);
    // A script may name its launcher in a variable, and then its last command is the best guess.
    let place = place.or_else(|| body.iter().rposition(is_program))?;
    let after = body.split_off(place + 1);
    let own = body.pop()?;
    if !own.is_block {
        return Some((own.text, after));
    }
    request.leave_out(
        own.text.lines().next()?,
        "only the launch inside it is kept; make its variable an axis in [run.matrix]",
    );
    Some((launch_in(&own)?, after))
}

/// Metrics read the run's own stdout, so it goes to a file only if the `later` lines need that.
pub fn command(launch: &Launch, later: &str, request: &mut JobRequest) -> String {
    const KEPT_BY_US: &str = "each run's output is kept anyway, where metrics and `scalerun logs` read it";
    launch.outputs.iter().for_each(|option| request.leave_out(option, KEPT_BY_US));
    let saved = pattern!(r"(\s*(2>&1|(&>|>&|[12]?>>?)\s*[^\s;|&]+|\|&?\s*tee( +-a)? +[^\s;|&]+))+$")
        .find(&launch.command)
        .filter(|saved| saved.as_str().starts_with([' ', '>', '|', '&']));
    let Some(saved) = saved else { return launch.command.clone() };
    let text = saved.as_str().trim();
    if text.split([' ', '>']).any(|word| word.len() > 3 && later.contains(word)) {
        if !text.contains('|') {
            request.leave_out(text, "this is kept for a later line, so a metric must name that `file`");
        }
        return launch.command.clone();
    }
    request.leave_out(text, KEPT_BY_US);
    launch.command[..saved.start()].to_owned()
}
