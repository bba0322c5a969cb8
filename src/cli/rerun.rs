//! This process's command line without its outputs, for a page that offers to run it again.

use clap::CommandFactory;
use clap::parser::ValueSource;

use super::{Cli, quoted};
use crate::html::Rerun;

/// The options that choose what a run writes, and not how it goes.
const OUTPUTS: [&str; 16] = [
    "json",
    "blocks",
    "lines",
    "save",
    "timeline",
    "html",
    "html_sm",
    "html_from",
    "report",
    "record",
    "waves",
    "trace",
    "from",
    "to",
    "trigger",
    "around",
];

pub fn rerun() -> Rerun {
    let (cli, mut rerun) = (Cli::command(), Rerun::default());
    let matches = cli.clone().get_matches();
    let (name, given) = matches.subcommand().expect("a command is running");
    rerun.command = format!("warpwright {name}");
    for argument in cli.find_subcommand(name).into_iter().flat_map(clap::Command::get_arguments) {
        let id = argument.get_id().as_str();
        if OUTPUTS.contains(&id) || given.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let mut values =
            given.get_raw(id).into_iter().flatten().map(|it| quoted(&it.to_string_lossy()));
        match argument
            .get_long()
            .map(|it| format!("--{it}"))
            .or(argument.get_short().map(|it| format!("-{it}")))
        {
            Some(option) if argument.get_action().takes_values() => {
                rerun.options.extend(values.map(|value| format!("{option} {value}")));
            }
            Some(option) => rerun.options.push(option),
            // A page is passed around, and a program's arguments may be private.
            None if argument.is_trailing_var_arg_set() => {
                let program = values.next().unwrap_or_default();
                rerun.program =
                    format!("-- {program}{}", values.next().map_or("", |_| " ARGUMENTS"));
            }
            None => rerun.command.extend(values.map(|it| format!(" {it}"))),
        }
    }
    rerun
}
