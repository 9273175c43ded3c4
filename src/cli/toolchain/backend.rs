//! Compiles code for one target with the vendor's tools, and returns each function's instructions
//! and cycles. AMDGPU needs `llc`. NVIDIA needs `llc`, `ptxas` and `nvdisasm`. LLVM has no back end
//! for Intel Gen, so that target compiles OpenCL C with `ocloc` and disassembles it with `iga64`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use ulpwise::{Error, ErrorKind, Isa, Listing, Result, Target};

use super::{create_temporary_directory, listing, run_for_stdout};

/// The toolchain for `target`. All tools but `llc` are looked up in `PATH`.
pub struct Backend<'a> {
    pub target: &'a Target,
    pub llc: &'a Path,
}

/// The listing of each function, by its name in the assembly.
pub type FunctionListings = BTreeMap<String, Listing>;

fn write_temporary_file(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).map_err(|error| {
        Error::new(
            ErrorKind::Io,
            format!("cannot write {}: {error}", path.display()),
        )
    })
}

impl Backend<'_> {
    /// Returns the optimization level, triple and processor options for `llc`.
    pub fn get_llc_options(&self) -> [String; 3] {
        let triple = if self.target.isa() == Isa::Nvptx {
            "nvptx64-nvidia-cuda"
        } else {
            "amdgcn-amd-amdhsa"
        };
        [
            "-O3".to_owned(),
            format!("-mtriple={triple}"),
            format!("-mcpu={}", self.target.name()),
        ]
    }

    /// Returns the compiler's name and version, such as `LLVM 22.1.0`. For Gen it is just `ocloc`.
    pub fn query_version(&self) -> Result<String> {
        if self.target.isa() == Isa::Gen {
            return Ok("ocloc".to_owned());
        }
        let banner = run_for_stdout(Command::new(self.llc).arg("--version"), "")?;
        let version = banner
            .split_once("LLVM version ")
            .and_then(|(_, rest)| rest.split_whitespace().next());
        Ok(format!("LLVM {}", version.unwrap_or_default()))
    }

    /// Compiles the module `ir` with `llc`, and for NVIDIA then runs `ptxas` and `nvdisasm`.
    pub fn compile(&self, ir: &str) -> Result<FunctionListings> {
        let assembly = run_for_stdout(Command::new(self.llc).args(self.get_llc_options()), ir)?;
        if self.target.isa() == Isa::Amdgpu {
            return Ok(listing::parse_amdgpu(&assembly, self.target));
        }
        let directory = create_temporary_directory()?;
        let [ptx, object] = ["code.ptx", "code.o"].map(|name| directory.path().join(name));
        // Cycles are counted statically. `ptxas` would unroll a cheaper loop further, which would
        // make it look more expensive, so unrolling is disabled.
        write_temporary_file(
            &ptx,
            &assembly.replacen(
                ".address_size 64",
                ".address_size 64\n.pragma \"nounroll\";",
                1,
            ),
        )?;
        run_for_stdout(
            Command::new("ptxas")
                .arg("-c")
                .arg(format!("-arch={}", self.target.name()))
                .arg(&ptx)
                .arg("-o")
                .arg(&object),
            "",
        )?;
        let machine_code = run_for_stdout(Command::new("nvdisasm").arg("-c").arg(&object), "")?;
        Ok(listing::parse_nvptx(&assembly, &machine_code, self.target))
    }

    /// Compiles the OpenCL C `source` with the build `options`, and disassembles each of `kernels`.
    pub fn compile_opencl(
        &self,
        source: &str,
        options: &str,
        kernels: &[&str],
    ) -> Result<FunctionListings> {
        let (device, platform) = match self.target.name() {
            "gen9" => ("skl", "-p=9"),
            "gen12" => ("tgllp", "-p=12p1"),
            other => {
                return Err(Error::new(
                    ErrorKind::Unsupported,
                    format!("`ocloc` does not compile for {other}; use gen9 or gen12"),
                ));
            }
        };
        let directory = create_temporary_directory()?;
        write_temporary_file(&directory.path().join("code.cl"), source)?;
        let run = |program: &str, arguments: &[&str]| {
            run_for_stdout(
                Command::new(program)
                    .args(arguments)
                    .current_dir(directory.path()),
                "",
            )
        };
        run(
            "ocloc",
            &[
                "compile",
                "-file",
                "code.cl",
                "-device",
                device,
                "-options",
                options,
                "-output",
                "code",
                "-output_no_suffix",
            ],
        )?;
        run(
            "ocloc",
            &[
                "disasm", "-file", "code", "-device", device, "-dump", "dump",
            ],
        )?;
        let list = |&kernel: &&str| {
            let assembly = run(
                "iga64",
                &["-d", platform, &format!("dump/{kernel}_KernelHeap.dat")],
            )?;
            Ok((
                kernel.to_owned(),
                listing::parse_gen(&assembly, self.target),
            ))
        };
        kernels.iter().map(list).collect()
    }
}
