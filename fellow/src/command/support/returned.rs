//! Finds the output schema of the type that a command's fn returns, if it has one.
//!
//! `(&&&Returned::<T>::new()).shape()` is the method of the first of the three traits below that
//! fits, since the compiler takes one `&` off at a time.

use std::marker::PhantomData;

use schemars::JsonSchema;

use crate::{
    command::Command,
    output::{IntoOutput, Json, Shape},
};

#[derive(Debug)]
pub struct Returned<T: ?Sized>(PhantomData<T>);

impl<T: ?Sized> Returned<T> {
    #[expect(clippy::new_without_default, reason = "only the macro makes one")]
    pub fn new() -> Self {
        Self(PhantomData)
    }
}

/// An output, and the type whose JSON it is.
pub trait JsonOutput {
    type Value;
}

impl<T> JsonOutput for Json<T> {
    type Value = T;
}

impl<T: JsonOutput, E> JsonOutput for Result<T, E> {
    type Value = T::Value;
}

pub trait WithSchema {
    fn shape(&self) -> Shape;
}

impl<T: JsonOutput<Value: JsonSchema>> WithSchema for &&Returned<T> {
    fn shape(&self) -> Shape {
        Shape::of::<T::Value>()
    }
}

pub trait WithoutSchema {
    fn shape(&self) -> Shape;
}

impl<T: IntoOutput> WithoutSchema for &Returned<T> {
    fn shape(&self) -> Shape {
        T::__shape()
    }
}

/// For a type that no command can return. The handler has the compile error for that.
pub trait NoOutput {
    fn shape(&self) -> Shape;
}

impl<T: ?Sized> NoOutput for Returned<T> {
    fn shape(&self) -> Shape {
        Shape::Unknown
    }
}

pub fn returning(command: Command, shape: Shape) -> Command {
    command.edit(|definition| definition.shape = shape)
}
