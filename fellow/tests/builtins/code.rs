use serde_json::json;

use crate::scratch::{FORMS, Scratch, assert_error};

async fn code(scratch: &Scratch, filepath: &str, element: &str) -> String {
    scratch
        .call(
            "get_code",
            json!({ "filepath": filepath, "element": element }),
        )
        .await
}

fn lines(source: &str, from: usize, to: usize) -> String {
    source
        .split_inclusive('\n')
        .take(to)
        .skip(from - 1)
        .collect()
}

/// Checks the list, and that each element gives its lines, in every form of the file.
async fn check(name: &str, source: &str, list: &str, elements: &[(&str, usize, usize)]) {
    for form in FORMS {
        let scratch = Scratch::new().with(name, form(source));
        assert_eq!(scratch.on("list_definitions", name).await, list);
        for (element, from, to) in elements {
            assert_eq!(
                code(&scratch, name, element).await,
                lines(source, *from, *to),
                "{element}"
            );
        }
    }
}

const RUST: &str = "//! About the file.
/// A pile.
///
/// More.
#[derive(Debug)]
pub struct Stack<T>(Vec<T>);

impl<T: Clone> Stack<T> {
    /// Adds één.
    #[inline]
    pub async fn push(
        &mut self,
    ) {
    } // Trailing.
    fn new() {}
}

// Apart.

impl<'a, T> std::fmt::Display for &'a crate::Stack<T> {
    fn fmt(&self) {}
}
fn new() {}
mod inner {
    trait Shape {
        fn new() -> Self;
    }
}
";

#[tokio::test]
async fn rust() {
    let list = "Stack (lines 2-6): pub struct Stack<T>
    A pile.
Stack (lines 8-16): impl<T: Clone> Stack<T>
Stack::push (lines 9-14): pub async fn push( &mut self, )
    Adds één.
Stack::new (line 15): fn new()
Stack (lines 20-22): impl<'a, T> std::fmt::Display for &'a crate::Stack<T>
Stack::fmt (line 21): fn fmt(&self)
new (line 23): fn new()
inner (lines 24-28): mod inner
inner::Shape (lines 25-27): trait Shape
inner::Shape::new (line 26): fn new() -> Self;
";
    let elements = [
        ("Stack", 2, 6),
        ("Stack<T>::new", 15, 15),
        ("Stack.fmt", 21, 21),
        ("fmt", 21, 21),
        ("new", 23, 23),
        ("Shape::new", 26, 26),
    ];
    check("a.rs", RUST, list, &elements).await;
    let scratch = Scratch::new().with("a.rs", RUST);
    assert_eq!(
        code(&scratch, "a.rs", "push").await,
        lines(RUST, 9, 13) + "    }\n"
    );
    assert_error(
        &code(&scratch, "a.rs", "Stack::psh").await,
        "The nearest are: Stack::push, ",
    );
}

#[tokio::test]
async fn python() {
    let source = r#"#!/usr/bin/env python
@cache(size=2)
async def fetch(url: str) -> bytes:  # noqa
    """Gets a page.

    More."""

class Shop(Base):
    '''Sells.'''
    @property
    def price(self): return 1
    class Till:
        def open(self): pass
"#;
    let list = "fetch (lines 2-6): @cache(size=2) async def fetch(url: str) -> bytes
    Gets a page.
Shop (lines 8-13): class Shop(Base)
    Sells.
Shop.price (lines 10-11): @property def price(self)
Shop.Till (lines 12-13): class Till
Shop.Till.open (line 13): def open(self)
";
    let elements = [
        ("fetch", 2, 6),
        ("Shop", 8, 13),
        ("Shop.price", 10, 11),
        ("Till.open", 13, 13),
    ];
    check("a.py", source, list, &elements).await;
}

#[tokio::test]
async fn javascript() {
    let source = "/**
 * Loads it.
 */
export async function* load(id) {}
export const View = React.memo((props) => <p>{props.a}</p>);
const sizes = items.map((item) => item.size);
class Cart {
  // Sums up.
  static async total() {}
  clear = () => {};
}
Cart.prototype.size = function () {};
const api = { get() {}, put: () => 1 };
export default function () {}
";
    let list = "load (lines 1-4): export async function* load(id)
    Loads it.
View (line 5): export const View = React.memo((props) =>
Cart (lines 7-11): class Cart
Cart.total (lines 8-9): static async total()
    Sums up.
Cart.clear (line 10): clear = () =>
Cart.size (line 12): Cart.prototype.size = function ()
api (line 13): const api =
api.get (line 13): get()
api.put (line 13): put: () =>
default (line 14): export default function ()
";
    let elements = [
        ("load", 1, 4),
        ("View", 5, 5),
        ("Cart.total", 8, 9),
        ("Cart.size", 12, 12),
    ];
    check("a.jsx", source, list, &elements).await;
}

#[tokio::test]
async fn typescript() {
    let source = "export interface Store<T> {
  get(key: string): T;
}
type Id = string;
/** A page. */
@Component({})
export abstract class Page<T> {
  /** Opens. */
  @Log()
  private async open(id: Id): Promise<T> {}
}
namespace Tools {
  export enum Size { Small }
}
";
    let list = "Store (lines 1-3): export interface Store<T>
Store.get (line 2): get(key: string): T
Id (line 4): type Id = string;
Page (lines 5-11): @Component({}) export abstract class Page<T>
    A page.
Page.open (lines 8-10): @Log() private async open(id: Id): Promise<T>
    Opens.
Tools (lines 12-14): namespace Tools
Tools.Size (line 13): export enum Size
";
    for name in ["a.ts", "a.tsx"] {
        check(
            name,
            source,
            list,
            &[("Page", 5, 11), ("Page.open", 8, 10), ("Size", 13, 13)],
        )
        .await;
    }
}

#[tokio::test]
async fn go() {
    let source = "package a

// Stack is a pile.
type Stack[T any] struct {
\titems []T
}

// Push adds.
func (s *Stack[T]) Push(item T) {}

type (
\t// Shape has an area.
\tShape interface {
\t\tArea() int
\t}
)

func Push() {}
";
    let list = "Stack (lines 3-6): type Stack[T any] struct
    Stack is a pile.
Stack.Push (lines 8-9): func (s *Stack[T]) Push(item T)
    Push adds.
Shape (lines 12-15): Shape interface
    Shape has an area.
Shape.Area (line 14): Area() int
Push (line 18): func Push()
";
    let elements = [
        ("Stack", 3, 6),
        ("Stack.Push", 8, 9),
        ("(*Stack[T]).Push", 8, 9),
        ("Push", 18, 18),
    ];
    check("a.go", source, list, &elements).await;
}

#[tokio::test]
async fn a_name_with_several_meanings_gives_them_all() {
    let source = "impl A for T {\n    fn go() {}\n}\nimpl B for T {\n    fn go(&self) {}\n}\n";
    assert_eq!(
        code(&Scratch::new().with("a.rs", source), "a.rs", "T::go").await,
        "[INFO] T::go (line 2)\n    fn go() {}\n[INFO] T::go (line 5)\n    fn go(&self) {}\n"
    );
}

#[tokio::test]
async fn a_syntax_error_hides_only_its_own_part() {
    for (name, source) in [
        (
            "a.rs",
            "fn before() {}\nfn broken() { let = ; }\nfn after() {}\n",
        ),
        (
            "a.py",
            "def before(): pass\ndef broken(:\n    pass\ndef after(): pass\n",
        ),
        (
            "a.js",
            "function before() {}\nfunction broken() { = }\nfunction after() {}\n",
        ),
        (
            "a.ts",
            "function before() {}\nlet x: = ;\nfunction after() {}\n",
        ),
        (
            "a.go",
            "func before() {}\nfunc broken() { := }\nfunc after() {}\n",
        ),
    ] {
        let scratch = Scratch::new().with(name, source);
        let list = scratch.on("list_definitions", name).await;
        assert!(
            list.starts_with("before (line 1)") && list.contains("noticed at line 2"),
            "{list}"
        );
        assert_eq!(
            code(&scratch, name, "after").await.trim_end(),
            source.lines().last().unwrap()
        );
    }
}

#[tokio::test]
async fn sources_that_are_odd_or_large_get_an_answer() {
    let many: String = (0..200).map(|n| format!("    fn f{n}() {{}}\n")).collect();
    let scratch = Scratch::new()
        .with(
            "deep.js",
            format!("{}{}", "function f() {".repeat(5000), "}".repeat(5000)),
        )
        .with("many.rs", format!("mod m {{\n{many}}}\n"))
        .with("huge.py", "x = 1\n".repeat(800_000))
        .with("none.py", "x = 1\n")
        .with("notes.txt", "fn a() {}")
        .max_output(2000);
    let deep = scratch.on("list_definitions", "deep.js").await;
    assert!(
        deep.starts_with("f (line 1): function f()") && deep.contains("nested too deeply"),
        "{deep}"
    );
    assert!(
        scratch
            .on("list_definitions", "many.rs")
            .await
            .contains("cut. For the rest")
    );
    let cut = code(&scratch, "many.rs", "m").await;
    assert!(
        cut.ends_with(&format!(
            "from_line={} and to_line=202.",
            cut.lines().count()
        )),
        "{cut}"
    );
    assert_error(
        &scratch.on("list_definitions", "huge.py").await,
        "larger than 4 MiB",
    );
    assert_eq!(
        scratch.on("list_definitions", "none.py").await,
        "[INFO] No definitions found."
    );
    assert_error(&code(&scratch, "none.py", "::").await, "no definitions");
    assert_error(
        &scratch.on("list_definitions", "notes.txt").await,
        "Rust, Python",
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_source_that_is_costly_to_parse_is_refused_in_bounded_memory() {
    if !crate::scratch::is_own_process(std::process::Command::new) {
        return;
    }
    let comments = "    # a line of comment, and some more words to make it long\n".repeat(5000);
    let scratch = Scratch::new()
        .with("table.js", format!("const a=[{}]", "1,".repeat(1_950_000)))
        .with("notes.py", format!("def f():\n    pass\n{comments}"))
        .with(
            "large.py",
            "def f(a, b):\n    return a + b * g(a)\n\n".repeat(10_000),
        );
    for name in ["table.js", "notes.py"] {
        assert_error(&scratch.on("list_definitions", name).await, "too much work");
    }
    assert!(
        scratch
            .on("list_definitions", "large.py")
            .await
            .starts_with("f (lines 1-2)")
    );
    let peak = crate::scratch::peak_memory_mib();
    assert!(peak < 300, "{peak} MiB");
}
