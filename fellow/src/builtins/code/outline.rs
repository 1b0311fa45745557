//! The definitions in a source file.

use std::ops::{Range, RangeInclusive};

use tree_sitter::{Node, Tree};

use super::language::{Head, Language, text};
use crate::builtins::page::excerpt;

/// Definitions within more than this many others are left out, which bounds a name's length.
const MAX_NESTING: usize = 16;
/// How much of a signature or of docs is looked at to make its one line.
const MAX_GIST_BYTES: usize = 2000;

pub(super) struct Outline {
    source: String,
    language: Language,
    /// In the order of the source.
    pub(super) definitions: Vec<Definition>,
    /// The line of the first syntax error.
    pub(super) first_error: Option<usize>,
    /// The line of the first definition that is left out for its depth.
    pub(super) first_too_deep: Option<usize>,
}

pub(super) struct Definition {
    head: Head,
    extent: Extent,
    /// The index of the definition that this one is in.
    parent: Option<usize>,
    pub(super) lines: RangeInclusive<usize>,
    pub(super) has_error: bool,
}

/// A node's bytes, with what dresses it.
#[derive(Clone)]
struct Extent {
    /// From the comments and attributes before it.
    bytes: Range<usize>,
    signature_start: usize,
    comments: Option<Range<usize>>,
}

struct Visit<'tree> {
    node: Node<'tree>,
    extent: Extent,
    parent: Option<usize>,
    nesting: usize,
}

impl Outline {
    pub(super) fn new(source: String, language: Language, tree: &Tree) -> Self {
        let mut outline = Self {
            source,
            language,
            definitions: Vec::new(),
            first_error: None,
            first_too_deep: None,
        };
        outline.collect(tree.root_node());
        outline
    }

    /// With a stack of its own, since a source can nest deeper than a thread's stack allows.
    fn collect(&mut self, root: Node<'_>) {
        let line_ends: Vec<_> = memchr::memchr_iter(b'\n', self.source.as_bytes()).collect();
        let line_at = |byte| line_ends.partition_point(|end| *end < byte) + 1;
        let mut stack = vec![Visit {
            node: root,
            extent: Extent::of(root),
            parent: None,
            nesting: 0,
        }];
        while let Some(Visit {
            node,
            extent,
            mut parent,
            mut nesting,
        }) = stack.pop()
        {
            if node.is_error() || node.is_missing() {
                self.first_error.get_or_insert(line_at(node.start_byte()));
            }
            if nesting == MAX_NESTING
                && self.first_too_deep.is_none()
                && node.is_named()
                && (self.language.define)(node, &self.source).is_some()
            {
                self.first_too_deep = Some(line_at(node.start_byte()));
            }
            if nesting < MAX_NESTING
                && node.is_named()
                && let Some(head) = (self.language.define)(node, &self.source)
            {
                let lines = line_at(extent.bytes.start)..=line_at(extent.bytes.end.max(1) - 1);
                self.definitions.push(Definition {
                    head,
                    extent: extent.clone(),
                    parent,
                    lines,
                    has_error: node.has_error(),
                });
                parent = Some(self.definitions.len() - 1);
                nesting += 1;
            }
            let wrapper = if (self.language.is_wrapper)(node) {
                Some(&extent)
            } else {
                None
            };
            let children = dressed_children(node, wrapper, &self.source);
            let visit = |(node, extent)| Visit {
                node,
                extent,
                parent,
                nesting,
            };
            stack.extend(children.into_iter().rev().map(visit));
        }
    }

    /// The definitions that best fit a name. There are several where it is overloaded, or is a
    /// method of several types or traits.
    pub(super) fn find(&self, element: &str) -> Vec<&Definition> {
        let wanted = parts(element);
        let misfit = |definition: &Definition| {
            let names = self.names(definition);
            let own: Vec<_> = names.iter().flat_map(|name| parts(name)).collect();
            if wanted.is_empty() || !own.ends_with(&wanted) {
                return None;
            }
            Some((definition.head.is_extension, own.len() > wanted.len()))
        };
        let ranked: Vec<_> = self
            .definitions
            .iter()
            .filter_map(|found| Some((misfit(found)?, found)))
            .collect();
        let best = ranked.iter().map(|(misfit, _)| *misfit).min();
        let best = ranked
            .into_iter()
            .filter(|(misfit, _)| Some(*misfit) == best);
        best.map(|(_, found)| found).collect()
    }

    /// Outermost first, and each cut to a length that a model could ask for.
    fn names<'a>(&'a self, definition: &'a Definition) -> Vec<&'a str> {
        let outwards = std::iter::successors(Some(definition), |inner| {
            self.definitions.get(inner.parent?)
        });
        let names = outwards.flat_map(|each| each.head.names.iter().rev().take(MAX_NESTING));
        let mut names: Vec<_> = names
            .map(|name| &name[..name.floor_char_boundary(200)])
            .collect();
        names.reverse();
        names
    }

    pub(super) fn name(&self, definition: &Definition) -> String {
        self.names(definition).join(self.language.separator)
    }

    pub(super) fn title(&self, definition: &Definition) -> String {
        let name = self.name(definition);
        let (first, last) = definition.lines.clone().into_inner();
        if first == last {
            format!("{name} (line {first})")
        } else {
            format!("{name} (lines {first}-{last})")
        }
    }

    pub(super) fn signature(&self, definition: &Definition) -> String {
        let bytes = definition.extent.signature_start..definition.head.end;
        one_line(self.start_of(bytes).lines())
    }

    /// The first paragraph of the docs.
    pub(super) fn doc(&self, definition: &Definition) -> Option<String> {
        let (bytes, marks): (_, &[char]) = match &definition.head.docstring {
            Some(docstring) => (docstring.clone(), &[]),
            None => (definition.extent.comments.clone()?, &['/', '*', '#']),
        };
        let lines = self.start_of(bytes).lines().map(str::trim);
        let lines = lines.filter(|line| !line.starts_with("#[")).map(|line| {
            line.strip_suffix("*/")
                .unwrap_or(line)
                .trim_start_matches(marks)
                .trim()
        });
        let paragraph = lines
            .skip_while(|line| line.is_empty())
            .take_while(|line| !line.is_empty());
        let doc = one_line(paragraph);
        if doc.is_empty() { None } else { Some(doc) }
    }

    /// With the first line's indentation.
    pub(super) fn code(&self, definition: &Definition) -> &str {
        let Range { start, end } = definition.extent.bytes;
        self.source
            .get(line_start(&self.source, start).unwrap_or(start)..end)
            .unwrap_or_default()
    }

    fn start_of(&self, bytes: Range<usize>) -> &str {
        let text = self.source.get(bytes).unwrap_or_default();
        &text[..text.floor_char_boundary(MAX_GIST_BYTES)]
    }
}

impl Extent {
    fn of(node: Node<'_>) -> Self {
        Self {
            bytes: node.byte_range(),
            signature_start: node.start_byte(),
            comments: None,
        }
    }
}

/// Each child, with the comments, attributes and decorators that lead up to it.
fn dressed_children<'tree>(
    node: Node<'tree>,
    wrapper: Option<&Extent>,
    source: &str,
) -> Vec<(Node<'tree>, Extent)> {
    let mut children = Vec::new();
    let mut lead_start = None;
    let mut decorators_start = None;
    let mut comments: Option<Range<usize>> = None;
    for child in node.children(&mut node.walk()) {
        let Range { start, end } = child.byte_range();
        let written = text(child, source);
        match child.kind() {
            "attribute_item" => _ = lead_start.get_or_insert(start),
            "decorator" => {
                lead_start.get_or_insert(start);
                decorators_start.get_or_insert(start);
            }
            "comment" | "line_comment" | "block_comment" => {
                let is_doc = written.starts_with("///") || written.starts_with("/**");
                let is_about_file = ["//!", "/*!", "#!"]
                    .iter()
                    .any(|mark| written.starts_with(mark));
                let after = source
                    .get(start + written.trim_end().len()..)
                    .unwrap_or_default();
                let gap = &after[..after.len() - after.trim_start().len()];
                if is_about_file || (!is_doc && gap.matches('\n').count() > 1) {
                    lead_start = decorators_start;
                    comments = None;
                } else if is_doc || line_start(source, start).is_some() {
                    lead_start.get_or_insert(start);
                    comments = Some(comments.map_or(start, |before| before.start)..end);
                }
            }
            _ => {
                let own = Extent {
                    bytes: lead_start.take().unwrap_or(start)..end,
                    signature_start: decorators_start.take().unwrap_or(start),
                    comments: comments.take(),
                };
                // A leaf defines nothing, and a table of data has very many.
                if child.child_count() > 0 || child.has_error() || child.is_error() {
                    children.push((child, wrapper.cloned().unwrap_or(own)));
                }
            }
        }
    }
    children
}

/// Where the line starts, if only its indentation comes before this byte.
fn line_start(source: &str, byte: usize) -> Option<usize> {
    let before = source.get(..byte)?.trim_end_matches([' ', '\t']);
    let is_first = before.is_empty() || before.ends_with('\n');
    if is_first { Some(before.len()) } else { None }
}

fn one_line<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    excerpt(
        &lines
            .flat_map(str::split_whitespace)
            .collect::<Vec<_>>()
            .join(" "),
    )
    .into_owned()
}

/// The names in a path, however it is written: `Stack<T>::push`, `(*Stack[T]).Push`, `Stack.push()`.
fn parts(path: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let mut plain = path.to_owned();
    plain.retain(|c| {
        depth += usize::from(c == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(c == '>'));
        is_outside
    });
    let parts = plain.split(['.', ':']).map(|part| {
        let part = part.trim_matches(['(', ')', '*', '&', ' ']);
        part.split_once('[')
            .filter(|(name, _)| !name.is_empty())
            .map_or(part, |(name, _)| name)
    });
    parts
        .filter(|part| !part.is_empty())
        .map(str::to_owned)
        .collect()
}
