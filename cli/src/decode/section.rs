//! An explanation, which prints as indented lines or as JSON.

use std::fmt::Display;

use serde_json::{Map, Value};

use crate::output::Output;

/// The most bytes of a field that the plain form shows.
const SHOWN_BYTES: usize = 32;

pub(super) struct Section {
    kind: String,
    parts: Vec<(&'static str, Part)>,
}

enum Part {
    Scalar(Value),
    Bytes(Vec<u8>),
    Nested(Section),
    List(Vec<Section>),
}

impl Section {
    pub(super) fn new(kind: impl Display) -> Self {
        Self { kind: kind.to_string(), parts: Vec::new() }
    }

    /// Numbers of 64 bits go in as text too, since JSON readers round them.
    pub(super) fn text(self, name: &'static str, value: impl Display) -> Self {
        self.value(name, value.to_string())
    }

    pub(super) fn value(self, name: &'static str, value: impl Into<Value>) -> Self {
        self.with(name, Part::Scalar(value.into()))
    }

    pub(super) fn bytes(self, name: &'static str, bytes: &[u8]) -> Self {
        self.with(name, Part::Bytes(bytes.into()))
    }

    pub(super) fn nested(self, name: &'static str, section: Option<Self>) -> Self {
        match section {
            Some(section) => self.with(name, Part::Nested(section)),
            None => self,
        }
    }

    pub(super) fn list(self, name: &'static str, sections: Vec<Self>) -> Self {
        self.with(name, Part::List(sections))
    }

    fn with(mut self, name: &'static str, part: Part) -> Self {
        self.parts.push((name, part));
        self
    }

    pub(super) fn to_json(&self) -> Value {
        let parts = self.parts.iter().map(|(name, part)| {
            let value = match part {
                Part::Scalar(value) => value.clone(),
                Part::Bytes(bytes) => hex::encode(bytes).into(),
                Part::Nested(section) => section.to_json(),
                Part::List(sections) => sections.iter().map(Self::to_json).collect(),
            };
            (name.to_string(), value)
        });
        Map::from_iter(parts.chain([("type".into(), self.kind.as_str().into())])).into()
    }

    pub(super) fn print(&self, output: Output) {
        self.print_at("", output);
    }

    fn print_at(&self, indent: &str, output: Output) {
        output.line(format_args!("{indent}{}", self.kind));
        let indent = format!("{indent}  ");
        let width = self.parts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        for (name, part) in &self.parts {
            let row = |value: &str| {
                let label = name.replace('_', " ");
                output.line(format!("{indent}{label:<width$}  {value}").trim_end_matches(' '));
            };
            match part {
                Part::Scalar(Value::String(text)) => row(text),
                Part::Scalar(value) => row(&value.to_string()),
                Part::Bytes(bytes) => row(&preview(bytes)),
                Part::Nested(section) => section.print_at(&indent, output),
                Part::List(sections) => {
                    sections.iter().for_each(|section| section.print_at(&indent, output));
                }
            }
        }
    }
}

fn preview(bytes: &[u8]) -> String {
    let shown = &bytes[..bytes.len().min(SHOWN_BYTES)];
    let more = if shown.len() < bytes.len() { "..." } else { "" };
    match str::from_utf8(shown) {
        Ok("") => "0 bytes".into(),
        Ok(text) if !text.contains(|c: char| c.is_control() && !c.is_whitespace()) => {
            format!("{} bytes: {text:?}{more}", bytes.len())
        }
        _ => format!("{} bytes: {}{more}", bytes.len(), hex::encode(shown)),
    }
}
