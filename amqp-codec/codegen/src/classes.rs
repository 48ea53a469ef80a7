//! One file for each class, with a struct for each of its methods.

use proc_macro2::TokenStream;
use quote::quote;

use crate::source::{doc, number, rust_type, type_name, value_name};
use crate::spec::{Class, Field, Method, Type};

pub(crate) fn file(class: &Class) -> TokenStream {
    let methods = class.methods.iter().map(|method| {
        let (definition, arguments) = (definition(class, method), arguments(class, method));
        quote!(#definition #arguments)
    });
    quote! {
        use crate::method::prelude::*;
        #(#methods)*
    }
}

fn definition(class: &Class, method: &Method) -> TokenStream {
    let name = type_name(&method.name);
    let sender = match (method.sent_by_client, method.sent_by_server) {
        (true, true) => "either side",
        (true, false) => "the client",
        (false, _) => "the server",
    };
    let content = if method.has_content { " A message follows it." } else { "" };
    let summary = doc(format!("`{}.{}`, sent by {sender}.{content}", class.name, method.name));
    let fields = method.fields.iter().map(|field| {
        let (name, ty) = (value_name(&field.rust_name), rust_type(field.ty));
        let summary = if field.name.starts_with("reserved") {
            doc("Reserved: leave it at its default.")
        } else {
            doc(format!("The `{}` field.", field.name))
        };
        quote!(#summary pub #name: #ty)
    });
    let body = if method.fields.is_empty() { quote!(;) } else { quote!({ #(#fields),* }) };
    quote! {
        #summary
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct #name #body
    }
}

fn arguments(class: &Class, method: &Method) -> TokenStream {
    let name = type_name(&method.name);
    let spec = spec(class, method);
    let functions =
        if method.fields.is_empty() { quote!() } else { read_and_visit(&method.fields) };
    quote! {
        impl Arguments for #name {
            const SPEC: &'static MethodSpec = &#spec;
            #functions
        }
    }
}

fn spec(class: &Class, method: &Method) -> TokenStream {
    let Method { has_content, sent_by_client, sent_by_server, .. } = method;
    let name = format!("{}.{}", class.name, method.name);
    let (class_id, method_id) = (number(class.index), number(method.index));
    let replies = class.methods.iter().filter(|other| method.replies.contains(&other.name));
    let replies = replies.map(|reply| number(reply.index));
    quote! {
        MethodSpec {
            name: #name,
            class_id: #class_id,
            method_id: #method_id,
            has_content: #has_content,
            sent_by_client: #sent_by_client,
            sent_by_server: #sent_by_server,
            replies: &[#(#replies),*],
        }
    }
}

fn read_and_visit(fields: &[Field]) -> TokenStream {
    // Adjacent bits share an octet, so they are read and written together.
    let runs = fields.chunk_by(|left, right| left.ty == Type::Bit && right.ty == Type::Bit);
    let (reads, visits): (Vec<_>, Vec<_>) = runs
        .map(|run| {
            let labels: Vec<_> = run.iter().map(|field| &field.name).collect();
            let names: Vec<_> = run.iter().map(|field| value_name(&field.rust_name)).collect();
            let (label, name) = (labels[0], &names[0]);
            match run[0].ty {
                Type::Bit => (
                    quote!(let [#(#names),*] = input.bits(#label)?;),
                    quote!(visitor.bits([#((#labels, self.#names)),*]);),
                ),
                _ => (
                    quote!(let #name = input.field(#label)?;),
                    quote!(visitor.field(#label, &self.#name);),
                ),
            }
        })
        .unzip();
    let names = fields.iter().map(|field| value_name(&field.rust_name));
    quote! {
        fn read(input: &mut Reader<'_>) -> Result<Self, DecodeError> {
            #(#reads)*
            Ok(Self { #(#names),* })
        }

        fn visit(&self, visitor: &mut impl Visitor) {
            #(#visits)*
        }
    }
}
