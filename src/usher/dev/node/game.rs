//! The game's command: how it is started, and how its failures are reported and slowed down.

use std::{
    collections::HashSet,
    env,
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{process::Command, time::Instant};
use tracing::{error, warn};
use usher_kube::ObjectKey;

use super::{Error, environment::Environment, group::Group};

/// This many failed starts in a row is a crash loop. A Fleet would otherwise replace servers as fast as they fail.
const CRASH_LOOP: u32 = 3;
const MAX_BACKOFF: Duration = Duration::from_secs(10);
const REPORT_PERIOD: Duration = Duration::from_secs(30);

pub struct Game {
    program: OsString,
    /// Found once, since a template may set a `PATH` that is meant for its image.
    path: PathBuf,
    arguments: Vec<OsString>,
    logs: PathBuf,
    failures: Mutex<Failures>,
    /// Those that have been reported. Every server of a Fleet has the same.
    omissions: Mutex<HashSet<String>>,
}

#[derive(Default)]
struct Failures {
    in_a_row: u32,
    loop_reported: Option<Instant>,
}

impl Game {
    pub fn new(command: Vec<OsString>, logs: PathBuf) -> Result<Self, Error> {
        let mut words = command.into_iter();
        let program = words.next().unwrap_or_default();
        let path = locate(&program).ok_or_else(|| Error::NoSuchCommand(program.display().to_string()))?;
        let (failures, omissions) = Default::default();
        Ok(Self { program, path, arguments: words.collect(), logs, failures, omissions })
    }

    pub fn start(&self, pod: &ObjectKey, environment: &Environment) -> io::Result<Group> {
        for omission in environment.omissions() {
            if self.omissions.lock().insert(omission.clone()) {
                warn!(server = %pod, "the game does not get {omission}");
            }
        }
        let expanded = self.arguments.iter().map(|argument| match argument.to_str() {
            Some(text) => environment.expand_argument(text).into(),
            None => argument.clone(),
        });
        let log = File::create(self.log(pod))?;
        Group::spawn(
            Command::new(&self.path)
                .arg0(&self.program)
                .args(expanded)
                .envs(environment.variables())
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log),
        )
    }

    /// How long the next start should wait.
    pub fn pause(&self) -> Duration {
        match self.failures.lock().in_a_row.checked_sub(CRASH_LOOP) {
            Some(excess) => Duration::from_secs(excess.saturating_add(1).into()).min(MAX_BACKOFF),
            None => Duration::ZERO,
        }
    }

    pub fn worked(&self) {
        *self.failures.lock() = Failures::default();
    }

    /// Reports the failure of a game that had started well, which slows no start.
    pub fn failed_later(&self, pod: &ObjectKey, how: &str) {
        let (program, log) = (self.program.display().to_string(), self.log(pod));
        let said = last_line(&log).unwrap_or_default();
        warn!(server = %pod, said, log = %log.display(), "the game command {program:?} {how}");
    }

    /// `how` completes the sentence "the game command ...".
    pub fn failed_at_start(&self, pod: &ObjectKey, how: &str) {
        let (program, log) = (self.program.display().to_string(), self.log(pod));
        let (said, log) = (last_line(&log).unwrap_or_default(), log.display());
        let mut failures = self.failures.lock();
        failures.in_a_row = failures.in_a_row.saturating_add(1);
        if failures.in_a_row < CRASH_LOOP {
            warn!(server = %pod, said, %log, "the game command {program:?} {how}");
        } else if failures.loop_reported.is_none_or(|at| at.elapsed() >= REPORT_PERIOD) {
            failures.loop_reported = Some(Instant::now());
            error!(server = %pod, said, %log, "the game command {program:?} keeps crashing: it {how}");
        }
    }

    fn log(&self, pod: &ObjectKey) -> PathBuf {
        self.logs.join(format!("{}.{}.log", pod.namespace, pod.name).replace('/', "_"))
    }
}

/// Looks for `program` as a shell would.
fn locate(program: &OsStr) -> Option<PathBuf> {
    let is_executable = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if program.as_encoded_bytes().contains(&b'/') {
        return Some(program.into()).filter(is_executable);
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| Path::new(".").join(folder).join(program))
        .find(is_executable)
}

fn last_line(log: &Path) -> io::Result<String> {
    const TAIL: u64 = 400;
    let (mut file, mut tail) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    file.take(TAIL).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).trim_end().lines().last().unwrap_or_default().to_owned())
}
