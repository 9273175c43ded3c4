//! Tests of `ulpwise cc` with the real ccache and sccache, in each order of launcher and cache.
//! Each build is checked for the object's checksum and for the number of cache hits.

use std::net::TcpListener;

use crate::common::TestDirectory;
use crate::create_source_directory;

/// The build uses a `.cu` file, because sccache 0.4 caches neither HIP nor `-x cuda`.
const OPTIONS: &str = "-O3 -w -nogpuinc -nogpulib -DNAME=k -cuid=1 --cuda-feature=+ptx80 --offload-arch=sm_80 -c k.cu -o k.o";

/// A source directory with its own empty caches, and its own sccache server port.
struct Project {
    directory: TestDirectory,
    environment: String,
}

impl Project {
    fn new() -> Project {
        let directory = create_source_directory();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        // ccache's direct mode skips files modified in the second of the compilation, so backdate
        // them.
        directory.run_shell(": > empty.conf; touch -d yesterday *");
        Project {
            directory,
            environment: format!(
                "unset ${{!CCACHE_@}} ${{!SCCACHE_@}}
                export CCACHE_DIR=$PWD/ccache-data CCACHE_CONFIGPATH=$PWD/empty.conf
                export SCCACHE_DIR=$PWD/sccache-data SCCACHE_CONF=$PWD/empty.conf SCCACHE_SERVER_PORT={port}
                clang=$(command -v clang++-22)"
            ),
        }
    }

    fn run_script(&self, script: &str) -> String {
        self.directory
            .run_shell(&format!("{}\n{script}", self.environment))
    }

    /// Runs `compiler`, and returns its output followed by the object's checksum.
    fn build_object(&self, compiler: &str) -> String {
        self.run_script(&format!("rm -f k.o; {compiler} {OPTIONS}; cksum k.o"))
    }

    fn count_hits(&self, cache: &str) -> usize {
        let query = match cache {
            "ccache" => "ccache --print-stats | grep -E '^(direct|preprocessed)_cache_hit'",
            _ => "sccache --show-stats | grep -E '^Cache hits +[0-9]+$'",
        };
        let statistics = self.run_script(query);
        let words = statistics.split_whitespace();
        words.filter_map(|word| word.parse::<usize>().ok()).sum()
    }

    /// Builds with `compiler`, and asserts the object's checksum and the number of new `cache`
    /// hits.
    #[track_caller]
    fn check_build(&self, cache: &str, compiler: &str, expected: &str, expected_hits: usize) {
        let hits_before = self.count_hits(cache);
        assert_eq!(self.build_object(compiler), expected, "{compiler}");
        let hits = self.count_hits(cache) - hits_before;
        assert_eq!(hits, expected_hits, "{compiler}");
    }

    /// Returns the checksums of uncached builds without and with the launcher.
    fn build_references(&self) -> [String; 2] {
        let checksums = ["$clang", "ulpwise cc $clang"].map(|command| self.build_object(command));
        assert_ne!(checksums[0], checksums[1]);
        checksums
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        let script = format!("{}\nsccache --stop-server", self.environment);
        self.directory.try_run_shell(&script);
    }
}

#[test]
fn plain_and_optimized_objects_are_cached_separately() {
    for cache in ["ccache", "sccache"] {
        let project = Project::new();
        let [plain, optimized] = project.build_references();
        for hit_count in [0, 1] {
            project.check_build(cache, &format!("{cache} $clang"), &plain, hit_count);
            let launched = format!("ulpwise cc {cache} $clang");
            project.check_build(cache, &launched, &optimized, hit_count);
        }
    }
}

#[test]
fn the_key_covers_the_launcher_its_options_and_the_compiler() {
    for cache in ["ccache", "sccache"] {
        let project = Project::new();
        let [_, optimized] = project.build_references();
        project.run_script(
            "cp $(command -v ulpwise) launcher; echo '# No rules.' > own.rules
            printf '#!/bin/sh\\nexec %s \"$@\"\\n' $clang > clang-wrapper; chmod +x clang-wrapper",
        );
        let command = format!("./launcher cc --rules own.rules {cache} ./clang-wrapper");
        project.check_build(cache, &command, &optimized, 0);
        for file in ["launcher", "own.rules", "clang-wrapper"] {
            project.check_build(cache, &command, &optimized, 1);
            project.run_script(&format!("echo >> {file}"));
            project.check_build(cache, &command, &optimized, 0);
        }
        let with_option = command.replace("--rules", "--verify --rules");
        project.check_build(cache, &with_option, &optimized, 0);
    }
}

#[test]
fn a_compiler_that_is_a_link_to_a_cache_is_optimized_and_cached() {
    for cache in ["ccache", "sccache"] {
        let project = Project::new();
        let [_, optimized] = project.build_references();
        project.run_script(&format!(
            "mkdir bin; ln -s $(command -v {cache}) bin/clang++-22"
        ));
        for hit_count in [0, 1, 1, 1] {
            let command = "PATH=$PWD/bin:$PATH ulpwise cc clang++-22";
            project.check_build(cache, command, &optimized, hit_count);
        }
    }
}

#[test]
fn ccache_behind_a_script_does_not_replay_the_job_list() {
    let project = Project::new();
    let [_, optimized] = project.build_references();
    project.run_script(
        "printf '#!/bin/sh\\nexec ccache %s \"$@\"\\n' $clang > wrapper; chmod +x wrapper",
    );
    for _ in 0..4 {
        project.check_build("ccache", "ulpwise cc ./wrapper", &optimized, 0);
    }
}

#[test]
fn a_cache_in_front_of_the_launcher_gives_the_optimized_object() {
    let project = Project::new();
    let [plain, optimized] = project.build_references();
    // ccache takes the compiler's path for a second source file, and caches nothing.
    for (cache, second_hit_count) in [("ccache", 0), ("sccache", 1)] {
        project.check_build(cache, &format!("{cache} $clang"), &plain, 0);
        let command = format!("{cache} ulpwise cc $clang");
        project.check_build(cache, &command, &optimized, 0);
        project.check_build(cache, &command, &optimized, second_hit_count);
    }
}

#[test]
fn ccache_runs_the_launcher_as_its_prefix() {
    let project = Project::new();
    let [plain, optimized] = project.build_references();
    project.check_build("ccache", "ccache $clang", &plain, 0);
    let command =
        "CCACHE_PREFIX='ulpwise cc' CCACHE_EXTRAFILES=$(command -v ulpwise) ccache $clang";
    for hit_count in [0, 1] {
        project.check_build("ccache", command, &optimized, hit_count);
    }
}

#[test]
fn an_incomplete_ccache_key_gets_a_warning() {
    let project = Project::new();
    let [_, optimized] = project.build_references();
    for (command, missing_file) in [
        ("CCACHE_PREFIX='ulpwise cc' ccache $clang", "/ulpwise,"),
        ("ccache ulpwise cc clang++-22", "/clang,"),
    ] {
        // ccache replays the warning with the object.
        for _ in 0..2 {
            let output = project.build_object(command);
            assert!(
                output.contains("ccache does not hash")
                    && output.contains(missing_file)
                    && output.ends_with(&optimized),
                "{command}: {output}"
            );
        }
    }
}

#[test]
fn a_transient_failure_leaves_no_unoptimized_object_in_the_cache() {
    for cache in ["ccache", "sccache"] {
        let project = Project::new();
        let [_, optimized] = project.build_references();
        project.run_script(
            "printf '#!/bin/sh\\nmkdir failed 2> /dev/null && exit 1\\nexec ptxas \"$@\"\\n' > flaky-ptxas
            chmod +x flaky-ptxas",
        );
        let command = format!("ulpwise cc {cache} $clang --ptxas-path=$PWD/flaky-ptxas");
        for hit_count in [0, 0, 1] {
            project.check_build(cache, &command, &optimized, hit_count);
        }
    }
}

#[test]
fn compile_error_through_a_cache_matches_clang() {
    let project = Project::new();
    let [expected, with_ccache, with_sccache] = ["", "ulpwise cc ccache", "ulpwise cc sccache"]
        .map(|launcher| {
            project.run_script(&format!(
                "{launcher} $clang {OPTIONS} -Dunused=+ || echo status $?"
            ))
        });
    assert!(expected.contains("error:") && expected.ends_with("status 1\n"));
    assert_eq!(with_ccache, expected);
    assert_eq!(with_sccache, expected);
}
