//! End-to-end tests of `ulpwise explore`: its Pareto fronts, its clang options (against clang), and
//! its Graphviz and HTML output (in `dot` and Chromium).

mod common;

use common::{run_tool, run_ulpwise};
use serde_json::Value;

fn run_explore_json(arguments: &[&str], input: &str) -> Value {
    let (status, stdout, stderr) =
        run_ulpwise(&[&["explore", "--emit", "json"], arguments].concat(), input);
    assert_eq!((status, stderr.as_str()), (0, ""));
    serde_json::from_str(&stdout).unwrap()
}

fn as_array(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn as_f64(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn get_front(explored: &Value) -> Vec<(f64, f64)> {
    as_array(&explored["candidates"])
        .iter()
        .map(|point| (as_f64(&point["cycles"]), as_f64(&point["max_ulp"])))
        .collect()
}

#[test]
fn division_front_has_three_points() {
    let explored = run_explore_json(&["-e", "a / b", "--target", "gfx900"], "");
    assert_eq!(
        get_front(&explored),
        [(14.0, 0.5), (9.0, 2.5), (5.0, f64::MAX)]
    );
    let fastest = &explored["candidates"][2];
    assert_eq!(fastest["bound"], 2.5);
    assert_eq!(fastest["range"][0], "0x1p-126 <= magnitude(b) <= 0x1p+125");
    assert_eq!(fastest["needs"]["ir"][0], "afn");
    let step = &explored["candidates"][1]["derivation"][0];
    assert_eq!(
        (&step["rule"], &step["guard"][1]),
        (&"halve-exponent-amdgpu".into(), &"ulp >= 2.5".into())
    );

    let bounded = run_explore_json(
        &[
            "-e",
            "a / b",
            "--target",
            "gfx900",
            "--assume",
            "1 <= b <= 255",
        ],
        "",
    );
    assert_eq!(get_front(&bounded).last(), Some(&(5.0, 2.5)));
}

#[test]
fn witnesses_of_dependent_operands_name_shared_input() {
    let explored = run_explore_json(&["-e", "x/(1+abs(x))", "--target", "gfx942"], "");
    let witnesses = as_array(&explored["candidates"])
        .iter()
        .map(|point| &point["witness"]);
    let counterexamples: Vec<&Value> = as_array(&explored["targets"][0]["refused"])
        .iter()
        .map(|rewrite| &rewrite["protects"]["inputs"])
        .filter(|inputs| !inputs.is_null())
        .collect();
    assert!(!counterexamples.is_empty());
    for inputs in witnesses.chain(counterexamples) {
        let names: Vec<&Value> = as_array(inputs)
            .iter()
            .map(|input| &input["name"])
            .collect();
        assert_eq!(names, ["x"]);
    }
}

#[test]
fn front_points_are_undominated_and_reproduced_by_opt() {
    for text in [
        "x / 10",
        "2 / x",
        "a / d, b / d, c / d",
        "1 / sqrt(x)",
        "a / b + c",
        "u8(n) / 255",
    ] {
        for (objective, cost) in [("throughput", "cycles"), ("latency", "latency")] {
            let explored = run_explore_json(
                &[
                    "-e",
                    text,
                    "--target",
                    "gfx1100,sm_90,gen9",
                    "--optimize-for",
                    objective,
                ],
                "",
            );
            for points in
                as_array(&explored["candidates"]).chunk_by(|a, b| a["target"] == b["target"])
            {
                for pair in points.windows(2) {
                    assert!(as_f64(&pair[0][cost]) > as_f64(&pair[1][cost]), "{text}");
                    assert!(
                        as_f64(&pair[0]["max_ulp"]) < as_f64(&pair[1]["max_ulp"]),
                        "{text}"
                    );
                }
                for point in points {
                    if let Some(bound) = point["bound"].as_f64() {
                        let ratio = as_f64(&point["witness_ulp"]) / bound;
                        assert!((0.55..=1.0).contains(&ratio), "{text}: {point:#}");
                    }
                    let command = [
                        "opt",
                        "-e",
                        text,
                        "--target",
                        point["target"].as_str().unwrap(),
                        "--optimize-for",
                        objective,
                    ];
                    let options = point["needs"]["options"]
                        .as_str()
                        .unwrap()
                        .split_whitespace();
                    let assembly =
                        run_ulpwise(&command.into_iter().chain(options).collect::<Vec<_>>(), "").1;
                    assert!(
                        assembly.contains(&format!(" {} cycles on ", point["cycles"])),
                        "{text}: {point:#}\n{assembly}"
                    );
                }
            }
        }
    }
}

#[test]
fn range_constrains_every_division() {
    let explored = run_explore_json(
        &["-e", "a / b, c / d, sqrt(x), sqrt(y)", "--target", "gfx942"],
        "",
    );
    let range = as_array(&explored["candidates"]).last().unwrap()["range"].to_string();
    assert!(
        ["b", "d", "x", "y"]
            .iter()
            .all(|name| range.contains(&format!("magnitude({name})"))),
        "{range}"
    );
}

#[test]
fn flushed_constant_has_no_witness() {
    let explored = run_explore_json(
        &[
            "-e",
            "a / 1e-38",
            "--target",
            "gfx1100",
            "--denormal-fp-math",
            "preserve-sign",
        ],
        "",
    );
    assert!(
        as_array(&explored["candidates"])
            .iter()
            .all(|point| point["witness_ulp"].is_null()),
        "{explored:#}"
    );
}

#[test]
fn rejected_rewrite_has_failed_guard_and_counterexample() {
    let explored = run_explore_json(&["-e", "a / b", "--target", "gfx900", "--ulp", "2.5"], "");
    let rewrite = &explored["targets"][0]["refused"][0];
    assert_eq!(rewrite["sequence"], "a * rcp(b)");
    assert_eq!(
        rewrite["failed"]["reciprocal-multiply"][0],
        "magnitude(b) <= 2^(EMAX - 2)"
    );
    let divisor: f32 = rewrite["protects"]["inputs"][1]["decimal"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    assert!(!(f32::MIN_POSITIVE..=2.0_f32.powi(125)).contains(&divisor.abs()));

    let explored = run_explore_json(&["-e", "x / 10", "--target", "sm_80"], "");
    let unproved = as_array(&explored["targets"][0]["refused"])
        .iter()
        .find(|rewrite| rewrite["failed"]["limited-residual"][0] == "verified");
    assert!(unproved.unwrap()["protects"].is_object());
}

#[test]
fn without_option_excludes_instruction() {
    let sequences = |arguments: &[&str]| -> Vec<String> {
        let explored = run_explore_json(&[arguments, &["--top", "6"]].concat(), "");
        let all = as_array(&explored["candidates"])
            .iter()
            .chain(as_array(&explored["alternatives"]));
        all.map(|point| point["sequence"].as_str().unwrap().to_owned())
            .collect()
    };
    let quotient = ["-e", "x / 255", "--target", "gfx942,sm_80"];
    for (name, word) in [
        ("MIN", "min"),
        ("fma", "fma"),
        ("v_mov_b32", "v_mov"),
        ("v_mul_f64", "v_mul_f64"),
    ] {
        assert!(
            sequences(&quotient)
                .iter()
                .any(|sequence| sequence.contains(word))
        );
        let remaining = sequences(&[&quotient[..], &["--without", name]].concat());
        assert!(
            remaining.len() >= 3 && remaining.iter().all(|sequence| !sequence.contains(word)),
            "{name}"
        );
    }
    // The vendor's division sequence also contains `rcp`, so no sequence remains.
    assert!(sequences(&["-e", "a / b", "--target", "gfx900", "--without", "rcp"]).is_empty());
}

#[test]
fn alternatives_are_distinct() {
    let explored = run_explore_json(&["-e", "x / 7", "--target", "gfx942", "--top", "4"], "");
    let all = as_array(&explored["candidates"])
        .iter()
        .chain(as_array(&explored["alternatives"]));
    let distinct: std::collections::BTreeSet<&str> = all
        .map(|point| point["sequence"].as_str().unwrap())
        .collect();
    assert_eq!(
        (as_array(&explored["alternatives"]).len(), distinct.len()),
        (4, 6)
    );
}

#[test]
fn latency_objective_selects_shorter_critical_path() {
    let chosen = |objective: &str| {
        let explored = run_explore_json(
            &[
                "-e",
                "a / b",
                "--target",
                "gfx1030",
                "--ulp",
                "2.5",
                "--optimize-for",
                objective,
            ],
            "",
        );
        ["cycles", "latency"].map(|field| as_f64(&explored["targets"][0]["as_written"][field]))
    };
    let ([cycles, latency], [more, less]) = (chosen("throughput"), chosen("Latency"));
    assert!(more > cycles && less < latency);
}

const MODULE: &str = "target triple = \"amdgcn-amd-amdhsa\"
define float @blur(float %a, float %w, float %0) \"target-cpu\"=\"gfx900\" {
  %q = fdiv contract float %a, %w, !fpmath !0
  %r = fadd contract float %q, %0
  ret float %r
}
define float @\"<img src=x onerror=alert(1)>&\\22\"(float %\"</pre><script>x</script>\") {
  %\"<b>\" = fdiv float 1.0, %\"</pre><script>x</script>\"
  ret float %\"<b>\"
}
!0 = !{float 2.5}\n";

#[test]
fn function_is_explored_on_any_target() {
    let explored = run_explore_json(
        &["-", "--function", "blur", "--target", "gfx942,SM_90,gen12"],
        MODULE,
    );
    assert_eq!(as_array(&explored["targets"]).len(), 3);
    assert_eq!(explored["targets"][0]["as_written"]["max_ulp"], 2.5);
    let cycles = |more: &[&str]| {
        as_f64(
            &run_explore_json(&[&["-", "--function", "@blur"], more].concat(), MODULE)["targets"]
                [0]["as_written"]["cycles"],
        )
    };
    assert_eq!(
        [cycles(&[]), cycles(&["--assume", "1 <= w <= 9, _0 > 0"])],
        [9.0, 5.0]
    );
}

#[test]
fn invalid_input_reports_cause() {
    let cases: [(&[&str], &str); 7] = [
        (&["-"], "choose one with `--function`"),
        (&["-", "--function", "blurr"], "did you mean `blur`"),
        (
            &["-", "--function", "blur", "--assume", "z > 1"],
            "unknown name `z`",
        ),
        (&["-e", "a / b"], "needs `--target`"),
        (
            &["-e", "a / b", "--target", "gfx900,sm_81"],
            "did you mean `sm_80`",
        ),
        (
            &["-e", "a / b", "--target", "gfx900", "--without", "rpc"],
            "did you mean `rcp`",
        ),
        (
            &["-e", "a / b", "--target", "gfx900", "--html", "-", "--dot"],
            "two outputs",
        ),
    ];
    for (arguments, cause) in cases {
        let (status, stdout, stderr) = run_ulpwise(&[&["explore"], arguments].concat(), MODULE);
        assert!(
            status == 2 && stdout.is_empty() && stderr.contains(cause),
            "{stderr}"
        );
    }
}

/// With the clang options reported for a point, clang's IR must optimize to at most its cycles.
#[test]
fn clang_options_reach_reported_cycles() {
    let mut checked_count = 0;
    for (text, body) in [
        ("a / b", "a / b"),
        ("1 / sqrt(b)", "1 / __builtin_sqrtf(b)"),
        ("a / b / c", "a / b / c"),
    ] {
        let explored =
            run_explore_json(&["-e", text, "--target", "gfx900,sm_80", "--top", "3"], "");
        for point in as_array(&explored["candidates"])
            .iter()
            .chain(as_array(&explored["alternatives"]))
        {
            let target = point["target"].as_str().unwrap();
            for (language, options) in point["needs"]["clang"].as_object().unwrap() {
                let options: Vec<&str> = as_array(options)
                    .iter()
                    .map(|option| option.as_str().unwrap())
                    .collect();
                let qualifier = if language == "opencl" {
                    ""
                } else {
                    "__attribute__((device, used))"
                };
                let source =
                    format!("{qualifier} float f(float a, float b, float c) {{ return {body}; }}");
                let ir = common::compile_device_ir(language, target, &options, &source);
                let report: Value = serde_json::from_str(
                    &run_ulpwise(&["opt", "-", "--target", target, "--emit", "json"], &ir).1,
                )
                .unwrap();
                assert!(
                    as_f64(&report["functions"][0]["cycles_after"]) <= as_f64(&point["cycles"]),
                    "{language} {options:?}: {point:#}\n{ir}"
                );
                checked_count += 1;
            }
        }
    }
    assert!(checked_count > 30);
}

const NAME_WITH_MARKUP: &str = "<img src=x onerror=alert(1)>&\"";

#[test]
fn graphviz_accepts_dot_output() {
    let (status, graph, _) = run_ulpwise(
        &[
            "explore",
            "-",
            "--function",
            NAME_WITH_MARKUP,
            "--target",
            "gfx942,sm_80",
            "--dot",
        ],
        MODULE,
    );
    assert!(status == 0 && graph.starts_with("digraph") && graph.contains("filled"));
    let svg = run_tool("dot", &["-Tsvg"], &graph);
    assert!(svg.contains("double&#45;reciprocal") && svg.contains("&lt;script&gt;"));
}

/// Loads `page` in an iframe in headless Chromium, and returns the JSON value of the JavaScript
/// expression `script`, in which `d` is the page's document and `all` runs a selector.
fn evaluate_in_chromium(page: &str, script: &str, dark: bool) -> Value {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name).display().to_string();
    std::fs::write(path("page.html"), page).unwrap();
    let frame = format!(
        "<iframe width=1280 height=900 src=page.html onload=\"const d = contentDocument, all = s => [...d.querySelectorAll(s)];
         ownerDocument.querySelector('xmp').textContent = JSON.stringify({script})\"></iframe><xmp></xmp>"
    );
    std::fs::write(path("frame.html"), frame).unwrap();
    let mut options = vec![
        format!("--user-data-dir={}", path("profile")),
        format!("--blink-settings=preferredColorScheme={}", u8::from(!dark)),
        format!("file://{}", path("frame.html")),
    ];
    let fixed = "--headless --dump-dom --allow-file-access-from-files --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    options.extend(fixed.split(' ').map(str::to_owned));
    options.extend((run_tool("id", &["-u"], "").trim() == "0").then(|| "--no-sandbox".to_owned()));
    let dom = run_tool(
        "chromium",
        &options.iter().map(String::as_str).collect::<Vec<_>>(),
        "",
    );
    serde_json::from_str(
        dom.rsplit("<xmp>")
            .next()
            .unwrap()
            .split("</xmp>")
            .next()
            .unwrap(),
    )
    .unwrap()
}

#[test]
fn html_page_is_self_contained_in_both_color_schemes() {
    let page = run_ulpwise(
        &[
            "explore",
            "-",
            "--function",
            NAME_WITH_MARKUP,
            "--target",
            "gfx900,sm_90",
            "--html",
            "-",
        ],
        MODULE,
    )
    .1;
    let script = "{
        title: d.querySelector('h1').textContent,
        foreign: all('script, img, b, link, [src], [href]').length,
        fetched: contentWindow.performance.getEntriesByType('resource').length,
        marks: all('.front .mark').filter(m => m.getBoundingClientRect().width > 5).length,
        cards: all('.card').map(c => c.getBoundingClientRect().top),
        curves: all('.profile .curve').map(c => c.getBBox().height),
        chosen: all('details[open] .egraph .chosen').length,
        clipped: all('figure text').filter(t => t.getBBox().x < 0).length + all('details[open] .egraph g').filter(g => g.getBBox().width > g.firstElementChild.getBBox().width + 1).length,
        overflow: d.documentElement.scrollWidth - d.documentElement.clientWidth,
        colours: ['backgroundColor', 'color'].map(p => +contentWindow.getComputedStyle(d.body)[p].match(/\\d+/)[0]),
    }";
    for dark in [false, true] {
        let actual = evaluate_in_chromium(&page, script, dark);
        assert_eq!(actual["title"], format!("@{NAME_WITH_MARKUP}"));
        assert_eq!(
            ["foreign", "fetched", "clipped", "overflow"].map(|key| as_f64(&actual[key])),
            [0.0; 4],
            "{actual}"
        );
        assert_eq!(
            (&actual["marks"], as_array(&actual["cards"]).len()),
            (&6.into(), 6)
        );
        assert_eq!(
            actual["cards"][0], actual["cards"][2],
            "the sequences stand side by side"
        );
        // The exact sequence has a flat error curve; that of the plain `rcp` rises at extreme
        // exponents.
        assert!(
            as_f64(&actual["curves"][0]) < 50.0 && as_f64(&actual["curves"][2]) > 200.0,
            "{actual}"
        );
        assert!(as_f64(&actual["chosen"]) >= 2.0);
        let [background, text] = [0, 1].map(|index| as_f64(&actual["colours"][index]));
        assert!(
            (background - text).abs() > 150.0 && (background < text) == dark,
            "{actual}"
        );
    }
}
