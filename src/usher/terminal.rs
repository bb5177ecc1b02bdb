//! Text for a terminal. `println!` panics when its reader has gone, as in `usher crds | head`.

use std::{
    fmt::Display,
    io::{self, Write},
};

use anyhow::Context;

/// Writes `text` and a line feed to standard output. A reader that has left is not an error.
pub fn print(text: impl Display) -> anyhow::Result<()> {
    try_print(text).map(drop)
}

/// The same, and says whether the reader is still there.
pub fn try_print(text: impl Display) -> anyhow::Result<bool> {
    let mut stdout = io::stdout().lock();
    match writeln!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        result => result.map(|()| true).context("cannot write to standard output"),
    }
}

/// Writes `text` and a line feed to standard error, if that can be done.
pub fn note(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// `text` with its control characters escaped, so that what others wrote cannot drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Lines up `rows` in columns.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        padded.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// A [`table`] under `headings`. Empty if there are no rows.
pub fn titled<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [headings.map(String::from)].into_iter().chain(rows).collect();
    if rows.len() > 1 { table(rows) } else { String::new() }
}
