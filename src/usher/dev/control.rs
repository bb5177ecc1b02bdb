//! Commands such as `cut us`, typed into the running `usher dev` or sent to its socket from another terminal.

use std::{
    io::{self, BufRead, Read, Write},
    os::unix::net,
    path::Path,
    str::FromStr,
    thread,
    time::Duration,
};

use anyhow::{Context, ensure};
use nix::sys::signal::{SigSet, Signal};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{UnixListener, UnixStream},
    sync::mpsc,
    time::timeout,
};

use super::{directory::SOCKET, event_log, proxy::LinkState, topology::Name};

const MAX_LINE: u64 = 256;
const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display("{state} {region}")]
pub struct LinkCommand {
    pub region: Name,
    pub state: LinkState,
}

impl LinkCommand {
    /// What is true once the command has been carried out.
    pub fn effect(self) -> &'static str {
        match self.state {
            LinkState::Cut => "is cut off: it closes every connection",
            LinkState::Silent => "is silent: it accepts connections and answers nothing",
            LinkState::Healthy => "is healed: traffic returns once a probe gets through",
        }
    }
}

impl FromStr for LinkCommand {
    type Err = String;

    /// The whole shell command works too, since people paste it into the wrong terminal.
    fn from_str(line: &str) -> Result<Self, String> {
        let usage = || "type cut, silence or heal, then eu, us or asia".to_owned();
        let words: Vec<_> = line.split_whitespace().collect();
        let ([verb, region] | [_, "dev", verb, region, ..]) = words[..] else { return Err(usage()) };
        Ok(Self { state: verb.parse().map_err(|_| usage())?, region: region.parse()? })
    }
}

/// Sends `command` to the `usher dev` that runs in `directory`, and returns its account of the result.
pub fn send(directory: &Path, command: LinkCommand) -> anyhow::Result<String> {
    let mut socket = net::UnixStream::connect(directory.join(SOCKET))
        .with_context(|| format!("no `usher dev` is running in {}", directory.display()))?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    writeln!(socket, "{command}")?;
    let mut answer = String::new();
    socket.take(MAX_LINE).read_to_string(&mut answer).context("`usher dev` did not answer")?;
    ensure!(!answer.is_empty(), "`usher dev` did not take the command");
    Ok(answer)
}

/// A run that was killed leaves its files behind, but nothing that listens.
pub fn is_listening(directory: &Path) -> bool {
    net::UnixStream::connect(directory.join(SOCKET)).is_ok()
}

pub fn listen(directory: &Path) -> anyhow::Result<UnixListener> {
    let path = directory.join(SOCKET);
    UnixListener::bind(&path)
        .with_context(|| format!("cannot listen on {}; a shorter --dir may help", path.display()))
}

/// Passes each command from `socket` or standard input to `execute`. Ends only if the socket fails.
pub async fn serve(socket: &UnixListener, execute: impl Fn(LinkCommand)) -> io::Error {
    let (mut typed, show_usage) = (typed_lines(), |usage: String| event_log::line(None, &usage));
    loop {
        tokio::select! {
            Some(line) = typed.recv() => line.parse().map_or_else(show_usage, &execute),
            accepted = socket.accept() => match accepted {
                // A sender that stalls or disconnects gets no answer.
                Ok((sender, _)) => drop(timeout(TIMEOUT, answer(sender, &execute)).await),
                Err(error) => return error,
            },
        }
    }
}

async fn answer(mut sender: UnixStream, execute: impl Fn(LinkCommand)) -> io::Result<()> {
    let mut line = String::new();
    BufReader::new((&mut sender).take(MAX_LINE)).read_line(&mut line).await?;
    let command: LinkCommand = line.parse().map_err(io::Error::other)?;
    execute(command);
    sender.write_all(format!("{} {}", command.region, command.effect()).as_bytes()).await
}

/// Reads standard input on a thread that ends with the input or the process: such a read cannot be cancelled.
fn typed_lines() -> mpsc::Receiver<String> {
    let (lines, typed) = mpsc::channel(1);
    thread::spawn(move || {
        // Reading the terminal would stop `usher dev &`. With this signal blocked the read fails instead.
        let _ = SigSet::from(Signal::SIGTTIN).thread_block();
        loop {
            let mut line = Vec::new();
            match io::stdin().lock().take(MAX_LINE).read_until(b'\n', &mut line) {
                Ok(0) => return,
                Ok(_) if line.trim_ascii().is_empty() => {}
                Ok(_) if lines.blocking_send(String::from_utf8_lossy(&line).into()).is_err() => return,
                Ok(_) => {}
                // It may be brought to the foreground later.
                Err(_) => thread::sleep(Duration::from_millis(500)),
            }
        }
    });
    typed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_are_read_as_people_type_them() {
        for (line, expected) in [
            ("cut us\n", Ok("cut us")),
            ("  Silence ASIA\r\n", Ok("silence asia")),
            ("target/debug/usher dev heal eu --dir x", Ok("heal eu")),
            ("cut mars", Err(r#"no region is called "mars": use eu, us or asia"#)),
            ("cut us eu", Err("type cut, silence or heal, then eu, us or asia")),
        ] {
            let read = line.parse::<LinkCommand>().map(|command| command.to_string());
            assert_eq!(read, expected.map(String::from).map_err(String::from), "{line}");
        }
    }
}
