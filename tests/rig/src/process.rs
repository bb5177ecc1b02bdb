//! Child processes and scratch files, none of which outlives this process, however it ends.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

pub use nix::sys::signal::Signal;
use nix::{sys::signal::kill, unistd::Pid};
use parking_lot::Mutex;

use crate::{Context, Result, anyhow, bail, ensure, eventually};

/// Two shells that wait on a pipe which closes when this process ends, even by SIGKILL. One then kills its
/// process group, which every child joins, and the other removes the scratch folder.
struct Keeper {
    group: Child,
    _janitor: Child,
    scratch: PathBuf,
}

fn keeper() -> Result<&'static Keeper> {
    static KEEPER: LazyLock<std::io::Result<Keeper>> = LazyLock::new(|| {
        let scratch = tempfile::Builder::new().prefix("usher-rig-").tempdir()?.keep();
        let at_exit = |script: &str| {
            Command::new("sh")
                .args(["-c", &format!("read -r _; {script}")])
                .arg(&scratch)
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .process_group(0)
                .spawn()
        };
        Ok(Keeper { group: at_exit("kill -KILL 0")?, _janitor: at_exit(r#"sleep 1; rm -rf "$0""#)?, scratch })
    });
    KEEPER.as_ref().map_err(|error| anyhow!("cannot set up a scratch folder and its keeper: {error}"))
}

/// A new empty folder, removed when this process ends.
pub fn scratch_dir(name: &str) -> Result<PathBuf> {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let path = keeper()?.scratch.join(format!("{}-{name}", NEXT.fetch_add(1, Relaxed)));
    fs::create_dir(&path).with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

/// A new file called `name`, removed when this process ends.
pub fn scratch_file(name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
    let path = scratch_dir("file")?.join(name);
    fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

static SHOW_LOGS: AtomicBool = AtomicBool::new(true);

/// Stops a dropped [`Process`] from printing its log. For programs; a test harness already hides the output
/// of tests that pass.
pub fn hide_logs() {
    SHOW_LOGS.store(false, Relaxed);
}

/// A running program, with its output in a file. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Process {
    /// Starts `command` with both output streams in the log.
    pub fn spawn(name: &str, command: &mut Command) -> Result<Self> {
        let log = scratch_file("log", "")?;
        let file = File::options().append(true).open(&log)?;
        Self::start(name, command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file), log)
    }

    fn start(name: &str, command: &mut Command, log: PathBuf) -> Result<Self> {
        let child = command
            .process_group(i32::try_from(keeper()?.group.id())?)
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { name: name.to_owned(), child: Mutex::new(child), log })
    }

    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    pub fn log_file(&self) -> &Path {
        &self.log
    }

    /// Everything that it has printed.
    pub fn log(&self) -> String {
        read_lossy(&self.log)
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    pub fn signal(&self, signal: Signal) -> Result {
        // Once it has been reaped, its id may be someone else's.
        ensure!(self.exit_status().is_none(), "{} has already exited", self.name);
        Ok(kill(Pid::from_raw(i32::try_from(self.id())?), signal)?)
    }

    /// Ends it at once, as a crash would.
    pub fn kill(&self) {
        let mut child = self.child.lock();
        let _ = child.kill().and_then(|()| child.wait());
    }

    /// Sends SIGTERM and waits for the exit.
    pub async fn terminate(&self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM)?;
        self.exited().await
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    pub async fn exited(&self) -> Result<ExitStatus> {
        eventually(&format!("{} exits", self.name), || async { self.exit_status().context("it still runs") })
            .await
    }

    /// Like [`eventually`], but gives up as soon as the program exits, and puts its log in the error.
    pub async fn until<T, F: Future<Output = Result<T>>>(
        &self,
        what: &str,
        mut check: impl FnMut() -> F,
    ) -> Result<T> {
        let outcome = eventually(what, || {
            let (exit, checked) = (self.exit_status(), check());
            async move {
                match (checked.await, exit) {
                    (Ok(value), _) => Ok(Ok(value)),
                    (Err(_), Some(status)) => Ok(Err(anyhow!("it ended with {status}"))),
                    (Err(error), None) => Err(error),
                }
            }
        });
        outcome.await.flatten().map_err(|error| {
            anyhow!("expected of {} that {what}: {error:#}\nIts log ends:\n{}", self.name, self.log_tail())
        })
    }

    /// Waits for a line of the log that contains `text`, and returns it.
    pub async fn logged(&self, text: &str) -> Result<String> {
        self.until(&format!("it logs {text:?}"), || async {
            self.log().lines().find(|line| line.contains(text)).map(str::to_owned).context("no such line")
        })
        .await
    }

    /// User and system time so far, in steps of 10 ms. Linux only.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = self.proc_file("stat")?;
        // The name, in brackets, may hold spaces. After it, utime and stime are the 12th and 13th fields.
        let fields = stat.rsplit_once(')').map_or("", |(_, rest)| rest).split_whitespace();
        let ticks = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
        Ok(Duration::from_millis(ticks * 10))
    }

    /// The bytes of memory that it holds for itself, without the shared pages of its program. Linux only.
    pub fn anonymous_memory(&self) -> Result<u64> {
        let status = self.proc_file("status")?;
        let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim().strip_suffix(" kB"));
        Ok(kib.with_context(|| format!("{} has exited", self.name))?.parse::<u64>()? * 1024)
    }

    /// How many file descriptors it has open. Linux only.
    pub fn open_files(&self) -> Result<usize> {
        let path = format!("/proc/{}/fd", self.id());
        Ok(fs::read_dir(&path).with_context(|| format!("cannot read {path}, for {}", self.name))?.count())
    }

    fn proc_file(&self, name: &str) -> Result<String> {
        let path = format!("/proc/{}/{name}", self.id());
        fs::read_to_string(&path).with_context(|| format!("cannot read {path}, for {}", self.name))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        let tail = if SHOW_LOGS.load(Relaxed) { self.log_tail() } else { String::new() };
        if !tail.is_empty() {
            eprintln!("--- log of {} ---\n{tail}", self.name);
        }
    }
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Its standard output, or an error that quotes it if the command failed.
    pub fn success(self) -> Result<String> {
        if !self.status.success() {
            bail!("the command ended with {}: {}{}", self.status, self.stdout, self.stderr);
        }
        Ok(self.stdout)
    }
}

/// Runs `command` to its end, with `input` as its standard input.
pub async fn run(command: &mut Command, input: &str) -> Result<Output> {
    let (stdout, stderr) = (scratch_file("stdout", "")?, scratch_file("stderr", "")?);
    let name = command.get_program().display().to_string();
    command.stdin(File::open(scratch_file("stdin", input)?)?);
    command.stdout(File::create(&stdout)?).stderr(File::create(&stderr)?);
    let status = Process::start(&name, command, stderr.clone())?.exited().await?;
    Ok(Output { status, stdout: read_lossy(&stdout), stderr: read_lossy(&stderr) })
}

fn read_lossy(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
