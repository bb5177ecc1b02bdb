//! The status page: titled tables, with no script.

const MAX_ROWS: usize = 500;

const HEAD: &str = concat!(
    "<!doctype html><html lang=en><meta charset=utf-8><title>usher</title>",
    "<meta name=viewport content='width=device-width'>",
    "<style>:root{color-scheme:light dark}body{font:15px system-ui;margin:2em}h2{font-size:1.1em;margin-top:2em}",
    "table{border-collapse:collapse}th,td{border-bottom:1px solid #8884;padding:.3em 2em .3em 0;text-align:left}",
    "</style><h1>usher ",
    env!("CARGO_PKG_VERSION"),
    "</h1><p><a href=metrics>metrics</a> · <a href='ready?full=1'>ready</a></p>",
);

/// Plain text in rows and columns.
pub struct Table {
    columns: Vec<&'static str>,
    rows: Vec<Vec<String>>,
    left_out: usize,
}

impl Table {
    pub fn new<const N: usize>(
        columns: [&'static str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let mut rest = rows.into_iter();
        let rows = rest.by_ref().take(MAX_ROWS).map(Vec::from).collect();
        Self { columns: columns.into(), rows, left_out: rest.count() }
    }
}

pub fn render(tables: &[(String, Table)]) -> String {
    let mut page = HEAD.to_owned();
    for (title, table) in tables {
        page += &element("h2", title);
        if table.rows.is_empty() {
            page += &element("p", "None.");
            continue;
        }
        page += "<table><tr>";
        page.extend(table.columns.iter().map(|column| element("th", column)));
        for row in &table.rows {
            page += "\n<tr>";
            page.extend(row.iter().map(|cell| element("td", cell)));
        }
        page += "</table>\n";
        if table.left_out > 0 {
            page += &element("p", &format!("And {} more.", table.left_out));
        }
    }
    page
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag}>{}</{tag}>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}
