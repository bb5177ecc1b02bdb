//! The game's command: how it is started, and how its failures are reported and slowed down.

use std::{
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

use super::{ADDRESS, Error, group::Group};
use crate::{cluster::ObjectKey, sdk::Ports};

/// This many failures in a row is a crash loop. A Fleet would otherwise replace servers as fast as they fail.
const CRASH_LOOP: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const REPORT_PERIOD: Duration = Duration::from_secs(30);

pub struct Game {
    program: OsString,
    arguments: Vec<OsString>,
    logs: PathBuf,
    failures: Mutex<Failures>,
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
        if !can_run(&program) {
            return Err(Error::NoSuchCommand(program.display().to_string()));
        }
        Ok(Self { program, arguments: words.collect(), logs, failures: Mutex::default() })
    }

    /// There is no container to map a port into, so the game is told its host port and must listen there.
    pub fn start(&self, pod: &ObjectKey, port: Option<i32>, sdk: &Ports) -> io::Result<Group> {
        let port = port.unwrap_or(0).to_string();
        let expanded = self.arguments.iter().map(|argument| match argument.to_str() {
            Some(text) => text.replace("$(PORT)", &port).into(),
            None => argument.clone(),
        });
        let log = File::create(self.log(pod))?;
        Group::spawn(
            Command::new(&self.program)
                .args(expanded)
                .env("PORT", &port)
                .env("GAME_ADDRESS", ADDRESS)
                .env("AGONES_SDK_GRPC_PORT", sdk.grpc_port().to_string())
                .env("AGONES_SDK_HTTP_PORT", sdk.http_port().to_string())
                .stdin(Stdio::null())
                .stdout(log.try_clone()?)
                .stderr(log),
        )
    }

    /// How long the next start should wait.
    pub fn pause(&self) -> Duration {
        match self.failures.lock().in_a_row.checked_sub(CRASH_LOOP) {
            Some(excess) => Duration::from_secs(excess.saturating_add(1).into()).min(LONGEST_PAUSE),
            None => Duration::ZERO,
        }
    }

    pub fn worked(&self) {
        *self.failures.lock() = Failures::default();
    }

    /// `how` completes the sentence "the game command ...".
    pub fn failed(&self, pod: &ObjectKey, how: &str) {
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

/// Looks for `program` as the system will when it is started.
fn can_run(program: &OsStr) -> bool {
    let is_executable = |path: &Path| {
        fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    if program.as_encoded_bytes().contains(&b'/') {
        return is_executable(program.as_ref());
    }
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .any(|folder| is_executable(&folder.join(program)))
}

fn last_line(log: &Path) -> io::Result<String> {
    const TAIL: u64 = 400;
    let (mut file, mut tail) = (File::open(log)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL)))?;
    file.take(TAIL).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).trim_end().lines().last().unwrap_or_default().to_owned())
}
