//! A running `usher dev`, known only by what it prints.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    ops::Deref,
    path::PathBuf,
    process::Command,
    time::Duration,
};

use rig::{Api, Context, Output, Process, Result, Value, ensure, eventually, run, scratch_dir};
use tokio::{net::UdpSocket, time::timeout};

pub const USHER: &str = env!("CARGO_BIN_EXE_usher");

pub async fn usher(args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<Output> {
    run(Command::new(USHER).args(args), "").await
}

pub async fn shell(line: &str) -> Result<Output> {
    run(Command::new("sh").args(["-c", line]).env("no_proxy", "*"), "").await
}

pub struct Dev {
    process: Process,
    pub directory: PathBuf,
    keyboard: File,
}

impl Dev {
    /// Waits for the banner. The directory's name needs quoting, so every pasted line tests that too.
    pub async fn start(args: &[&str]) -> Result<Self> {
        let dev = Self::spawn(scratch_dir("dev")?.join("it's $here"), args).await?;
        dev.logged("kubectl --kubeconfig").await?;
        Ok(dev)
    }

    pub async fn spawn(directory: PathBuf, args: &[&str]) -> Result<Self> {
        let input = scratch_dir("input")?.join("fifo");
        run(Command::new("mkfifo").arg(&input), "").await?.success()?;
        let keyboard = File::options().read(true).write(true).open(&input)?;
        let mut command = Command::new("sh");
        command
            .args(["-c", r#"exec "$@" <"$0""#])
            .arg(input)
            .args([USHER, "dev", "--port=0", "--dir"])
            .arg(&directory);
        Ok(Self { process: Process::spawn("usher dev", command.args(args))?, directory, keyboard })
    }

    pub fn type_line(&self, line: &str) -> Result {
        Ok(writeln!(&self.keyboard, "{line}")?)
    }

    /// The printed command that contains `text`, with its continuation lines.
    pub fn printed(&self, text: &str) -> String {
        let log = self.log();
        let paragraph = log.split("\n\n").find(|part| part.starts_with("  ") && part.contains(text));
        paragraph.expect("a printed command").to_owned()
    }

    /// Runs the printed `usher allocate` with more flags.
    pub async fn allocate(&self, flags: &str) -> Result<Output> {
        shell(&format!("{} {flags}", self.printed(" allocate --endpoint"))).await
    }

    /// The reply, once some region has a server.
    pub async fn server(&self, flags: &str) -> Result<Value> {
        let flags = format!("-o json {flags}");
        eventually("a server is allocated", || async { Ok(self.allocate(&flags).await?.success()?.parse()?) })
            .await
    }

    pub async fn await_served_by(&self, regions: &[&str]) -> Result {
        eventually(&format!("one of {regions:?} serves"), || async {
            let reply = self.server("--state allocated,ready").await?;
            ensure!(regions.contains(&region_of(&reply)), "{} does", region_of(&reply));
            Ok(())
        })
        .await
    }

    pub async fn api(&self, region: &str) -> Result<Api> {
        Api::connect(&self.directory.join(region).join("kubeconfig")).await
    }
}

impl Deref for Dev {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

pub fn region_of(reply: &Value) -> &str {
    reply["nodeName"].as_str().unwrap_or_default().trim_end_matches("-node")
}

/// Sends one datagram to an allocated server, and returns its answer.
pub async fn play(reply: &Value, text: &str) -> Result<String> {
    let address =
        format!("{}:{}", reply["address"].as_str().context("no address")?, reply["ports"][0]["port"]);
    let socket = UdpSocket::bind("127.0.0.1:0").await?;
    socket.send_to(text.as_bytes(), address).await?;
    let mut answer = vec![0; 65_536];
    let length = timeout(Duration::from_secs(60), socket.recv(&mut answer)).await??;
    Ok(String::from_utf8_lossy(&answer[..length]).into_owned())
}

/// A new directory with these files.
pub fn directory_of(files: &[(&str, &str)]) -> Result<String> {
    let directory = scratch_dir("manifests")?;
    files.iter().try_for_each(|(name, text)| fs::write(directory.join(name), text))?;
    Ok(directory.display().to_string())
}

/// A directory with one Fleet of one server, which starts sooner than the example's.
pub fn one_server() -> Result<String> {
    directory_of(&[("fleet.json", &rig::fixtures::fleet("arena", 1).to_string())])
}
