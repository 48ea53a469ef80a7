use std::any::TypeId;
use std::cell::Cell;

use datafusion_sql::sqlparser::ast::Expr;
use datafusion_sql::sqlparser::dialect::{Dialect, GenericDialect};
use datafusion_sql::sqlparser::parser::{Parser, ParserError};

use super::limits::MAX_PARSER_STEPS;

/// The syntax of a job. It also counts the parser's steps, since that backtracks: a mistake inside
/// nested calls would take time exponential in their depth.
#[derive(Debug, Default)]
pub(super) struct JobDialect {
    steps: Cell<usize>,
}

impl JobDialect {
    pub(super) fn is_exhausted(&self) -> bool {
        self.steps.get() > MAX_PARSER_STEPS
    }
}

impl Dialect for JobDialect {
    /// The parser allows some syntax, such as `STRUCT<...>`, only to dialects that it knows.
    fn dialect(&self) -> TypeId {
        TypeId::of::<GenericDialect>()
    }

    fn parse_prefix(&self, _: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.steps.update(|steps| steps + 1);
        self.is_exhausted().then_some(Err(ParserError::RecursionLimitExceeded))
    }

    fn is_identifier_start(&self, c: char) -> bool {
        c.is_alphabetic() || c == '_'
    }

    fn is_identifier_part(&self, c: char) -> bool {
        c.is_alphanumeric() || c == '_'
    }

    fn supports_struct_literal(&self) -> bool {
        true
    }

    fn supports_dictionary_syntax(&self) -> bool {
        true
    }

    fn supports_select_wildcard_except(&self) -> bool {
        true
    }

    fn supports_select_wildcard_replace(&self) -> bool {
        true
    }

    fn supports_array_typedef_with_brackets(&self) -> bool {
        true
    }

    fn supports_bitwise_shift_operators(&self) -> bool {
        true
    }
}
