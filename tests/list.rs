//! The commands `targets`, `rules` and `completions`, and `--help`.

mod common;

use common::TestDirectory;
use serde_json::Value;

#[test]
fn each_listed_target_prints_a_cost_model_that_loads() {
    let directory = TestDirectory::with_files(&[]);
    let list: Value = serde_json::from_str(&directory.run_shell("ulpwise targets --json")).unwrap();
    let (table, targets) = (
        directory.run_shell("ulpwise targets"),
        list["targets"].as_array().unwrap(),
    );
    assert_eq!(
        (&list["format"], table.lines().count()),
        (&1.into(), targets.len() + 1)
    );
    assert!(
        table.contains("sm_90    nvptx   LLVM            1        8"),
        "{table}"
    );
    for target in targets {
        let name = target["name"].as_str().unwrap();
        let opt = "ulpwise opt -e 'a / sqrt(x)' --ulp 3";
        assert_eq!(
            directory.run_shell(&format!(
                "ulpwise targets {} | {opt} --cost-model -",
                name.to_uppercase()
            )),
            directory.run_shell(&format!("{opt} --target {name}"))
        );
    }
}

#[test]
fn rules_output_is_valid_input_for_check() {
    let directory = TestDirectory::with_files(&[(
        "mine.rules",
        "format 1\n\n# Mine.\nhalve: x / 2 = x * 0.5\n",
    )]);
    let output = directory
        .run_shell("ulpwise rules halve Reciprocal-Multiply --rules mine.rules | ulpwise check -");
    assert_eq!(
        output
            .lines()
            .filter(|line| line.starts_with("proved"))
            .count(),
        2,
        "{output}"
    );

    let list: Value = serde_json::from_str(&directory.run_shell("ulpwise rules --json")).unwrap();
    let names = list["rules"]
        .as_array()
        .unwrap()
        .iter()
        .map(|rule| rule["name"].as_str().unwrap());
    assert!(names.eq(ulpwise::Rules::builtin().names()));

    let (succeeded, output) = directory.try_run_shell("ulpwise rules times-on");
    assert!(
        !succeeded && output.contains("did you mean `times-one`?"),
        "{output}"
    );
}

#[test]
fn rule_files_accept_lf_crlf_and_cr() {
    let list_rules = |end: &str| {
        let rules = "# Mine.\nhalve: x / 2 # Exact.\n\t= x * 0.5\n\nquarter: x / 4 = x * 0.25"
            .replace('\n', end);
        common::run_ulpwise(&["rules", "halve", "quarter", "--rules", "-"], &rules).1
    };
    assert!(list_rules("\n").starts_with("halve: x / 2 = x * 0.5\n"));
    assert_eq!(
        [list_rules("\r\n"), list_rules("\r")],
        [list_rules("\n"), list_rules("\n")]
    );
}

#[test]
fn bash_completes_commands_and_targets() {
    let complete = |words: &str, last: &str, previous: &str| {
        TestDirectory::with_files(&[]).run_shell(&format!(
            "set +eu; source <(ulpwise completions bash)
             COMP_WORDS=(ulpwise {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _ulpwise ulpwise {last} {previous}; echo ${{COMPREPLY[@]}}"
        ))
    };
    assert_eq!(complete("exp", "exp", "ulpwise"), "explore export\n");
    assert_eq!(
        complete("opt --target sm", "sm", "--target"),
        "sm_75 sm_80 sm_90\n"
    );
}

#[test]
fn each_command_has_examples_in_its_help() {
    let directory = TestDirectory::with_files(&[]);
    let help = directory.run_shell("ulpwise --help");
    let commands: Vec<&str> = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
        .collect();
    assert!(commands.contains(&"opt"));
    for command in commands {
        let help = directory.run_shell(&format!("ulpwise {command} --help"));
        let examples = help
            .split_once("Examples:")
            .map_or("", |(_, examples)| examples);
        assert!(examples.contains(&format!("ulpwise {command}")), "{help}");
    }
}
