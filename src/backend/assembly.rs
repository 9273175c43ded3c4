//! Builds an assembly file from instruction sequences and comments. The result is either input for
//! the vendor's assembler, or only the instructions, for display.

use super::Target;
use super::emitter::{Sequence, SequenceEmitter};
use super::printer::{Printer, create_printer, format_comment};
use crate::semantics::{Machine, WaveSize};

/// An assembly file being written.
pub struct AssemblyWriter {
    /// The printer for the header and comments. Each sequence has its own, for its denormal modes.
    printer: Box<dyn Printer>,
    lines: Vec<String>,
    sequence_count: usize,
    /// The number of constants that the sequences load into registers.
    pub constant_load_count: usize,
    /// The wavefront size of the sequences that are appended next.
    pub wave_size: WaveSize,
    /// Whether each sequence gets the label or kernel wrapper that an assembler needs.
    has_wrappers: bool,
}

impl AssemblyWriter {
    pub fn new(machine: Machine) -> Self {
        let printer = create_printer(machine, None, WaveSize::Native);
        AssemblyWriter {
            lines: printer.get_header(),
            printer,
            sequence_count: 0,
            constant_load_count: 0,
            wave_size: WaveSize::Native,
            has_wrappers: true,
        }
    }

    /// Returns a writer that emits no file header and no wrappers, for display.
    pub fn without_wrappers(machine: Machine) -> Self {
        AssemblyWriter {
            lines: Vec::new(),
            has_wrappers: false,
            ..AssemblyWriter::new(machine)
        }
    }

    /// Appends a blank line, unless the file is empty.
    pub fn start_paragraph(&mut self) {
        self.lines
            .extend((!self.lines.is_empty()).then(String::new));
    }

    /// Adds a comment, which may hold any text.
    pub fn add_comment(&mut self, text: &str) {
        self.lines.push(format_comment(&*self.printer, text));
    }

    /// Appends `sequence`. The error says why `target` cannot execute it.
    pub fn add_sequence(&mut self, target: &Target, sequence: &Sequence<'_>) -> Result<(), String> {
        let sanitized_name: String = sequence
            .name
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .collect();
        let label = format!("ulpwise_{}_{sanitized_name}", self.sequence_count);
        let printer = create_printer(sequence.terms.machine, target.literal_form, self.wave_size);
        let mut emitter = SequenceEmitter::new(&*printer, target, sequence.terms, &label);
        self.lines
            .extend(emitter.emit_sequence(sequence, self.has_wrappers)?);
        self.sequence_count += 1;
        self.constant_load_count += emitter.constant_load_count;
        Ok(())
    }

    pub fn finish(self) -> String {
        self.lines.into_iter().map(|line| line + "\n").collect()
    }
}
