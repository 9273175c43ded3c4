//! The commands other than `opt`, each with its report.
//!
//! | Module | Contents |
//! |---|---|
//! | `check` | proves or refutes rules and pairs of functions |
//! | `explore` | the trade-off between cycles and accuracy |
//! | `discover` | synthesizes and proves instruction sequences |
//! | `compare` | the optimizations that a vendor's compiler misses |
//! | `export` | translates rules and optimized expressions into code for other tools |
//! | `template` | renders the Jinja templates of generated files |

pub mod check;
pub mod compare;
pub mod discover;
pub mod explore;
pub mod export;
mod template;
