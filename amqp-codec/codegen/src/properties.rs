//! The layout of a message's properties, with a getter and a setter for each.

use proc_macro2::TokenStream;
use quote::quote;

use crate::source::{doc, number, rust_type, value_name};
use crate::spec::{Field, Spec, Type};

pub(crate) fn file(spec: &Spec) -> TokenStream {
    let fields: Vec<_> = spec.classes.iter().flat_map(|class| &class.properties).collect();
    let count = number(fields.len());
    let layout = fields.iter().map(|Field { name, ty, .. }| {
        let shape = match ty {
            Type::Octet => quote!(Octet),
            Type::LongLong => quote!(Timestamp),
            Type::Table => quote!(Table),
            _ => quote!(Text),
        };
        quote!((#name, Shape::#shape))
    });
    let (getters, setters): (Vec<_>, Vec<_>) =
        fields.iter().enumerate().map(|(index, field)| accessors(index, field)).unzip();
    let index_of = |name| {
        number(fields.iter().position(|field| field.name == name).expect("a standard property"))
    };
    let (headers, delivery_mode) = (index_of("headers"), index_of("delivery-mode"));
    quote! {
        use crate::properties::Shape;
        use crate::{DecodeError, FieldTable, Properties, PropertiesBuilder, ShortStr};

        /// The properties in wire order.
        pub(crate) const LAYOUT: [(&str, Shape); #count] = [#(#layout),*];
        pub(crate) const HEADERS: usize = #headers;
        pub(crate) const DELIVERY_MODE: usize = #delivery_mode;

        impl Properties { #(#getters)* }
        impl PropertiesBuilder { #(#setters)* }
    }
}

fn accessors(index: usize, field: &Field) -> (TokenStream, TokenStream) {
    let (index, name, ty) = (number(index), value_name(&field.rust_name), rust_type(field.ty));
    let label = &field.name;
    let getter = match field.ty {
        Type::Table => {
            let summary =
                doc(format!("The `{label}` property, which is first parsed here and so can fail."));
            quote!(#summary pub fn #name(&self) -> Result<Option<#ty>, DecodeError> { self.get(#index) })
        }
        _ => {
            let summary = doc(format!("The `{label}` property."));
            quote!(#summary pub fn #name(&self) -> Option<#ty> { self.get(#index).ok()? })
        }
    };
    let (parameter, call) = match field.ty {
        Type::ShortStr => (quote!(impl AsRef<[u8]>), quote!(self.set_text(#index, value.as_ref()))),
        Type::Table => (ty, quote!(self.set_headers(value))),
        _ => (ty, quote!(self.set(#index, value.to_be_bytes()))),
    };
    let summary = doc(format!("Sets the `{label}` property."));
    let remover = quote::format_ident!("without_{name}");
    let removal = doc(format!("Removes the `{label}` property."));
    let setters = quote! {
        #summary #[inline] pub fn #name(self, value: #parameter) -> Self { #call }
        #removal #[inline] pub fn #remover(self) -> Self { self.unset(#index) }
    };
    (getter, setters)
}
