//! Tests of `ulpwise cc` with the real clang, directly and as a CMake compiler launcher. Most run a
//! command with and without the launcher, and compare the outputs.
//!
//! - `back_end`: code that is not rewritten compiles identically.
//! - `caches`: ccache and sccache.
//! - `streams`: standard input, pipes, files that the driver writes, and signals.

mod back_end;
mod caches;
#[path = "../common/mod.rs"]
mod common;
mod streams;

use common::TestDirectory;

/// A kernel and a host function, with the declarations that the HIP and CUDA headers would supply.
const KERNEL: &str = "struct dim3 { unsigned x, y, z; };
extern \"C\" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern \"C\" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#include \"scale.h\"
__attribute__((global)) void NAME(float *p) { int unused; p[0] = p[1] / SCALE; }
float host(float x) { return x / SCALE; }\n";

const HIP: &str = "clang++-22 -x hip -O3 -nogpuinc -nogpulib -DNAME=k -cuid=1 --offload-arch=gfx900 --offload-arch=gfx942";

const OPENCL_KERNEL: &str = "kernel void scale_value(global float *p) { p[0] = p[1] / 255.0f; }\n";

const OPENCL: &str = "clang-22 --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -O3";

fn create_source_directory() -> TestDirectory {
    TestDirectory::with_files(&[
        ("k.hip", KERNEL),
        ("k.cu", KERNEL),
        ("k.cl", OPENCL_KERNEL),
        ("scale.h", "#define SCALE 255.0f\n"),
    ])
}

/// Returns the mnemonics of the vector instructions, except moves, for `chip` in the HIP `object`.
fn disassemble_hip_object(directory: &TestDirectory, object: &str, chip: &str) -> String {
    directory.run_shell(&format!(
        "llvm-objcopy-22 --dump-section .hip_fatbin=bundle {object} /dev/null
        clang-offload-bundler-22 --unbundle --type=o --targets=hipv4-amdgcn-amd-amdhsa--{chip} --input=bundle --output=code
        llvm-objdump-22 -d code | grep -oP '^\\s+v_(?!mov)\\w+'"
    ))
}

#[test]
fn cmake_launcher_optimizes_device_code_and_preserves_host_code() {
    // Without an installed SDK, CMake cannot identify the compiler, so this file describes it.
    let toolchain = "foreach(language HIP CUDA)
        set(CMAKE_${language}_COMPILER clang++-22)
        set(CMAKE_${language}_COMPILER_ID Clang)
        set(CMAKE_${language}_COMPILER_VERSION 22)
        set(CMAKE_${language}_COMPILER_ID_RUN 1)
        set(CMAKE_${language}_COMPILER_FORCED 1)
        set(CMAKE_${language}_STANDARD_COMPUTED_DEFAULT 17)
        set(CMAKE_${language}_EXTENSIONS_COMPUTED_DEFAULT ON)
        set(CMAKE_${language}_FLAGS_INIT \"-nogpuinc -nogpulib -DNAME=${language} -cuid=${language}\")
    endforeach()
    string(APPEND CMAKE_CUDA_FLAGS_INIT \" --cuda-feature=+ptx80 -Wno-unknown-cuda-version\")
    set(CMAKE_HIP_COMPILER_ROCM_ROOT ${CMAKE_CURRENT_LIST_DIR}/sdk)
    set(CMAKE_CUDA_COMPILER_TOOLKIT_ROOT ${CMAKE_CURRENT_LIST_DIR}/sdk)
    set(CMAKE_CUDA_COMPILER_LIBRARY_ROOT ${CMAKE_CURRENT_LIST_DIR}/sdk)";
    let directory = create_source_directory();
    std::fs::write(directory.get_path("toolchain.cmake"), toolchain).unwrap();
    std::fs::write(directory.get_path("CMakeLists.txt"), "cmake_minimum_required(VERSION 3.21)\nproject(both LANGUAGES HIP CUDA)\nadd_library(both STATIC k.hip k.cu)\n").unwrap();
    directory.run_shell("mkdir -p sdk/lib/cmake/hip-lang sdk/include; touch sdk/lib/cmake/hip-lang/hip-lang-config.cmake sdk/include/cuda_runtime.h");
    let [plain, launched] = [("plain", ""), ("launched", "ulpwise;cc")].map(|(build, launcher)| {
        let output = directory.run_shell(&format!(
            "cmake -B {build} --toolchain $PWD/toolchain.cmake -DCMAKE_BUILD_TYPE=Release '-DCMAKE_HIP_ARCHITECTURES=gfx900;gfx942' \
                -DCMAKE_CUDA_ARCHITECTURES=80-real '-DCMAKE_HIP_COMPILER_LAUNCHER={launcher}' '-DCMAKE_CUDA_COMPILER_LAUNCHER={launcher}'
            cmake --build {build}"
        ));
        assert!(!output.contains("as usual"), "{output}");
        let objects = format!("{build}/CMakeFiles/both.dir");
        let sass = directory.run_shell(&format!(
            "llvm-objcopy-22 --dump-section .nv_fatbin=fatbin {objects}/k.cu.o /dev/null
            tail -c +$(($(grep -abo ELF fatbin | head -1 | cut -d: -f1))) fatbin > cubin
            nvdisasm -c cubin | grep -cP '/\\*[0-9a-f]{{4}}\\*/\\s+(?!NOP)'"
        ));
        let [old, new] = ["gfx900", "gfx942"].map(|chip| disassemble_hip_object(&directory, &format!("{objects}/k.hip.o"), chip).lines().count());
        (directory.run_shell(&format!("cd {objects}; llvm-objdump-22 -dr k.hip.o k.cu.o")), [old, new, sass.trim().parse().unwrap()])
    });
    assert!(plain.0.contains("divss"));
    assert_eq!(plain.0, launched.0);
    assert!(
        plain
            .1
            .iter()
            .zip(launched.1)
            .all(|(before, after)| 2 * after < *before),
        "{:?} {:?}",
        plain.1,
        launched.1
    );
}

#[test]
fn diagnostics_dependencies_and_exit_status_match_clang() {
    let directory = create_source_directory();
    for (options, succeeds) in [
        ("-Wall -lunused", true),
        ("-Wall -Werror", false),
        ("-Dint=+", false),
        ("--no-such-option", false),
        ("missing.hip", false),
    ] {
        let [expected, actual] = ["", "ulpwise cc"].map(|launcher| {
            let outcome = directory.try_run_shell(&format!("rm -f k.d k.o; {launcher} {HIP} {options} -MD -MF k.d -c k.hip || {{ echo status $?; ls; false; }}; cat k.d"));
            assert_eq!(outcome.0, succeeds, "{options}: {}", outcome.1);
            outcome.1
        });
        assert!(expected.contains(if succeeds { "scale.h" } else { "error" }));
        assert_eq!(expected, actual);
    }
}

#[test]
fn back_end_diagnostics_and_records_match_clang() {
    let source = "__attribute__((device, noinline, warning(\"no\"))) void bad(float *);
        __attribute__((device, used)) void k(float *p) { volatile float big[300]; big[(int)p[3]] = 1; p[0] = p[1] / 255;
        #pragma clang diagnostic ignored \"-Wattribute-warning\"
        bad(p); }";
    let directory = TestDirectory::with_files(&[("k.hip", source)]);
    for (options, query, marker) in [
        ("-Werror", "echo quiet", "quiet"),
        (
            "-Wframe-larger-than=100 --serialize-diagnostics k.dia",
            "strings k.dia",
            "k.hip:2:",
        ),
        ("-fdiagnostics-format=sarif", "true", "sarif"),
        (
            "-fsave-optimization-record",
            "grep -h ^Pass *.yaml | sort -u",
            "asm-printer",
        ),
        (
            "-frecord-command-line -g -grecord-command-line",
            "grep -o 'driver-mode.*' k.s",
            "-O3",
        ),
    ] {
        let [expected, actual] = ["", "ulpwise cc"].map(|launcher| {
            let compiler = HIP.replace("--offload-arch=gfx900", "--cuda-device-only");
            directory.run_shell(&format!(
                "{launcher} {compiler} {options} -S k.hip -o k.s; {query}"
            ))
        });
        assert!(expected.contains(marker), "{expected}");
        assert_eq!(expected, actual);
        assert!(
            !directory.read_file("k.s").contains("div_scale"),
            "{options}"
        );
    }
    let output = create_source_directory().run_shell("ulpwise cc clang++-22 -x cuda -O3 -w -nogpuinc -nogpulib -DNAME=k --cuda-feature=+ptx80 --offload-arch=sm_80 -Xcuda-ptxas -v -c k.cu");
    assert!(
        output.contains("registers") && !output.contains("-cc1"),
        "{output}"
    );
}

#[test]
fn arguments_are_passed_without_shell_expansion() {
    let directory = create_source_directory();
    directory.run_shell(&format!(
        r#"name=$'a "b\\c" $(touch ran) `touch ran`;\n\'é'; cp k.hip "$name.hip"; mkdir tmp
        TMPDIR=$PWD/tmp ulpwise cc {HIP} -w "-DUNUSED=$name" -c "$name.hip" -o "$name.o"
        cp "$name.o" k.o; test ! -e ran; rmdir tmp"#
    ));
    assert!(!disassemble_hip_object(&directory, "k.o", "gfx900").contains("div_scale"));
}

#[test]
fn unsupported_jobs_run_unmodified_with_one_notice() {
    let directory = create_source_directory();
    let output = directory.run_shell(&format!("ulpwise cc {HIP} -w -fgpu-rdc -c k.hip; {HIP} -w -fgpu-rdc -c k.hip -o usual.o; cmp k.o usual.o"));
    assert!(
        output.lines().count() == 1 && output.contains("-fgpu-rdc"),
        "{output}"
    );

    let output = directory.run_shell(&format!(
        "ulpwise cc {HIP} -w --offload-arch=gfx906 -c k.hip"
    ));
    assert!(
        output.lines().count() == 1 && output.contains("gfx906"),
        "{output}"
    );
    assert_eq!(
        ["gfx906", "gfx942"]
            .map(|chip| disassemble_hip_object(&directory, "k.o", chip).contains("div_scale")),
        [true, false]
    );

    let model = include_str!("../../cost-models/gfx900.json").replacen("gfx900", "gfx906", 1);
    std::fs::write(directory.get_path("gfx906.json"), model).unwrap();
    assert_eq!(
        directory.run_shell(&format!(
            "ulpwise cc --cost-model gfx906.json {HIP} -w --offload-arch=gfx906 -c k.hip"
        )),
        ""
    );
    assert!(!disassemble_hip_object(&directory, "k.o", "gfx906").contains("div_scale"));

    assert_eq!(
        directory.run_shell("echo 'int x;' > h.c; ulpwise cc clang-22 -c h.c; test -e h.o"),
        ""
    );
    assert!(
        directory
            .run_shell("ulpwise cc cc -c h.c")
            .contains("as usual")
    );
}

#[test]
fn opencl_compiles_from_stdin_to_stdout() {
    let directory = TestDirectory::with_files(&[(
        "k.cl",
        "kernel void k(global float *p) { p[0] = p[1] / p[2]; }",
    )]);
    let output = directory.run_shell("ulpwise cc --verify --remarks clang-22 -g --target=amdgcn-amd-amdhsa -mcpu=gfx1100 -nogpulib -S -x cl - -o - < k.cl");
    assert!(
        output.contains("by halve-exponent-amdgpu")
            && output.contains("v_rcp_f32")
            && !output.contains("frexp"),
        "{output}"
    );
}

#[test]
fn saved_temporaries_are_optimized_or_a_notice_is_printed() {
    let directory = create_source_directory();
    let command = format!("ulpwise cc {HIP} -w -c k.hip");
    for options in ["-save-temps", "--offload-new-driver"] {
        assert_eq!(directory.run_shell(&format!("{command} {options}")), "");
        let code = disassemble_hip_object(&directory, "k.o", "gfx942");
        assert!(!code.contains("div_scale"), "{options}: {code}");
    }
    assert_eq!(
        directory.run_shell(&format!("{command} --offload-new-driver -save-temps")),
        "ulpwise: compiled as usual: the device code is optimized at link time, or not at all\n"
    );
    assert!(disassemble_hip_object(&directory, "k.o", "gfx942").contains("div_scale"));
}

#[test]
fn back_end_remarks_keep_their_location_and_hip_options_cause_no_warning() {
    let directory = create_source_directory();
    let [expected, actual] = ["", "ulpwise cc"].map(|launcher| {
        directory.run_shell(&format!(
            "{launcher} {HIP} --gpu-max-threads-per-block=256 -fgpu-allow-device-init \
                -Rpass-analysis=kernel-resource-usage -c k.hip 2>&1 | sed -E 's/GPRs: [0-9]+/GPRs/'"
        ))
    });
    assert!(expected.contains("k.hip:5:1: remark"), "{expected}");
    assert_eq!(actual, expected);
    assert!(!disassemble_hip_object(&directory, "k.o", "gfx942").contains("div_scale"));
}
