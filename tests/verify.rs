//! Tests that `opt --verify` proves its rewrites by replaying their derivations. The kernel's unit
//! tests cover derivations that must be rejected.

mod common;

use ulpwise::{
    Expression, Mode, Optimized, Options, Source, Verdict, optimize_expression, optimize_ir,
};

fn make_options(target: &str) -> Options {
    let mut options = common::make_options(target);
    options.verify = true;
    options
}

/// Asserts that each rewritten region is proved by replay, and returns their number.
fn count_replayed_regions(optimized: &Optimized, context: &str) -> usize {
    for region in &optimized.verified {
        let is_replayed = region.verdict == Verdict::Proved && region.method.starts_with("replay");
        assert!(is_replayed, "{context}: {region}");
    }
    optimized.verified.len()
}

#[test]
fn verification_replays_every_region_and_leaves_the_output_unchanged() {
    let all_targets = &["gfx900", "gfx942", "sm_80"][..];
    for (ir, targets) in [
        (common::SUITE, all_targets),
        (include_str!("data/second.ll"), all_targets),
        (
            include_str!("data/verify/deviatoric-strain.ll"),
            &["gfx942"],
        ),
        (
            include_str!("data/verify/reciprocal-of-quotient.ll"),
            &["sm_80"],
        ),
    ] {
        for target in targets {
            let optimized =
                optimize_ir(Source::new("input.ll", ir), &make_options(target)).unwrap();
            assert!(count_replayed_regions(&optimized, target) > 0);
            assert_eq!(optimized.text, common::optimize(ir, target).text);
        }
    }
}

#[test]
fn derivations_with_equalities_fusion_and_shared_roots_are_replayed() {
    let texts = [
        "-(a / -b), c / b",
        "select(c > 0, a / d, b / d)",
        "a / b + c, c - a / b",
        "a / d + b / d, (a / b) / c",
        "a / sqrt(x), b / sqrt(x), -c / sqrt(x)",
        "1 / sqrt(x) + y, sqrt(x)",
        "(x * y) / y + a / (b / c)",
        "x / -4 + y",
    ];
    let mut region_count = 0;
    for target in ["gfx900", "sm_80"] {
        for mode in [Mode::IEEE, Mode::FLUSH] {
            let mut options = make_options(target);
            options.denormals_f32 = Some(mode);
            options.emit = Some(ulpwise::Emit::Llvm);
            for text in texts {
                for (flags, ulps) in [("", "0"), ("", "3"), ("contract,arcp", "3"), ("fast", "0")] {
                    let mut expression = Expression::new(text);
                    expression.flags = flags.parse().unwrap();
                    expression.ulps = ulps.parse().unwrap();
                    let optimized = optimize_expression(&expression, &options).unwrap();
                    let context = format!("{text} [{flags}; {ulps} ulp; {mode}] on {target}");
                    region_count += count_replayed_regions(&optimized, &context);
                }
            }
        }
    }
    assert!(region_count > 80, "{region_count}");
}

#[test]
fn an_instance_of_a_user_rule_is_proved_or_refuted() {
    // The library adds rules without checking them. This one is wrong where `1 / b` flushes.
    let mut options = make_options("gfx900");
    options.rules = ulpwise::Rules::default();
    let rule = "unguarded: a / b => a * rcp(b) for f32 if ulp >= 2.5";
    options.rules.add(Source::new("test.rules", rule)).unwrap();
    let mut expression = Expression::new("a / b");
    expression.ulps = "2.5".parse().unwrap();
    let verified = optimize_expression(&expression, &options).unwrap().verified;
    assert_eq!(verified[0].verdict, Verdict::Refuted);
    assert!(verified[0].counterexample.is_some());

    expression.assumptions = vec!["1 <= b <= 255".to_owned()];
    let optimized = optimize_expression(&expression, &options).unwrap();
    assert_eq!(count_replayed_regions(&optimized, rule), 1);
}
