//! Keeps the pages under `docs/` true to the cases.

use std::collections::{BTreeMap, BTreeSet};

use crate::case::Claim;
use crate::runner::identified;
use crate::{broker, client};

pub(super) const RESULTS: &str = include_str!("../../../docs/conformance-results.md");
const RULES: &str = include_str!("../../../docs/conformance-rules.md");
const RULES_IN_THE_SPECIFICATION: usize = 139;

#[test]
fn each_rule_lists_its_cases_or_why_it_has_none() {
    let mut citations = BTreeMap::<_, Vec<_>>::new();
    for (id, claim) in claims() {
        for &rule in claim.rules.iter().filter(|rule| rule.contains('/')) {
            citations.entry(rule).or_default().push(id.clone());
        }
    }

    let rows = RULES.lines().filter_map(|line| line.strip_prefix("| `")?.strip_suffix(" |"));
    let rows: Vec<_> = rows.map(|row| row.split_once("` | ").unwrap()).collect();
    assert_eq!(rows.len(), RULES_IN_THE_SPECIFICATION);
    assert_eq!(BTreeMap::from_iter(rows.clone()).len(), rows.len(), "a rule is listed twice");

    let covered = format!("Cases cover {} of", citations.len());
    assert!(RULES.contains(&covered), "it should say: {covered}");
    for (rule, coverage) in rows {
        match citations.remove(rule) {
            Some(ids) => assert_eq!(coverage, ids.join(", "), "{rule}"),
            None => assert!(coverage.starts_with("Not observable: "), "{rule} has no case"),
        }
    }
    assert!(citations.is_empty(), "these are not rules: {citations:?}");
}

#[test]
fn the_tables_count_the_cases_of_each_topic() {
    let brokers = broker::cases::TOPICS.iter().map(|topic| (topic.name, topic.cases.len()));
    let clients = client::cases::TOPICS.iter().map(|topic| (topic.name, topic.cases.len()));
    for (name, count) in brokers.chain(clients) {
        let row = format!("\n| `{name}` | {count} |");
        assert!(
            RESULTS.contains(&row),
            "no{row}\nscripts/conformance-table rewrites the brokers' table"
        );
    }
}

#[test]
fn each_case_has_an_id_of_its_own_a_rule_and_a_statement() {
    let mut ids = BTreeSet::new();
    for (id, claim) in claims() {
        assert!(!claim.rules.is_empty() && !claim.statement.is_empty(), "{id}");
        assert!(ids.insert(id.clone()), "{id} is used twice");
    }
}

/// The case ids in the next cell of each row of the results that starts with these cells.
pub(super) fn documented(cells: &str) -> Vec<&'static str> {
    let start = format!("| {cells} | ");
    let cells = RESULTS.lines().filter_map(|row| row.strip_prefix(&start)?.split(" | ").next());
    cells.flat_map(|cell| cell.split(", ")).map(|id| id.trim_matches('`')).collect()
}

/// Every case, with its id as the document writes it.
fn claims() -> impl Iterator<Item = (String, Claim)> {
    let brokers =
        identified(broker::cases::TOPICS).map(|(id, case)| (format!("`{id}`"), case.claim));
    let clients =
        identified(client::cases::TOPICS).map(|(id, case)| (format!("client `{id}`"), case.claim));
    brokers.chain(clients)
}
