//! `ulpwise completions`: prints a shell completion script, which clap generates from the command's
//! definition and the names of the built-in targets and rules.

use std::path::Path;
use std::process::ExitCode;

use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;
use ulpwise::{Result, Rules, Target};

use super::{Command, files};

const EXAMPLES: &str = "\
Examples:
  source <(ulpwise completions bash)
  ulpwise completions zsh > ~/.zfunc/_ulpwise
  ulpwise completions fish > ~/.config/fish/completions/ulpwise.fish";

/// Print a script with which a shell completes commands, options, targets and rules
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let rules: Vec<String> = Rules::builtin().names().map(str::to_owned).collect();
    // The candidates are added to this copy of the command only. The real parser must also accept
    // other spellings, and the names of the user's own targets and rules.
    let add_candidates = |argument: clap::Arg| match argument.get_long() {
        Some("target") => argument.value_parser(PossibleValuesParser::new(Target::names())),
        Some("rule" | "disable-rule") => {
            argument.value_parser(PossibleValuesParser::new(rules.clone()))
        }
        _ => argument,
    };
    let mut command =
        Command::command().mut_subcommands(|command| command.mut_args(add_candidates));
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut command, "ulpwise", &mut script);
    files::write_bytes(Path::new("-"), &script)?;
    Ok(ExitCode::SUCCESS)
}
