//! Reading the arguments of a declaration, and comparing a declaration with an earlier one.

use std::fmt::Display;
use std::ops::RangeInclusive;

use leveret_codec::{Escaped, FieldTable, FieldValue, ShortStr};

use super::refusal::{Refusal, Resource};

/// The arguments given for `resource`. Each accessor refuses a value of the wrong kind.
pub(super) struct Arguments<'a> {
    pub(super) table: &'a FieldTable,
    pub(super) resource: &'a Resource,
}

impl Arguments<'_> {
    pub(super) fn integer<T: TryFrom<i64>>(
        &self,
        name: &'static str,
        range: RangeInclusive<i64>,
    ) -> Result<Option<T>, Refusal> {
        let expected = format_args!("an integer from {} to {}", range.start(), range.end());
        self.read(name, expected, |value| {
            value.as_i64().filter(|value| range.contains(value))?.try_into().ok()
        })
    }

    pub(super) fn name(&self, name: &'static str) -> Result<Option<ShortStr>, Refusal> {
        self.read(name, "a string of at most 255 bytes", |value| match value {
            FieldValue::String(text) => ShortStr::new(name, text).ok(),
            _ => None,
        })
    }

    pub(super) fn choice<T: Copy>(
        &self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Refusal> {
        let expected = choices.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(" or ");
        self.read(name, expected, |value| {
            choices.iter().find(|(word, _)| *value == (*word).into()).map(|(_, choice)| *choice)
        })
    }

    pub(super) fn word<'w>(
        &self,
        name: &'static str,
        words: &[&'w str],
    ) -> Result<Option<&'w str>, Refusal> {
        self.choice(name, &words.iter().map(|&word| (word, word)).collect::<Vec<_>>())
    }

    pub(super) fn flag(&self, name: &'static str) -> Result<bool, Refusal> {
        let flag = self.read(name, "a boolean", |value| match value {
            FieldValue::Bool(flag) => Some(*flag),
            _ => None,
        });
        flag.map(Option::unwrap_or_default)
    }

    /// Refuses the arguments that belong to other types of queue.
    pub(super) fn forbid(&self, names: &[&'static str]) -> Result<(), Refusal> {
        match names.iter().find(|name| self.table.get(name).is_some()) {
            Some(name) => Err(self.invalid(name, "none on one of queue type rabbit_classic_queue")),
            None => Ok(()),
        }
    }

    pub(super) fn invalid(&self, argument: &'static str, expected: impl Display) -> Refusal {
        let (resource, expected) = (self.resource.clone(), expected.to_string());
        Refusal::InvalidArgument { resource, argument, expected }
    }

    fn read<T>(
        &self,
        name: &'static str,
        expected: impl Display,
        parse: impl FnOnce(&FieldValue) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        let value = self.table.get(name);
        value.map(|value| parse(&value).ok_or_else(|| self.invalid(name, expected))).transpose()
    }
}

/// What must be the same each time that a queue or an exchange is declared, in RabbitMQ's words.
#[derive(Debug, Default)]
pub(super) struct Declaration(Vec<(&'static str, Option<Stated>)>);

#[derive(Debug, PartialEq)]
enum Stated {
    Field(String),
    Argument { value: String, kind: &'static str },
}

impl Declaration {
    pub(super) fn field(mut self, name: &'static str, value: impl Display) -> Self {
        self.0.push((name, Some(Stated::Field(value.to_string()))));
        self
    }

    pub(super) fn arguments(mut self, names: &[&'static str], table: &FieldTable) -> Self {
        self.0.extend(names.iter().map(|&name| (name, table.get(name).map(Stated::argument))));
        self
    }

    pub(super) fn check_repeated(&self, again: &Self, resource: Resource) -> Result<(), Refusal> {
        for ((argument, current), (_, received)) in self.0.iter().zip(&again.0) {
            let (current, received) = match (current, received) {
                (None, None) => continue,
                (Some(current), Some(received)) if current.means(received) => continue,
                (Some(current), Some(received)) => (current.brief(), received.brief()),
                (current, received) => (Stated::full(current), Stated::full(received)),
            };
            return Err(Refusal::Inequivalent { resource, argument, received, current });
        }
        Ok(())
    }
}

impl Stated {
    fn argument(value: FieldValue) -> Self {
        let kind = match value {
            FieldValue::Bool(_) => "bool",
            FieldValue::I8(_) => "byte",
            FieldValue::U8(_) => "unsignedbyte",
            FieldValue::I16(_) => "short",
            FieldValue::U16(_) => "unsignedshort",
            FieldValue::I32(_) => "signedint",
            FieldValue::U32(_) => "unsignedint",
            FieldValue::I64(_) => "long",
            FieldValue::String(_) => "longstr",
            _ => "other",
        };
        let value = match (&value, value.as_i64(), value.as_bytes()) {
            (FieldValue::Bool(flag), ..) => flag.to_string(),
            (_, Some(integer), _) => integer.to_string(),
            (.., Some(text)) => Escaped::new(text).to_string(),
            _ => format!("{value:?}"),
        };
        Self::Argument { value, kind }
    }

    /// An integer's width does not matter, but 1 is not "1".
    fn means(&self, other: &Self) -> bool {
        let is_text = |stated: &Self| matches!(stated, Self::Argument { kind: "longstr", .. });
        self.brief() == other.brief() && is_text(self) == is_text(other)
    }

    fn brief(&self) -> String {
        let (Self::Field(value) | Self::Argument { value, .. }) = self;
        format!("'{value}'")
    }

    fn full(stated: &Option<Self>) -> String {
        match stated {
            Some(Self::Argument { value, kind }) => format!("the value '{value}' of type '{kind}'"),
            Some(field) => field.brief(),
            None => "none".into(),
        }
    }
}
