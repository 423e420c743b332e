use std::fmt::Write;

use serde_json::Value;

use super::Line;

pub(super) fn render(line: &Line) -> String {
    let event = line.event();
    let json = match line.change.object() {
        Some(cached) => {
            let stale = if line.is_tombstone() { r#","stale":true"# } else { "" };
            format!(r#"{{"type":"{event}","object":{}{stale}}}"#, cached.object().json())
        }
        None => format!(
            r#"{{"type":"{event}","apiVersion":{},"kind":{},"count":{}}}"#,
            Value::from(line.resource.api_version()),
            Value::from(line.resource.kind()),
            line.count,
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
