//! Starts programs with the stand-in libraries, and leaves nothing behind.
//!
//! The libraries live in memory, and the sockets in a folder that only the user can enter. Programs
//! reach both through this process's entries in `/proc`, so no path is too long, has a space in it, or
//! is on a disk that forbids running code.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use tempfile::TempDir;

macro_rules! libraries {
    ($($name:literal),*) => { [$(($name, include_bytes!(concat!(env!("OUT_DIR"), "/", $name)))),*] };
}

const LIBRARIES: [(&str, &[u8]); 5] =
    libraries!["libcuda.so.1", "libcudart.so.13", "libcudart.so.12", "libcuda.so", "libcudart.so"];

/// Outlives this process however that ends. Each line of its input lists the programs' processes.
const WATCHER: &str = r#"trap '' HUP INT TERM TTOU
while read -r line; do pids=$line; done
rm -rf -- "$0"
[ -z "$pids" ] && exit
echo 'error: `warpwright exec` has died, so its programs end' >&2
kill -9 $pids 2>/dev/null"#;

/// A command line to run.
pub struct Program {
    /// The name in reports and messages.
    pub name: String,
    pub words: Vec<OsString>,
    /// The program's context on each GPU.
    pub contexts: Vec<usize>,
    /// The program's standard output goes to standard error.
    pub keeps_stdout_free: bool,
}

pub struct Launcher {
    /// These stay open, so that their paths in `/proc` lead somewhere.
    libraries: Vec<File>,
    open_folder: File,
    watcher: Child,
    _folder: TempDir,
}

fn path_in_proc(file: &File) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

impl Launcher {
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let folder =
            builder.prefix("warpwright-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let mut watcher = Command::new("/bin/sh");
        watcher
            .args(["-c", WATCHER])
            .arg(folder.path())
            .env("PATH", "/usr/bin:/bin")
            .process_group(0);
        let watcher = watcher.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
        let mut launcher = Self {
            libraries: Vec::new(),
            open_folder: File::open(&folder)?,
            watcher,
            _folder: folder,
        };
        for (name, bytes) in LIBRARIES {
            let mut library = File::from(memfd_create(name, MemfdFlags::CLOEXEC)?);
            library.write_all(bytes)?;
            symlink(path_in_proc(&library), path_in_proc(&launcher.open_folder).join(name))?;
            launcher.libraries.push(library);
        }
        Ok(launcher)
    }

    /// Starts program number `index`. Returns its process, and the socket that it will connect to.
    pub fn spawn(&self, index: usize, program: &Program) -> io::Result<(Child, OwnedFd)> {
        let folder = path_in_proc(&self.open_folder);
        let path = folder.join(format!("{index}.socket"));
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let listener = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        net::bind(&listener, &SocketAddrUnix::new(&path)?)?;
        net::listen(&listener, libc::SOMAXCONN)?;

        // What the user preloads comes first, since a sanitiser insists on that.
        let ours = self.libraries.iter().map(|it| path_in_proc(it).into_os_string());
        let preloads: Vec<_> = std::env::var_os("LD_PRELOAD").into_iter().chain(ours).collect();
        let mut command = Command::new(Path::new(&program.words[0]));
        command.args(&program.words[1..]).env("LD_PRELOAD", preloads.join(OsStr::new(":")));
        // Triton links a helper against the driver that it finds in this folder.
        command.env("WARPWRIGHT_SOCKET", path).env("TRITON_LIBCUDA_PATH", folder);
        if program.keeps_stdout_free {
            command.stdout(io::stderr());
        }
        Ok((command.spawn()?, listener))
    }

    /// Says which processes are to be killed if this one dies.
    pub fn guard(&mut self, pids: impl Iterator<Item = i32>) {
        let line: String = pids.map(|pid| format!("{pid} ")).chain(["\n".into()]).collect();
        _ = self.watcher.stdin.as_ref().map(|mut pipe| pipe.write_all(line.as_bytes()));
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        self.guard([].into_iter());
        _ = self.watcher.wait();
    }
}
