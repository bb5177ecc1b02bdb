//! The example matchmaker of the manual.

use rig::Result;

use crate::running::*;

#[tokio::test]
async fn the_example_matchmaker_follows_one_match_to_its_end_and_releases_another() -> Result {
    if !rig::have(&["python3"]) {
        return Ok(());
    }
    let dev = Dev::start(&[]).await?;
    let printed = dev.printed(" allocate --endpoint").replace("--multi-cluster", "");
    let flags = printed.split_once(" allocate ").expect("the flags of usher allocate").1;
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/matchmaker.py");

    let output = shell(&format!("python3 '{script}' {flags}")).await?.success()?;

    let lines: Vec<_> = output.lines().skip(3).collect();
    assert_eq!(lines[0], "a match is in eu, where the game says: ACK: hello", "{output}");
    assert!(lines[1].starts_with("kept: ") && lines[1].ends_with("a player may have reached it"), "{output}");
    assert_eq!(lines[2], "a player reconnects in eu: ACK: back", "{output}");
    assert!(lines[3].starts_with("another joins arena-"), "{output}");
    assert_eq!(lines[4], "the match has ended: FINISHED", "{output}");
    let released = lines[6].strip_prefix("released ").expect(&output);
    dev.logged(&format!("{released} is Shutdown")).await.map(drop)
}
