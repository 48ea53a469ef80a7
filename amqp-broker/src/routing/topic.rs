//! The patterns of a topic exchange, as a trie of words.
//!
//! A key is matched against all of them at once, by keeping the set of nodes that its words so
//! far can reach. Nothing backtracks, so a word visits a node at most once.

use std::collections::{BTreeMap, BTreeSet};
use std::{mem, ptr};

use super::binding::{Destination, Targets};

#[derive(Debug, Default)]
pub(super) struct Trie {
    /// Of the patterns that end here.
    targets: Targets,
    /// By the pattern's next word, `*` and `#` among them.
    children: BTreeMap<Box<[u8]>, Trie>,
}

const ONE_WORD: &[u8] = b"*";
const ANY_WORDS: &[u8] = b"#";

impl Trie {
    pub(super) fn add(&mut self, pattern: &[u8], destination: &Destination) {
        let end =
            words(pattern).fold(self, |node, word| node.children.entry(word.into()).or_default());
        end.targets.add(destination);
    }

    pub(super) fn remove(&mut self, pattern: &[u8], destination: &Destination) {
        self.prune(&mut words(pattern), destination);
    }

    fn prune<'a>(&mut self, words: &mut impl Iterator<Item = &'a [u8]>, destination: &Destination) {
        let Some(word) = words.next() else { return self.targets.remove(destination) };
        let Some(child) = self.children.get_mut(word) else { return };
        child.prune(words, destination);
        if child.targets.is_empty() && child.children.is_empty() {
            self.children.remove(word);
        }
    }

    pub(super) fn select<'a>(&'a self, key: &[u8], found: &mut impl FnMut(&'a Destination)) {
        let (mut reached, mut before) = (Reached::default(), Vec::new());
        reached.enter(self);
        for word in words(key) {
            before.clear();
            mem::swap(&mut before, &mut reached.exact);
            before.extend(&reached.lasting);
            // In a key, a wildcard is a plain word, which only a wildcard can match.
            let literal = Some(word).filter(|word| ![ONE_WORD, ANY_WORDS].contains(word));
            for node in &before {
                let steps = literal.into_iter().chain([ONE_WORD]);
                steps
                    .filter_map(|step| node.children.get(step))
                    .for_each(|next| reached.enter(next));
            }
        }
        let ends = reached.exact.iter().chain(&reached.lasting);
        ends.flat_map(|node| node.targets.iter()).for_each(found);
    }
}

#[derive(Default)]
struct Reached<'a> {
    /// Nodes that the last word led to.
    exact: Vec<&'a Trie>,
    /// Nodes after a `#`. Once reached they stay so, whatever words follow.
    lasting: Vec<&'a Trie>,
    /// The addresses of `lasting`, only ever asked whether they hold one.
    seen: BTreeSet<*const Trie>,
}

impl<'a> Reached<'a> {
    fn enter(&mut self, mut node: &'a Trie) {
        self.exact.push(node);
        while let Some(next) = node.children.get(ANY_WORDS)
            && self.seen.insert(ptr::from_ref(next))
        {
            self.lasting.push(next);
            node = next;
        }
    }
}

/// The empty text has no words, though `.` has two.
fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'.').skip(usize::from(text.is_empty()))
}
