//! What a user may do in a vhost.

use std::fmt;

use leveret_codec::Escaped;

use super::pattern::NamePattern;

const EVERYTHING: &str = ".*";

/// What a user may do in a vhost. Each of RabbitMQ's three rights covers the queues and exchanges
/// whose names start with a prefix, or match a regular expression. The empty prefix covers all.
///
/// ```
/// # use leveret_broker::Permissions;
/// let consumer_of_orders = Permissions::none().read("orders");
/// let owner_of_its_own = Permissions::matching(r"^billing\.", ".*", ".*")?;
/// # Ok::<(), leveret_broker::InvalidPattern>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Permissions([Names; 3]);

/// A regular expression that [`Permissions::matching`] cannot use.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the {right} pattern '{}' is not valid: {cause}", Escaped::new(.pattern))]
pub struct InvalidPattern {
    right: &'static str,
    pattern: String,
    cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Right {
    Configure,
    Write,
    Read,
}

/// The names that one right covers. It is displayed as one regular expression.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pattern: Option<NamePattern>,
    prefixes: Vec<String>,
}

impl Permissions {
    /// Every right to every name.
    pub fn all() -> Self {
        Self::none().configure("").write("").read("")
    }

    /// No right but to connect, and to declare passively.
    pub fn none() -> Self {
        Self(Default::default())
    }

    /// Each right to the names in which its regular expression finds a match, as with
    /// `rabbitmqctl set_permissions`. An empty one matches no name.
    ///
    /// # Errors
    ///
    /// If one of them is malformed or too large.
    pub fn matching(configure: &str, write: &str, read: &str) -> Result<Self, InvalidPattern> {
        Ok(Self([
            Names::matching(Right::Configure, configure)?,
            Names::matching(Right::Write, write)?,
            Names::matching(Right::Read, read)?,
        ]))
    }

    /// Adds the right to declare and to delete.
    pub fn configure(self, prefix: &str) -> Self {
        self.with(Right::Configure, prefix)
    }

    /// Adds the right to publish to an exchange, and to be a binding's destination. The default
    /// exchange goes by the name `amq.default`.
    pub fn write(self, prefix: &str) -> Self {
        self.with(Right::Write, prefix)
    }

    /// Adds the right to consume, get and purge, and to be a binding's source.
    pub fn read(self, prefix: &str) -> Self {
        self.with(Right::Read, prefix)
    }

    pub(crate) fn names(&self, right: Right) -> &Names {
        &self.0[right as usize]
    }

    fn with(mut self, right: Right, prefix: &str) -> Self {
        self.0[right as usize].prefixes.push(prefix.into());
        self
    }
}

impl Right {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Configure => "configure",
            Self::Write => "write",
            Self::Read => "read",
        }
    }
}

impl Names {
    fn matching(right: Right, pattern: &str) -> Result<Self, InvalidPattern> {
        let invalid =
            |cause| InvalidPattern { right: right.name(), pattern: pattern.into(), cause };
        Ok(match pattern {
            "" => Self::default(),
            // Most permissions are this, and it need not be compiled.
            EVERYTHING => Self { pattern: None, prefixes: vec![String::new()] },
            _ => Self {
                pattern: Some(NamePattern::new(pattern).map_err(invalid)?),
                prefixes: vec![],
            },
        })
    }

    pub(super) fn include(&self, name: &[u8]) -> bool {
        self.prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
            || self.pattern.as_ref().is_some_and(|pattern| pattern.matches(name))
    }
}

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pattern = self.pattern.iter().map(|pattern| pattern.as_str().to_owned());
        let prefixes = self.prefixes.iter().map(|prefix| match prefix.as_str() {
            "" => EVERYTHING.to_owned(),
            _ => format!("^{}", fancy_regex::escape(prefix)),
        });
        f.write_str(&pattern.chain(prefixes).collect::<Vec<_>>().join("|"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pattern_that_is_shown_covers_the_same_names() {
        let given =
            Permissions::matching("", "", r"^(?!amq\.).*s$").unwrap().read("a.b").read("c|");
        let shown = Permissions::matching("", "", &given.names(Right::Read).to_string()).unwrap();
        for (name, is_covered) in
            [("orders", true), ("amq.s", false), ("a.b1", true), ("axb", false), ("c", false)]
        {
            for permissions in [&given, &shown] {
                assert_eq!(permissions.names(Right::Read).include(name.as_bytes()), is_covered);
                assert!(!permissions.names(Right::Write).include(name.as_bytes()));
            }
        }
    }
}
