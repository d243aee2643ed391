use std::io::{Read, Write};

use flate2::write::GzEncoder;
use proptest::prelude::*;
use reach_analysis::read::{self, ReadError};
use reach_schemas::Event;
use serde_json::json;

use crate::{read_all, read_clean, seeded};

const A: &str = r#"{"trace_id": "t", "tool": "a", "input_snapshot": {"text": "],\"{"}}"#;
const B: &str = r#"{"trace_id": "t", "tool": "b"}"#;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tools(events: &[Event]) -> String {
    events.iter().map(|event| event.tool.as_str()).collect()
}

/// The tools of the good records, and the numbers of the bad ones.
fn split(body: impl AsRef<[u8]>) -> (String, Vec<u64>) {
    let (mut good, mut bad) = (Vec::new(), Vec::new());
    for (number, text) in read::records(body.as_ref()) {
        match text.ok().and_then(|text| Event::parse(text).ok()) {
            Some(event) => good.push(event),
            None => bad.push(number),
        }
    }
    (tools(&good), bad)
}

#[test]
fn every_way_of_saving_two_events_reads_alike() {
    let indented = |text: &str| format!("{:#}", text.parse::<serde_json::Value>().unwrap());
    for text in [
        format!("{A}\n{B}"),
        format!("\u{feff}\r\n{A}\r\n\r\n  {B}  \r\n"),
        format!("{A}\r{B}\r"),
        format!("{A},\n{B},\n"),
        format!("[{A},{B}]"),
        indented(&format!("[{A},{B}]")),
        format!("{}\n{}\n", indented(A), indented(B)),
    ] {
        assert_eq!(split(&text), ("ab".into(), vec![]), "{text}");
        assert_eq!(tools(&read_clean(&text)), "ab", "{text}");
        let (first, rest) = text.as_bytes().split_at(20);
        assert_eq!(tools(&read_clean([gzip(first), gzip(rest)].concat())), "ab");
    }
}

#[test]
fn a_bad_record_is_numbered_and_takes_no_other_with_it() {
    for bad in
        ["oops", "{", r#"{"trace_id": "t", "tool":"#, r#"{"a": ["#, r#"{"a": "b"#, "[1, 2]", "{}", "{} x"]
    {
        assert_eq!(split(format!("{A}\r\n\r\n{bad}\r\n{B}\r\n{A}")), ("aba".into(), vec![3]), "{bad}");
    }
    assert_eq!(
        split([A.as_bytes(), b"\n{\"tool\": \"\xff\"}\n", B.as_bytes()].concat()),
        ("ab".into(), vec![2])
    );
    assert_eq!(split(format!("[{A}, 7, {{oops}}, {B}]")), ("ab".into(), vec![2, 3]));
    assert_eq!(split(format!("[{A}, {B},")), ("ab".into(), vec![3]));
}

#[test]
fn a_fault_in_an_indented_document_is_reported_once_with_its_line() {
    let (_, errors) = read_all("{\n  \"resourceSpans\": [\n    {oops}\n  ]\n}\n");
    assert!(matches!(errors.as_slice(), [ReadError::Record { line: 3, .. }]), "{errors:?}");
}

#[test]
fn a_file_that_cannot_be_read_says_why() {
    let utf16: Vec<u8> = format!("\u{feff}{A}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let whole = gzip(format!("{A}\n{B}\n").as_bytes());
    for (bytes, why) in
        [(&utf16[..], "UTF-8"), (&whole[..whole.len() - 4], "cut short"), (b"\x7fELF\0", "not a text")]
    {
        let (_, errors) = read_all(bytes);
        assert!(
            matches!(errors.last(), Some(ReadError::File(message)) if message.contains(why)),
            "{errors:?}"
        );
    }
}

#[test]
fn a_file_of_another_kind_gets_one_message() {
    for (line, why) in [
        (r#"{"level": "info"}"#, "this JSON is in no known format; expected reach events"),
        ("a,b,c", "not JSON"),
        (r#"{"traceId": "1", "id": "2", "localEndpoint": {}}"#, "this is a Zipkin trace"),
    ] {
        let (_, errors) = read_all(format!("{line}\n").repeat(50));
        assert!(errors.len() == 1 && errors[0].to_string().contains(why), "{errors:?}");
    }
}

#[test]
fn lines_and_arrays_stream() {
    /// An input with no end, which fails the test if too much of it is asked for.
    struct Endless(usize);
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            assert!(self.0 < 2 << 20, "the reader ran ahead");
            let record = format!("{B},\r\n");
            let count = (&record.as_bytes()[self.0 % record.len()..]).read(buffer)?;
            self.0 += count;
            Ok(count)
        }
    }
    for opening in ["", "["] {
        let mut events = read::events(opening.as_bytes().chain(Endless(0)));
        assert_eq!(events.by_ref().take(20_000).map_while(Result::ok).count(), 20_000);
        assert_eq!(events.line(), 20_000);
    }
}

#[test]
fn a_record_longer_than_the_buffer_is_whole() {
    let long = json!({"trace_id": "t", "tool": "c", "output_snapshot": "退".repeat(400_000)});
    for text in [format!("{A}\n{long}\n{B}"), format!("{A}\n{long:#}\n{B}"), format!("[{A},{long},{B}]")] {
        assert_eq!(tools(&read_clean(text)), "acb");
    }
}

#[test]
fn many_unclosed_or_joined_records_take_linear_time() {
    for piece in ["{\"a\": [\n", "{\"a\": [\r", "{\n\"a\": [\n", "{}, "] {
        assert!(read::records(piece.repeat(300_000).as_bytes()).count() >= 300_000, "{piece:?}");
    }
}

#[test]
fn an_indented_record_that_was_cut_short_takes_no_other_with_it() {
    let indented = format!("{:#}\n", B.parse::<serde_json::Value>().unwrap());
    assert_eq!(split(format!("{{\n  \"a\": [\n{}", indented.repeat(3))).0, "bbb");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_input_panics(pieces in prop::collection::vec(prop::sample::select(vec![
        A, "{", "}", "[", "]", ",", "\"", "\\", "\n", "\r", "\u{12}", "\u{feff}", "\0", ":", "\"role\"", "\"messages\"", "\"data\"",
    ]), 0..30)) {
        let text = pieces.concat();
        prop_assert!(read::events(text.as_bytes()).count() <= text.len());
        prop_assert!(read::records(text.as_bytes()).count() <= text.len());
    }
}

#[test]
fn pythons_words_for_numbers_that_are_not_finite_are_null_wherever_a_read_ends() {
    let event = |padding: usize| {
        let start = format!("{{\n\"trace_id\": \"t\", \"tool\": \"{}\",\n", "x".repeat(padding));
        start + r#""output_snapshot": [NaN, "a \"NaN\\", -Infinity, "Infinity"]"# + "\n}\n"
    };
    for padding in [1].into_iter().chain((256 << 10) - 90..(256 << 10) - 40) {
        let result = read_clean(event(padding)).remove(0).output_snapshot.unwrap().to_value();
        assert_eq!(result, serde_json::json!([null, "a \"NaN\\", null, "Infinity"]), "{padding}");
    }
}
