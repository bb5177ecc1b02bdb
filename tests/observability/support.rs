//! A running `usher dev`, and the project's files.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use http::{Request, Version};
use rig::{
    Context, Output, Process, Reply, Result, Value, client_tls, ensure, eventually, http_client, http_get,
    run, scratch_dir,
};

pub const USHER: &str = env!("CARGO_BIN_EXE_usher");

pub async fn usher(args: &[&str]) -> Result<Output> {
    run(Command::new(USHER).args(args), "").await
}

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn read(path: &str) -> Result<String> {
    fs::read_to_string(project(path)).context(path.to_owned())
}

pub fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

pub async fn post(url: &str, headers: &[(&str, &str)]) -> Result<Reply> {
    let request =
        headers.iter().fold(Request::post(url), |request, (name, value)| request.header(*name, *value));
    Reply::to(&http_client(client_tls("", None)?, Version::HTTP_11), request.body("")?).await
}

pub struct Dev {
    pub directory: PathBuf,
    /// The status pages of eu, us and asia, as the banner gives them.
    pub pages: Vec<String>,
    process: Process,
}

impl Dev {
    pub async fn start() -> Result<Self> {
        let directory = scratch_dir("dev")?.join("run");
        let process = Process::spawn(
            "usher dev",
            Command::new(USHER).args(["dev", "--port=0", "--dir"]).arg(&directory),
        )?;
        process.logged("kubectl --kubeconfig").await?;
        let log = process.log();
        let pages =
            log.split_whitespace().filter(|word| word.starts_with("http://")).map(String::from).collect();
        Ok(Self { directory, pages, process })
    }

    /// Presses one of the buttons on eu's page.
    pub async fn press(&self, order: &str) -> Result {
        let reply = post(&format!("{}dev/{order}", self.pages[0]), &[("usher-dev", "1")]).await?;
        ensure!(reply.status.is_success(), "{order}: {}", reply.text());
        Ok(())
    }

    /// Waits until the terminal shows `text`, and returns all that it shows.
    pub async fn logged(&self, text: &str) -> Result<String> {
        self.process.logged(text).await?;
        Ok(self.process.log())
    }

    async fn latest_request(&self) -> Result<Value> {
        let status = http_get(&format!("{}status.json", self.pages[0])).await?.json()?;
        Ok(status["allocation"]["recent"][0].clone())
    }

    /// Sends requests to eu, one at a time, until one is served by one of `regions`.
    pub async fn await_served_by(&self, regions: &[&str]) -> Result {
        eventually(&format!("one of {regions:?} serves"), || async {
            let before = self.latest_request().await?;
            self.press("traffic/once").await?;
            let answered = eventually("the request is answered", || async {
                Some(self.latest_request().await?).filter(|latest| *latest != before).context("it is not")
            });
            let answered = answered.await?;
            ensure!(regions.iter().any(|region| answered["cluster"] == *region), "it went as {answered}");
            Ok(())
        })
        .await
    }

    /// `usher allocate`, against eu.
    pub fn allocate(&self, flags: &[&str]) -> Result<Command> {
        let log = self.process.log();
        let gateway =
            log.split_whitespace().skip_while(|word| *word != "--endpoint").nth(1).context("no gateway")?;
        let tls = ["--cacert", "ca.crt", "--cert", "client.crt", "--key", "client.key"];
        let mut command = Command::new(USHER);
        command.current_dir(&self.directory).args(["allocate", "--endpoint", gateway]).args(tls).args(flags);
        Ok(command)
    }
}
