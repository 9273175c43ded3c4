//! Generates LLVM IR modules of any size, each in a shape that could expose superlinear run time.

/// A workload's label, its base size, and the function that generates a module of a given size.
pub type Workload = (&'static str, usize, fn(usize) -> String);

pub const WORKLOADS: [Workload; 7] = [
    ("functions", 2000, generate_functions),
    ("dependent operations", 10_000, |count| {
        generate_chain(count, "")
    }),
    ("the same, fast math", 10_000, |count| {
        generate_chain(count, "fast")
    }),
    ("quotients of one divisor", 1000, |count| {
        format_module(&format_function(
            "f",
            &generate_quotients(count, FPMATH, |_| "%d".to_owned()),
        ))
    }),
    ("distinct constants", 1000, |count| {
        generate_constant_divisions(count, FPMATH)
    }),
    ("the same, correctly rounded", 1000, |count| {
        generate_constant_divisions(count, "")
    }),
    ("branches", 1000, generate_branches),
];

const FPMATH: &str = ", !fpmath !0";

fn format_module(functions: &str) -> String {
    format!("{functions}!0 = !{{float 2.5}}\n")
}

fn format_function(name: &str, body: &str) -> String {
    format!(
        "define void @{name}(ptr addrspace(1) %p, float %d, float %v0) {{\n{body}  ret void\n}}\n"
    )
}

fn format_store(value: &str) -> String {
    format!("  store volatile float {value}, ptr addrspace(1) %p\n")
}

/// Generates `count` divisions of loaded values. `divisor` maps a division's index to its divisor,
/// and `fpmath` is the metadata suffix of each, or empty.
fn generate_quotients(count: usize, fpmath: &str, divisor: impl Fn(usize) -> String) -> String {
    let quotient = |n: usize| {
        format!(
            "  %x{n} = load volatile float, ptr addrspace(1) %p\n  %q{n} = fdiv float %x{n}, {}{fpmath}\n{}",
            divisor(n),
            format_store(&format!("%q{n}"))
        )
    };
    (0..count).map(quotient).collect()
}

/// Generates `count` functions with three divisions each, about 480 bytes per function.
pub fn generate_functions(count: usize) -> String {
    let body = generate_quotients(3, FPMATH, |n| ["%d", "3.0", "%v0"][n].to_owned());
    format_module(
        &(0..count)
            .map(|n| format_function(&format!("f{n}"), &body))
            .collect::<String>(),
    )
}

fn generate_constant_divisions(count: usize, fpmath: &str) -> String {
    format_module(&format_function(
        "f",
        &generate_quotients(count, fpmath, |n| format!("{}.0", n + 3)),
    ))
}

/// Generates one dependency chain of `count` instructions that have the fast-math `flags`.
fn generate_chain(count: usize, flags: &str) -> String {
    let instruction = |n: usize| {
        let (operation, fpmath) = [("fadd", ""), ("fdiv", FPMATH), ("fmul", "")][n % 3];
        format!(
            "  %v{} = {operation} {flags} float %v{n}, %d{fpmath}\n",
            n + 1
        )
    };
    format_module(&format_function(
        "f",
        &((0..count).map(instruction).collect::<String>() + &format_store(&format!("%v{count}"))),
    ))
}

/// Generates `count` consecutive if-then blocks, each with a division in its conditional arm.
fn generate_branches(count: usize) -> String {
    let branch = |n: usize| {
        format!(
            "  br label %b{n}\nb{n}:\n  %c{n} = fcmp ogt float %v{n}, 1.0\n  br i1 %c{n}, label %t{n}, label %j{n}\n\
            t{n}:\n  %q{n} = fdiv float %d, %v{n}{FPMATH}\n  br label %j{n}\n\
            j{n}:\n  %v{} = phi float [%q{n}, %t{n}], [%v{n}, %b{n}]\n",
            n + 1
        )
    };
    format_module(&format_function(
        "f",
        &((0..count).map(branch).collect::<String>() + &format_store(&format!("%v{count}"))),
    ))
}
