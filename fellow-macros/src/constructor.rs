//! The expression that makes a `Command` of a fn or a method.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::{Expr, Path, Result, ReturnType, Signature, Type, spanned::Spanned};

use crate::{
    fellow_name, names,
    options::Options,
    paths::{local, support},
    plain,
    signature::{Parameter, Receiver},
    types::{bare, mentions},
};

/// A fn that is called with parts of a call.
pub(crate) struct Callee<'a> {
    path: TokenStream,
    parameters: Vec<Parameter<'a>>,
    is_async: bool,
    named_at: Span,
    returned_at: Span,
    /// The type that it returns, if that can be named outside its signature.
    returned: Option<TokenStream>,
}

/// The fn that `reconcile` names.
pub(crate) enum Reconciler<'a> {
    Known(Callee<'a>),
    /// Its signature is out of sight, so its parameters are filled by their types.
    ByTypes(&'a Path),
}

pub(crate) struct Constructor<'a> {
    pub(crate) callee: Callee<'a>,
    pub(crate) description: Vec<&'a Expr>,
    pub(crate) options: &'a Options,
    pub(crate) reconciler: Option<Reconciler<'a>>,
    /// `Self` and the generic parameters of an `impl`, which a nested struct cannot name.
    pub(crate) outer_types: Vec<Ident>,
}

impl<'a> Callee<'a> {
    pub(crate) fn new(path: TokenStream, of: &Signature, parameters: Vec<Parameter<'a>>) -> Self {
        Self {
            path,
            parameters,
            is_async: of.asyncness.is_some(),
            named_at: of.ident.span(),
            returned_at: match &of.output {
                ReturnType::Type(_, ty) => ty.span(),
                ReturnType::Default => of.ident.span(),
            },
            returned: returned_type(of),
        }
    }

    /// An async fn that is taken to have these parameters.
    pub(crate) fn like(path: &Path, parameters: &[Parameter<'a>]) -> Self {
        Self {
            path: quote!(#path),
            parameters: parameters.to_vec(),
            is_async: true,
            named_at: path.span(),
            returned_at: path.span(),
            returned: None,
        }
    }

    fn call(&self) -> TokenStream {
        let input = local("input");
        let context = local("context");
        let this = local("this");
        let numbered = self.parameters.iter().enumerate();
        let arguments = numbered.map(|(index, parameter)| match parameter {
            Parameter::Receiver(Receiver::Borrowed) => quote!(&*#this),
            Parameter::Receiver(Receiver::BorrowedArc) => quote!(&#this),
            Parameter::Receiver(Receiver::Arc) => quote!(#this),
            Parameter::Input(_) => quote!(#input),
            Parameter::Field(field) => field.taken_from(&input),
            Parameter::Context(ty) => quote_spanned!(ty.span()=> &#context),
            Parameter::State(_) => {
                let state = state_name(index);
                quote!(#state.get(&#context)?)
            }
        });
        let path = &self.path;
        quote_spanned!(self.named_at=> #path(#(#arguments),*))
    }

    /// The name of each state's source, and the statement that binds it.
    fn states(&self) -> (Vec<Ident>, TokenStream) {
        let mut names = Vec::new();
        let mut bindings = TokenStream::new();
        for (index, parameter) in self.parameters.iter().enumerate() {
            if let Parameter::State(ty) = parameter {
                let private = support(ty.span());
                let name = state_name(index);
                bindings.extend(quote_spanned!(ty.span()=> let #name = #private::state::<#ty>();));
                names.push(name);
            }
        }
        (names, bindings)
    }

    /// A statement that gives a closure, or one call of it, a `self` of its own.
    fn share_receiver(&self) -> TokenStream {
        let this = local("this");
        match self.parameters.first() {
            Some(Parameter::Receiver(_)) => quote!(let #this = ::std::sync::Arc::clone(&#this);),
            _ => TokenStream::new(),
        }
    }
}

fn returned_type(of: &Signature) -> Option<TokenStream> {
    let ReturnType::Type(_, ty) = &of.output else {
        return Some(quote!(()));
    };
    let is_of_the_signature = |name: &Ident| {
        let mut lifetimes = of.generics.lifetimes();
        name == "impl" || lifetimes.any(|own| own.lifetime.ident == *name)
    };
    let is_never = matches!(bare(ty), Type::Never(_));
    Some(quote!(#ty)).filter(|ty| !is_never && !mentions(ty.clone(), &is_of_the_signature))
}

fn state_name(index: usize) -> Ident {
    format_ident!("{}_{index}", local("state"))
}

impl Constructor<'_> {
    pub(crate) fn expand(&self) -> Result<TokenStream> {
        let private = support(Span::call_site());
        let input = local("input");
        let context = local("context");
        let (input_struct, input_type) = self.input()?;
        let describe = support(input_type.span());
        let describe = quote_spanned!(input_type.span()=> #describe::input::<#input_type>());
        let (states, bind_states) = self.callee.states();
        let share_receiver = self.callee.share_receiver();
        let name = &self.options.name;
        let description = &self.description;
        let work = self.work();
        let settings = self.options.as_builder_calls();
        let reconcile = self.reconcile(&input_type);
        let check_distinct_by = self.check_distinct_by(&input_type)?;
        let command = quote! {
            #private::command(
                #name,
                &[#(#description),*],
                #describe,
                ::std::vec![#(#states.need()),*],
                {
                    #share_receiver
                    move |#input, #context| {
                        #share_receiver
                        #work
                    }
                },
            )
            #settings
            #reconcile
        };
        let command = self.with_shared_slots(self.with_shape(command));
        Ok(quote! {
            #input_struct
            #check_distinct_by
            #bind_states
            #command
        })
    }

    fn with_shape(&self, command: TokenStream) -> TokenStream {
        let Some(returned) = &self.callee.returned else {
            return command;
        };
        let private = support(Span::call_site());
        quote! {
            #private::returning(#command, {
                use #private::{NoOutput as _, WithSchema as _, WithoutSchema as _};
                (&&&#private::Returned::<#returned>::new()).shape()
            })
        }
    }

    /// A host may make the command anew for each of its agents, and the limit holds for them all.
    fn with_shared_slots(&self, command: TokenStream) -> TokenStream {
        if self.options.concurrency.is_none() {
            return command;
        }
        let private = support(Span::call_site());
        quote! {
            #private::SharedSlots::share_with(
                {
                    static SLOTS: #private::SharedSlots = #private::SharedSlots::new();
                    &SLOTS
                },
                #command,
            )
        }
    }

    /// Refuses a name in `distinct_by` that is no field. Where the fields cannot be told from the
    /// source, Fellow checks that when the agent is built.
    fn check_distinct_by(&self, input_type: &TokenStream) -> Result<TokenStream> {
        let parameters = &self.callee.parameters;
        let fields = &self.options.distinct_by;
        if !parameters
            .iter()
            .any(|it| matches!(it, Parameter::Input(_)))
        {
            names::check_among_parameters(fields, parameters)?;
            return Ok(TokenStream::new());
        }
        if mentions(input_type.clone(), &|name| self.outer_types.contains(name)) {
            return Ok(TokenStream::new());
        }
        let checks = fields.iter().map(|name| names::check_in(input_type, name));
        Ok(checks.collect())
    }

    /// The struct that plain parameters need, if there are any, and the input's type.
    fn input(&self) -> Result<(TokenStream, TokenStream)> {
        let mut fields = Vec::new();
        for parameter in &self.callee.parameters {
            match parameter {
                Parameter::Input(ty) => return Ok((TokenStream::new(), quote!(#ty))),
                Parameter::Field(field) => fields.push(&**field),
                _ => {}
            }
        }
        if fields.is_empty() {
            let private = support(Span::call_site());
            return Ok((TokenStream::new(), quote!(#private::NoInput)));
        }
        plain::input_struct(&fields, &self.outer_types)
    }

    fn work(&self) -> TokenStream {
        let Callee {
            named_at,
            returned_at,
            ..
        } = self.callee;
        let at_name = support(named_at);
        let at_return = support(returned_at);
        let result = Ident::new("__fellow_result", returned_at);
        let output = quote_spanned!(returned_at=> #at_return::output(#result));
        let call = self.callee.call();
        if self.callee.is_async {
            return quote_spanned! {named_at=>
                #at_name::future_must_be_send(async move {
                    let #result = #call.await;
                    #output
                })
            };
        }
        quote! {
            #at_name::blocking(move || {
                let #result = #call;
                #output
            })
        }
    }

    fn reconcile(&self, input_type: &TokenStream) -> Option<TokenStream> {
        let input = local("input");
        let context = local("context");
        let mut bind_states = TokenStream::new();
        let mut share_receiver = TokenStream::new();
        let (call, at) = match self.reconciler.as_ref()? {
            Reconciler::Known(callee) => {
                bind_states = callee.states().1;
                share_receiver = callee.share_receiver();
                (callee.call(), callee.returned_at)
            }
            Reconciler::ByTypes(path) => {
                let at = path.span();
                let private = support(at);
                (
                    quote_spanned!(at=> #private::call_by_types::<#input_type, _, _>(#path, #input, &#context)?),
                    at,
                )
            }
        };
        let private = support(at);
        let pending = Ident::new("__fellow_pending", at);
        let found = quote_spanned!(at=> #private::finding(#pending).await);
        let fellow = fellow_name(Span::call_site());
        Some(quote! {
            .reconcile({
                #bind_states
                #share_receiver
                move |#input: #input_type, #context: ::#fellow::Context| {
                    #share_receiver
                    async move {
                        let #pending = #call;
                        #found
                    }
                }
            })
        })
    }
}
