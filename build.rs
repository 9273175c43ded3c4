//! Rules, cost models and sketches are embedded, so a file added to their folders must rebuild the crate.

fn main() {
    println!("cargo::rerun-if-changed=rules");
    println!("cargo::rerun-if-changed=cost-models");
    println!("cargo::rerun-if-changed=sketches");
}
