//! Renders an [`Exploration`](super::Exploration) for the user.
//!
//! | File | Purpose |
//! |---|---|
//! | `text` | the terminal report and JSON |
//! | `page`, `page.html` | the HTML page and its template |
//! | `wording` | the phrases that the terminal report and the page share |
//! | `plot` | the coordinates of the page's plots |
//! | `drawing` | e-graph diagrams, for the page and for Graphviz |

mod drawing;
mod page;
mod plot;
mod text;
mod wording;
