//! What spans the classes: the `Method` enum and the reply codes.

use heck::ToShoutySnakeCase;
use proc_macro2::TokenStream;
use quote::{format_ident, quote};

use crate::source::{doc, number, type_name, value_name};
use crate::spec::Spec;

pub(crate) fn file(spec: &Spec) -> TokenStream {
    let modules = spec.classes.iter().map(|class| {
        let summary = doc(format!("The methods of class {}, `{}`.", class.index, class.name));
        let module = value_name(&class.name);
        quote!(#summary pub mod #module;)
    });
    let (mut docs, mut variants, mut types, mut ids) = (vec![], vec![], vec![], vec![]);
    for class in &spec.classes {
        for method in &class.methods {
            let (module, name) = (value_name(&class.name), type_name(&method.name));
            let (class_id, method_id) = (number(class.index), number(method.index));
            docs.push(doc(format!("`{}.{}`", class.name, method.name)));
            variants.push(type_name(&format!("{}-{}", class.name, method.name)));
            types.push(quote!(#module::#name));
            ids.push(quote!((#class_id, #method_id)));
        }
    }
    quote! {
        use crate::method::prelude::*;

        #(#modules)*
        pub(crate) mod properties;
        mod reply_codes;

        /// Any method, of either direction.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Method {
            #(#docs #variants(#types)),*
        }

        impl Method {
            /// What the specification says of this method.
            pub fn spec(&self) -> &'static MethodSpec {
                match self {
                    #(Self::#variants(_) => #types::SPEC),*
                }
            }

            pub(crate) fn read_arguments(
                id: (u16, u16),
                input: &mut Reader<'_>,
            ) -> Option<Result<Self, DecodeError>> {
                Some(match id {
                    #(#ids => input.arguments().map(Self::#variants),)*
                    _ => return None,
                })
            }

            pub(crate) fn visit(&self, visitor: &mut impl Visitor) {
                match self {
                    #(Self::#variants(method) => method.visit(visitor)),*
                }
            }
        }

        #(variant!(#variants, #types);)*
    }
}

pub(crate) fn reply_codes(spec: &Spec) -> TokenStream {
    let codes: Vec<_> = spec.reply_codes.keys().map(|&code| number(code)).collect();
    let docs = spec.reply_codes.iter().map(|(code, name)| doc(format!("{code}, `{name}`.")));
    let labels: Vec<_> =
        spec.reply_codes.values().map(|name| name.to_shouty_snake_case()).collect();
    let names = labels.iter().map(|label| format_ident!("{label}"));
    quote! {
        use crate::ReplyCode;

        impl ReplyCode {
            #(#docs pub const #names: Self = Self(#codes);)*

            /// The name of a code that the protocol defines, such as `NOT_FOUND`.
            pub fn name(self) -> Option<&'static str> {
                Some(match self.0 {
                    #(#codes => #labels,)*
                    _ => return None,
                })
            }
        }
    }
}
