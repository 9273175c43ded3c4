//! Cooperation with ccache and sccache, which may run before or after the launcher.
//!
//! A cache keys an object by its compiler, arguments and source, and knows nothing of a launcher.
//! So `ulpwise cc ccache clang ARGUMENTS` runs `ccache SHIM --ulpwise-key=HASH ARGUMENTS`. The shim
//! is a symbolic link to this program, which behaves as `ulpwise cc clang` when run by that name.
//! The hash covers everything else that the object depends on.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use xxhash_rust::xxh3::Xxh3;

use crate::cli::toolchain::capture_output;
use crate::cli::toolchain::driver::Plan;

/// The shim's exit status when a job has failed. The cache stores nothing, and the outer launcher
/// compiles again without the cache. The value is `EX_TEMPFAIL`.
pub const RETRY_UNCACHED: u8 = 75;

/// The hidden option of `cc` with which the shim runs.
pub const SHIM_OPTION: &str = "cache-shim";

/// The argument that adds a hash to the cache's key. The shim removes it before running clang.
const KEY_OPTION: &str = "--ulpwise-key=";

/// The file beside the shim that holds the launcher's options and the compiler, as JSON.
const SHIM_ARGUMENTS_FILE: &str = "ulpwise-shim.json";

/// The command after `ulpwise cc`, split into an optional cache, the compiler and its arguments.
pub struct Invocation<'a> {
    pub cache: Option<Cache<'a>>,
    pub compiler: OsString,
    pub arguments: &'a [OsString],
}

/// ccache or sccache.
pub struct Cache<'a> {
    program: PathBuf,
    /// ccache's `KEY=VALUE` arguments.
    settings: &'a [OsString],
}

impl<'a> Invocation<'a> {
    /// Recognizes `ccache clang`, `sccache clang`, and a `clang` that is a link to either.
    pub fn parse(command: &'a [OsString]) -> Invocation<'a> {
        let mut cache = None;
        let mut compiler_index = 0;
        if is_cache_name(Path::new(&command[0])) {
            let is_compiler = |word: &OsString| !word.as_encoded_bytes().contains(&b'=');
            if let Some(setting_count) = command[1..].iter().position(is_compiler) {
                compiler_index = 1 + setting_count;
                cache = Some(Cache {
                    program: PathBuf::from(&command[0]),
                    settings: &command[1..compiler_index],
                });
            }
        }
        let mut compiler = command[compiler_index].clone();
        if let Some((program, real_compiler)) = resolve_masquerade(&compiler) {
            compiler = real_compiler.into();
            cache.get_or_insert(Cache::new(program));
        }
        // sccache cannot parse `ulpwise cc clang ...`, and runs it uncached as its child.
        let cache = cache.or_else(|| find_parent_program("sccache").map(Cache::new));
        Invocation {
            cache,
            compiler,
            arguments: &command[compiler_index + 1..],
        }
    }

    /// The command that compiles through `cache`, with its shim in `directory`.
    pub fn build_cached_command(
        &self,
        cache: &Cache<'_>,
        launcher: &Launcher<'_>,
        plan: &Plan,
        directory: &Path,
    ) -> io::Result<Command> {
        let compiler = which::which(&self.compiler).map_err(io::Error::other)?;
        let key = compute_key(launcher, &compiler, plan)?;
        // ccache infers the kind of compiler from this name.
        let shim = directory.join(compiler.file_name().unwrap_or_default());
        #[cfg(unix)]
        std::os::unix::fs::symlink(env::current_exe()?, &shim)?;
        #[cfg(not(unix))]
        fs::copy(env::current_exe()?, &shim)?;
        let shim_arguments = [launcher.options, &[compiler.into()]].concat();
        fs::write(
            directory.join(SHIM_ARGUMENTS_FILE),
            serde_json::to_vec(&shim_arguments)?,
        )?;
        let mut command = Command::new(&cache.program);
        command
            .args(cache.settings)
            .arg(shim)
            .arg(format!("{KEY_OPTION}{key:032x}"))
            .args(self.arguments);
        // These settings would replace the shim, or send it to another machine.
        for name in ["CCACHE_COMPILER", "CCACHE_PREFIX", "CCACHE_PREFIX_CPP"] {
            command.env(name, "");
        }
        Ok(command)
    }
}

impl Cache<'_> {
    fn new(program: PathBuf) -> Self {
        Cache {
            program,
            settings: &[],
        }
    }
}

/// How the launcher was configured.
pub struct Launcher<'a> {
    /// The arguments between `cc` and the compiler's command line.
    pub options: &'a [OsString],
    /// The rule files and cost models that they name.
    pub input_files: Vec<PathBuf>,
}

fn is_cache_name(program: &Path) -> bool {
    program
        .file_stem()
        .is_some_and(|name| name == "ccache" || name == "sccache")
}

/// If `compiler` is a symbolic link to a cache ("masquerading", in ccache's manual), returns that
/// cache and the real compiler of the same name that it would run.
fn resolve_masquerade(compiler: &OsStr) -> Option<(PathBuf, PathBuf)> {
    let find_cache = |link: &Path| link.canonicalize().ok().filter(|path| is_cache_name(path));
    let link = which::which(compiler).ok()?;
    let cache = find_cache(&link)?;
    let search_path = env::var_os("CCACHE_PATH").or_else(|| env::var_os("PATH"));
    let real_compiler = which::which_in_global(link.file_name()?, search_path)
        .ok()?
        .find(|candidate| find_cache(candidate).is_none())?;
    Some((cache, real_compiler))
}

/// The executable of the parent process, if its file name is `name`.
fn find_parent_program(name: &str) -> Option<PathBuf> {
    #[cfg(unix)]
    let program = fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    #[cfg(not(unix))]
    let program = None::<PathBuf>;
    program.filter(|path| path.ends_with(name))
}

/// Hashes the inputs that the cache does not know of: this executable, its options and input files,
/// and the programs and device libraries of the jobs.
fn compute_key(launcher: &Launcher<'_>, compiler: &Path, plan: &Plan) -> io::Result<u128> {
    let mut hasher = Xxh3::new();
    hasher.update(&serde_json::to_vec(&(
        launcher.options,
        &plan.version_line,
    ))?);
    let mut paths = vec![env::current_exe()?, compiler.to_owned()];
    paths.extend_from_slice(&launcher.input_files);
    for job in &plan.jobs {
        paths.push(which::which(job.program()).map_err(io::Error::other)?);
        paths.extend(job.find_values("-mlink-builtin-bitcode").map(PathBuf::from));
    }
    let mut hashed_files = BTreeSet::new();
    for path in paths {
        if !path.is_file() {
            let message = format!("{} is not a regular file", path.display());
            return Err(io::Error::other(message));
        }
        if hashed_files.insert(path.canonicalize()?) {
            let length = io::copy(&mut fs::File::open(path)?, &mut hasher)?;
            hasher.update(&length.to_le_bytes());
        }
    }
    Ok(hasher.digest128())
}

/// Returns a warning if ccache is the parent process and its key omits a file that the object
/// depends on.
pub fn check_outer_ccache(launcher: &Launcher<'_>, compiler: &OsStr) -> Option<String> {
    let mut query = Command::new(find_parent_program("ccache")?);
    let setting = capture_output(query.args(["--get-config", "extra_files_to_hash"]), b"").ok()?;
    let hashed_files: Vec<PathBuf> =
        env::split_paths(String::from_utf8_lossy(&setting.stdout).trim_end())
            .filter_map(|path| path.canonicalize().ok())
            .collect();
    let mut required_files = launcher.input_files.clone();
    // As a prefix, the launcher gets the path of the compiler that ccache has hashed. In
    // `ccache ulpwise cc clang` it gets a name, and ccache has hashed the launcher instead.
    required_files.push(if Path::new(compiler).is_absolute() {
        env::current_exe().ok()?
    } else {
        which::which(compiler).ok()?
    });
    let missing = required_files
        .iter()
        .filter_map(|path| path.canonicalize().ok())
        .find(|path| !hashed_files.contains(path))?;
    Some(format!(
        "ulpwise: warning: ccache does not hash {}, so it may return stale or unoptimized objects; \
         run `ulpwise cc ccache COMPILER` instead, or add that file to CCACHE_EXTRAFILES\n",
        missing.display()
    ))
}

/// Rewrites the command lines with which a cache runs this program to the form `ulpwise cc ...`.
/// Any other command line is returned unchanged.
pub fn normalize_command_line(mut words: Vec<OsString>) -> Vec<OsString> {
    if let Some(shim_arguments) = words.first().and_then(|name| read_shim_arguments(name)) {
        let is_key = |word: &OsString| word.as_encoded_bytes().starts_with(KEY_OPTION.as_bytes());
        return ["ulpwise", "cc", &format!("--{SHIM_OPTION}")]
            .into_iter()
            .map(OsString::from)
            .chain(shim_arguments)
            .chain(words.into_iter().skip(1).filter(|word| !is_key(word)))
            .collect();
    }
    // Before version 4.10, ccache looks up every word of its prefix command in PATH.
    if let Some(word) = words.get_mut(1)
        && Path::new(word).is_absolute()
        && Path::new(word).ends_with("cc")
    {
        *word = "cc".into();
    }
    words
}

/// If `program`, this process's `argv[0]`, is a shim, returns the arguments stored beside it.
fn read_shim_arguments(program: &OsStr) -> Option<Vec<OsString>> {
    let program = Path::new(program);
    if !program.is_absolute() {
        return None;
    }
    let json = fs::read(program.with_file_name(SHIM_ARGUMENTS_FILE)).ok()?;
    serde_json::from_slice(&json).ok()
}

/// sccache refuses to run a program unless `PROGRAM -E .../testfile.c` identifies it as a compiler.
/// If `words` are that probe, returns the answer, in the formats of sccache 0.4 and later versions.
pub fn answer_sccache_probe(words: &[OsString]) -> Option<&'static str> {
    let [_, option, source] = words else {
        return None;
    };
    (option == "-E" && Path::new(source).ends_with("testfile.c"))
        .then_some("clang\ncompiler_id=clang\n")
}
