use clap::{CommandFactory, FromArgMatches, Parser};
use usher_api::{Gate, Gates};

use super::*;

#[derive(Debug, Parser)]
struct Flags {
    #[arg(long, default_value_t = 1)]
    http_port: i32,
    // Cargo sets this variable for every test, so no test has to change the environment.
    #[arg(long, env = "CARGO_PKG_NAME", default_value = "nameless")]
    name: String,
    #[arg(long)]
    disable_tls: bool,
    #[arg(long, value_delimiter = ',', value_parser = ["a", "b", "c"])]
    roles: Vec<String>,
    #[arg(long, default_value = "")]
    feature_gates: Gates,
}

fn parse(file: &str, flags: &[&str], blank_variables: bool) -> Result<Flags, String> {
    let command = with_go_conventions(with_own_variables(Flags::command()), |_| blank_variables);
    let matches = with_settings(command, file)?.get_matches_from(["usher"].iter().chain(flags));
    Ok(Flags::from_arg_matches(&matches).unwrap())
}

#[test]
fn a_flag_beats_its_variable_which_beats_the_file() {
    assert_eq!(parse("name: file", &["--name", "flag"], false).unwrap().name, "flag");
    assert_eq!(parse("name: file", &[], false).unwrap().name, "usher");
    assert_eq!(parse("name: file", &[], true).unwrap().name, "file");
    assert_eq!(parse("# nothing\n", &[], true).unwrap().name, "nameless");
}

#[test]
fn switches_and_negative_numbers_read_as_in_go() {
    assert!(!parse("", &[], false).unwrap().disable_tls);
    assert!(parse("", &["--disable-tls"], false).unwrap().disable_tls);
    assert!(!parse("disable-tls: true", &["--disable-tls=False"], false).unwrap().disable_tls);
    assert_eq!(parse("", &["--http-port", "-1"], false).unwrap().http_port, -1);
}

#[test]
fn a_file_may_use_yaml_shapes_and_any_spelling_of_a_key() {
    for file in [
        "httpPort: 80\ndisable_tls: yes\nroles: [a, c]\nfeature-gates: {PlayerTracking: true}",
        "--http-port: '80'\nDISABLE_TLS: true\nroles: a, c\nfeature-gates: PlayerTracking=true\nname:",
    ] {
        let flags = parse(file, &[], false).unwrap();
        assert_eq!((flags.http_port, flags.disable_tls), (80, true));
        assert_eq!(flags.roles, ["a", "c"]);
        assert!(flags.feature_gates.enabled(Gate::PlayerTracking));
    }
}

#[test]
fn mistakes_in_a_file_are_named_even_when_a_flag_overrides_them() {
    for (file, expected) in [
        ("htpp-port: 1", r#"unknown setting "htpp-port"; the nearest is "http-port""#),
        ("http-port: x", r#"http-port: invalid value "x": invalid digit found in string"#),
        ("http-port: [1, 2]", "http-port: expected one value, not a list"),
        ("roles: [d]", r#"roles: invalid value "d": expected one of a, b, c"#),
        ("http-port: 1\nhttp_port: 2", r#""http_port" is set twice"#),
        ("- name", "expected one YAML document of `flag-name: value` lines"),
    ] {
        assert_eq!(parse(file, &["--http-port=1"], false).unwrap_err(), expected);
    }
}
