use super::*;

const IMPORTS: &str = r#"
    (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
    (import "extism:host/env" "length" (func $length (param i64) (result i64)))
    (import "extism:host/env" "input_length" (func $input_length (result i64)))
    (import "extism:host/env" "input_offset" (func $input (result i64)))
    (import "extism:host/env" "load_u64" (func $load (param i64) (result i64)))
    (import "extism:host/env" "output_set" (func $output_set (param i64 i64)))
    (import "extism:host/env" "error_set" (func $error_set (param i64)))
    (import "extism:host/env" "config_get" (func $config_get (param i64) (result i64)))
    (import "extism:host/env" "var_get" (func $var_get (param i64) (result i64)))
    (import "extism:host/env" "var_set" (func $var_set (param i64 i64)))
    (import "extism:host/env" "http_request" (func $http (param i64 i64) (result i64)))
    (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
    (import "wasi_snapshot_preview1" "fd_prestat_get" (func $prestat (param i32 i32) (result i32)))
    (memory (export "memory") 16)
    (global $state (mut i32) (i32.const 0))
    (func $output (param i64) (call $output_set (local.get 0) (call $length (local.get 0))))
    (func (export "_initialize") (global.set $state (i32.add (global.get $state) (i32.const 40))))
"#;

fn module(body: &str) -> Vec<u8> {
    wat::parse_str(format!(r#"(module {IMPORTS} (func (export "scale") (result i32) {body}))"#)).unwrap()
}

fn plugin(body: &str, time_limit: Duration) -> Plugin {
    let policy = WasmPolicy { config: [("size".into(), "12".into())].into(), ..Default::default() };
    Plugin::load(&module(body), &policy, time_limit).unwrap()
}

fn call(plugin: &mut Plugin, input: &str) -> String {
    plugin
        .call(input.as_bytes())
        .map_or_else(|error| error.to_string(), |output| String::from_utf8(output).unwrap())
}

const PATIENT: Duration = Duration::from_secs(120);

#[test]
fn a_module_reads_its_input_and_configuration() {
    let mut plugin = plugin("(call $output (call $config_get (call $input))) (i32.const 0)", PATIENT);
    assert_eq!(call(&mut plugin, "size"), "12");
    assert_eq!(call(&mut plugin, "other"), "");
}

#[test]
fn variables_last_from_call_to_call() {
    let body = "(call $output (call $var_get (call $input))) (call $var_set (call $input) (call $input)) (i32.const 0)";
    let mut plugin = plugin(body, PATIENT);
    assert_eq!([call(&mut plugin, "a"), call(&mut plugin, "a")], ["", "a"]);
}

#[test]
fn a_module_is_set_up_once_and_starts_afresh_after_a_crash() {
    let body = "(if (i64.eqz (call $input_length)) (then unreachable))
                (global.set $state (i32.add (global.get $state) (i32.const 1))) (global.get $state)";
    let mut plugin = plugin(body, PATIENT);
    for (input, ending) in
        [("x", "returned 41"), ("x", "returned 42"), ("", "executed"), ("x", "returned 41")]
    {
        let said = call(&mut plugin, input);
        assert!(said.ends_with(ending), "{said}");
    }
}

#[test]
fn misbehaviour_is_stopped_and_named() {
    for (body, expected) in [
        ("(call $error_set (call $input)) (i32.const 1)", "reported an error: input"),
        ("(memory.grow (i32.const 1024))", "growth operation limited"),
        ("(drop (call $alloc (i64.const -1))) (i32.const 0)", "more than 16 MiB"),
        ("(call $var_set (call $input) (call $alloc (i64.const 2000000))) (i32.const 0)", "exceed 1 MiB"),
        ("(drop (call $load (i64.const -4))) (i32.const 0)", "out of bounds"),
        ("(call $random (i32.const -1) (i32.const -1))", "out of bounds"),
        ("(drop (call $http (i64.const 0) (i64.const 0))) (i32.const 0)", "may not make HTTP requests"),
        ("(call $prestat (i32.const 3) (i32.const 0))", "returned 8"),
    ] {
        let said = call(&mut plugin(body, PATIENT), "input");
        assert!(said.contains(expected), "{body}: {said}");
    }
}

#[test]
fn an_endless_module_runs_out_of_time() {
    for work in ["", "(drop (call $random (i32.const 0) (i32.const 100000)))"] {
        let mut plugin = plugin(&format!("(loop {work} (br 0)) (i32.const 0)"), Duration::from_millis(50));
        assert_eq!(call(&mut plugin, ""), "the module ran for longer than 50ms");
    }
}

#[test]
fn a_hash_matches_in_either_case_and_nothing_else_does() {
    let load = |hash: &str| {
        let policy = WasmPolicy { hash: hash.into(), ..Default::default() };
        Plugin::load(&module("(i32.const 0)"), &policy, PATIENT).err()
    };
    let Some(WasmError::WrongHash(hash)) = load(&"0".repeat(64)) else { panic!("a wrong hash passed") };
    assert!(load(&hash).is_none() && load(&hash.to_uppercase()).is_none());
}

#[test]
fn a_module_that_cannot_work_is_refused_with_the_reason() {
    let load = |wasm: &[u8]| Plugin::load(wasm, &WasmPolicy::default(), PATIENT);
    assert!(matches!(load(b"<html>"), Err(WasmError::NotWasm)));
    let foreign = wat::parse_str(r#"(module (import "env" "f" (func)))"#).unwrap();
    assert!(matches!(load(&foreign), Err(WasmError::UnknownImport(name)) if name == "env.f"));
    let mut empty = load(&wat::parse_str("(module)").unwrap()).unwrap();
    assert_eq!(call(&mut empty, ""), r#"the module exports no function "scale""#);
}
