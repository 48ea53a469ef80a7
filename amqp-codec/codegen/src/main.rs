//! Writes `amqp-codec/src/generated` from the AMQP 0-9-1 specification.

mod classes;
mod properties;
mod root;
mod source;
mod spec;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use sha2::{Digest, Sha256};

use crate::spec::Spec;

const EXTENSIONS: &str = include_str!("../extensions.xml");

/// Writes the codec's method types from the AMQP 0-9-1 specification.
#[derive(Parser)]
struct Arguments {
    /// amqp0-9-1.stripped.extended.xml, from the folder 0-9-1-rabbit of Debian's amqp-specs
    spec: PathBuf,
    /// Write nothing, and fail if the committed files differ
    #[arg(long)]
    check: bool,
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let reading = || format!("cannot read {}", arguments.spec.display());
    let xml = fs::read_to_string(&arguments.spec).with_context(reading)?;
    let files = generate(&xml).with_context(reading)?;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../src/generated");

    for (name, text) in &files {
        let path = folder.join(name);
        if arguments.check {
            let current = fs::read_to_string(&path).is_ok_and(|committed| committed == *text);
            ensure!(current, "{name} is out of date: run again without --check");
        } else {
            fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    println!("{} generated files match the specification", files.len());
    Ok(())
}

fn generate(xml: &str) -> Result<BTreeMap<String, String>> {
    let mut spec = Spec::default();
    spec.merge(xml)?;
    spec.merge(EXTENSIONS).context("it lacks something that extensions.xml amends")?;

    let banner = format!(
        "// Written by leveret-codegen. Do not edit.\n\
         // From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256\n\
         //   {}\n\
         // and extensions.xml, SHA-256\n\
         //   {}\n",
        hex::encode(Sha256::digest(xml)),
        hex::encode(Sha256::digest(EXTENSIONS)),
    );
    let classes = spec.classes.iter().map(|class| (class.name.as_str(), classes::file(class)));
    let others = [
        ("mod", root::file(&spec)),
        ("properties", properties::file(&spec)),
        ("reply_codes", root::reply_codes(&spec)),
    ];
    classes
        .chain(others)
        .map(|(name, tokens)| {
            Ok((format!("{name}.rs"), format!("{banner}\n{}", source::render(tokens)?)))
        })
        .collect()
}
