//! The specification's names and types as Rust, and tokens as readable text.

use anyhow::Result;
use heck::{ToSnakeCase, ToUpperCamelCase};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use crate::spec::Type;

pub(crate) fn type_name(name: &str) -> Ident {
    format_ident!("{}", name.to_upper_camel_case())
}

pub(crate) fn value_name(name: &str) -> Ident {
    format_ident!("{}", name.to_snake_case())
}

pub(crate) fn number(value: impl Into<usize>) -> Literal {
    Literal::usize_unsuffixed(value.into())
}

pub(crate) fn doc(text: impl AsRef<str>) -> TokenStream {
    let text = format!(" {}", text.as_ref());
    quote!(#[doc = #text])
}

pub(crate) fn rust_type(ty: Type) -> TokenStream {
    match ty {
        Type::Bit => quote!(bool),
        Type::Octet => quote!(u8),
        Type::Short => quote!(u16),
        Type::Long => quote!(u32),
        Type::LongLong => quote!(u64),
        Type::ShortStr => quote!(ShortStr),
        Type::LongStr => quote!(Bytes),
        Type::Table => quote!(FieldTable),
        Type::ReplyCode => quote!(ReplyCode),
        Type::Secret => quote!(Secret),
    }
}

/// Formats a file, with the blank lines between items that prettyplease leaves out.
pub(crate) fn render(tokens: TokenStream) -> Result<String> {
    let formatted = prettyplease::unparse(&syn::parse2(tokens)?);
    let mut text = String::new();
    let mut previous = "";
    for line in formatted.lines() {
        let after_item = match previous {
            "}" | "    }" | "    };" => !line.trim_start().starts_with('}'),
            _ => {
                !previous.starts_with(' ')
                    && previous.ends_with(';')
                    && line.get(..3) != previous.get(..3)
            }
        };
        if after_item {
            text.push('\n');
        }
        text.push_str(line);
        text.push('\n');
        previous = line;
    }
    Ok(text)
}
