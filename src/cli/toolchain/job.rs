//! One job of clang's driver, and the commands that split a device job around its optimized IR.
//!
//! A `clang -cc1` job runs the front end, the optimizer and the back end in one process. To rewrite
//! the IR before the back end sees it, `ulpwise cc` derives three commands from the job's own
//! arguments:
//!
//! ```text
//! build_front_end_command    source       -> optimized IR as text   (ulpwise rewrites this)
//! build_assembler_command    rewritten IR -> verified bitcode
//! build_back_end_command     bitcode      -> the job's original output
//! ```

use std::path::Path;
use std::process::Command;

/// The `-cc1` options that select code generation, and its output format.
const ACTION_FLAGS: [&str; 4] = ["-emit-obj", "-S", "-emit-llvm", "-emit-llvm-bc"];

/// Options whose value names an output file of the job.
const OUTPUT_OPTIONS: [&str; 2] = ["-o", "-split-dwarf-output"];

/// Flags that the front end has already acted on, and that must not act again in the back end. An
/// entry that ends in `=` matches any value.
const FRONT_END_FLAGS: [&str; 9] = [
    "-v",
    "-fgpu-allow-device-init",
    "--gpu-max-threads-per-block=",
    "-finclude-default-header",
    "-fmodules",
    "-fmodule-file=",
    "-debug-info-kind=",
    "-fembed-offload-object=",
    "-fcoverage-mapping",
];

/// Like `FRONT_END_FLAGS`, for options whose value is the next argument.
const FRONT_END_OPTIONS: [&str; 11] = [
    "-dependency-file",
    "-mlink-builtin-bitcode",
    "-mlink-bitcode-file",
    "-include",
    "-include-pch",
    "-imacros",
    "-fopenmp-host-ir-file-path",
    "-record-command-line",
    OPT_RECORD_OPTION,
    DIAGNOSTIC_FORMAT_OPTIONS[0],
    DIAGNOSTIC_FORMAT_OPTIONS[1],
];

/// Options that collect all of a job's diagnostics in one structured document, such as SARIF.
const DIAGNOSTIC_FORMAT_OPTIONS: [&str; 2] = ["-serialize-diagnostic-file", "-fdiagnostics-format"];

/// Flags that request a report about the whole job, which no single part of a split job can write.
const REPORT_FLAGS: [&str; 6] = [
    "-ftime-trace",
    "-ftime-trace=",
    "-ftime-report",
    "-ftime-report=",
    "-stats-file=",
    "-print-stats",
];

/// Like `REPORT_FLAGS`, for options whose value is the next argument.
const REPORT_OPTIONS: [&str; 2] = ["-header-include-file", "-diagnostic-log-file"];

/// Options whose value is the driver's command line.
const COMMAND_LINE_OPTIONS: [&str; 2] = ["-dwarf-debug-flags", "-record-command-line"];

/// The option that names the file of optimization records (`-fsave-optimization-record`).
const OPT_RECORD_OPTION: &str = "-opt-record-file";

/// A command line from `clang -###`: the program, followed by its arguments.
#[derive(Clone, PartialEq, Eq)]
pub struct Job(Vec<String>);

impl Job {
    /// Consumes one line of double-quoted words from `text`. A backslash escapes the next
    /// character.
    pub(super) fn parse(text: &mut &str) -> Option<Job> {
        let mut words = Vec::new();
        while let Some(quoted) = text.strip_prefix(" \"") {
            let (mut word, mut characters) = (String::new(), quoted.chars());
            loop {
                match characters.next()? {
                    '"' => break,
                    '\\' => word.push(characters.next()?),
                    other => word.push(other),
                }
            }
            words.push(word);
            *text = characters.as_str();
        }
        *text = text.strip_prefix('\n')?;
        Some(Job(words))
    }

    pub fn to_command(&self) -> Command {
        let mut command = Command::new(self.program());
        command.args(&self.0[1..]);
        command
    }

    pub fn program(&self) -> &Path {
        Path::new(&self.0[0])
    }

    /// Removes `added_options`, which the user did not give, from the driver command line that the
    /// job records in its output.
    pub(super) fn without_recorded_options(mut self, added_options: &[&str]) -> Job {
        for index in 1..self.0.len() {
            if COMMAND_LINE_OPTIONS.contains(&self.0[index - 1].as_str()) {
                self.0[index] =
                    self.0[index].replacen(&format!(" {}", added_options.join(" ")), "", 1);
            }
        }
        self
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    pub(super) fn has_flag(&self, option: &str) -> bool {
        self.words().any(|word| word == option)
    }

    /// Returns the argument after each occurrence of `option`.
    pub fn find_values(&self, option: &str) -> impl Iterator<Item = &str> {
        self.0
            .windows(2)
            .filter(move |pair| pair[0] == option)
            .map(|pair| pair[1].as_str())
    }

    /// Returns the argument after the last occurrence of `option`, which is the one that clang
    /// uses.
    pub(super) fn get_value(&self, option: &str) -> Option<&str> {
        self.find_values(option).last()
    }

    /// Returns every argument that may name an input file: all but the values of `OUTPUT_OPTIONS`.
    pub fn list_possible_inputs(&self) -> impl Iterator<Item = &str> {
        self.0
            .windows(2)
            .filter(|pair| !OUTPUT_OPTIONS.contains(&pair[0].as_str()))
            .map(|pair| pair[1].as_str())
    }

    /// Returns the source file of a `-cc1` job, whose arguments end in `-x LANGUAGE FILE`.
    pub fn get_source_file(&self) -> Option<&str> {
        match &self.0[..] {
            [_, first, .., option, _, input] if first == "-cc1" && option == "-x" => Some(input),
            _ => None,
        }
    }

    /// Whether this job's output file is the source file of `next`.
    pub(super) fn produces_input_of(&self, next: &Job) -> bool {
        let output = self.get_value("-o").filter(|path| *path != "-");
        output.is_some() && output == next.get_source_file()
    }

    /// Whether this is a `-cc1` job that emits IR, assembly or an object file.
    pub(super) fn generates_code(&self) -> bool {
        // These two may follow another action, and the last action counts.
        let ends_early = self.has_flag("-fsyntax-only") || self.has_flag("-E");
        self.get_source_file().is_some()
            && !ends_early
            && ACTION_FLAGS.iter().any(|action| self.has_flag(action))
    }

    pub fn emits_ptx(&self) -> bool {
        let triple = self.get_value("-triple").unwrap_or_default();
        let action = self
            .words()
            .filter(|word| ACTION_FLAGS.contains(word))
            .last();
        triple.starts_with("nvptx") && action == Some("-S")
    }

    /// Removes `flags`, and `options` with their values. A flag that ends in `=` matches any value.
    fn without_options(&self, flags: &[&str], options: &[&str]) -> Job {
        let (mut kept, mut words) = (Vec::new(), self.words());
        while let Some(word) = words.next() {
            let name = word.split_inclusive('=').next().unwrap_or_default();
            if options.contains(&word) {
                words.next();
            } else if !flags.contains(&name) {
                kept.push(word.to_owned());
            }
        }
        Job(kept)
    }

    fn without_optimization_remarks(mut self) -> Job {
        self.0.retain(|word| !word.starts_with("-Rpass"));
        self
    }

    /// Returns the file of optimization records that the job writes, if any.
    pub fn get_records_path(&self) -> Option<&Path> {
        self.get_value(OPT_RECORD_OPTION).map(Path::new)
    }

    /// Whether the job writes a report that only the unsplit job can, such as a time trace.
    pub fn writes_reports(&self) -> bool {
        self.without_options(&REPORT_FLAGS, &REPORT_OPTIONS) != *self
    }

    /// Returns the unsplit job, to be run only for its warnings and reports. Its output goes to
    /// `path`, and it emits no optimization remarks or records, since the split job does.
    pub fn build_diagnostics_command(&self, path: &Path) -> Command {
        let job = self
            .without_options(&[], &OUTPUT_OPTIONS)
            .without_options(&[], &[OPT_RECORD_OPTION]);
        let mut command = job.without_optimization_remarks().to_command();
        command.arg("-o").arg(path);
        command
    }

    /// Returns the job without the warnings and reports that `build_diagnostics_command` produces.
    pub fn without_diagnostics(&self) -> Job {
        let mut job = self
            .without_options(&REPORT_FLAGS, &REPORT_OPTIONS)
            .without_options(&["-v", "-H"], &DIAGNOSTIC_FORMAT_OPTIONS);
        job.0.insert(2, "-w".to_owned());
        job
    }

    /// Returns the command that runs the front end and the optimizer, and writes textual IR to
    /// `path`.
    pub fn build_front_end_command(&self, path: &Path) -> Command {
        self.build_ir_command("-emit-llvm", path)
    }

    /// Returns the job with `action` as its action and `path` as its output. The back end's choices
    /// depend on use-list order, so the IR preserves it.
    fn build_ir_command(&self, action: &str, path: &Path) -> Command {
        let mut command = self
            .without_options(&ACTION_FLAGS, &OUTPUT_OPTIONS)
            .to_command();
        command
            .args([action, "-emit-llvm-uselists", "-o"])
            .arg(path);
        command
    }

    /// Returns the job without its input and its front-end options, and with the optimizer
    /// disabled.
    fn without_front_end(&self) -> Job {
        let mut job = self.without_options(&FRONT_END_FLAGS, &FRONT_END_OPTIONS);
        job.0.truncate(job.0.len() - 3);
        job.0.push("-disable-llvm-passes".to_owned());
        job
    }

    /// Returns the command that verifies the IR in `text_path` and writes it to `bitcode_path`.
    pub fn build_assembler_command(&self, text_path: &Path, bitcode_path: &Path) -> Command {
        let job = self
            .without_front_end()
            .without_options(&["-discard-value-names", "-disable-llvm-verifier"], &[]);
        let mut command = job.build_ir_command("-emit-llvm-bc", bitcode_path);
        command.args(["-x", "ir"]).arg(text_path);
        command
    }

    /// Returns the command that compiles the IR in `bitcode_path` to the job's original output.
    /// Optimization records, if the job writes any, go to `records_path`.
    ///
    /// With `-x ir`, clang ignores the language options, which configure the back end too: CUDA's
    /// default and `-ffp-contract=fast` let it fuse any product and sum. So the job keeps its
    /// source file and language, skips all of the text as a preamble, and links the IR into the
    /// empty module.
    pub fn build_back_end_command(&self, bitcode_path: &Path, records_path: &Path) -> Command {
        let mut command = self.without_front_end().to_command();
        if self.get_records_path().is_some() {
            command.arg(OPT_RECORD_OPTION).arg(records_path);
        }
        let language = match self.get_value("-x").unwrap_or_default() {
            "ir" => {
                command.args(["-x", "ir"]).arg(bitcode_path);
                return command;
            }
            // An empty HIP file defines `__hip_cuid_*`. C++ gives the back end the same options.
            "hip" | "hip-cpp-output" => "c++",
            other => other,
        };
        command
            .arg("-mlink-bitcode-file")
            .arg(bitcode_path)
            .arg(format!("-preamble-bytes={},1", i32::MAX))
            .args(["-x", language, self.get_source_file().unwrap_or_default()]);
        command
    }
}
