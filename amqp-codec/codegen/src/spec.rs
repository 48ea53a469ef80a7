//! The specification's XML, read into the few facts that the generator needs.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use roxmltree::{Document, Node};

#[derive(Default)]
pub(crate) struct Spec {
    pub(crate) reply_codes: BTreeMap<u16, String>,
    pub(crate) classes: Vec<Class>,
    domains: BTreeMap<String, Type>,
}

#[derive(Default)]
pub(crate) struct Class {
    pub(crate) name: String,
    pub(crate) index: u16,
    pub(crate) properties: Vec<Field>,
    pub(crate) methods: Vec<Method>,
}

#[derive(Default)]
pub(crate) struct Method {
    pub(crate) name: String,
    pub(crate) index: u16,
    pub(crate) has_content: bool,
    pub(crate) sent_by_client: bool,
    pub(crate) sent_by_server: bool,
    pub(crate) replies: Vec<String>,
    pub(crate) fields: Vec<Field>,
}

pub(crate) struct Field {
    pub(crate) name: String,
    pub(crate) rust_name: String,
    pub(crate) ty: Type,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Type {
    Bit,
    Octet,
    Short,
    Long,
    LongLong,
    ShortStr,
    LongStr,
    Table,
    ReplyCode,
    Secret,
}

impl Spec {
    /// Adds a document to the spec, amending whatever it names again.
    pub(crate) fn merge(&mut self, xml: &str) -> Result<()> {
        let document = Document::parse(xml)?;
        let root = document.root_element();
        for constant in children(root, "constant") {
            let name = attribute(constant, "name")?;
            if constant.has_attribute("class") || name == "reply-success" {
                self.reply_codes.insert(number(constant, "value")?, name.to_owned());
            }
        }
        for domain in children(root, "domain") {
            let name = attribute(domain, "name")?;
            let ty = match name {
                "reply-code" => Type::ReplyCode,
                _ => Type::named(attribute(domain, "type")?)?,
            };
            self.domains.insert(name.to_owned(), ty);
        }
        for node in children(root, "class") {
            let name = attribute(node, "name")?;
            let class = find_or_add(
                &mut self.classes,
                |class| class.name == name,
                || {
                    Ok(Class {
                        name: name.to_owned(),
                        index: number(node, "index")?,
                        ..Class::default()
                    })
                },
            )?;
            class.merge(node, &self.domains).with_context(|| format!("in class {name}"))?;
        }
        Ok(())
    }
}

impl Class {
    fn merge(&mut self, node: Node, domains: &BTreeMap<String, Type>) -> Result<()> {
        merge_fields(&mut self.properties, node, domains)?;
        for node in children(node, "method") {
            let name = attribute(node, "name")?;
            let method = find_or_add(
                &mut self.methods,
                |method| method.name == name,
                || {
                    Ok(Method {
                        name: name.to_owned(),
                        index: number(node, "index")?,
                        ..Method::default()
                    })
                },
            )?;
            method.merge(node, domains).with_context(|| format!("in method {name}"))?;
        }
        Ok(())
    }
}

impl Method {
    fn merge(&mut self, node: Node, domains: &BTreeMap<String, Type>) -> Result<()> {
        self.has_content |= node.has_attribute("content");
        // A chassis names the side that receives the method.
        for chassis in children(node, "chassis") {
            match attribute(chassis, "name")? {
                "server" => self.sent_by_client = true,
                _ => self.sent_by_server = true,
            }
        }
        for response in children(node, "response") {
            self.replies.push(attribute(response, "name")?.to_owned());
        }
        merge_fields(&mut self.fields, node, domains)
    }
}

impl Type {
    fn named(name: &str) -> Result<Self> {
        Ok(match name {
            "bit" => Self::Bit,
            "octet" => Self::Octet,
            "short" => Self::Short,
            "long" => Self::Long,
            "longlong" | "timestamp" => Self::LongLong,
            "shortstr" => Self::ShortStr,
            "longstr" => Self::LongStr,
            "table" => Self::Table,
            _ => bail!("unknown type {name}"),
        })
    }
}

fn merge_fields(
    fields: &mut Vec<Field>,
    parent: Node,
    domains: &BTreeMap<String, Type>,
) -> Result<()> {
    for node in children(parent, "field") {
        let name = attribute(node, "name")?;
        let field = find_or_add(
            fields,
            |field| field.name == name,
            || {
                let ty = match node.attribute("domain") {
                    Some(domain) => {
                        *domains.get(domain).with_context(|| format!("unknown domain {domain}"))?
                    }
                    None => Type::named(attribute(node, "type")?)?,
                };
                Ok(Field { name: name.to_owned(), rust_name: name.to_owned(), ty })
            },
        )?;
        if let Some(rust_name) = node.attribute("rust-name") {
            rust_name.clone_into(&mut field.rust_name);
        }
        if node.has_attribute("secret") {
            field.ty = Type::Secret;
        }
    }
    Ok(())
}

fn find_or_add<T>(
    items: &mut Vec<T>,
    is_wanted: impl Fn(&T) -> bool,
    create: impl FnOnce() -> Result<T>,
) -> Result<&mut T> {
    let position = items.iter().position(is_wanted).unwrap_or(items.len());
    if position == items.len() {
        items.push(create()?);
    }
    Ok(&mut items[position])
}

fn children<'a, 'x>(node: Node<'a, 'x>, tag: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.children().filter(move |child| child.has_tag_name(tag))
}

fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Result<&'a str> {
    node.attribute(name).with_context(|| format!("a <{}> has no {name}", node.tag_name().name()))
}

fn number(node: Node, name: &str) -> Result<u16> {
    let text = attribute(node, name)?;
    text.parse().with_context(|| format!("{name} is not a number: {text:?}"))
}
