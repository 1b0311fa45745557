//! Host state, found by its type.

use std::{
    any::{Any, TypeId, type_name},
    collections::HashMap,
    fmt,
    ops::Deref,
    sync::Arc,
};

/// A value of the host's, such as a database pool or the current user, as a command's parameter.
///
/// It is set by type, on the [agent](crate::AgentBuilder::state) or on [one run](crate::Run::state).
/// To keep a handle to the value yourself, pass an `Arc<T>` and take `State<Arc<T>>`.
///
/// ```
/// use fellow::{State, command};
///
/// struct User {
///     name: String,
/// }
///
/// /// Says who the user is.
/// #[command(read_only)]
/// fn whoami(user: State<User>) -> String {
///     user.name.clone()
/// }
///
/// assert_eq!(whoami(State::new(User { name: "Ada".into() })), "Ada");
/// ```
pub struct State<T>(Arc<T>);

impl<T> State<T> {
    /// Wraps a value, for [`Command::with_state`](crate::Command::with_state) or for calling a
    /// command's fn in a unit test.
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Deref for State<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> Clone for State<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: fmt::Debug> fmt::Debug for State<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("State").field(&self.0).finish()
    }
}

/// A type of state that a command cannot run without.
#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub struct Need {
    id: TypeId,
    name: &'static str,
}

impl Need {
    pub(super) fn of<T: 'static>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            name: type_name::<T>(),
        }
    }

    pub(super) fn unmet(&self, command: &str) -> String {
        let name = self.name;
        format!(
            "the command `{command}` needs State<{name}>: supply a value of exactly that type with `.state(..)`"
        )
    }
}

#[derive(Clone, Default)]
pub(crate) struct States(HashMap<TypeId, Supplied>);

#[derive(Clone)]
struct Supplied {
    type_name: &'static str,
    value: Arc<dyn Any + Send + Sync>,
    /// Whether it was given to one run, and so stands in place of any agent's.
    is_of_the_run: bool,
}

impl States {
    pub(crate) fn insert<T: Send + Sync + 'static>(&mut self, value: T) {
        self.share(State::new(value));
    }

    pub(crate) fn share<T: Send + Sync + 'static>(&mut self, state: State<T>) {
        let supplied = Supplied {
            type_name: type_name::<T>(),
            value: state.0,
            is_of_the_run: false,
        };
        self.0.insert(TypeId::of::<T>(), supplied);
    }

    pub(crate) fn insert_for_the_run<T: Send + Sync + 'static>(&mut self, value: T) {
        self.insert(value);
        let supplied = self.0.entry(TypeId::of::<T>());
        supplied.and_modify(|supplied| supplied.is_of_the_run = true);
    }

    pub(crate) fn type_names(&self) -> impl Iterator<Item = &'static str> {
        self.0.values().map(|supplied| supplied.type_name)
    }

    /// Takes over the run's own states, and the other types that are not set here.
    pub(crate) fn inherit(&mut self, outer: &Self) {
        for (id, value) in &outer.0 {
            if value.is_of_the_run || !self.0.contains_key(id) {
                self.0.insert(*id, value.clone());
            }
        }
    }

    pub(crate) fn get<T: Send + Sync + 'static>(&self) -> Option<State<T>> {
        self.0
            .get(&TypeId::of::<T>())?
            .value
            .clone()
            .downcast()
            .ok()
            .map(State)
    }

    pub(super) fn meets(&self, need: &Need) -> bool {
        self.0.contains_key(&need.id)
    }
}
