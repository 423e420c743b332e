use std::fmt::{Display, Write};

use serde_json::{Value, json};

use super::Line;

pub(super) fn render(line: &Line) -> String {
    let event = line.event();
    let stale = if line.is_tombstone() { r#","stale":true"# } else { "" };
    let partial = if line.lacks_body() { r#","bodyLeftOut":true"# } else { "" };
    let incomplete = if line.is_incomplete() { r#","incomplete":true"# } else { "" };
    let about = |object: &dyn Display| {
        format!(r#"{{"type":"{event}","object":{object}{stale}{partial}{incomplete}}}"#)
    };
    let json = match line {
        Line::Change(_, change) => change.object().map(|it| about(&it.json())).unwrap_or_default(),
        Line::Leftover(kind, key) => {
            let mut metadata = json!({ "name": key.name() });
            key.namespace()
                .into_iter()
                .for_each(|namespace| metadata["namespace"] = namespace.into());
            about(
                &json!({ "apiVersion": kind.api_version(), "kind": kind.kind(), "metadata": metadata }),
            )
        }
        Line::Synced(kind, count) => format!(
            r#"{{"type":"{event}","apiVersion":{},"kind":{},"count":{count}}}"#,
            Value::from(kind.api_version()),
            Value::from(kind.kind()),
        ),
    };
    on_one_line(json) + "\n"
}

/// The same JSON value, without line breaks or anything that could steer a terminal.
fn on_one_line(json: String) -> String {
    if json.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut line, c| {
        match c {
            // In valid JSON these occur only between tokens, and the next only inside strings.
            '\n' | '\r' | '\t' => {}
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' => {
                _ = write!(line, "\\u{:04x}", u32::from(c))
            }
            c => line.push(c),
        }
        line
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn line_breaks_go_and_terminal_controls_are_escaped() {
        let json = "{\r\n\t\"a\": \"é\u{9b}2J\\n\"\n}";
        assert_eq!(super::on_one_line(json.into()), r#"{"a": "é\u009b2J\n"}"#);
    }
}
