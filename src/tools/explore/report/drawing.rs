//! Draws an e-graph, either with its own layout for the HTML page or as Graphviz source.
//!
//! A box is an e-class. Each line in it is an e-node, such as `#2 * #3`, or a one-way rewrite to
//! another e-class, such as `rule-name ⇒ #4`. Inputs and constants are printed inline. The page
//! must need no script or external tool, so [`Drawing::new`] computes a simple layered layout.

use std::fmt::Write;

use serde::Serialize;

use super::wording::replace_control_characters;
use crate::ir::TermId;
use crate::optimize::Trace;
use crate::rules::syntax::printer::{TermNames, format_inline};
use crate::tools::explore::{Exploration, NamedSolution};

/// Sizes in pixels, for the page's monospaced font. `GAP` is horizontal, then vertical.
const CHARACTER_WIDTH: f64 = 6.7;
const LINE_HEIGHT: f64 = 17.0;
const PADDING: f64 = 6.0;
const GAP: [f64; 2] = [26.0, 9.0];
/// Labels with more characters are truncated.
const MAX_LABEL_LENGTH: usize = 46;

/// The box of one e-class. Other lines refer to it as `#number`.
#[derive(Serialize)]
pub struct ClassBox {
    number: usize,
    lines: Vec<Line>,
    is_result: bool,
    is_used: bool,
    x: f64,
    y: f64,
    width: f64,
    height: f64,
}

/// An e-node, or a one-way rewrite by a rule.
#[derive(Serialize)]
struct Line {
    text: String,
    is_rule: bool,
    is_chosen: bool,
    /// The indices of the boxes that it points to.
    targets: Vec<usize>,
}

#[derive(Serialize)]
struct Arrow {
    path: String,
    is_rule: bool,
    is_chosen: bool,
}

/// The laid-out boxes and arrows of one e-graph, as `page.html` reads them.
#[derive(Serialize)]
pub struct Drawing {
    boxes: Vec<ClassBox>,
    arrows: Vec<Arrow>,
    width: f64,
    height: f64,
}

/// Builds and sizes a box for each e-class, other than a lone input or constant that is not a
/// result.
fn build_boxes(trace: &Trace, names: &TermNames) -> Vec<ClassBox> {
    let is_drawn = |class: usize| {
        let class = &trace.classes[class];
        !trace.terms[class.term].op.is_leaf() || class.nodes.len() > 1 || class.is_result
    };
    let drawn: Vec<usize> = (0..trace.classes.len())
        .filter(|&class| is_drawn(class))
        .collect();
    let position = |class: usize| drawn.binary_search(&class).ok();
    let (mut terms, mut names) = (trace.terms.clone(), names.clone());
    let inputs = names.clone();
    names.extend(
        drawn
            .iter()
            .enumerate()
            .map(|(index, &class)| (trace.classes[class].term, format!("#{}", index + 1))),
    );
    let shorten = |text: String| match replace_control_characters(&text) {
        text if text.chars().count() > MAX_LABEL_LENGTH => text
            .chars()
            .take(MAX_LABEL_LENGTH - 1)
            .chain(['…'])
            .collect(),
        text => text,
    };
    let class_boxes = drawn.iter().enumerate().map(|(index, &class)| {
        let class = &trace.classes[class];
        let mut lines = Vec::new();
        for (node, is_chosen) in &class.nodes {
            let args: Vec<TermId> = node
                .args()
                .iter()
                .map(|&arg| trace.classes[usize::from(arg)].term)
                .collect();
            let term = terms.add(node.with_args(&args));
            let own_name = names.remove(&term);
            let text = format_inline(
                &terms,
                term,
                if node.op.is_leaf() { &inputs } else { &names },
            );
            names.extend(own_name.map(|own_name| (term, own_name)));
            let targets = node
                .args()
                .iter()
                .filter_map(|&arg| position(arg.into()))
                .collect();
            lines.push(Line {
                text: shorten(text),
                is_rule: false,
                is_chosen: *is_chosen,
                targets,
            });
        }
        for (target, rule, is_chosen) in &class.edges {
            let text = format!(
                "{rule} ⇒ {}",
                format_inline(&terms, trace.classes[*target].term, &names)
            );
            lines.push(Line {
                text: shorten(text),
                is_rule: true,
                is_chosen: *is_chosen,
                targets: position(*target).into_iter().collect(),
            });
        }
        let longest = lines
            .iter()
            .map(|line| line.text.chars().count())
            .max()
            .unwrap_or(0);
        ClassBox {
            number: index + 1,
            is_result: class.is_result,
            is_used: lines.iter().any(|line| line.is_chosen),
            x: 0.0,
            y: 0.0,
            width: ((longest + 5) as f64 * CHARACTER_WIDTH + 2.0 * PADDING).round(),
            height: lines.len() as f64 * LINE_HEIGHT + PADDING,
            lines,
        }
    });
    class_boxes.collect()
}

impl Drawing {
    /// Lays out `graph`, or returns `None` if it has no trace. Results are on the left, and each
    /// e-class is to the right of its users. Boxes are stacked in depth-first preorder, which tends
    /// to keep each alternative on one row.
    pub fn new(graph: &NamedSolution) -> Option<Drawing> {
        let mut boxes = build_boxes(graph.solution.trace.as_ref()?, &graph.names);
        let (mut preorder, mut postorder, mut seen) =
            (Vec::new(), Vec::new(), vec![false; boxes.len()]);
        let mut stack: Vec<(usize, Option<usize>, bool)> = (0..boxes.len())
            .rev()
            .map(|index| (index, None, false))
            .collect();
        while let Some((index, parent, is_done)) = stack.pop() {
            if is_done {
                postorder.push(index);
            } else if !std::mem::replace(&mut seen[index], true) {
                preorder.push((index, parent));
                stack.push((index, parent, true));
                let targets = boxes[index].lines.iter().flat_map(|line| &line.targets);
                stack.extend(targets.rev().map(|&target| (target, Some(index), false)));
            }
        }
        let (mut columns, mut placed) = (vec![0; boxes.len()], vec![false; boxes.len()]);
        for &index in postorder.iter().rev() {
            placed[index] = true;
            for &target in boxes[index]
                .lines
                .iter()
                .flat_map(|line| &line.targets)
                .filter(|&&target| !placed[target])
            {
                columns[target] = columns[target].max(columns[index] + 1);
            }
        }
        let mut widths = vec![0.0_f64; columns.iter().max()? + 1];
        boxes.iter().zip(&columns).for_each(|(class_box, &column)| {
            widths[column] = widths[column].max(class_box.width + GAP[0])
        });
        let mut column_bottoms = vec![PADDING; widths.len()];
        for (index, parent) in preorder {
            let (column, top) = (columns[index], parent.map_or(0.0, |parent| boxes[parent].y));
            let class_box = &mut boxes[index];
            (class_box.x, class_box.y) = (
                PADDING + widths[..column].iter().sum::<f64>(),
                column_bottoms[column].max(top),
            );
            column_bottoms[column] = class_box.y + class_box.height + GAP[1];
        }

        let mut arrows = Vec::new();
        for class_box in &boxes {
            for (row, line) in class_box.lines.iter().enumerate() {
                let (x, y) = (
                    class_box.x + class_box.width,
                    class_box.y + PADDING / 2.0 + (row as f64 + 0.5) * LINE_HEIGHT,
                );
                arrows.extend(line.targets.iter().map(|&target| {
                    let (to_x, to_y) = (
                        boxes[target].x,
                        boxes[target].y + PADDING / 2.0 + LINE_HEIGHT / 2.0,
                    );
                    let bend = ((to_x - x).abs() / 2.0).clamp(GAP[0] / 2.0, 3.0 * GAP[0]);
                    Arrow {
                        path: format!(
                            "M{x} {y}C{} {y} {} {to_y} {to_x} {to_y}",
                            x + bend,
                            to_x - bend
                        ),
                        is_rule: line.is_rule,
                        is_chosen: line.is_chosen,
                    }
                }));
            }
        }
        arrows.sort_by_key(|arrow| arrow.is_chosen);
        Some(Drawing {
            width: widths.iter().sum::<f64>() + PADDING,
            height: column_bottoms.into_iter().fold(0.0, f64::max),
            boxes,
            arrows,
        })
    }
}

impl Exploration {
    /// Returns the e-graphs of the unchanged source on each target as Graphviz source. Extracted
    /// nodes are filled, and a dashed arrow is a one-way rewrite.
    pub fn dot(&self) -> String {
        let quote_label = |text: &str| {
            format!(
                "\"{}\"",
                replace_control_characters(text)
                    .replace('\\', "\\\\")
                    .replace('"', "\\\"")
                    .replace('&', "&amp;")
            )
        };
        let mut text = format!(
            "digraph egraph {{\n  label={}; rankdir=LR; compound=true;\n  node [shape=box, style=rounded, fontname=monospace];\n",
            quote_label(&self.subject)
        );
        let shown = self
            .targets
            .iter()
            .filter_map(|report| Some((report, self.select_drawn_candidate(report)?.1)));
        let graphs = shown.flat_map(|(report, candidate)| {
            candidate.graphs.iter().map(move |graph| (report, graph))
        });
        for (region, (report, graph)) in graphs.enumerate() {
            let boxes = graph
                .solution
                .trace
                .iter()
                .flat_map(|trace| build_boxes(trace, &graph.names));
            let (mut clusters, mut arrows) = (String::new(), String::new());
            for (index, class_box) in boxes.enumerate() {
                let _ = writeln!(
                    clusters,
                    "    subgraph cluster_{region}_{index} {{\n      label=\"#{}\"; style=dotted;",
                    class_box.number
                );
                for (row, line) in class_box.lines.iter().enumerate() {
                    let fill = if line.is_chosen {
                        ", style=\"rounded,filled\", fillcolor=lightblue"
                    } else {
                        ""
                    };
                    let _ = writeln!(
                        clusters,
                        "      n{region}_{index}_{row} [label={}{fill}];",
                        quote_label(&line.text)
                    );
                    let (style, width) = (
                        if line.is_rule { "dashed" } else { "solid" },
                        1 + u8::from(line.is_chosen),
                    );
                    for target in line.targets.iter().filter(|&&target| target != index) {
                        let _ = writeln!(
                            arrows,
                            "    n{region}_{index}_{row} -> n{region}_{target}_0 [lhead=cluster_{region}_{target}, style={style}, penwidth={width}];"
                        );
                    }
                }
                clusters += "    }\n";
            }
            let _ = write!(
                text,
                "  subgraph cluster_{region} {{\n    label={};\n{clusters}{arrows}  }}\n",
                quote_label(&report.name)
            );
        }
        text + "}\n"
    }
}
