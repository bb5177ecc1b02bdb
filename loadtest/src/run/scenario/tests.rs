use super::*;

const REQUESTS: &str = "requests: [{body: {namespace: default}}]";

fn refusal(text: &str) -> String {
    format!("{:#}", Scenario::parse(text, "test", None).err().expect("the scenario is wrong"))
}

#[test]
fn the_shipped_scenarios_are_valid() -> Result<()> {
    let files: Vec<_> = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios"))?.collect();
    assert!(!files.is_empty());
    files.into_iter().try_for_each(|file| Scenario::read(&file?.path(), None).map(drop))
}

#[test]
fn a_wrong_stage_is_refused_by_name() {
    for (stage, cause) in [
        ("{callers: 4}", "stages[0]: give calls, duration or both"),
        ("{callers: 4, rate: 10, calls: 1}", "either callers or rate"),
        ("{callers: 0, calls: 1}", "callers must be from 1"),
        ("{rate: -1, calls: 1}", "a rate must be above 0"),
        ("{rate: 1, rampTo: 5, calls: 1}", "rampTo needs a duration"),
        ("{rate: 1, duration: 30}", "not a duration"),
        ("{rate: 1, duration: 25h}", "limit of 24h"),
        ("{caller: 1, calls: 1}", "caller"),
    ] {
        let error = refusal(&format!("stages: [{stage}]\n{REQUESTS}"));
        assert!(error.contains(cause), "{stage}: {error}");
    }
}

#[test]
fn a_mistyped_request_is_refused_rather_than_widened() {
    for (request, cause) in [
        ("{body: {gameServerSelector: []}}", "gameServerSelector"),
        ("{body: {scheduling: Pakced}}", "Pakced"),
        ("{body: {}, headers: {'a b': c}}", "header \"a b\""),
        ("{body: {}, weight: 0}", "weight above 0"),
    ] {
        let error = refusal(&format!("stages: [{{rate: 1, calls: 1}}]\nrequests: [{request}]"));
        assert!(error.contains(cause), "{request}: {error}");
    }
}

#[test]
fn the_run_label_joins_the_metadata_that_the_request_uses() -> Result<()> {
    let text = "stages: [{rate: 1, calls: 1}]\nrequests: [{body: {metaPatch: {labels: {mode: duel}}}}]";
    let (_, request) = Scenario::parse(text, "test", Some(("run", "7")))?.draw();
    let labels = &request.message().meta_patch.as_ref().context("the patch is kept")?.labels;
    assert_eq!(labels.keys().collect::<Vec<_>>(), ["mode", "run"]);
    assert_eq!(request.message().metadata, None);
    Ok(())
}

#[test]
fn windows_encodings_read_like_plain_text() -> Result<()> {
    let text = "\u{feff}name: é\r\n";
    let little_endian: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big_endian = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [text.into(), little_endian, big_endian] {
        assert_eq!(decode(&bytes)?, "name: é\n");
    }
    Ok(())
}

#[test]
fn empty_documents_are_skipped_and_a_second_scenario_is_refused() -> Result<()> {
    let one = format!("stages: [{{rate: 1, calls: 1}}]\n{REQUESTS}\n");
    Scenario::parse(&format!("---\n# A note\n---\n{one}---\n"), "test", None)?;
    assert!(refusal(&format!("{one}---\n{one}")).contains("holds 2"));
    assert!(refusal("# Nothing\n").contains("holds 0"));
    Ok(())
}
