#!/usr/bin/env bash
# Times `ulpwise check` beside its peers, in one run: a 2^32 sweep beside the same loop in C, and
# each question in the folder $1 (NAME.ll with NAME.smt2) beside z3 and bitwuzla.
# Needs gcc, and `pip install z3-solver bitwuzla`.
set -euo pipefail
questions=$(realpath "$1")
cd "$(dirname "$0")/.."
cargo build --locked --release
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
limit=40

# timed ANSWER COMMAND...: the seconds that it takes, or the limit. Its output must match ANSWER.
timed() {
    local start=$EPOCHREALTIME status=0
    timeout "$limit" "${@:2}" > "$work/answer" 2>&1 || status=$?
    if ((status == 124)); then echo "$limit"; return; fi
    grep -Eq "$1" "$work/answer" || { cat "$work/answer" >&2; return 1; }
    awk -v start="$start" -v end="$EPOCHREALTIME" 'BEGIN { printf "%.3f\n", end - start }'
}

gcc -O3 -march=native -fopenmp -ffp-contract=off benches/sweep.c -o "$work/sweep"
ours=$(timed '^proved.*sweep' target/release/ulpwise check benches/sweep.ll)
theirs=$(timed '^3 differ' "$work/sweep")
echo "sweep: ulpwise $ours s, C $theirs s"

bitwuzla='import sys, bitwuzla as b; b.Parser(b.TermManager(), b.Options()).parse(sys.argv[1])'
for pair in "$questions"/*.ll; do
    ours=$(timed '^(proved|refuted) ' target/release/ulpwise check "$pair")
    z3=$(timed '^(un)?sat' z3 "${pair%.ll}.smt2")
    other=$(timed '^(un)?sat' python3 -c "$bitwuzla" "${pair%.ll}.smt2")
    echo "$(basename "$pair" .ll) $ours $z3 $other"
done | awk 'BEGIN { print "question ulpwise z3 bitwuzla" }
    { print; ours += $2; z3 += $3; other += $4 }
    END { print "sum", ours, z3, other; printf "ratio 1/%d\n", (z3 < other ? z3 : other) / ours }'
